//! Private temporary folders, such as the one that a session's commands know as `$TMPDIR`. Everything here blocks.
//!
//! A process holds a lock on each of its folders, which the kernel releases however the process ends. So a folder that
//! nobody has locked was left by a process that died.

use std::fs::{DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use parking_lot::Mutex;
use rustix::fs::OFlags;

use crate::platform::temporary_folder;
use crate::storage::removal;

const PRIVATE: u32 = 0o700;
/// A name is the prefix, perhaps a word and a hyphen, this many random letters and digits, and the suffix.
const PREFIX: &str = "sedulo-";
const RANDOM_CHARACTERS: usize = 10;
const SUFFIX: &str = ".tmp";
/// How often a folder is made, if another process sweeps it away before it is locked.
const MAX_ATTEMPTS: u32 = 8;

/// A session's folder. It is made when it is first needed, and removed when this is dropped.
#[derive(Debug, Default)]
pub(super) struct Scratch(OnceLock<ScratchFolder>);

impl Scratch {
    /// The folder's canonical path, if it has been made.
    pub(super) fn path(&self) -> Option<&Path> {
        self.0.get().map(ScratchFolder::path)
    }

    pub(super) fn make(&self) -> io::Result<&Path> {
        let Some(folder) = self.0.get() else {
            let new = private_folder()?;
            return Ok(self.0.get_or_init(|| new).path());
        };
        // A cleaner of old temporary files may have removed the folder.
        if !folder.path.is_dir() {
            DirBuilder::new().mode(PRIVATE).create(&folder.path)?;
            *folder.lock.lock() = hold(&folder.path)?;
        }
        Ok(&folder.path)
    }
}

/// A temporary folder that only this user can enter. It is removed when this is dropped.
#[derive(Debug)]
pub(crate) struct ScratchFolder {
    path: PathBuf,
    lock: Mutex<File>,
}

impl ScratchFolder {
    /// Makes a folder whose name starts with `prefix`, which must itself start with `sedulo-` and end with a hyphen.
    pub(crate) fn new(prefix: &str) -> io::Result<Self> {
        let parent = temporary_folder().canonicalize()?;
        let mut builder = tempfile::Builder::new();
        builder.prefix(prefix).rand_bytes(RANDOM_CHARACTERS).suffix(SUFFIX);
        builder.permissions(Permissions::from_mode(PRIVATE));
        for _ in 0..MAX_ATTEMPTS {
            let folder = builder.tempdir_in(&parent)?;
            match hold(folder.path()) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                lock => return Ok(Self { lock: Mutex::new(lock?), path: folder.keep() }),
            }
        }
        Err(io::Error::other("another program keeps removing new temporary folders"))
    }

    /// The folder's canonical path.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for ScratchFolder {
    fn drop(&mut self) {
        let _ = removal::remove(&self.path);
    }
}

pub(crate) fn private_folder() -> io::Result<ScratchFolder> {
    ScratchFolder::new(PREFIX)
}

/// Removes this user's folders that no running process holds.
pub(crate) fn sweep_scratch_folders() {
    let entries = temporary_folder().read_dir().into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().to_str().is_some_and(is_ours)) {
        let Ok(folder) = open(&entry.path()) else { continue };
        let is_own = folder.metadata().is_ok_and(|found| found.uid() == rustix::process::geteuid().as_raw());
        if is_own
            && folder.try_lock().is_ok()
            && let Err(cause) = removal::remove(&entry.path())
        {
            tracing::debug!(%cause, folder = %entry.path().display(), "cannot remove a scratch folder");
        }
    }
}

fn is_ours(name: &str) -> bool {
    let random = name.strip_prefix(PREFIX).and_then(|rest| rest.strip_suffix(SUFFIX)?.rsplit('-').next());
    random.is_some_and(|it| {
        it.len() == RANDOM_CHARACTERS && it.bytes().all(|byte| byte.is_ascii_alphanumeric())
    })
}

fn open(folder: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags((OFlags::DIRECTORY | OFlags::NOFOLLOW).bits() as i32).open(folder)
}

/// Locks a new folder. It fails with `NotFound` if a sweep came first.
fn hold(folder: &Path) -> io::Result<File> {
    let file = open(folder)?;
    match file.try_lock_shared() {
        Err(std::fs::TryLockError::WouldBlock) => Err(io::ErrorKind::NotFound.into()),
        // Where the file system has no locks, no sweep gets one either.
        _ => folder.metadata().map(|_| file),
    }
}
