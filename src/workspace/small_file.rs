//! Reads a file that is expected to be small, and refuses a larger one before it takes any memory.

use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::Workspace;
use crate::learning::changes::Content;

impl Workspace {
    /// Reads the ordinary file at a resolved path, if it has at most `limit` bytes.
    pub(crate) fn read_at_most(&self, real: &Path, limit: u64) -> io::Result<Content> {
        let (file, size) = self.open_file(real)?;
        if size > limit {
            return Err(io::Error::other(format!("it is over the limit of {} KiB", limit >> 10)));
        }
        let (mode, mut bytes) = (file.metadata()?.mode(), Vec::new());
        file.take(limit).read_to_end(&mut bytes)?;
        Ok(Content::file(bytes, mode))
    }
}
