//! Runs the shared queries on a SQLite connection, and explains its failures to the user.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, ErrorCode};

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

/// `Cell` does not implement `ToSql`, because that trait differs between the versions of rusqlite that sedulo accepts.
pub(super) fn parameter(cell: Cell) -> Value {
    match cell {
        Cell::Null => Value::Null,
        Cell::Int(number) => Value::Integer(number),
        Cell::Text(text) => Value::Text(text),
        Cell::Bytes(bytes) => Value::Blob(bytes),
    }
}

impl Db for Link<'_> {
    fn each(&mut self, sql: &str, values: Vec<Cell>, sink: Sink<'_>) -> Outcome<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let width = statement.column_count();
        let mut rows = statement.query(rusqlite::params_from_iter(values.into_iter().map(parameter)))?;
        while let Some(row) = rows.next()? {
            let cell = |column| {
                Ok(match row.get_ref(column)? {
                    ValueRef::Null | ValueRef::Real(_) => Cell::Null,
                    ValueRef::Integer(number) => Cell::Int(number),
                    ValueRef::Text(bytes) => match str::from_utf8(bytes) {
                        Ok(text) => Cell::Text(text.to_owned()),
                        Err(_) => return Err(Failure::Damaged("a stored text is not UTF-8".to_owned())),
                    },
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

    fn batches(&mut self, session: i64, position: i64, limit: usize, sink: Sink<'_>) -> Outcome<()> {
        super::batches::read(self, session, position, limit, sink)
    }
}

/// Why the database cannot be written, although it may be sound.
#[derive(Clone, Copy)]
pub(super) enum Obstacle {
    FullDisk,
    Permissions,
}

pub(super) fn obstacle(failure: &Failure) -> Option<Obstacle> {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    match failure {
        Failure::Io(cause) if matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge) => {
            Some(Obstacle::FullDisk)
        }
        Failure::Io(_) => Some(Obstacle::Permissions),
        Failure::Sqlite(cause) => match cause.sqlite_error_code()? {
            ErrorCode::DiskFull | ErrorCode::SystemIoFailure => Some(Obstacle::FullDisk),
            ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied => {
                Some(Obstacle::Permissions)
            }
            _ => None,
        },
        _ => None,
    }
}

/// Turns a failure into an error that names the database's file and says what to do.
pub(super) fn explain(failure: Failure, database: &Path) -> Error {
    let is_held = |cause: &rusqlite::Error| {
        matches!(cause.sqlite_error_code(), Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked))
    };
    let remedy = match (&failure, obstacle(&failure)) {
        (Failure::Refused(error), _) => return error.clone(),
        (Failure::Newer { .. }, _) => "upgrade sedulo. The file was left as it is",
        (_, Some(Obstacle::FullDisk)) => {
            "the disk may be full: free some space and try again. What was saved is intact"
        }
        (_, Some(Obstacle::Permissions)) => "check that you can write to it and to its folder",
        (Failure::Sqlite(cause), _) if is_held(cause) => {
            "another program is holding it; stop that program and try again"
        }
        _ => "restore it from a backup, or move it away to start afresh. It was left as it is",
    };
    Error::Storage(format!("cannot use {}: {failure}; {remedy}", database.display()))
}
