//! Finds out which runtimes are running. Each runtime holds a lock on a file of its own. The kernel releases that lock
//! however the process ends, so the sessions of a killed runtime are free at once.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::presence::Presence;
use crate::base::id::random_name;
use crate::storage::folder::nonblocking;
use crate::storage::portable::Portable;

const EXTENSION: &str = "owner";
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub(super) struct Owners {
    home: PathBuf,
    folder: PathBuf,
    name: String,
    pub(super) serving: bool,
    pub(super) portable: Portable,
    /// This runtime's locked file. It is created at the first claim, so that a command that only reads leaves no file.
    lock: Mutex<Option<(File, Option<Presence>)>>,
}

impl Owners {
    pub(super) fn new(home: &std::path::Path, serving: bool) -> Self {
        Self {
            home: home.to_owned(),
            folder: home.join("run"),
            portable: Portable::under(home),
            serving,
            name: random_name(),
            lock: Mutex::default(),
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name).with_extension(EXTENSION)
    }

    /// Takes a lock that all runtimes share for short steps of their start-up. Dropping the file releases it.
    pub(super) fn exclude_others(&self) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        let file = nonblocking().write(true).create(true).open(self.folder.join("start.lock"))?;
        let started = Instant::now();
        while let Err(refusal) = file.try_lock() {
            match refusal {
                TryLockError::WouldBlock if started.elapsed() < LONGEST_WAIT => {
                    std::thread::sleep(Duration::from_millis(2))
                }
                refusal => return Err(refusal.into()),
            }
        }
        Ok(file)
    }

    /// Creates and locks this runtime's file, and removes the files of runtimes that have ended.
    pub(super) fn announce(&self) -> io::Result<()> {
        let mut lock = self.lock.lock();
        if lock.is_none() {
            let _exclusive = self.exclude_others()?;
            for path in fs::read_dir(&self.folder)?.flatten().map(|entry| entry.path()) {
                if path.extension().is_some_and(|extension| extension == EXTENSION) && !is_locked(&path) {
                    let _ = fs::remove_file(path);
                }
            }
            let file = File::create(self.path(&self.name))?;
            file.lock()?;
            *lock = Some((file, Presence::show(&self.home, &self.name)));
        }
        Ok(())
    }

    pub(super) fn is_alive(&self, name: &str) -> bool {
        is_locked(&self.path(name)) || Presence::is_shown(&self.home, name)
    }

    pub(super) fn resign(&self) {
        if let Some(_held) = self.lock.lock().take() {
            let _ = fs::remove_file(self.path(&self.name));
        }
    }
}

impl Drop for Owners {
    fn drop(&mut self) {
        self.resign();
    }
}

/// Whether a runtime holds the file's lock. If that cannot be told, the file counts as locked, because two writers
/// would be worse than a wait.
fn is_locked(path: &std::path::Path) -> bool {
    match nonblocking().read(true).open(path) {
        Ok(file) => file.try_lock_shared().is_err(),
        Err(cause) => cause.kind() != io::ErrorKind::NotFound,
    }
}
