//! The queries that SQLite and PostgreSQL share. They are written once, for a connection that blocks.
//!
//! Parameters are written `?1`, `?2` and so on. A boolean is stored as 0 or 1. Only PostgreSQL runs the text within a
//! comment of the form `/*pg …*/`.

mod approvals;
pub(super) mod dump;
pub(super) mod erasure;
mod ledger;
mod maintenance;
mod reviews;
pub(super) mod sessions;
mod tables;
mod trials;
mod upkeep;
mod usage;
mod value;

use std::io;

use super::Pending;
use super::portable::Portable;
use crate::base::error::Error;

#[cfg(feature = "postgres")]
pub(super) use ledger::{confirm, prepare};
pub(super) use reviews::MAKE_DUE;
pub(super) use usage::{ADD_USAGE, usage_rows};
pub(super) use value::{Cell, FromRow, Json, cells};

pub(super) type Outcome<T> = Result<T, Failure>;

/// What can go wrong inside a backend. Each backend turns this into an error that names its database and says what to
/// do.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[cfg(feature = "postgres")]
    #[error(transparent)]
    Postgres(#[from] tokio_postgres::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The stored data does not have the expected format.
    #[error("{0}")]
    Damaged(String),
    #[error("it has format {found}, and this sedulo knows formats up to {known}")]
    Newer { found: usize, known: usize },
    /// An error that is passed to the caller as it is.
    #[error(transparent)]
    Refused(#[from] Error),
}

impl Failure {
    /// A process checks the format only when it starts, so one that still runs would write its own into the new tables.
    pub(super) fn used_by_older_version() -> Self {
        Self::Refused(Error::Storage(
            "an older version of sedulo or another program has the storage open, and this version must convert it; stop \
             every such process, and try again. In a cluster, a node that was killed counts until its lease ends"
                .to_owned(),
        ))
    }
}

pub(crate) type Work<T> = Box<dyn FnOnce(&mut dyn Db) -> Outcome<T> + Send>;

/// How a backend runs queries. The storage traits are implemented for every type that has this one.
pub(crate) trait Backend {
    /// Runs `work` in one transaction, and waits until that is on the disk.
    fn write<T: Send + 'static>(&self, work: Work<T>) -> Pending<T>;

    /// Like [`Backend::write`], but need not wait for the disk. It is for bookkeeping that nobody is told of, and for
    /// rows that matter only with a later write. Commits reach the disk in order.
    fn write_unsynced<T: Send + 'static>(&self, work: Work<T>) -> Pending<T> {
        self.write(work)
    }

    /// Waits until all that was committed before the future's first poll is on the disk.
    fn sync(&self) -> Pending<()> {
        Box::pin(async { Ok(()) })
    }

    /// Runs `work` on one consistent snapshot of the database.
    fn snapshot<T: Send + 'static>(&self, work: Work<T>) -> Pending<T>;

    /// Runs `work` whose statements need no common snapshot or transaction.
    fn look<T: Send + 'static>(&self, work: Work<T>) -> Pending<T> {
        self.snapshot(work)
    }

    fn select<T: FromRow + Send + 'static>(&self, query: &'static str, values: Vec<Cell>) -> Pending<Vec<T>> {
        self.look(Box::new(move |db| db.all(query, values)))
    }

    fn execute(&self, statement: &'static str, values: Vec<Cell>) -> Pending<()> {
        self.write(Box::new(move |db| db.run(statement, values)))
    }

    /// Runs one statement as [`Backend::write_unsynced`] does.
    fn execute_unsynced(&self, statement: &'static str, values: Vec<Cell>) -> Pending<()> {
        self.execute(statement, values)
    }
}

/// Receives one row, and returns whether it wants the next.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(Vec<Cell>) -> Outcome<bool>;

/// A database connection, and the identity of the runtime that uses it.
pub(crate) trait Db {
    /// Runs a statement, and passes each row of its result to `sink`.
    fn each(&mut self, sql: &str, values: Vec<Cell>, sink: Sink<'_>) -> Outcome<()>;

    /// The name under which this runtime owns sessions and reviews.
    fn name(&self) -> &str;

    /// Lets other runtimes see that this one is running. It must be called before this runtime owns anything.
    fn announce(&mut self) -> Outcome<()>;

    /// Whether the runtime with this name is running.
    fn is_alive(&mut self, owner: &str) -> Outcome<bool>;

    fn is_serving(&self) -> bool;

    fn portable(&self) -> &Portable;

    /// A query for the `position` and `lines` of up to `?3` batches of session `?1`, in order from position `?2`.
    fn journal_query(&self) -> &'static str;

    /// Gives the `position` and `lines` of up to `limit` batches of a session, in order. The first is the last batch that
    /// starts at or before `position`. The time does not depend on how many come before that one.
    fn batches(&mut self, session: i64, position: i64, limit: usize, sink: Sink<'_>) -> Outcome<()>;
}

impl dyn Db + '_ {
    pub(crate) fn all<T: FromRow>(&mut self, sql: &str, values: Vec<Cell>) -> Outcome<Vec<T>> {
        let mut rows = Vec::new();
        self.each(sql, values, &mut |row| {
            rows.push(T::from_row(&mut row.into_iter())?);
            Ok(true)
        })?;
        Ok(rows)
    }

    pub(crate) fn first<T: FromRow>(&mut self, sql: &str, values: Vec<Cell>) -> Outcome<Option<T>> {
        Ok(self.all(sql, values)?.into_iter().next())
    }

    pub(crate) fn one<T: FromRow>(&mut self, sql: &str, values: Vec<Cell>) -> Outcome<T> {
        self.first(sql, values)?.ok_or_else(|| Failure::Damaged("a row is missing".to_owned()))
    }

    pub(crate) fn run(&mut self, sql: &str, values: Vec<Cell>) -> Outcome<()> {
        self.each(sql, values, &mut |_| Ok(true))
    }

    /// Announces this runtime, and returns its name to be stored as an owner.
    fn announced_name(&mut self) -> Outcome<String> {
        self.announce().map(|()| self.name().to_owned())
    }

    /// Whether `owner` is another runtime that is still running.
    pub(crate) fn is_other_live_runtime(&mut self, owner: Option<&str>) -> Outcome<bool> {
        owner.filter(|owner| *owner != self.name()).map_or(Ok(false), |owner| self.is_alive(owner))
    }
}
