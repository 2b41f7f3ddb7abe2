//! The queries that SQLite and PostgreSQL share, written once over a connection that blocks.
//!
//! Parameters are `?1`, `?2`…; truth is 0 or 1; what stands in `/*pg …*/` only PostgreSQL sees.

pub(super) mod dump;
mod ledger;
mod reviews;
pub(super) mod sessions;
mod tables;
mod trials;
mod upkeep;
mod value;

use std::io;

use super::Pending;
use super::portable::Portable;
use crate::base::error::Error;

#[cfg(feature = "postgres")]
pub(super) use ledger::{confirm, prepare};
pub(super) use reviews::MAKE_DUE;
pub(super) use value::{Cell, FromRow, Json, cells};

pub(super) type Outcome<T> = Result<T, Failure>;

/// What can go wrong below the storage trait. Each backend adds its place and the remedy.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[cfg(feature = "postgres")]
    #[error(transparent)]
    Postgres(#[from] tokio_postgres::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Stored data that is not in the stored format.
    #[error("{0}")]
    Damaged(String),
    #[error("it has format {found}, and this sedulo knows formats up to {known}")]
    Newer { found: usize, known: usize },
    /// An answer that needs no further explanation.
    #[error(transparent)]
    Refused(#[from] Error),
}

pub(crate) type Work<T> = Box<dyn FnOnce(&mut dyn Db) -> Outcome<T> + Send>;

pub(crate) trait Backend {
    /// Runs `work` in one transaction.
    fn write<T: Send + 'static>(&self, work: Work<T>) -> Pending<T>;

    /// Runs `work` on one snapshot.
    fn snapshot<T: Send + 'static>(&self, work: Work<T>) -> Pending<T>;

    /// Runs `work` whose statements need not agree with one another.
    fn look<T: Send + 'static>(&self, work: Work<T>) -> Pending<T> {
        self.snapshot(work)
    }

    fn select<T: FromRow + Send + 'static>(&self, query: &'static str, values: Vec<Cell>) -> Pending<Vec<T>> {
        self.look(Box::new(move |db| db.all(query, values)))
    }

    fn execute(&self, statement: &'static str, values: Vec<Cell>) -> Pending<()> {
        self.write(Box::new(move |db| db.run(statement, values)))
    }
}

/// Takes a row, and says whether it wants more.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(Vec<Cell>) -> Outcome<bool>;

pub(crate) trait Db {
    fn each(&mut self, sql: &str, values: Vec<Cell>, sink: Sink<'_>) -> Outcome<()>;

    /// This runtime's name as an owner.
    fn name(&self) -> &str;

    /// Makes it known as alive, before it owns anything.
    fn announce(&mut self) -> Outcome<()>;

    fn is_alive(&mut self, owner: &str) -> Outcome<bool>;

    fn is_serving(&self) -> bool;

    fn portable(&self) -> &Portable;

    /// Gives `position` and `lines` of the batches of session `?1` from position `?2`, in order.
    fn journal_query(&self) -> &'static str;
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

    /// This runtime's name, to store as an owner.
    fn me(&mut self) -> Outcome<String> {
        self.announce().map(|()| self.name().to_owned())
    }

    /// Whether `owner` is another runtime that is alive.
    pub(crate) fn is_rival(&mut self, owner: Option<&str>) -> Outcome<bool> {
        owner.filter(|owner| *owner != self.name()).map_or(Ok(false), |owner| self.is_alive(owner))
    }
}
