//! Erases a profile's files, together with its rows.

use jiff::Timestamp;

use super::{Folder, Root, mirror, wait};
use crate::base::error::Result;
use crate::learning::changes::{Layout, folders_of};
use crate::storage::removal;

impl Folder {
    /// Removes the rows and the files of a profile that has no session left. No change is written in the meantime.
    pub(crate) fn erase(&self, profile: &str, now: Timestamp) -> Result<()> {
        let access = self.lock_for_writing()?;
        access.held.remove_token();
        wait(self.shared.storage.erase(profile, now))?;
        let (home, layout) = (&self.shared.root.home, Layout::of(profile));
        // The home may have been used with SQLite and with several databases, each of which has a cache.
        let caches = home.join("cache").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let mut paths = Vec::new();
        for files in caches.chain([home.to_path_buf()]) {
            let root = Root { files: files.into(), home: home.clone() };
            // The records go first, so that the missing files are not taken for edits by hand.
            paths.extend(mirror::records_of(&root, layout.root()));
            paths.extend(folders_of(layout.root()).iter().map(|folder| root.of(folder)));
            let unfinished = root.files.read_dir().into_iter().flatten().flatten().filter(|entry| {
                entry.file_name().to_string_lossy().starts_with(&layout.unfinished_snapshot_prefix())
            });
            paths.extend(unfinished.map(|entry| entry.path()));
        }
        removal::erase(&paths)
    }
}
