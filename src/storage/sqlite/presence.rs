//! A second sign that a runtime is running, for when someone has removed its lock file.
//!
//! On Linux, each runtime locks one byte of the home folder itself, at an offset that comes from its name. That lock
//! needs no file, and lasts as long as the runtime's handle on the folder.

use std::fs::File;
use std::path::Path;

use crate::platform::{LockAction, lock_byte};

/// Shows that a runtime is running, until it is dropped.
pub(super) struct Presence {
    home: File,
    name: String,
}

impl Presence {
    /// Returns `None` where the system or the file system has no such locks.
    pub(super) fn show(home: &Path, name: &str) -> Option<Self> {
        let home = File::open(home).ok()?;
        lock(&home, name, LockAction::Take).map(|_| Self { home, name: name.to_owned() })
    }

    pub(super) fn is_shown(home: &Path, name: &str) -> bool {
        File::open(home).is_ok_and(|home| lock(&home, name, LockAction::Test) == Some(true))
    }
}

impl Drop for Presence {
    /// Unlocks explicitly, because a child process that is being started has a copy of the descriptor.
    fn drop(&mut self) {
        lock(&self.home, &self.name, LockAction::Release);
    }
}

/// Acts on the byte of the runtime `name`, and returns whether that byte is then locked.
fn lock(home: &File, name: &str, action: LockAction) -> Option<bool> {
    lock_byte(home, u64::from_str_radix(name, 16).ok()? >> 2, action)
}
