//! Finds the workspace's `.env` files, so that their secrets are masked even when a program prints only a value.
//!
//! The search runs after every command, so it lists a folder or reads a file again only if that has changed.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsString;
use std::fs::Metadata;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use parking_lot::Mutex;

use super::Workspace;
use crate::base::secrets::{Secrets, is_env_file};
use crate::base::text::Decoded;

/// The most folders that are searched. Those nearest the root come first.
const MAX_FOLDERS: usize = 1000;
const MAX_ENTRIES_IN_FOLDER: usize = 5000;
const MAX_FILES: usize = 100;
/// How much of a file is read.
const MAX_BYTES: u64 = 1 << 20;
/// These folders hold many files that other people wrote, or that a build made.
const SKIPPED: [&str; 9] =
    [".git", "node_modules", "target", ".venv", "venv", "site-packages", "__pycache__", ".cache", ".tox"];
/// Within this time, a file system may give two changes the same timestamp.
const CLOCK_GRAIN: Duration = Duration::from_secs(2);

/// What one session's searches have found so far.
#[derive(Debug, Default)]
pub(crate) struct EnvFiles {
    has_checked_root: AtomicBool,
    has_searched: AtomicBool,
    folders: Mutex<HashMap<PathBuf, Folder>>,
}

#[derive(Debug)]
struct Folder {
    stamp: Option<Stamp>,
    folders: Vec<OsString>,
    /// The `.env` files, each with the stamp that it had when it was read.
    files: Vec<(OsString, Option<Stamp>)>,
}

/// Tells whether a file or a folder has changed.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Stamp {
    inode: u64,
    changed: (i64, i64),
}

impl Stamp {
    /// Returns `None` if the last change is so recent that another could go unnoticed.
    fn of(metadata: io::Result<Metadata>) -> Option<Self> {
        let metadata = metadata.ok()?;
        let is_recent = metadata.modified().ok()?.elapsed().is_ok_and(|age| age < CLOCK_GRAIN);
        (!is_recent)
            .then(|| Self { inode: metadata.ino(), changed: (metadata.ctime(), metadata.ctime_nsec()) })
    }
}

impl EnvFiles {
    pub(crate) fn has_searched(&self) -> bool {
        self.has_searched.load(Acquire)
    }

    /// Whether the root may hold a `.env` that has not been read. It spares a session that only reads files the search.
    /// Only the first call looks, at a local folder that the session has just opened, so it does not wait for a disk.
    pub(crate) fn may_lie_in_root(&self, workspace: &Workspace) -> bool {
        if self.has_checked_root.load(Acquire) || self.has_searched() {
            return false;
        }
        let exists = |name: &&str| workspace.root().join(name).symlink_metadata().is_ok();
        let may_lie = !workspace.is_local || [".env", ".env.local"].iter().any(exists);
        self.has_checked_root.store(!may_lie, Release);
        may_lie
    }

    /// Has `secrets` learn from every `.env` file that is new or has changed. This blocks.
    pub(crate) fn search(&self, workspace: &Workspace, secrets: &Secrets) {
        let mut folders = self.folders.lock();
        let mut before = std::mem::take(&mut *folders);
        let (mut queue, mut files_left) = (VecDeque::from([workspace.root().to_owned()]), MAX_FILES);
        while let Some(path) = queue.pop_front() {
            let stamp = Stamp::of(path.symlink_metadata());
            let unchanged = before.remove(&path).filter(|folder| stamp.is_some() && folder.stamp == stamp);
            let mut folder = unchanged.unwrap_or_else(|| list(&path, stamp));
            for (name, read_at) in folder.files.iter_mut().take(files_left) {
                let file = path.join(name);
                let stamp = Stamp::of(file.metadata());
                if stamp.is_none() || stamp != *read_at {
                    workspace.learn_secrets(&file, secrets);
                    *read_at = stamp;
                }
            }
            files_left = files_left.saturating_sub(folder.files.len());
            let room = MAX_FOLDERS.saturating_sub(folders.len() + queue.len() + 1);
            let inner = folder.folders.iter().map(|name| path.join(name));
            queue.extend(inner.filter(|inner| **inner != *workspace.home).take(room));
            folders.insert(path, folder);
        }
        self.has_searched.store(true, Release);
    }
}

fn list(path: &Path, stamp: Option<Stamp>) -> Folder {
    let mut folder = Folder { stamp, folders: Vec::new(), files: Vec::new() };
    for entry in path.read_dir().into_iter().flatten().take(MAX_ENTRIES_IN_FOLDER).flatten() {
        let name = entry.file_name();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            if folder.folders.len() < MAX_FOLDERS && !SKIPPED.iter().any(|skipped| name == *skipped) {
                folder.folders.push(name);
            }
        } else if folder.files.len() < MAX_FILES && is_env_file(name.as_ref()) {
            folder.files.push((name, None));
        }
    }
    folder
}

impl Workspace {
    /// Has `secrets` learn from a file, if it can be read. A link that leads out of the workspace is not followed,
    /// because masking would then confirm guesses about another profile's file. This blocks.
    pub(crate) fn learn_secrets(&self, path: &Path, secrets: &Secrets) {
        let real = path.to_str().and_then(|path| self.resolve(path).ok());
        let Some((file, _)) = real.and_then(|real| self.open_file(&real).ok()) else { return };
        let mut bytes = Vec::new();
        if file.take(MAX_BYTES).read_to_end(&mut bytes).is_ok() {
            secrets.learn(path, &Decoded::new(&bytes).text);
        }
    }
}
