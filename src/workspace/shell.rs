//! Runs a shell command so that none of its processes outlives the call, and keeps only a limited part of its output.

use std::collections::VecDeque;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};

use super::Workspace;
use super::processes::Processes;
use super::sandbox::{Confinement, Policy};
use crate::base::secrets::Secrets;
use crate::base::text::join_ends;
use crate::base::timeout::{Timer, within};
use crate::config::Settings;

/// The script of the process that leads a command's process group. It kills the group when its input closes, which
/// happens even if sedulo is ended by `kill -9`.
const LEADER_SCRIPT: &str = "trap '' HUP INT TERM TSTP TTIN TTOU; read _; kill -s KILL 0";
/// How long to read the remaining output after a command ends. A process that has left the group may keep the output
/// open for ever.
const DRAIN_TIME: Duration = Duration::from_millis(250);

/// The only variables that an isolated command inherits. Any other may hold one of the operator's secrets.
const KEPT_IN_ISOLATION: [&str; 7] = ["PATH", "LANG", "LC_ALL", "TZ", "USER", "JAVA_HOME", "SSL_CERT_FILE"];

/// The path of the shell that runs commands.
pub(crate) static SHELL: LazyLock<&str> = LazyLock::new(|| {
    ["/bin/bash", "/usr/bin/bash"].into_iter().find(|path| Path::new(path).exists()).unwrap_or("/bin/sh")
});

/// Where and with which limits a command runs.
pub(crate) struct Shell<'a> {
    pub(crate) folder: &'a Path,
    pub(crate) timeout: Duration,
    /// About how many bytes of output to keep.
    pub(crate) max_output_bytes: usize,
    pub(crate) secrets: &'a Secrets,
    pub(crate) commands: &'a Commands,
}

/// What all the commands of one session share.
#[derive(Debug)]
pub(crate) struct Commands {
    /// The folders of the profile's skills, which even an isolated command may read.
    skills: Arc<[PathBuf]>,
    settings: Arc<Settings>,
    workspace: Workspace,
    /// The session's private temporary folder, which is created for its first command.
    scratch: Mutex<Option<TempDir>>,
    pub(crate) processes: Processes,
}

impl Commands {
    pub(crate) fn new(skills: Arc<[PathBuf]>, settings: Arc<Settings>, workspace: Workspace) -> Self {
        Self { skills, settings, workspace, scratch: Mutex::default(), processes: Processes::default() }
    }

    pub(crate) fn confinement(&self) -> Confinement {
        Confinement::of(&self.settings.sandbox, &self.workspace.root, &self.workspace.home)
    }

    fn scratch(&self) -> io::Result<PathBuf> {
        let mut scratch = self.scratch.lock();
        let private = || {
            tempfile::Builder::new().prefix("sedulo-").permissions(Permissions::from_mode(0o700)).tempdir()
        };
        let folder = scratch.take().map_or_else(private, Ok)?;
        Ok(scratch.insert(folder).path().to_owned())
    }
}

pub(crate) struct Finished {
    pub(crate) succeeded: bool,
    /// How the command ended, such as `exit code 1`.
    ending: String,
    output: String,
}

impl Finished {
    pub(crate) fn report(&self) -> String {
        format!("{}\n{}", self.ending, self.output).trim_end().to_owned()
    }
}

impl Shell<'_> {
    /// Runs a command until it ends or times out. Dropping the future ends the command.
    pub(crate) async fn run(&self, script: &str) -> Finished {
        let ends = Mutex::new(Ends::new(self.max_output_bytes));
        let status = match self.start(script).await {
            Ok(started) => started.finish(&ends, Timer::after(self.timeout)).await,
            Err(cause) => Err(io::Error::other(format!("in {}: {cause}", self.folder.display()))),
        };
        let mut ending =
            describe(&status).unwrap_or_else(|| format!("timed out after {:?} and was ended", self.timeout));
        let (succeeded, output) = (
            status.is_ok_and(|it| it.is_some_and(|it| it.success())),
            ends.into_inner().into_text(self.secrets),
        );
        let was_refused =
            !succeeded && ["Permission denied", "EACCES"].iter().any(|sign| output.contains(sign));
        if was_refused && matches!(self.commands.confinement(), Confinement::Sandbox(_)) {
            let network = if self.commands.settings.sandbox.network { "" } else { ", and has no network" };
            let reach = match self.commands.settings.sandbox.isolate {
                true => "reaches only the workspace, $TMPDIR, skills and the system's programs",
                false => "writes only to the workspace, $TMPDIR and build caches",
            };
            ending += &format!(" (it ran in a sandbox, which {reach}{network})");
        }
        Finished { succeeded, ending, output }
    }

    pub(super) async fn start(&self, script: &str) -> io::Result<Started> {
        let (group, (reader, writer)) = (Group::start()?, io::pipe()?);
        let mut command = Command::new(*SHELL);
        let confinement = self.commands.confinement();
        let isolated = matches!(&confinement, Confinement::Sandbox(policy) if policy.isolates());
        for (name, value) in std::env::vars_os() {
            if self.secrets.held_by(&name, &value)
                || (isolated && !KEPT_IN_ISOLATION.iter().any(|kept| name == *kept))
            {
                command.env_remove(name);
            }
        }
        if isolated {
            let toolchains = std::env::var_os("RUSTUP_HOME")
                .or_else(|| Some(std::env::home_dir()?.join(".rustup").into()));
            command
                .env("HOME", self.commands.scratch()?)
                .envs(toolchains.map(|folder| ("RUSTUP_HOME", folder)));
        }
        if matches!(confinement, Confinement::Sandbox(_)) && self.commands.settings.sandbox.caches.is_empty()
        {
            command.env("XDG_CACHE_HOME", self.commands.scratch()?);
        }
        group
            .admit(&mut command)
            .args(["-c", "--", script])
            .current_dir(self.folder)
            .envs([("PAGER", "cat"), ("GIT_PAGER", "cat"), ("GIT_TERMINAL_PROMPT", "0"), ("TERM", "dumb")])
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer);
        let child = match confinement {
            Confinement::Sandbox(policy) => spawn_confined(command, policy, self.commands).await?,
            Confinement::Off | Confinement::Unavailable(_) => command.spawn()?,
        };
        Ok(Started { group, child, output: Receiver::from_owned_fd(reader.into())? })
    }
}

