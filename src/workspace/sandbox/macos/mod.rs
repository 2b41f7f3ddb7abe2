//! Enforces a sandbox's policy on macOS, by starting each command through Seatbelt's `sandbox-exec`.
//!
//! Any other system that is not Linux lacks that program, and so has no sandbox.

mod profile;
mod proof;

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, LazyLock};

use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};

use self::profile::Reach;
use super::caches::Mirrors;
use super::policy::Access;
use super::{Policy, Purpose};
use crate::base::programs::{SHELL, SYSTEM_PATH};
use crate::platform::in_own_session;
use crate::workspace::unix_session::{UnixSession, Watchdog, exit_code_of};
use crate::workspace::{ScratchFolder, blocking, private_folder};

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";
/// On macOS these tools ignore `XDG_CACHE_HOME`, and use folders that commands cannot write to.
const CACHE_VARIABLES: [&str; 6] = [
    "CLANG_MODULE_CACHE_PATH",
    "DENO_DIR",
    "GOCACHE",
    "PIP_CACHE_DIR",
    "POETRY_CACHE_DIR",
    "YARN_CACHE_FOLDER",
];

/// Says why this machine can have no sandbox, if it cannot.
pub(super) fn missing_support() -> Option<&'static str> {
    static FAULT: LazyLock<Option<String>> = LazyLock::new(|| proof::fault_of(SANDBOX_EXEC.as_ref()));
    FAULT.as_deref()
}

pub(super) fn serious_gap() -> Option<&'static str> {
    None
}

/// One session's sandbox, which is the rules and the variables that each of its commands gets.
pub(in crate::workspace) struct Sandbox {
    policy: Policy,
    /// What the rules were made from.
    access: Access,
    rules: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
    /// Each running command holds a clone.
    commands: Arc<()>,
    /// Holds our own `mktemp`. It is on the `PATH` of checks too, so commands cannot write to it.
    _programs: ScratchFolder,
}

/// A running command. Dropping it ends the command's processes.
pub(in crate::workspace) struct SandboxedCommand {
    pub(in crate::workspace) session: UnixSession,
    child: Child,
    _counted: Arc<()>,
}

/// What one sandbox enforces.
pub(crate) struct Enforcement {
    has_network: bool,
}

impl Sandbox {
    pub(in crate::workspace) async fn start(policy: Policy) -> io::Result<Self> {
        blocking(move || {
            let access = policy.access();
            let (mirrors, mut variables) = (Mirrors::prepare(&policy, &access, &[])?, policy.variables(true));
            if let Some(folder) = mirrors.folder.as_ref().or(policy.scratch.as_ref()) {
                variables.extend(
                    CACHE_VARIABLES.map(|name| (name.into(), folder.join(name.to_lowercase()).into())),
                );
            }
            // Apple's `git`, `cc` and `make` note here where the developer tools are.
            variables.extend(policy.scratch.iter().map(|it| ("xcrun_db".into(), it.join("xcrun_db").into())));
            variables.extend(mirrors.variables);
            let programs = private_folder()?;
            variables.push(("PATH".into(), path_with_own_mktemp(programs.path())?));
            let (mut opened, settings) = (access.clone(), policy.sandbox());
            opened.writable.extend(mirrors.folder);
            opened.readable.push(programs.path().to_owned());
            let reach = Reach { has_network: settings.has_network(), is_isolated: settings.isolate };
            let rules = profile::arguments(&opened, &policy.granted_sockets(), reach);
            Ok(Self { policy, access, rules, variables, commands: Arc::default(), _programs: programs })
        })
        .await
    }

    /// Starts a shell command in `folder`. Returns it with the pipe that has its output.
    pub(in crate::workspace) async fn spawn(
        &self,
        folder: &Path,
        script: &str,
    ) -> io::Result<(SandboxedCommand, Receiver)> {
        let (watchdog, (reader, writer), mut shell) =
            (Watchdog::start()?, io::pipe()?, shell_under(&self.rules)?);
        shell.args(["-c", "--", script]).current_dir(folder).env_clear().envs(self.variables.iter().cloned());
        let child = shell
            .kill_on_drop(true)
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        let session = UnixSession::new(child.id().unwrap_or_default(), None, Some(watchdog))?;
        let command = SandboxedCommand { session, child, _counted: self.commands.clone() };
        Ok((command, Receiver::from_owned_fd(reader.into())?))
    }

