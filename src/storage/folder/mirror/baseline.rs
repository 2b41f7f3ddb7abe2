//! Records what a scope's local files held when they last agreed with the database.
//!
//! The record is a file of JSON lines. The first lists every path, and each later one lists what an update changed. It
//! is written only after the files are on the disk. So after a power cut it may be behind them, but never ahead, which
//! would make a half-written file look like an edit.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::scan::{Fingerprint, Stamp, Tree};
use super::unwritable;
use crate::base::error::Result;
use crate::learning::changes::stem;
use crate::storage::folder::{Root, read_file};

const MAX_BYTES: u64 = 512 << 20;
/// When the file has this many lines, it is rewritten as one.
const MAX_LINES: usize = 1000;

/// The paths that changed up to a version. A path that was removed has no fingerprint.
#[derive(Serialize, Deserialize)]
pub(super) struct Update {
    pub(super) version: i64,
    pub(super) paths: BTreeMap<String, Option<Fingerprint>>,
}

pub(super) struct Baseline {
    pub(super) version: i64,
    pub(super) files: Tree,
    /// The stamp of the file as this process last read or wrote it, or `None` if there is no usable record.
    stamp: Option<Stamp>,
    lines: usize,
    path: PathBuf,
}

impl Baseline {
    /// Makes an empty baseline, and reads nothing.
    pub(super) fn new(root: &Root, scope: &str) -> Self {
        Self { version: 0, files: Tree::new(), stamp: None, lines: 0, path: path(root, scope) }
    }

    /// Whether there is a record. Without one, an edit cannot be told from a file that is out of date.
    pub(super) fn exists(&self) -> bool {
        self.stamp.is_some()
    }

    /// Whether the file is as this process left it. Another process with the same home may have updated it.
    pub(super) fn is_unchanged(&self) -> bool {
        self.exists() && self.stamp == self.stamp_on_disk()
    }

    fn stamp_on_disk(&self) -> Option<Stamp> {
        self.path.metadata().ok().map(|metadata| Stamp::of(&metadata))
    }

    /// Reads the file, up to any line that a crash has cut short.
    pub(super) fn load(&mut self) {
        self.clear();
        let bytes = read_file(&self.path, MAX_BYTES).unwrap_or_default();
        for update in serde_json::Deserializer::from_slice(&bytes).into_iter() {
            let Ok(update) = update else {
                self.lines = MAX_LINES;
                break;
            };
            self.add(update);
            self.stamp = self.stamp.or_else(|| self.stamp_on_disk());
        }
    }

    fn clear(&mut self) {
        (self.version, self.files, self.stamp, self.lines) = (0, Tree::new(), None, 0);
    }

    fn add(&mut self, Update { version, paths }: Update) {
        (self.version, self.lines) = (version, self.lines + 1);
        for (path, found) in paths {
            match found {
                Some(found) => self.files.insert(path, found),
                None => self.files.remove(&path),
            };
        }
    }

    /// Removes the record, so that files which are missing do not count as deleted by hand.
    pub(super) fn discard(&mut self) -> Result<()> {
        self.clear();
        fs::remove_file(&self.path)
            .and_then(|()| File::open(self.path.with_file_name(""))?.sync_all())
            .map_err(|cause| unwritable(&self.path, &cause))
    }

    pub(super) fn record(&mut self, update: Update) -> Result<()> {
        // The file is rewritten when a path goes, so that it keeps no name from an erased profile.
        let removes = update.paths.values().any(Option::is_none);
        let appends = self.lines < MAX_LINES && !removes && self.is_unchanged();
        if appends && update.paths.is_empty() && update.version == self.version {
            return Ok(());
        }
        let appended = appends.then(|| write_line(&File::options().append(true).open(&self.path)?, &update));
        self.add(update);
        let written = appended.unwrap_or_else(|| self.rewrite());
        self.stamp = self.stamp_on_disk().filter(|_| written.is_ok());
        written.map_err(|cause| unwritable(&self.path, &cause))
    }

    fn rewrite(&mut self) -> io::Result<()> {
        let folder = self.path.with_file_name("");
        fs::create_dir_all(&folder)?;
        let paths = self.files.iter().map(|(path, found)| (path.clone(), Some(found.clone()))).collect();
        let file = tempfile::NamedTempFile::new_in(folder)?;
        write_line(file.as_file(), &Update { version: self.version, paths })?;
        file.persist(&self.path)?;
        self.lines = 1;
        Ok(())
    }
}

/// The name comes from the scope's full path, because files that hold that path are out of date once the home has moved.
pub(super) fn path(root: &Root, scope: &str) -> PathBuf {
    root.files.join("baselines").join(stem(&root.of(scope).to_string_lossy()))
}

fn write_line(mut file: &File, update: &Update) -> io::Result<()> {
    file.write_all((serde_json::to_string(update)? + "\n").as_bytes())
}
