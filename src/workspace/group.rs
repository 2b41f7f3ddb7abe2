//! The process group of an MCP server, which ends when it is dropped or when sedulo is killed.

use std::io;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

/// The script of the process that leads the group. It kills the group when its input closes, which
/// happens even if sedulo is ended by `kill -9`.
const LEADER_SCRIPT: &str = "trap '' HUP INT TERM TSTP TTIN TTOU; read _; kill -s KILL 0";

/// A process group that ends when this is dropped.
pub(crate) struct Group {
    id: Pid,
    /// The leader is not reaped until after the group is killed, so its id cannot have passed to another group.
    _leader: Child,
}

impl Group {
    /// Makes a command start in this group.
    pub(crate) fn admit<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.process_group(self.id.as_raw_nonzero().get()).kill_on_drop(true)
    }

    pub(crate) fn start() -> io::Result<Self> {
        let leader = Command::new("/bin/sh")
            .args(["-c", LEADER_SCRIPT])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let id = leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Ok(Self { id: id.ok_or_else(|| io::Error::other("the shell has no process id"))?, _leader: leader })
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = kill_process_group(self.id, Signal::KILL);
    }
}
