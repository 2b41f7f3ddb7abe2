//! Starts commands inside a sandbox, through one shell that stays in it.
//!
//! Landlock lets a process signal only those that descend from the same restriction. If each command were restricted
//! apart, it could not stop the server that an earlier one started.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::OwnedReadHalf;
use tokio::net::unix::pipe::{OpenOptions, Receiver};
use tokio::process::{Child, Command};
use tokio::sync::{mpsc, watch};

use crate::base::id::random_name;
use crate::base::programs::{SHELL, system_program};
use crate::base::timeout::within;
use crate::workspace::unix_session::{UnixSession, Watchdog};

/// The name of the folder that holds the named pipes for commands' output.
pub(super) const PIPES: &str = "pipes";
const SCRIPT: &str = include_str!("launcher.sh");
const START_TIME: Duration = Duration::from_secs(20);
const MAX_REPORT_BYTES: u64 = 1024;
const MAX_WAITING_REQUESTS: usize = 16;

#[derive(Debug)]
pub(super) struct Launcher {
    _shell: Child,
    /// The socket, until [`Launcher::ready`] hands it to a task.
    socket: Option<(UnixStream, mpsc::Receiver<String>)>,
    /// Dropping this closes the shell's input, which ends it.
    requests: mpsc::Sender<String>,
    shared: Arc<Shared>,
    pipes: PathBuf,
    /// The `/proc` of the sandbox's PID namespace, if it has one.
    own_proc: Option<PathBuf>,
    has_low_priority: bool,
}

#[derive(Debug)]
struct Shared {
    shell: Pid,
    commands: Mutex<HashMap<String, watch::Sender<Reports>>>,
    has_failed: AtomicBool,
}

/// What the shell has reported of one command.
#[derive(Clone, Copy, Debug, Default)]
struct Reports {
    /// The command's process id, as other commands see it.
    pid: Option<u32>,
    exit_code: Option<i32>,
}

/// A running command. Dropping it ends the command's processes.
pub(in crate::workspace) struct SandboxedCommand {
    pub(in crate::workspace) session: UnixSession,
    reports: watch::Receiver<Reports>,
    _entry: Entry,
}

/// A command's place among those that the shell reports on.
struct Entry {
    /// It is random, so that one command cannot forge a report on another.
    name: String,
    pipe: PathBuf,
    shared: Arc<Shared>,
}

/// The command line of the shell, after the words that join its namespaces. It has a Unix session of its own, so commands cannot open the user's terminal.
pub(super) fn command(joining: Vec<OsString>) -> io::Result<Command> {
    let mut command = Command::new(system_program("setsid")?);
    command.args(joining);
    command.arg(system_program("bash")?).args(["--posix", "--norc", "-s"]).current_dir("/");
    Ok(command)
}

