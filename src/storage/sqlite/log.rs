//! Syncs SQLite's write-ahead log.
//!
//! With `synchronous = NORMAL`, a commit only writes to the log. SQLite itself syncs the log's header and its folder, and
//! syncs the database before it reuses the log. So one sync of the log puts every earlier commit on the disk. Doing that
//! here, and not in the commit, leaves the writer free and lets many commits share a sync.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::base::error::Error;
use crate::storage::sync::{GroupSync, unless_unsupported};

/// Opens the log of a database that this process has read, and has open. The log lasts as long as any connection does.
pub(super) fn open(database: &Path) -> io::Result<Arc<GroupSync>> {
    // SQLite keeps the log beside the real file, if the database is a link.
    let mut path = database.canonicalize()?.into_os_string();
    path.push("-wal");
    // Closing a handle drops this process's locks on its file. That is harmless here, because SQLite never locks the log.
    let log = File::open(&path)?;
    Ok(GroupSync::new(move || {
        unless_unsupported(log.sync_data()).map_err(|cause| {
            Error::Storage(format!(
                "cannot sync {} to the disk: {cause}; check the disk and its free space, and then restart sedulo",
                path.display()
            ))
        })
    }))
}
