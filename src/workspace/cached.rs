//! Reads a small file on the calling thread, when the kernel can promise not to wait for a disk.
//!
//! Handing a read to another thread costs several times as much as the read.

use std::path::Component;

use super::{FileRead, Workspace};
use crate::platform::read_without_waiting;

const MAX_BYTES: usize = 64 << 10;

impl Workspace {
    /// Reads a small file that is in the page cache. Returns `None` in every other case, and the caller then uses
    /// [`Workspace::read`].
    pub(crate) fn read_cached(&self, path: &str) -> Option<FileRead> {
        let full = self.root.join(path);
        // The root's path has no link in it, so a path with neither a link nor `..` cannot leave the root.
        let is_plain = !path.starts_with('~') && !full.components().any(|part| part == Component::ParentDir);
        if !(self.is_local && is_plain && full.starts_with(&self.root)) || full.starts_with(&self.home) {
            return None;
        }
        let (metadata, bytes) = read_without_waiting(&full, MAX_BYTES)?;
        Some(FileRead { path: path.to_owned(), real: full.components().collect(), metadata, bytes })
    }
}
