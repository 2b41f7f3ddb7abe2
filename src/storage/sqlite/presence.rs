//! A second sign that a runtime is running, for when someone has removed its lock file.
//!
//! On Linux, each runtime locks one byte of the home folder itself, at an offset that comes from its name. That lock
//! needs no file, and lasts as long as the runtime's handle on the folder.

use std::fs::File;
use std::path::Path;

/// Shows that a runtime is running, until it is dropped.
pub(super) struct Presence {
    home: File,
    name: String,
}

impl Presence {
    /// Returns `None` where the system or the file system has no such locks.
    pub(super) fn show(home: &Path, name: &str) -> Option<Self> {
        let home = File::open(home).ok()?;
        lock(&home, name, Action::Take).map(|_| Self { home, name: name.to_owned() })
    }

    pub(super) fn is_shown(home: &Path, name: &str) -> bool {
        File::open(home).is_ok_and(|home| lock(&home, name, Action::Test) == Some(true))
    }
}

impl Drop for Presence {
    /// Unlocks explicitly, because a child process that is being started has a copy of the descriptor.
    fn drop(&mut self) {
        lock(&self.home, &self.name, Action::Release);
    }
}

#[derive(Clone, Copy)]
enum Action {
    Take,
    Test,
    Release,
}

/// Acts on the byte of the runtime `name`, and returns whether that byte is then locked.
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
fn lock(home: &File, name: &str, action: Action) -> Option<bool> {
    use nix::fcntl::{FcntlArg, fcntl};

    let kind = match action {
        Action::Take => libc::F_RDLCK,
        Action::Test => libc::F_WRLCK,
        Action::Release => libc::F_UNLCK,
    };
    let mut range = libc::flock {
        l_type: kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: (u64::from_str_radix(name, 16).ok()? >> 2) as i64,
        l_len: 1,
        l_pid: 0,
    };
    match action {
        Action::Test => fcntl(home, FcntlArg::F_OFD_GETLK(&mut range)).ok()?,
        Action::Take | Action::Release => fcntl(home, FcntlArg::F_OFD_SETLK(&range)).ok()?,
    };
    Some(i32::from(range.l_type) != libc::F_UNLCK)
}

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
fn lock(_: &File, _: &str, _: Action) -> Option<bool> {
    None
}
