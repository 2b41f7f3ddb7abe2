//! The platform's functions on Linux.

use std::fs::{File, Metadata};
use std::io::{self, IoSliceMut};
use std::path::{Path, PathBuf};

use nix::fcntl::{FcntlArg, fcntl};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2, statfs};
use rustix::io::{ReadWriteFlags, preadv2};
use rustix::process::{Pid, Signal, kill_process, pidfd_send_signal};
use tokio::process::Command;

use super::{LockAction, process_id, session_of};
use crate::base::programs::system_program;

/// Opens a folder to pass through it, which needs no right to list it.
pub(crate) const PASS_THROUGH: OFlags = OFlags::PATH;
/// The magic numbers of ext4, XFS, Btrfs, tmpfs and overlayfs. On a network or FUSE mount, even opening a cached file can
/// block.
const LOCAL_FILE_SYSTEMS: [u32; 5] = [0xEF53, 0x5846_5342, 0x9123_683E, 0x0102_1994, 0x794C_7630];

/// The folder in which sessions get their temporary folders.
pub(crate) fn temporary_folder() -> PathBuf {
    std::env::temp_dir()
}

pub(crate) fn sync_file_system(folder: &File) -> io::Result<()> {
    Ok(rustix::fs::syncfs(folder)?)
}

/// Acts on a shared lock that belongs to this handle, and returns whether the byte is then locked.
pub(crate) fn lock_byte(file: &File, offset: u64, action: LockAction) -> Option<bool> {
    let kind = match action {
        LockAction::Take => libc::F_RDLCK,
        LockAction::Test => libc::F_WRLCK,
        LockAction::Release => libc::F_UNLCK,
    };
    let mut range = libc::flock {
        l_type: kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: offset.try_into().ok()?,
        l_len: 1,
        l_pid: 0,
    };
    match action {
        LockAction::Test => fcntl(file, FcntlArg::F_OFD_GETLK(&mut range)).ok()?,
        LockAction::Take | LockAction::Release => fcntl(file, FcntlArg::F_OFD_SETLK(&range)).ok()?,
    };
    Some(i32::from(range.l_type) != libc::F_UNLCK)
}

/// Whether [`read_without_waiting`] can keep its promise under this folder.
pub(crate) fn reads_without_waiting(folder: &Path) -> bool {
    statfs(folder).is_ok_and(|system| LOCAL_FILE_SYSTEMS.contains(&(system.f_type as u32)))
}

/// Reads a regular file that is in the page cache and has no symbolic link in its path.
pub(crate) fn read_without_waiting(path: &Path, max_bytes: usize) -> Option<(Metadata, Vec<u8>)> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOCTTY;
    let resolving = ResolveFlags::NO_SYMLINKS | ResolveFlags::CACHED;
    let file = File::from(openat2(CWD, path, flags, Mode::empty(), resolving).ok()?);
    let metadata = file.metadata().ok().filter(|metadata| metadata.is_file())?;
    let mut bytes = vec![0; usize::try_from(metadata.len()).ok().filter(|size| *size <= max_bytes)?];
    let read = preadv2(&file, &mut [IoSliceMut::new(&mut bytes)], 0, ReadWriteFlags::NOWAIT).ok()?;
    (read == bytes.len()).then_some((metadata, bytes))
}

/// Makes a command that starts `program` in a new Unix session. Without `setsid`, it gets only a process group.
///
/// That program makes the session, because code that ran between `fork` and `exec` would make each start copy this
/// process's page tables.
pub(crate) fn in_own_session(program: &str) -> io::Result<Command> {
    let Ok(setsid) = system_program("setsid") else {
        let mut command = Command::new(program);
        command.process_group(0);
        return Ok(command);
    };
    let mut command = Command::new(setsid);
    command.arg(program);
    Ok(command)
}

/// Signals each living process of a Unix session, and returns whether there was any. `own_proc` is the `/proc` of the
/// processes' PID namespace, if that is not ours.
pub(crate) fn signal_session(leader: Pid, own_proc: Option<&Path>, signal: Signal) -> bool {
    let send = |entry: std::fs::DirEntry| {
        let process = process_id(entry.file_name().to_str()?.parse().ok()?)?;
        // The leader may not have made its session yet.
        let is_member = |session: i32| process == leader || session == leader.as_raw_pid();
        // On a machine with many processes, this call is much quicker than reading each one's status.
        if own_proc.is_none() && !is_member(session_of(process)?) {
            return None;
        }
        let status = std::fs::read(entry.path().join("stat")).ok()?;
        let after_name = String::from_utf8_lossy(status.rsplit(|byte| *byte == b')').next()?);
        let mut fields = after_name.split_whitespace();
        let (state, session) = (fields.next()?, fields.nth(2)?.parse().ok()?);
        if state == "Z" || !is_member(session) {
            None
        } else if own_proc.is_some() {
            pidfd_send_signal(File::open(entry.path()).ok()?, signal).ok()
        } else {
            kill_process(process, signal).ok()
        }
    };
    own_proc.unwrap_or("/proc".as_ref()).read_dir().into_iter().flatten().flatten().filter_map(send).count()
        > 0
}
