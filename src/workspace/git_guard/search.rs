//! Finds the repositories in a workspace. It runs around every command, so it reads only the folders that have changed.

use std::collections::{HashMap, VecDeque};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::CLOCK_GRAIN;

/// How many folders are looked at, the shallow ones first.
const MAX_FOLDERS: usize = 2_000;
const MAX_ENTRIES: usize = 20_000;
/// These hold many folders, and nobody runs git in them.
const SKIPPED: [&str; 7] = ["node_modules", "target", ".venv", "venv", "__pycache__", ".tox", ".mypy_cache"];

#[derive(Debug, Default)]
pub(super) struct Search {
    /// What each folder held when it was last read.
    known: HashMap<PathBuf, Listing, foldhash::fast::RandomState>,
}

#[derive(Debug)]
struct Listing {
    /// When the folder had last changed, or `None` if that was too recent to show a further change.
    changed: Option<SystemTime>,
    folders: Vec<PathBuf>,
    has_dot_git: bool,
    has_head: bool,
}

impl Search {
    /// Returns each `.git`, whatever its kind, and each other folder that git would take for its own.
    pub(super) fn run(&mut self, workspace: &Path) -> Vec<PathBuf> {
        let (mut pending, mut found) = (VecDeque::from([workspace.to_owned()]), Vec::new());
        let mut known = std::mem::take(&mut self.known);
        while let Some(folder) = pending.pop_front().filter(|_| self.known.len() < MAX_FOLDERS) {
            let Ok(metadata) = folder.symlink_metadata() else { continue };
            let changed = change_time(&metadata);
            let listing = known.remove(&folder).filter(|listing| listing.changed == Some(changed));
            let listing = listing.unwrap_or_else(|| Listing::read(&folder, changed));
            found.extend(listing.has_dot_git.then(|| folder.join(".git")));
            if listing.has_head && is_git_folder(&folder) {
                found.push(folder.clone());
            } else {
                pending
                    .extend(listing.folders.iter().take(MAX_FOLDERS.saturating_sub(pending.len())).cloned());
            }
            self.known.insert(folder, listing);
        }
        found
    }
}

impl Listing {
    fn read(folder: &Path, changed: SystemTime) -> Self {
        let changed = Some(changed).filter(|changed| *changed + CLOCK_GRAIN < SystemTime::now());
        // A folder that cannot be listed may still have a `.git`.
        let has = |name: &str| folder.join(name).symlink_metadata().is_ok();
        let entries = folder.read_dir().into_iter().flatten().flatten().take(MAX_ENTRIES);
        let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        let is_searched = |path: &PathBuf| !SKIPPED.iter().chain(&[".git"]).any(|name| path.ends_with(name));
        let folders = entries.map(|entry| entry.path()).filter(is_searched).take(MAX_FOLDERS).collect();
        Self { changed, folders, has_dot_git: has(".git"), has_head: has("HEAD") }
    }
}

/// Whether git would take this folder for a repository's own, whatever its name.
pub(in crate::workspace) fn is_git_folder(folder: &Path) -> bool {
    let has = |name: &str| folder.join(name).symlink_metadata().is_ok();
    has("HEAD") && (has("objects") || has("commondir"))
}

/// The time of a file's last change, which a program cannot set as it can the time of the last write.
pub(super) fn change_time(metadata: &Metadata) -> SystemTime {
    let seconds = metadata.ctime().try_into().unwrap_or_default();
    SystemTime::UNIX_EPOCH + Duration::new(seconds, metadata.ctime_nsec().try_into().unwrap_or_default())
}
