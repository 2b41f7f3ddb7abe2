//! Finds out whether a workspace can be worked in at all.

use std::io::{self, ErrorKind, Write};

use super::Workspace;
use crate::goal::Obstacle;

/// With less free space than this, a write is tried.
const LOW_SPACE_BYTES: u64 = 1 << 20;
const TRIAL_BYTES: usize = 64 << 10;

impl Workspace {
    pub(crate) fn obstacle(&self) -> Option<Obstacle> {
        if self.is_absent() {
            return None;
        }
        let path = || self.root().display().to_string();
        let disk = match rustix::fs::statvfs(self.root()) {
            Ok(disk) => disk,
            Err(cause) => {
                let is_gone = matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
                return is_gone.then(|| Obstacle::WorkspaceGone(path()));
            }
        };
        // The figures alone prove nothing: root may use reserved space, and some file systems report none.
        let is_low = disk.f_bavail.saturating_mul(disk.f_frsize) < LOW_SPACE_BYTES
            || (disk.f_files > 0 && disk.f_favail == 0);
        let is_full =
            |cause: io::Error| matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
        let write = || tempfile::tempfile_in(self.root())?.write_all(&[1; TRIAL_BYTES]);
        (is_low && write().is_err_and(is_full)).then(|| Obstacle::DiskFull(path()))
    }
}
