//! Remembers which version of each file the model knows, so that it never replaces changes that it has not seen.

use std::hash::BuildHasher;
use std::ops::Range;

use parking_lot::Mutex;

use crate::journal::{FileStamp, Record, SeenFile};
use crate::workspace::{FileChange, FileRead, Workspace};

/// The file that was used longest ago is forgotten beyond this many.
const MAX_FILES: usize = 4096;

/// One session's files, with the latest last.
#[derive(Debug, Default)]
pub(crate) struct KnownFiles(Mutex<Files>);

#[derive(Debug, Default)]
struct Files {
    entries: Vec<Entry>,
    /// What the journal does not have yet.
    unsaved: Vec<SeenFile>,
}

#[derive(Debug)]
struct Entry {
    path: String,
    version: Version,
    is_malformed: bool,
    /// A newer version that the model is reading page by page, and how many of its lines it has been shown.
    reading: Option<(Version, usize)>,
}

#[derive(Clone, Copy, Debug)]
struct Version {
    stamp: FileStamp,
    /// A hash of the content. It is missing for a file that was read in pieces, or before the session was loaded.
    hash: Option<u64>,
}

impl Version {
    fn of(file: &FileRead) -> Self {
        Self { stamp: file.stamp(), hash: file.is_whole().then(|| hash(&file.bytes)) }
    }

    fn is(self, other: Self) -> bool {
        self.hash.zip(other.hash).map_or(self.stamp == other.stamp, |(one, other)| one == other)
    }
}

fn hash(bytes: &[u8]) -> u64 {
    foldhash::quality::FixedState::default().hash_one(bytes)
}

fn key(workspace: &Workspace, real: &std::path::Path) -> String {
    workspace.relative(real).to_string_lossy().into_owned()
}

impl KnownFiles {
    pub(crate) fn replay(records: &[Record]) -> Self {
        let mut files = Files::default();
        for record in records {
            let Record::Saw(seen) = record else { continue };
            for SeenFile { path, stamp, is_malformed } in seen {
                files.put(path.clone(), Version { stamp: *stamp, hash: None }, *is_malformed);
            }
        }
        Self(Mutex::new(Files { unsaved: Vec::new(), ..files }))
    }

    pub(crate) fn take_unsaved(&self) -> Vec<SeenFile> {
        std::mem::take(&mut self.0.lock().unsaved)
    }

    /// Notes that the model was shown the `lines` of a file, by their indexes. They end at `usize::MAX` if they reach the
    /// file's end. A file that has changed is known again only once all of it has been shown.
    pub(super) fn note_read(
        &self,
        workspace: &Workspace,
        file: &FileRead,
        lines: Range<usize>,
        is_malformed: bool,
    ) {
        let (path, version, mut files) = (key(workspace, &file.real), Version::of(file), self.0.lock());
        let mut was_malformed = false;
        if let Some(entry) = files.entries.iter_mut().rfind(|entry| entry.path == path) {
            was_malformed = entry.is_malformed;
            if !entry.version.is(version) {
                let shown =
                    entry.reading.filter(|(newer, _)| newer.is(version)).map_or(0, |(_, shown)| shown);
                let shown = if lines.start <= shown { shown.max(lines.end) } else { shown };
                if shown < usize::MAX {
                    entry.reading = Some((version, shown));
                    entry.is_malformed |= is_malformed;
                    return;
                }
                was_malformed = false;
            }
        }
        files.put(path, version, is_malformed || was_malformed);
    }

    /// Notes the model's own change. A patch to a file that something else has changed leaves the rest of it unseen.
    pub(super) fn note_change(&self, workspace: &Workspace, change: &FileChange) {
        let Some(new) = &change.after else { return };
        let outdated = change.before.as_ref().and_then(|old| self.outdated(workspace, old));
        let written = || Some(Version { stamp: workspace.stamp(&new.real)?, hash: Some(hash(&new.bytes)) });
        if let Some(version) = outdated.or_else(written) {
            self.0.lock().put(key(workspace, &new.real), version, false);
        }
    }

    /// Fails if the model knows another version of the file than this one.
    pub(super) fn require_current(&self, workspace: &Workspace, file: &FileRead) -> Result<(), String> {
        // A review has a stricter rule of its own, which also knows of the writes that wait for approval.
        if workspace.holds_writes() || self.outdated(workspace, file).is_none() {
            return Ok(());
        }
        Err(format!(
            "`{}` has changed since you last read or wrote it, by a person or a command, and that change would be \
             lost. Nothing was changed. Read all of it again with read_file, or change a part with patch",
            file.path
        ))
    }

    fn outdated(&self, workspace: &Workspace, file: &FileRead) -> Option<Version> {
        let path = key(workspace, &file.real);
        let known = self.0.lock().entries.iter().rfind(|entry| entry.path == path)?.version;
        (!known.is(Version::of(file))).then_some(known)
    }

    /// The paths of the `count` files that were used last.
    pub(super) fn latest(&self, count: usize) -> Vec<String> {
        self.0.lock().entries.iter().rev().take(count).map(|entry| entry.path.clone()).collect()
    }

    /// The path of a file for whose bytes the model was shown U+FFFD.
    pub(super) fn malformed(&self) -> Option<String> {
        self.0.lock().entries.iter().rfind(|entry| entry.is_malformed).map(|entry| entry.path.clone())
    }
}

impl Files {
    fn put(&mut self, path: String, version: Version, is_malformed: bool) {
        let old = self.entries.iter().rposition(|entry| entry.path == path).map(|at| self.entries.remove(at));
        if old.is_none_or(|old| (old.version.stamp, old.is_malformed) != (version.stamp, is_malformed)) {
            self.unsaved.push(SeenFile { path: path.clone(), stamp: version.stamp, is_malformed });
        }
        if self.entries.len() == MAX_FILES {
            self.entries.remove(0);
        }
        self.entries.push(Entry { path, version, is_malformed, reading: None });
    }
}
