//! The platform's functions on macOS, and on any other Unix that is not Linux. `linux.rs` says what each one does.

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use process_wrap::tokio::{CommandWrap, CommandWrapper, ProcessSession};
use rustix::fs::OFlags;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::process::Command;

use super::{LockAction, process_id, session_of};
use crate::base::programs::system_program;

pub(crate) const PASS_THROUGH: OFlags = OFlags::RDONLY;

/// The path of macOS's usual folder is so long that a Unix socket beneath it would pass the limit of 103 bytes.
pub(crate) fn temporary_folder() -> PathBuf {
    Some(std::env::temp_dir()).filter(|folder| !folder.starts_with("/var/folders")).unwrap_or("/tmp".into())
}

/// These systems can only start writing out all their file systems. The second call empties the drive's own cache.
pub(crate) fn sync_file_system(folder: &File) -> io::Result<()> {
    rustix::fs::sync();
    folder.sync_all()
}

/// POSIX's locks belong to a whole process, so they could not tell two runtimes in it apart.
pub(crate) fn lock_byte(_: &File, _: u64, _: LockAction) -> Option<bool> {
    None
}

pub(crate) fn reads_without_waiting(_: &Path) -> bool {
    false
}

pub(crate) fn read_without_waiting(_: &Path, _: usize) -> Option<(Metadata, Vec<u8>)> {
    None
}

pub(crate) fn in_own_session(program: &str) -> io::Result<Command> {
    let mut command = Command::new(program);
    ProcessSession.pre_spawn(&mut command, &CommandWrap::from(Command::new(program)))?;
    Ok(command)
}

/// There is no `/proc`, so `ps` lists the processes. If it cannot, only the leader's process group is signalled.
pub(crate) fn signal_session(leader: Pid, _: Option<&Path>, signal: Signal) -> bool {
    let listing = system_program("ps").and_then(|ps| {
        std::process::Command::new(ps).args(["-A", "-o", "pid=", "-o", "state="]).env_clear().output()
    });
    let Some(listing) = listing.ok().filter(|listing| listing.status.success()) else {
        return kill_process_group(leader, signal).is_ok();
    };
    let send = |line: &str| {
        let (id, state) = line.trim().split_once(' ')?;
        let process = process_id(id.parse().ok()?)?;
        let is_living_member = !state.trim().starts_with('Z') && session_of(process)? == leader.as_raw_pid();
        is_living_member.then(|| kill_process(process, signal).ok())?
    };
    String::from_utf8_lossy(&listing.stdout).lines().filter_map(send).count() > 0
}

#[cfg(test)]
mod tests {
    use std::process::Stdio;
    use std::time::Duration;

    use tokio::io::AsyncReadExt;

    use super::{Signal, in_own_session, process_id, signal_session};

    #[tokio::test]
    async fn a_signal_reaches_a_process_that_has_left_the_group() {
        let mut command = in_own_session("bash").unwrap();
        // With job control, the shell puts each job in a process group of its own.
        command.args(["-c", "set -m; sleep 600 & echo; wait"]).stdout(Stdio::piped()).kill_on_drop(true);
        let mut shell = command.spawn().unwrap();
        let (leader, mut output) = (process_id(shell.id().unwrap()).unwrap(), shell.stdout.take().unwrap());
        output.read_u8().await.unwrap();

        assert!(signal_session(leader, None, Signal::KILL));
        // The output ends only when every process that has it open has ended.
        let mut rest = Vec::new();
        tokio::time::timeout(Duration::from_secs(60), output.read_to_end(&mut rest)).await.unwrap().unwrap();
        assert!(!shell.wait().await.unwrap().success());
    }
}
