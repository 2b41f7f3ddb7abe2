//! Runs the shared queries on a SQLite connection, and explains its failures to the user.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ErrorCode, ToSql};

use super::owners::Owners;
use crate::base::error::Error;
use crate::storage::portable::Portable;
use crate::storage::sql::{Cell, Db, Failure, Outcome, Sink};

pub(super) struct Link<'a> {
    connection: &'a Connection,
    owners: &'a Owners,
    /// Remembers which owners were found to be running.
    alive: HashMap<String, bool>,
}

impl<'a> Link<'a> {
    pub(super) fn new(connection: &'a Connection, owners: &'a Owners) -> Self {
        Self { connection, owners, alive: HashMap::new() }
    }
}

impl ToSql for Cell {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null => parameter.assign_null(),
            Self::Int(number) => parameter.assign_int(*number),
            Self::Text(text) => parameter.assign_transient_text(text),
            Self::Bytes(bytes) => parameter.assign_transient_blob(bytes),
        }
    }
}

impl Db for Link<'_> {
    fn each(&mut self, sql: &str, values: Vec<Cell>, sink: Sink<'_>) -> Outcome<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let width = statement.column_count();
        let mut rows = statement.query(rusqlite::params_from_iter(values))?;
        while let Some(row) = rows.next()? {
            let cell = |column| {
                Ok(match row.get_ref(column)? {
                    ValueRef::Null | ValueRef::Real(_) => Cell::Null,
                    ValueRef::Integer(number) => Cell::Int(number),
                    ValueRef::Text(_) => Cell::Text(row.get(column)?),
                    ValueRef::Blob(bytes) => Cell::Bytes(bytes.to_vec()),
                })
            };
            if !sink((0..width).map(cell).collect::<Outcome<_>>()?)? {
                break;
            }
        }
        Ok(())
    }

    fn name(&self) -> &str {
        self.owners.name()
    }

    fn announce(&mut self) -> Outcome<()> {
        Ok(self.owners.announce()?)
    }

    fn is_alive(&mut self, owner: &str) -> Outcome<bool> {
        Ok(*self.alive.entry(owner.to_owned()).or_insert_with(|| self.owners.is_alive(owner)))
    }

    fn is_serving(&self) -> bool {
        self.owners.serving
    }

    fn portable(&self) -> &Portable {
        &self.owners.portable
    }

    fn journal_query(&self) -> &'static str {
        "SELECT position, lines FROM records WHERE position >= ?2 AND key IN
            (SELECT record FROM placed WHERE session = ?1 UNION ALL SELECT record FROM recent WHERE session = ?1)
         ORDER BY key LIMIT ?3"
    }
}

/// Turns a failure into an error that names the database's file and says what to do.
pub(super) fn explain(failure: Failure, database: &Path) -> Error {
    const FREE_SPACE: &str = "the disk may be full: free some space and try again. What was saved is intact";
    const PERMISSIONS: &str = "check that you can write to it and to its folder";
    const RESTORE: &str = "restore it from a backup, or move it away to start afresh. It was left as it is";
    let remedy = match &failure {
        Failure::Refused(error) => return error.clone(),
        Failure::Newer { .. } => "upgrade sedulo. The file was left as it is",
        Failure::Io(cause) => match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
                FREE_SPACE
            }
            _ => PERMISSIONS,
        },
        Failure::Sqlite(cause) => match cause.sqlite_error_code() {
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => FREE_SPACE,
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                "another program is holding it; stop that program and try again"
            }
            Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => PERMISSIONS,
            _ => RESTORE,
        },
        _ => RESTORE,
    };
    Error::Storage(format!("cannot use {}: {failure}; {remedy}", database.display()))
}