async fn spawn_confined(mut command: Command, policy: Policy, commands: &Commands) -> io::Result<Child> {
    let (scratch, skills) = (commands.scratch()?, commands.skills.clone());
    let (runtime, (done, child)) = (tokio::runtime::Handle::current(), tokio::sync::oneshot::channel());
    std::thread::Builder::new().spawn(move || {
        let _entered = runtime.enter();
        let _ = done
            .send(policy.enforce(&scratch, &skills).and_then(|()| command.env("TMPDIR", &scratch).spawn()));
    })?;
    child.await.map_err(io::Error::other)?
}

pub(super) struct Started {
    group: Group,
    child: Child,
    output: Receiver,
}

impl Started {
    pub(super) fn pid(&self) -> u32 {
        self.child.id().unwrap_or_default()
    }

    /// Collects the command's output until it ends, and returns its status. Returns `None` if `stop` completes first.
    pub(super) async fn finish(
        mut self,
        ends: &Mutex<Ends>,
        stop: impl Future<Output = ()>,
    ) -> io::Result<Option<ExitStatus>> {
        let running = async {
            tokio::select! {
                status = self.child.wait() => status,
                () = Ends::fill(ends, &mut self.output) => self.child.wait().await,
            }
        };
        let status = tokio::select! {
            // A command that has ended keeps its result, even if its time has run out too.
            biased;
            status = running => Some(status?),
            () = stop => None,
        };
        drop(self.group);
        within(DRAIN_TIME, Ends::fill(ends, &mut self.output)).await;
        Ok(status)
    }
}

/// Says how a command ended. Returns `None` if it was stopped.
pub(super) fn describe(status: &io::Result<Option<ExitStatus>>) -> Option<String> {
    Some(match status {
        Ok(status) => match (*status)?.code() {
            Some(code) => format!("exit code {code}"),
            None => format!("ended by signal {}", (*status)?.signal().unwrap_or_default()),
        },
        Err(cause) => format!("could not be run {cause}"),
    })
}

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

/// The first and last bytes of a command's output. Each end holds twice as much as is shown, so that a secret that
/// spans the cut is still recognised.
#[derive(Clone, Debug)]
pub(super) struct Ends {
    max_bytes: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

impl Ends {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self { max_bytes, head: Vec::new(), tail: VecDeque::new(), total: 0 }
    }

    async fn fill(ends: &Mutex<Self>, output: &mut Receiver) {
        let mut buffer = vec![0; 16 << 10];
        while let Ok(count @ 1..) = output.read(&mut buffer).await {
            ends.lock().add(&buffer[..count]);
        }
    }

    fn add(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, tail) = bytes.split_at(bytes.len().min(self.max_bytes - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        self.tail.drain(..self.tail.len().saturating_sub(self.max_bytes));
    }

    pub(super) fn into_text(mut self, secrets: &Secrets) -> String {
        let overflowed = !self.tail.is_empty();
        self.head.extend(self.tail);
        let text = secrets.redact(String::from_utf8_lossy(&self.head).into_owned());
        if !overflowed || text.len() <= self.max_bytes {
            return text;
        }
        let half = self.max_bytes / 2;
        let (head, tail) =
            (&text[..text.floor_char_boundary(half)], &text[text.ceil_char_boundary(text.len() - half)..]);
        join_ends(head, self.total.saturating_sub((head.len() + tail.len()) as u64), tail)
    }
}