impl Launcher {
    pub(super) fn start(mut command: Command, pipes: PathBuf, own_proc: Option<PathBuf>) -> io::Result<Self> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let theirs = OwnedFd::from(theirs);
        let shell = command.stdin(theirs.try_clone()?).stdout(theirs.try_clone()?).stderr(theirs).spawn()?;
        let pid =
            shell.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).ok_or(io::ErrorKind::NotFound)?;
        ours.set_nonblocking(true)?;
        let (requests, queue) = mpsc::channel(MAX_WAITING_REQUESTS);
        Ok(Self {
            _shell: shell,
            socket: Some((UnixStream::from_std(ours)?, queue)),
            requests,
            shared: Arc::new(Shared {
                shell: pid,
                commands: Mutex::default(),
                has_failed: AtomicBool::new(false),
            }),
            pipes,
            own_proc,
            has_low_priority: false,
        })
    }

    pub(super) fn with_low_priority(mut self, has_low_priority: bool) -> Self {
        self.has_low_priority = has_low_priority;
        self
    }

    /// Sends the shell its script, and waits until it can start commands.
    pub(super) async fn ready(&mut self) -> io::Result<()> {
        let Some((socket, mut queue)) = self.socket.take() else { return Ok(()) };
        let (reader, mut writer) = socket.into_split();
        let (mut reader, mut said) = (BufReader::new(reader), String::new());
        let starting = async {
            // If the shell has already failed, its own words say more than the error of this write.
            let _ = writer.write_all(SCRIPT.as_bytes()).await;
            while let Some(line) = next_line(&mut reader).await {
                if line.trim_end() == "ready" {
                    return true;
                }
                said = line;
            }
            false
        };
        if within(START_TIME, starting).await != Some(true) {
            return Err(io::Error::other(format!("the sandbox's shell did not start: {}", said.trim_end())));
        }
        if self.has_low_priority {
            super::priority::lower(self.shared.shell);
        }
        // A task writes the requests, so that a cancelled call never leaves half of one in the socket.
        tokio::spawn(async move {
            while let Some(request) = queue.recv().await
                && writer.write_all(request.as_bytes()).await.is_ok()
            {}
        });
        let shared = self.shared.clone();
        tokio::spawn(async move {
            while let Some(line) = next_line(&mut reader).await {
                shared.record(&line);
            }
            shared.has_failed.store(true, Relaxed);
            shared.commands.lock().clear();
        });
        Ok(())
    }

    pub(super) async fn spawn(
        &self,
        folder: &Path,
        script: &str,
    ) -> io::Result<(SandboxedCommand, Receiver)> {
        let name = random_name();
        let entry = Entry { pipe: self.pipes.join(&name), name, shared: self.shared.clone() };
        let setsid = system_program("setsid")?;
        let paths = [&entry.pipe, folder, &setsid].map(|path: &Path| path.to_string_lossy());
        let words = paths.iter().map(|path| &**path).chain([*SHELL, "-c", "--", script]);
        let request =
            format!("launch {} {}\n", entry.name, shlex::try_join(words).map_err(io::Error::other)?);
        mkfifoat(CWD, &entry.pipe, Mode::RUSR | Mode::WUSR)?;
        let (sender, mut reports) = watch::channel(Reports::default());
        self.shared.commands.lock().insert(entry.name.clone(), sender);
        let output = OpenOptions::new().open_receiver(&entry.pipe)?;
        let watchdog = self.own_proc.is_none().then(Watchdog::start).transpose()?;
        let starting = async {
            self.requests.send(request).await.ok()?;
            reports.wait_for(|reports| reports.pid.is_some()).await.ok()?.pid
        };
        let Some(pid) = within(START_TIME, starting).await.flatten() else {
            self.shared.has_failed.store(true, Relaxed);
            return Err(io::Error::other("the sandbox has stopped; the next command gets a new one"));
        };
        let session = UnixSession::new(pid, self.own_proc.clone(), watchdog)?;
        Ok((SandboxedCommand { session, reports, _entry: entry }, output))
    }

    pub(super) fn has_ended(&self) -> bool {
        let without_reaping = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        self.shared.has_failed.load(Relaxed)
            || !matches!(waitid(WaitId::Pid(self.shared.shell), without_reaping), Ok(None))
    }

    pub(super) fn has_commands(&self) -> bool {
        !self.shared.commands.lock().is_empty()
    }
}

async fn next_line(reader: &mut BufReader<OwnedReadHalf>) -> Option<String> {
    let mut line = Vec::new();
    let length = reader.take(MAX_REPORT_BYTES).read_until(b'\n', &mut line).await.ok()?;
    (length > 0).then(|| String::from_utf8_lossy(&line).into_owned())
}

impl Shared {
    fn record(&self, report: &str) -> Option<()> {
        let mut words = report.split_whitespace();
        let (name, kind, value) = (words.next()?, words.next()?, words.next()?.parse::<u32>().ok()?);
        self.commands.lock().get(name)?.send_modify(|reports| match kind {
            "started" => reports.pid = reports.pid.or(Some(value)),
            _ => reports.exit_code = value.try_into().ok(),
        });
        Some(())
    }
}

impl SandboxedCommand {
    pub(in crate::workspace) const HAS_LAUNCHER: bool = true;

    /// Waits for the command's exit code. Returns `None` if the sandbox ends first.
    pub(in crate::workspace) async fn wait(&mut self) -> Option<i32> {
        self.reports.wait_for(|reports| reports.exit_code.is_some()).await.ok()?.exit_code
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.shared.commands.lock().remove(&self.name);
        let _ = std::fs::remove_file(&self.pipe);
    }
}
