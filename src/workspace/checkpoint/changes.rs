//! Finds the files that differ between checkpoints.

use std::collections::BTreeMap;

use super::snapshot::{Entry, Kind, Snapshot};
use crate::goal::{FileChange, FileChangeKind};

/// The files that some work changed, each as it was before its first change and after its last.
#[derive(Default)]
pub(super) struct Changes(BTreeMap<Vec<u8>, (Option<Entry>, Option<Entry>)>);

/// Folders and skipped things are in no list of changes.
pub(super) fn as_file(entry: Option<&Entry>) -> Option<&Entry> {
    entry.filter(|entry| entry.has_content() || entry.kind == Kind::TooLarge)
}

pub(super) fn describe(old: Option<&Entry>, new: Option<&Entry>) -> Option<FileChange> {
    let (entry, change) = match (old, new) {
        (None, Some(new)) => (new, FileChangeKind::Added),
        (Some(old), Some(new)) if !old.is_same_as(new) => (new, FileChangeKind::Modified),
        (Some(old), None) => (old, FileChangeKind::Deleted),
        _ => return None,
    };
    Some(FileChange { path: entry.name(), change })
}

impl Changes {
    /// Adds what changed from `old` to `new`. Unless `is_work`, it follows only the files that are listed already.
    pub(super) fn add(&mut self, old: &Snapshot, new: &Snapshot, is_work: bool) {
        for (before, after) in old.differences(new) {
            let Some(first) = before.or(after) else { continue };
            let is_unknown = |entry: Option<&Entry>, snapshot: &Snapshot| match entry {
                Some(entry) => matches!(entry.kind, Kind::Skipped | Kind::Unreadable),
                None => snapshot.is_blind_to(&first.path),
            };
            if is_unknown(before, old) || is_unknown(after, new) {
                continue;
            }
            let (before, after) = (as_file(before), as_file(after));
            // The earlier rules decide, so that changing them neither hides a file nor shows a private one.
            let is_shown = is_work && before.or(after).is_some_and(|file| !file.is_ignored);
            if let Some((_, latest)) = self.0.get_mut(&first.path) {
                *latest = after.cloned();
            } else if is_shown {
                self.0.insert(first.path.clone(), (before.cloned(), after.cloned()));
            }
        }
    }

    /// Notes the files that someone has put back as they were before the work. Only further work forgets them, since a
    /// rewind may bring their changes back.
    pub(super) fn note_restored(&mut self, now: &Snapshot, is_work_next: bool) {
        self.0.retain(|path, (first, latest)| {
            let is_restored = describe(first.as_ref(), as_file(now.find(path))).is_none();
            if is_restored {
                latest.clone_from(first);
            }
            !(is_restored && is_work_next)
        });
    }

    /// Gives each file that ends up different, in the order of the paths.
    pub(super) fn files(&self) -> impl Iterator<Item = (FileChange, Option<&Entry>, Option<&Entry>)> {
        let pairs = self.0.values().map(|(old, new)| (old.as_ref(), new.as_ref()));
        pairs.filter_map(|(old, new)| Some((describe(old, new)?, old, new)))
    }
}
