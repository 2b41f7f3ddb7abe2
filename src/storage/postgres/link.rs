//! Runs the shared queries on a pooled PostgreSQL connection, and explains its failures to the user.

use std::collections::HashMap;
use std::error::Error as StdError;
use std::io;
use std::pin::pin;
use std::time::Duration;

use bytes::BytesMut;
use deadpool_postgres::{Object, Pool, PoolError};
use futures_util::TryStreamExt;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use super::Node;
use super::verifier::refused_certificate;
use crate::base::error::Error;
use crate::base::text::one_line;
use crate::storage::portable::Portable;
use crate::storage::sql::{Cell, Db, Failure, Outcome, Sink, cells};

type Converted<T> = Result<T, Box<dyn StdError + Sync + Send>>;

impl ToSql for Cell {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Int(number) if *kind == Type::INT4 => i32::try_from(*number)?.to_sql(kind, out),
            Self::Int(number) => number.to_sql_checked(kind, out),
            Self::Text(text) => Self::without_nul(text).to_sql_checked(kind, out),
            Self::Bytes(bytes) => bytes.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Cell {
    fn from_sql(kind: &Type, raw: &[u8]) -> Converted<Self> {
        Ok(match *kind {
            Type::INT8 => Self::Int(i64::from_sql(kind, raw)?),
            Type::INT4 => Self::Int(i32::from_sql(kind, raw)?.into()),
            Type::BOOL => bool::from_sql(kind, raw)?.into(),
            Type::TEXT => Self::Text(String::from_sql(kind, raw)?),
            _ => Self::Bytes(raw.to_vec()),
        })
    }

    fn from_sql_null(_: &Type) -> Converted<Self> {
        Ok(Self::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

/// A connection from the pool. When it is dropped, it returns to the pool only if it was marked as idle. Otherwise it
/// is closed, because it may be in the middle of a statement or a transaction.
pub(super) struct Borrowed {
    client: Option<Object>,
    is_idle: bool,
}

impl Borrowed {
    pub(super) async fn from(pool: &Pool) -> Outcome<Self> {
        match pool.get().await {
            Ok(client) => Ok(Self { client: Some(client), is_idle: false }),
            Err(PoolError::Backend(cause)) => Err(cause.into()),
            Err(other) => Err(io::Error::other(other.to_string()).into()),
        }
    }

    pub(super) fn mark_idle(&mut self) {
        self.is_idle = true;
    }

    pub(super) fn client(&self) -> Outcome<&Object> {
        Ok(self.client.as_ref().ok_or(Error::ShutDown)?)
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        drop(self.client.take().filter(|_| !self.is_idle).map(Object::take));
    }
}

/// Runs `work`, and fails if the database does not answer within `timeout`.
pub(super) async fn within<T, E: Into<Failure>>(
    timeout: Duration,
    work: impl Future<Output = Result<T, E>>,
) -> Outcome<T> {
    let silent = |_| io::Error::new(io::ErrorKind::TimedOut, format!("it did not answer within {timeout:?}"));
    tokio::time::timeout(timeout, work).await.map_err(silent)?.map_err(Into::into)
}

/// A connection on which the shared queries run. Its methods block, so it is used on a thread of the blocking pool.
pub(super) struct Link<'a> {
    pub(super) node: &'a Node,
    pub(super) client: &'a Object,
    pub(super) timeout: Duration,
    /// Remembers which owners were found to be running.
    pub(super) alive: HashMap<String, bool>,
}

impl Link<'_> {
    pub(super) fn script(&self, sql: &str) -> Outcome<()> {
        self.node.block_on(within(self.timeout, self.client.batch_execute(sql)))
    }
}

impl Db for Link<'_> {
    fn each(&mut self, sql: &str, values: Vec<Cell>, sink: Sink<'_>) -> Outcome<()> {
        let (sql, timeout) = (sql.replace('?', "$").replace("/*pg", "").replace("*/", ""), self.timeout);
        let asking = async { self.client.query_raw(&self.client.prepare_cached(&sql).await?, &values).await };
        let mut rows = pin!(self.node.block_on(within(timeout, asking))?);
        while let Some(row) = self.node.block_on(within(timeout, rows.try_next()))? {
            if !sink((0..row.len()).map(|column| row.try_get(column)).collect::<Result<_, _>>()?)? {
                break;
            }
        }
        Ok(())
    }

    fn name(&self) -> &str {
        &self.node.name
    }

    fn announce(&mut self) -> Outcome<()> {
        Ok(())
    }

    fn is_alive(&mut self, owner: &str) -> Outcome<bool> {
        if let Some(alive) = self.alive.get(owner) {
            return Ok(*alive);
        }
        let alive = (self as &mut dyn Db).one("SELECT is_alive(?1)", cells![owner])?;
        Ok(*self.alive.entry(owner.to_owned()).or_insert(alive))
    }

    fn is_serving(&self) -> bool {
        self.node.options.serving
    }

    fn portable(&self) -> &Portable {
        &self.node.portable
    }

    fn journal_query(&self) -> &'static str {
        "SELECT position, lines FROM records WHERE session = ?1 AND position >= ?2 ORDER BY position LIMIT ?3"
    }

    fn batches(&mut self, session: i64, position: i64, limit: usize, sink: Sink<'_>) -> Outcome<()> {
        let query = "SELECT position, lines FROM records WHERE session = ?1 AND position >=
                (SELECT coalesce(max(position), 0) FROM records WHERE session = ?1 AND position <= ?2)
            ORDER BY position LIMIT ?3";
        self.each(query, crate::storage::sql::cells![session, position, limit], sink)
    }
}

/// Whether trying again may help. These SQLSTATE classes cover a lost connection, a standby server, a deadlock, a lack
/// of resources, a lock that is not available, an operator's intervention and a system error.
pub(super) fn is_transient(failure: &Failure) -> bool {
    match failure {
        Failure::Postgres(cause) => cause
            .code()
            .is_none_or(|code| ["08", "25", "40", "53", "55", "57", "58"].contains(&&code.code()[..2])),
        other => matches!(other, Failure::Io(_)),
    }
}

pub(super) fn with_causes(error: &dyn StdError) -> String {
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    one_line(&Vec::from_iter(causes.map(ToString::to_string)).join(": "), 400)
}

/// Turns a failure into an error that names the database and says what to do.
pub(super) fn explain(failure: Failure, shown: &str) -> Error {
    let remedy = match &failure {
        Failure::Refused(error) => return error.clone(),
        Failure::Newer { .. } => "upgrade sedulo on this machine. The database was left as it is",
        Failure::Damaged(_) => "restore it from a backup. It was left as it is",
        Failure::Postgres(cause) if let Some(remedy) = refused_certificate(cause) => remedy,
        Failure::Postgres(cause) if cause.code().is_some_and(|code| code.code().starts_with("28")) => {
            "check the user, the password, `sslmode` and any client certificate against the server's pg_hba.conf"
        }
        transient if is_transient(transient) => {
            "check `storage.url` and that the server is up, then try again. What was saved is intact"
        }
        _ => "check `storage.url`, and that its user may create and use the schema `sedulo`",
    };
    Error::Storage(format!("cannot use PostgreSQL at {shown}: {}; {remedy}", with_causes(&failure)))
}
