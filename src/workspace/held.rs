//! Holds back the writes of a review's file tools, so that they can be committed as a change.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Workspace;
use crate::learning::changes::{Content, Edit};

/// The largest file that a review may write. The ledger keeps every version.
pub(crate) const MAX_HELD_BYTES: u64 = 1 << 20;

/// The writes and removals that were asked for and not made, by resolved path.
pub(crate) type HeldWrites = Arc<Mutex<Vec<Edit>>>;

impl Workspace {
    /// Returns the same workspace, but one that puts each write into `held` and leaves the disk alone.
    pub(crate) fn holding_writes(&self, held: &HeldWrites) -> Self {
        Self { held: Some(held.clone()), ..self.clone() }
    }

    pub(crate) fn holds_writes(&self) -> bool {
        self.held.is_some()
    }

    /// Holds back a write to a resolved path, or its removal if there is no `content`.
    pub(super) fn hold(&self, real: &Path, content: Option<&[u8]>, mode: Option<u32>) -> io::Result<()> {
        let path = real.to_str().ok_or_else(|| io::Error::other("its path is not UTF-8"))?.to_owned();
        let before = match self.read_at_most(real, MAX_HELD_BYTES) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && content.is_some() => None,
            other => Some(other?),
        };
        if before.as_ref().is_some_and(|file| file.permissions() & 0o222 == 0) {
            return Err(io::Error::other("it is read-only"));
        } else if content.is_some_and(|bytes| bytes.len() as u64 > MAX_HELD_BYTES) {
            return Err(io::Error::other("a review may write at most 1 MiB to a file"));
        }
        // A new file is no more public than the folder that it goes into.
        let inherited =
            || real.ancestors().find_map(|it| it.metadata().ok()).map_or(0o600, |it| it.mode() & 0o644);
        let permissions = mode.unwrap_or_else(inherited);
        let after = content.map(|bytes| Content::file(bytes, permissions));
        if let Some(held) = &self.held {
            held.lock().push(Edit { path, before, after });
        }
        Ok(())
    }
}
