//! Runs a shell command so that none of its processes outlives the call.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};

use super::commands::{Commands, GuardedCommand};
use super::group::Group;
use super::output::Ends;
use super::programs::SHELL;
use super::sandbox::{Confinement, Purpose, explain_refusal, spawn_read_only};
use crate::base::secrets::Secrets;
use crate::base::timeout::{Timer, within};

/// How long to read the remaining output after a command ends. A process that has left the group may keep the output
/// open for ever.
const DRAIN_TIME: Duration = Duration::from_millis(250);
/// How long the sandbox may take to report a command's exit code after its output has closed.
const REPORT_TIME: Duration = Duration::from_secs(2);
/// A shell reports a command that a signal ended as this number plus the signal's.
const SIGNALLED: i32 = 128;

/// Where and with which limits a command runs.
pub(crate) struct Shell<'a> {
    pub(crate) folder: &'a Path,
    pub(crate) purpose: Purpose,
    pub(crate) timeout: Duration,
    /// About how many bytes of output to keep.
    pub(crate) max_output_bytes: usize,
    pub(crate) secrets: &'a Arc<Secrets>,
    pub(crate) commands: &'a Commands,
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
        let ended = match self.start(script).await {
            Ok(started) => started.finish(&ends, Timer::after(self.timeout)).await,
            Err(cause) => {
                let ending = format!("could not be run in {}: {cause}", self.folder.display());
                return Finished { succeeded: false, ending, output: String::new() };
            }
        };
        let (succeeded, output) = (ended.succeeded(), ends.into_inner().into_text(self.secrets));
        let mut ending = ended.describe(&format!("timed out after {:?} and was ended", self.timeout));
        if self.commands.confinement() == Confinement::Sandbox
            && let Some(refusal) =
                explain_refusal(&self.commands.policy(self.secrets), script, &output, succeeded)
        {
            ending += &format!(" ({refusal})");
        }
        Finished { succeeded, ending, output }
    }

    pub(super) async fn start(&self, script: &str) -> io::Result<Started> {
        let is_sandboxed = self.commands.confinement() == Confinement::Sandbox;
        if is_sandboxed && self.purpose != Purpose::Inspect {
            let (command, output) =
                self.commands.spawn_sandboxed(self.folder, script, self.purpose, self.secrets).await?;
            return Ok(Started { process: Process::Sandboxed(command), output });
        }
        let (group, (reader, writer)) = (Group::start()?, io::pipe()?);
        let (mut command, policy) = (Command::new(*SHELL), self.commands.policy(self.secrets));
        group
            .admit(&mut command)
            .args(["-c", "--", script])
            .current_dir(self.folder)
            .env_clear()
            .envs(policy.variables(is_sandboxed))
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer);
        let child = if is_sandboxed { spawn_read_only(command, policy).await? } else { command.spawn()? };
        Ok(Started { process: Process::Child(child, group), output: Receiver::from_owned_fd(reader.into())? })
    }
}

pub(super) struct Started {
    process: Process,
    output: Receiver,
}

enum Process {
    Child(Child, Group),
    Sandboxed(GuardedCommand),
}

/// How a command ended.
pub(super) struct Ended {
    /// The exit code as a shell reports it, or `None` if the command was stopped.
    exit_code: Option<i32>,
    /// What the sandbox took back of the command's changes.
    taken_back: Option<String>,
}

impl Started {
    pub(super) fn pid(&self) -> u32 {
        match &self.process {
            Process::Child(child, _) => child.id().unwrap_or_default(),
            Process::Sandboxed(guarded) => guarded.command.pid(),
        }
    }

    /// Collects the command's output until it ends, or until `stop` completes.
    pub(super) async fn finish(self, ends: &Mutex<Ends>, stop: impl Future<Output = ()>) -> Ended {
        let Self { mut process, mut output } = self;
        let running = async {
            tokio::select! {
                code = process.wait() => code,
                () = Ends::fill(ends, &mut output) => process.wait_after_output().await,
            }
        };
        let exit_code = tokio::select! {
            // A command that has ended keeps its result, even if its time has run out too.
            biased;
            code = running => Some(code.unwrap_or(SIGNALLED + rustix::process::Signal::KILL.as_raw())),
            () = stop => None,
        };
        let taking_back = match process {
            Process::Sandboxed(guarded) => Some(guarded.end()),
            Process::Child(_, group) => {
                drop(group);
                None
            }
        };
        within(DRAIN_TIME, Ends::fill(ends, &mut output)).await;
        let taken_back = futures_util::future::OptionFuture::from(taking_back).await.flatten();
        Ended { exit_code, taken_back }
    }
}

impl Process {
    /// Returns `None` if the process that would have reported the exit code was killed too.
    async fn wait(&mut self) -> Option<i32> {
        match self {
            Self::Child(child, _) => {
                let status = child.wait().await.ok()?;
                status.code().or(status.signal().map(|signal| SIGNALLED + signal))
            }
            Self::Sandboxed(guarded) => guarded.command.wait().await,
        }
    }

    /// In the sandbox, the process that reports the exit code keeps the output open until it has done so.
    async fn wait_after_output(&mut self) -> Option<i32> {
        match self {
            Self::Child(..) => self.wait().await,
            Self::Sandboxed(_) => within(REPORT_TIME, self.wait()).await.flatten(),
        }
    }
}

impl Ended {
    fn succeeded(&self) -> bool {
        self.exit_code == Some(0)
    }

    /// Says how the command ended. `if_stopped` is what to say if it was stopped.
    pub(super) fn describe(&self, if_stopped: &str) -> String {
        let ending = match self.exit_code {
            Some(code @ 129..=159) => format!("exit code {code}, as after signal {}", code - SIGNALLED),
            Some(code) => format!("exit code {code}"),
            None => if_stopped.to_owned(),
        };
        self.taken_back.iter().fold(ending, |ending, note| format!("{ending} ({note})"))
    }
}
