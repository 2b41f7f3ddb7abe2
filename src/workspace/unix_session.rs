//! Ends everything that a command has started.
//!
//! Each command leads a Unix session of its own. A process that moves to another process group, as `timeout` does,
//! stays in that session. Such a session also has no terminal, so nothing in it can ask the user for a password.

use std::io::{self, PipeWriter, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use tokio::process::{Child, Command};

use crate::platform::{process_id, signal_session};

/// A shell reports a command that a signal ended as this number plus the signal's.
pub(super) const SIGNALLED: i32 = 128;
/// How long processes get to clean up after SIGTERM. Git, for one, then removes its lock files.
const GRACE: Duration = Duration::from_secs(1);
/// The same for a call that is cancelled. It is shorter, because the session's thread waits for it.
const GRACE_WHEN_CANCELLED: Duration = Duration::from_millis(100);
const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// A process can start another just before it is killed, so killing is repeated.
const MAX_KILL_ROUNDS: usize = 50;

/// The processes of one command. Dropping this ends them.
pub(super) struct UnixSession {
    /// The command's process id, as other commands see it.
    id: Pid,
    /// The `/proc` of the PID namespace that the processes are in, if they are in a sandbox's own.
    own_proc: Option<PathBuf>,
    _watchdog: Option<Watchdog>,
    has_ended: bool,
}

/// A small shell that ends a session if sedulo is killed. A sandbox with namespaces needs none.
pub(super) struct Watchdog {
    /// This is dropped first, so the shell is killed before its input closes.
    _shell: Child,
    input: PipeWriter,
}

impl Watchdog {
    pub(super) fn start() -> io::Result<Self> {
        let (reader, input) = io::pipe()?;
        let shell = Command::new("/bin/sh")
            .args(["-c", include_str!("watchdog.sh")])
            .env_clear()
            .current_dir("/")
            .stdin(reader)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        Ok(Self { _shell: shell, input })
    }
}

impl UnixSession {
    /// Takes charge of the command whose process id is `id`.
    pub(super) fn new(
        id: u32,
        own_proc: Option<PathBuf>,
        mut watchdog: Option<Watchdog>,
    ) -> io::Result<Self> {
        let id = process_id(id).ok_or_else(|| io::Error::other("the command has no process id"))?;
        if let Some(watchdog) = &mut watchdog {
            // If the watchdog is gone, the session still ends when it is dropped.
            let _ = watchdog.input.write_all(format!("{}\n", id.as_raw_nonzero()).as_bytes());
        }
        Ok(Self { id, own_proc, _watchdog: watchdog, has_ended: false })
    }

    pub(super) fn id(&self) -> u32 {
        self.id.as_raw_nonzero().get().unsigned_abs()
    }

    /// Asks the processes to end, and kills those that do not. This blocks.
    pub(super) fn end(&mut self) {
        self.end_within(GRACE);
    }

    fn end_within(&mut self, grace: Duration) {
        if std::mem::replace(&mut self.has_ended, true) || !self.signal(Signal::TERM) {
            return;
        }
        let began = Instant::now();
        // SIGCONT also lets a process that was stopped act on its SIGTERM.
        while self.signal(Signal::CONT) && began.elapsed() < grace {
            std::thread::sleep(POLL_INTERVAL.max(began.elapsed() / 8));
        }
        for _ in (0..MAX_KILL_ROUNDS).take_while(|_| self.signal(Signal::KILL)) {
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// Signals each living process of the session, and returns whether there was any.
    fn signal(&self, signal: Signal) -> bool {
        signal_session(self.id, self.own_proc.as_deref(), signal)
    }
}

impl Drop for UnixSession {
    fn drop(&mut self) {
        self.end_within(GRACE_WHEN_CANCELLED);
    }
}

/// Waits for a process, and returns its exit code as a shell would report it.
pub(super) async fn exit_code_of(child: &mut Child) -> Option<i32> {
    let status = child.wait().await.ok()?;
    status.code().or(status.signal().map(|signal| SIGNALLED + signal))
}
