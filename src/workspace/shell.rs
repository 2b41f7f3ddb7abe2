//! Runs a shell command so that none of its processes outlives the call.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};

use super::blocking;
use super::commands::{Commands, GuardedCommand};
use super::output::{Output, WholeOutput};
use super::sandbox::{Confinement, Purpose, SandboxedCommand, explain_refusal, spawn_read_only_shell};
use super::unix_session::{SIGNALLED, UnixSession, Watchdog, exit_code_of};
use crate::base::programs::SHELL;
use crate::base::secrets::Secrets;
use crate::base::timeout::{Timer, within};
use crate::goal::audit::{Reader, Run};
use crate::platform::in_own_session;

/// How long to read the remaining output after a command ends. A daemon may keep the output open for ever.
const DRAIN_TIME: Duration = Duration::from_millis(250);
/// How long the sandbox may take to report a command's exit code after its output has closed.
const REPORT_TIME: Duration = Duration::from_secs(2);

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
    exit_code: Option<i32>,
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
        self.run_into(script, &Mutex::new(self.new_output(script))).await
    }

    /// Runs a check, and has `reader` read all that it prints. Unless the output `is_for_agent`, no file gets it.
    pub(crate) async fn run_check(
        &self,
        script: &str,
        reader: Reader,
        is_for_agent: bool,
    ) -> (Finished, Run) {
        let mut output =
            if is_for_agent { self.new_output(script) } else { Output::new(self.max_output_bytes, None) };
        output.audit = Some(Box::new((reader, self.secrets.clone())));
        let output = Mutex::new(output);
        let finished = self.run_into(script, &output).await;
        let run = output.into_inner().audit.map(|audit| audit.0.finish(script, finished.exit_code));
        (finished, run.unwrap_or_default())
    }

    async fn run_into(&self, script: &str, output: &Mutex<Output>) -> Finished {
        let ended = match self.start(script).await {
            Ok(started) => started.finish(output, Timer::after(self.timeout)).await,
            Err(cause) => {
                let ending = format!("could not be run in {}: {cause}", self.folder.display());
                return Finished { succeeded: false, exit_code: None, ending, output: String::new() };
            }
        };
        let (succeeded, output) = (ended.succeeded(), output.lock().text(self.secrets));
        let mut ending = ended.describe(&format!("timed out after {:?} and was ended", self.timeout));
        if self.commands.confinement() == Confinement::Sandbox
            && let Some(refusal) =
                explain_refusal(&self.commands.policy(self.secrets), script, &output, succeeded)
        {
            ending += &format!(" ({refusal})");
        }
        Finished { succeeded, exit_code: ended.exit_code, ending, output }
    }

    /// `name` decides the name of the file that gets the whole of a long output.
    pub(super) fn new_output(&self, name: &str) -> Output {
        let scratch = (self.purpose != Purpose::Inspect).then(|| self.commands.scratch().clone());
        Output::new(self.max_output_bytes, scratch.map(|scratch| WholeOutput::of(name, scratch)))
    }

    pub(super) async fn start(&self, script: &str) -> io::Result<Started> {
        let is_sandboxed = self.commands.confinement() == Confinement::Sandbox;
        if is_sandboxed && self.purpose != Purpose::Inspect {
            let (command, pipe) =
                self.commands.spawn_sandboxed(self.folder, script, self.purpose, self.secrets).await?;
            return Ok(Started { process: Process::Sandboxed(command), pipe });
        }
        let (watchdog, (reader, writer)) = (Watchdog::start()?, io::pipe()?);
        let policy = self.commands.policy(self.secrets);
        let (variables, second_writer) = (policy.variables(is_sandboxed), writer.try_clone()?);
        let complete = move |mut shell: Command| {
            shell.args(["-c", "--", script]).current_dir(self.folder).env_clear().envs(variables);
            shell.kill_on_drop(true).stdin(Stdio::null()).stdout(second_writer).stderr(writer);
            shell
        };
        let child = match is_sandboxed {
            true => spawn_read_only_shell(complete, policy).await?,
            false => complete(in_own_session(*SHELL)?).spawn()?,
        };
        let session = UnixSession::new(child.id().unwrap_or_default(), None, Some(watchdog))?;
        Ok(Started { process: Process::Child(session, child), pipe: Receiver::from_owned_fd(reader.into())? })
    }
}

pub(super) struct Started {
    process: Process,
    pipe: Receiver,
}

enum Process {
    Child(UnixSession, Child),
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
            Process::Child(session, _) => session.id(),
            Process::Sandboxed(guarded) => guarded.command.session.id(),
        }
    }

    /// Collects the command's output until it ends, or until `stop` completes.
    pub(super) async fn finish(self, output: &Mutex<Output>, stop: impl Future<Output = ()>) -> Ended {
        let Self { mut process, mut pipe } = self;
        let running = async {
            tokio::select! {
                code = process.wait() => code,
                () = Output::fill(output, &mut pipe) => process.wait_after_output().await,
            }
        };
        let exit_code = tokio::select! {
            // A command that has ended keeps its result, even if its time has run out too.
            biased;
            code = running => Some(code.unwrap_or(SIGNALLED + rustix::process::Signal::KILL.as_raw())),
            () = stop => None,
        };
        let taken_back = blocking(move || process.end()).await;
        within(DRAIN_TIME, Output::fill(output, &mut pipe)).await;
        output.lock().close();
        Ended { exit_code, taken_back }
    }
}

impl Process {
    /// Ends what is left of the command, and says what the sandbox took back of its changes. This blocks.
    fn end(self) -> Option<String> {
        match self {
            Self::Child(mut session, _child) => {
                session.end();
                None
            }
            Self::Sandboxed(guarded) => guarded.end(),
        }
    }

    /// Returns `None` if the process that would have reported the exit code was killed too.
    async fn wait(&mut self) -> Option<i32> {
        match self {
            Self::Child(_, child) => exit_code_of(child).await,
            Self::Sandboxed(guarded) => guarded.command.wait().await,
        }
    }

    /// A launcher's process, which reports the exit code, keeps the output open until it has done so.
    async fn wait_after_output(&mut self) -> Option<i32> {
        match self {
            Self::Sandboxed(_) if SandboxedCommand::HAS_LAUNCHER => {
                within(REPORT_TIME, self.wait()).await.flatten()
            }
            _ => self.wait().await,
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
