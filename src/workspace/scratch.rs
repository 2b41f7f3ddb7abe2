//! A session's private temporary folder, which its commands know as `$TMPDIR`.

use std::fs::{DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::sync::OnceLock;

use tempfile::TempDir;

const PRIVATE: u32 = 0o700;

/// The folder is made when it is first needed, and removed when this is dropped.
#[derive(Debug, Default)]
pub(super) struct Scratch(OnceLock<TempDir>);

impl Scratch {
    /// The folder's canonical path, if it has been made.
    pub(super) fn path(&self) -> Option<&Path> {
        self.0.get().map(TempDir::path)
    }

    pub(super) fn make(&self) -> io::Result<&Path> {
        let Some(path) = self.path() else {
            let new = private_folder()?;
            return Ok(self.0.get_or_init(|| new).path());
        };
        // A cleaner of old temporary files may have removed the folder.
        if !path.is_dir() {
            DirBuilder::new().mode(PRIVATE).create(path)?;
        }
        Ok(path)
    }
}

/// Makes a temporary folder that only this user can enter. Its path is canonical.
pub(crate) fn private_folder() -> io::Result<TempDir> {
    let parent = std::env::temp_dir().canonicalize()?;
    tempfile::Builder::new().prefix("sedulo-").permissions(Permissions::from_mode(PRIVATE)).tempdir_in(parent)
}
