//! What can go wrong below the storage trait, and how it is put to the user.

use std::io;
use std::path::Path;

use rusqlite::ErrorCode;

use crate::error::Error;

pub(super) type Outcome<T> = Result<T, Failure>;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Database(#[from] rusqlite::Error),
    #[error(transparent)]
    File(#[from] io::Error),
    /// Stored data that is not in the stored format.
    #[error("{0}")]
    Damaged(String),
    #[error("it has format {found}, and this sedulo knows formats up to {known}")]
    Newer { found: usize, known: usize },
    /// An answer that needs no further explanation.
    #[error(transparent)]
    Refused(#[from] Error),
}

impl Failure {
    pub(super) fn explain(self, database: &Path) -> Error {
        const FREE_SPACE: &str =
            "the disk may be full: free some space and try again. What was saved is intact";
        const PERMISSIONS: &str = "check that you can write to it and to its folder";
        const RESTORE: &str =
            "restore it from a backup, or move it away to start afresh. It was left as it is";
        let remedy = match &self {
            Self::Refused(error) => return error.clone(),
            Self::Newer { .. } => "upgrade sedulo. The file was left as it is",
            Self::Damaged(_) => RESTORE,
            Self::File(cause) => match cause.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
                    FREE_SPACE
                }
                _ => PERMISSIONS,
            },
            Self::Database(cause) => match cause.sqlite_error_code() {
                Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => FREE_SPACE,
                Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                    "another program is holding it; stop that program and try again"
                }
                Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
                    PERMISSIONS
                }
                _ => RESTORE,
            },
        };
        Error::Storage(format!("cannot use {}: {self}; {remedy}", database.display()))
    }
}
