//! What sedulo needs of the operating system beyond the standard library. The sandbox has its own two versions, in
//! `workspace/sandbox/`.
//!
//! `linux.rs` and `posix.rs` offer the same functions. macOS uses the second, which tests also build on Linux.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(test, not(target_os = "linux")))]
#[cfg_attr(target_os = "linux", allow(dead_code, reason = "on Linux only its tests use it"))]
mod posix;

#[cfg(target_os = "linux")]
pub(crate) use linux::*;
#[cfg(not(target_os = "linux"))]
pub(crate) use posix::*;
use rustix::process::Pid;

/// What to do with the lock on one byte of a file.
#[derive(Clone, Copy)]
pub(crate) enum LockAction {
    Take,
    Test,
    Release,
}

/// Reads a process id. It refuses 0 and 1, because a signal to either group would reach processes that are not ours.
pub(crate) fn process_id(id: u32) -> Option<Pid> {
    id.try_into().ok().filter(|id| *id > 1).and_then(Pid::from_raw)
}

/// Returns the Unix session of a process. Linux's own threads are in session 0, for which rustix's `getsid` panics.
fn session_of(process: Pid) -> Option<i32> {
    Some(nix::unistd::getsid(Some(nix::unistd::Pid::from_raw(process.as_raw_pid()))).ok()?.as_raw())
}
