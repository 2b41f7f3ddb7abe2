//! Finds out whether a write to a file with several names would change a file that tools may not write.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use walkdir::{DirEntry, WalkDir};

use super::Workspace;

/// The most files and folders that one search looks at.
const MAX_ENTRIES: usize = 200_000;

impl Workspace {
    /// Whether every name of the file is one that tools may write. Package managers such as pnpm and uv link a
    /// project's files to a cache that all projects share.
    pub(super) fn may_write_all_names(&self, file: &Metadata) -> bool {
        let is_name = |entry: &DirEntry| {
            entry.file_type().is_file()
                && entry.metadata().is_ok_and(|it| (it.dev(), it.ino()) == (file.dev(), file.ino()))
                && entry.path().to_str().is_some_and(|path| self.resolve_for_writing(path).is_ok())
        };
        let walk = |root| {
            let entries = WalkDir::new(root).same_file_system(true).into_iter();
            entries.filter_entry(|entry| entry.file_name() != ".git").flatten()
        };
        // One allowed folder may lie within another, so the same name may be found twice.
        let mut names = std::collections::HashSet::new();
        file.nlink() <= 1
            || self.roots().flat_map(walk).take(MAX_ENTRIES).filter(is_name).any(|entry| {
                names.insert(entry.into_path());
                names.len() as u64 == file.nlink()
            })
    }
}