    /// Whether the next command should get a new sandbox, because this one's rules are out of date.
    pub(in crate::workspace) fn needs_renewal(&self, _: Purpose) -> bool {
        !self.has_processes() && self.policy.access() != self.access
    }

    /// Whether any command runs. A daemon that a command has left is not seen.
    pub(in crate::workspace) fn has_processes(&self) -> bool {
        Arc::strong_count(&self.commands) > 1
    }

    pub(in crate::workspace) fn git_folder(&self) -> Option<&Path> {
        self.access.git_folder.as_deref()
    }

    /// The profile makes the hooks read-only, but that has never been tried on a Mac, so the guard watches them too.
    pub(in crate::workspace) fn frozen_hooks(&self) -> Option<&Path> {
        None
    }

    /// Each command ends its own processes, and the sandbox has no others.
    pub(in crate::workspace) fn end_processes(&self) {}

    pub(in crate::workspace) fn enforcement(&self) -> Enforcement {
        Enforcement { has_network: self.policy.sandbox().has_network() }
    }
}

/// The variables are left out, because `sandbox.pass_env` may have put secrets among them.
impl std::fmt::Debug for Sandbox {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Sandbox").field("access", &self.access).finish_non_exhaustive()
    }
}

impl SandboxedCommand {
    pub(in crate::workspace) const HAS_LAUNCHER: bool = false;

    pub(in crate::workspace) async fn wait(&mut self) -> Option<i32> {
        exit_code_of(&mut self.child).await
    }
}

impl Enforcement {
    pub(crate) fn describe(&self) -> String {
        let (network, servers) =
            if self.has_network { ("open", "") } else { ("closed", "; reach servers of their own") };
        format!(
            "Seatbelt; the network is {network}. Commands can still leave a daemon running. Commands cannot signal an \
             earlier command's processes{servers}"
        )
    }
}

/// Starts a shell that only inspects the workspace. It can change nothing, and can reach no other process and no socket.
/// `complete` gives it its arguments and streams.
pub(in crate::workspace) async fn spawn_read_only_shell(
    complete: impl FnOnce(Command) -> Command,
    policy: Policy,
) -> io::Result<Child> {
    let mut access = blocking(move || policy.access()).await;
    access.readable.append(&mut access.writable);
    complete(shell_under(&profile::arguments(&access, &[], Reach { has_network: false, is_isolated: true }))?)
        .spawn()
}

fn shell_under(rules: &[OsString]) -> io::Result<Command> {
    let mut command = in_own_session(SANDBOX_EXEC)?;
    command.args(rules).arg(*SHELL);
    Ok(command)
}

/// Puts our own `mktemp` into `folder`, and returns a `PATH` that starts there.
fn path_with_own_mktemp(folder: &Path) -> io::Result<OsString> {
    let program = folder.join("mktemp");
    std::fs::write(&program, include_str!("mktemp.sh"))?;
    std::fs::set_permissions(program, PermissionsExt::from_mode(0o500))?;
    let usual = std::env::var_os("PATH").unwrap_or(SYSTEM_PATH.into());
    Ok(OsString::from_iter([folder.as_os_str(), ":".as_ref(), &usual]))
}

#[test]
fn our_mktemp_uses_tmpdir_unless_it_is_given_a_template() {
    let (folder, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let made = |arguments: &[&str]| {
        let mut command = std::process::Command::new("sh");
        command
            .args(["-c", include_str!("mktemp.sh"), "mktemp"])
            .args(arguments)
            .env("TMPDIR", folder.path());
        std::path::PathBuf::from(String::from_utf8(command.output().unwrap().stdout).unwrap().trim_end())
    };
    let (file, named) = (made(&[]), made(&["-d", "-t", "build"]));
    assert!(file.is_file() && file.starts_with(&folder), "{file:?}");
    assert!(
        named.is_dir() && named.strip_prefix(&folder).unwrap().to_string_lossy().starts_with("build."),
        "{named:?}"
    );
    assert!(made(&[&format!("{}/a.XXXXXX", other.path().display())]).starts_with(&other));
}
