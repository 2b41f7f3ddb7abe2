//! Finds the entries of certain names in a workspace. It runs around every command, so it reads only the folders that
//! have changed since its last run.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// How many folders are looked at, the shallow ones first.
const MAX_FOLDERS: usize = 2_000;
const MAX_ENTRIES_IN_FOLDER: usize = 20_000;
const MAX_FOUND_IN_FOLDER: usize = 100;
/// These folders hold many files that other people wrote, or that a build made.
const SKIPPED: [&str; 9] =
    [".git", "node_modules", "target", ".venv", "venv", "site-packages", "__pycache__", ".cache", ".tox"];
/// File times are taken from a clock that can lag by a few milliseconds.
pub(super) const CLOCK_GRAIN: Duration = Duration::from_millis(20);
/// Some file systems keep only whole seconds, or only every second one.
const COARSE_CLOCK_GRAIN: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(super) struct NameSearch {
    /// What each folder held when it was last read.
    known: HashMap<PathBuf, Listing, foldhash::fast::RandomState>,
}

#[derive(Debug)]
struct Listing {
    stamp: Option<Stamp>,
    folders: Vec<PathBuf>,
    found: Vec<PathBuf>,
}

/// Tells whether a file or a folder has changed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Stamp {
    inode: u64,
    changed: SystemTime,
}

impl Stamp {
    /// Returns `None` if the last change is so recent that another could go unnoticed.
    pub(super) fn of(metadata: &Metadata) -> Option<Self> {
        let (changed, grain) = (
            change_time(metadata),
            if metadata.ctime_nsec() == 0 { COARSE_CLOCK_GRAIN } else { CLOCK_GRAIN },
        );
        changed.elapsed().is_ok_and(|age| age > grain).then(|| Self { inode: metadata.ino(), changed })
    }
}

impl NameSearch {
    /// Returns the paths under `root` whose names are wanted. Every run must want the same names.
    pub(super) fn run(&mut self, root: &Path, is_wanted: fn(&OsStr) -> bool) -> Vec<PathBuf> {
        let (mut pending, mut found) = (VecDeque::from([root.to_owned()]), Vec::new());
        let mut before = std::mem::take(&mut self.known);
        while let Some(folder) = pending.pop_front() {
            let stamp = folder.symlink_metadata().ok().as_ref().and_then(Stamp::of);
            let unchanged =
                before.remove(&folder).filter(|listing| stamp.is_some() && listing.stamp == stamp);
            let listing = unchanged.unwrap_or_else(|| Listing::read(&folder, stamp, is_wanted));
            found.extend(listing.found.iter().cloned());
            let folders_left = MAX_FOLDERS.saturating_sub(self.known.len() + pending.len() + 1);
            pending.extend(listing.folders.iter().take(folders_left).cloned());
            self.known.insert(folder, listing);
        }
        found
    }
}

impl Listing {
    fn read(folder: &Path, stamp: Option<Stamp>, is_wanted: fn(&OsStr) -> bool) -> Self {
        let mut listing = Self { stamp, folders: Vec::new(), found: Vec::new() };
        for entry in folder.read_dir().into_iter().flatten().take(MAX_ENTRIES_IN_FOLDER).flatten() {
            let name = entry.file_name();
            if is_wanted(&name) && listing.found.len() < MAX_FOUND_IN_FOLDER {
                listing.found.push(entry.path());
            }
            let is_searched =
                listing.folders.len() < MAX_FOLDERS && !SKIPPED.iter().any(|skipped| name == *skipped);
            if is_searched && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                listing.folders.push(entry.path());
            }
        }
        listing
    }
}

/// The time of a file's last change, which a program cannot set as it can the time of the last write.
pub(super) fn change_time(metadata: &Metadata) -> SystemTime {
    let seconds = metadata.ctime().try_into().unwrap_or_default();
    SystemTime::UNIX_EPOCH + Duration::new(seconds, metadata.ctime_nsec().try_into().unwrap_or_default())
}
