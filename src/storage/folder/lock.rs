//! The lock that keeps threads and processes from seeing one another's half-written changes.
//!
//! The lock file is one byte long while a change is being written, and empty otherwise. So a crash leaves it marked as
//! dirty. The mark is not synced. Every process that runs after a power cut has started after it, and asks the ledger.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::nonblocking;
use crate::base::error::{Error, Result};

const LONGEST_WAIT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(1);

pub(super) struct Lock {
    path: PathBuf,
    /// The threads of one process queue here in order of arrival, so that its writers do not all poll for the file
    /// lock.
    threads: RwLock<()>,
}

/// A guard that holds the lock until it is dropped.
pub(super) struct Held<'a> {
    file: File,
    lock: &'a Lock,
    _thread_guard: (Option<RwLockReadGuard<'a, ()>>, Option<RwLockWriteGuard<'a, ()>>),
}

impl Lock {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, threads: RwLock::new(()) }
    }

    /// Whether the file is marked as dirty. This does not take the lock, so the mark may belong to a change that a
    /// running process is still writing.
    pub(super) fn looks_dirty(&self) -> bool {
        self.path.metadata().is_ok_and(|file| file.len() > 0)
    }

    /// The file that holds the version of the skills under this lock.
    pub(super) fn token_path(&self) -> PathBuf {
        self.path.with_extension("version")
    }

    pub(super) fn shared(&self) -> Result<Held<'_>> {
        let guard = self.threads.try_read_for(LONGEST_WAIT).ok_or_else(busy)?;
        Ok(Held {
            file: self.take(self.open_to_read(), File::try_lock_shared)?,
            lock: self,
            _thread_guard: (Some(guard), None),
        })
    }

    pub(super) fn exclusive(&self) -> Result<Held<'_>> {
        self.exclusive_on(Self::open)
    }

    /// Keeps everyone else out, for a reader that may be unable to write to the home.
    pub(super) fn exclusive_to_read(&self) -> Result<Held<'_>> {
        self.exclusive_on(Self::open_to_read)
    }

    fn exclusive_on(&self, open: fn(&Self) -> io::Result<File>) -> Result<Held<'_>> {
        let guard = self.threads.try_write_for(LONGEST_WAIT).ok_or_else(busy)?;
        Ok(Held {
            file: self.take(open(self), File::try_lock)?,
            lock: self,
            _thread_guard: (None, Some(guard)),
        })
    }

    /// Takes the exclusive lock unless anyone holds the lock.
    pub(super) fn exclusive_if_free(&self) -> Result<Option<Held<'_>>> {
        let file = self.open().map_err(|cause| failed(&self.path, &cause))?;
        let Some(guard) = self.threads.try_write() else { return Ok(None) };
        match file.try_lock() {
            Ok(()) => Ok(Some(Held { file, lock: self, _thread_guard: (None, Some(guard)) })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(failed(&self.path, &cause)),
        }
    }

    /// Opens the file, and makes its folder again if someone has removed that.
    fn open(&self) -> io::Result<File> {
        let open = || nonblocking().create(true).write(true).open(&self.path);
        open().or_else(|cause| {
            std::fs::create_dir(self.path.with_file_name("")).map_err(|_| cause).and_then(|()| open())
        })
    }

    /// A reader may be unable to write to the home. If there is no lock file either, no change is being written, and
    /// any empty file can stand in.
    fn open_to_read(&self) -> io::Result<File> {
        self.open().or_else(|_| match nonblocking().read(true).open(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => File::open("/dev/null"),
            opened => opened,
        })
    }

    fn take(&self, file: io::Result<File>, try_lock: fn(&File) -> Result<(), TryLockError>) -> Result<File> {
        let (file, started) = (file.map_err(|cause| failed(&self.path, &cause))?, Instant::now());
        loop {
            match try_lock(&file) {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) if started.elapsed() < LONGEST_WAIT => std::thread::sleep(POLL),
                Err(TryLockError::WouldBlock) => return Err(busy()),
                Err(TryLockError::Error(cause)) => return Err(failed(&self.path, &cause)),
            }
        }
    }
}

impl Held<'_> {
    pub(super) fn is_dirty(&self) -> Result<bool> {
        self.file.metadata().map(|file| file.len() > 0).map_err(|cause| failed(&self.lock.path, &cause))
    }

    pub(super) fn remove_token(&self) {
        let _ = std::fs::remove_file(self.lock.token_path());
    }

    pub(super) fn mark(&self, dirty: bool) -> Result<()> {
        self.file.set_len(dirty.into()).map_err(|cause| failed(&self.lock.path, &cause))
    }
}

impl Drop for Held<'_> {
    /// Unlocks explicitly. A child process that is being started has a copy of the descriptor, so closing the file
    /// would not release the lock.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

fn busy() -> Error {
    Error::Busy("another change to memory or skills has been in progress for over a minute; stop the process that is making it".to_owned())
}

fn failed(path: &Path, cause: &io::Error) -> Error {
    Error::Storage(format!("cannot lock {}: {cause}; check that you can write to it", path.display()))
}
