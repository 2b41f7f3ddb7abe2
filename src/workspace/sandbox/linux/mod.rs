//! Enforces a sandbox's policy on Linux.
//!
//! Landlock closes files, signals and sockets. Namespaces add what Landlock cannot do, such as refusing `chmod` and
//! laying a layer over a cache. Many systems refuse namespaces to ordinary users, and there Landlock works alone.

mod enforcement;
mod launcher;
mod mounts;
mod namespaces;
mod priority;
mod restrict;
mod sockets;
mod splitting;

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub(crate) use enforcement::Enforcement;
pub(super) use enforcement::{missing_support, serious_gap};
use launcher::Launcher;
pub(in crate::workspace) use launcher::SandboxedCommand;
use mounts::Mounts;
use namespaces::Namespaces;
use restrict::{Restriction, Sockets};
use splitting::split_open_paths;
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};

use super::caches::Mirrors;
use super::policy::{Access, real};
use super::{Policy, Purpose};
use crate::base::programs::SHELL;
use crate::platform::in_own_session;
use crate::workspace::{ScratchFolder, blocking, private_folder};

const DEVICES: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];
/// Unless a sandbox has its own, one session could reach another through these.
const SHARED_DEVICES: [&str; 3] = ["/dev/ptmx", "/dev/pts", "/dev/shm"];

/// One session's sandbox. Dropping it ends the processes in it.
#[derive(Debug)]
pub(in crate::workspace) struct Sandbox {
    launcher: Launcher,
    /// The namespaces, or why there are none.
    namespaces: Result<Namespaces, String>,
    enforcement: Enforcement,
    git_folder: Option<PathBuf>,
    /// The paths that the rules were made from, as they were then.
    stamps: Vec<Stamp>,
    /// Holds the table of mounts and the pipes for commands' output.
    _folder: ScratchFolder,
}

/// What is worked out before any process starts.
struct Plan {
    policy: Policy,
    access: Access,
    stamps: Vec<Stamp>,
    folder: ScratchFolder,
}

impl Sandbox {
    pub(in crate::workspace) async fn start(policy: Policy) -> io::Result<Self> {
        let (plan, mounts) = blocking(move || {
            let plan = Plan::new(policy)?;
            let mounts = Mounts::plan(&plan.policy, &plan.access, plan.folder.path());
            Ok::<_, io::Error>((plan, mounts))
        })
        .await?;
        let namespaces = match mounts {
            Ok(mounts) => Namespaces::start(mounts, &plan.policy).await,
            Err(cause) => Err(cause),
        };
        let namespaces = namespaces.map_err(|cause| cause.to_string());
        let ((mut sandbox, joined_files), thread) =
            restrict::on_own_thread(move || plan.launch(namespaces)).await?;
        sandbox.launcher.ready().await?;
        drop((joined_files, thread));
        Ok(sandbox)
    }

    /// Starts a shell command in `folder`. Returns it with the pipe that has its output.
    pub(in crate::workspace) async fn spawn(
        &self,
        folder: &Path,
        script: &str,
    ) -> io::Result<(SandboxedCommand, Receiver)> {
        self.launcher.spawn(folder, script).await
    }

    /// Whether the next command should get a new sandbox, because this one has ended or its rules are out of date.
    pub(in crate::workspace) fn needs_renewal(&self, purpose: Purpose) -> bool {
        let has_changed_caches = || self.namespaces.as_ref().is_ok_and(Namespaces::has_changed_caches);
        let is_outdated = || {
            self.stamps.iter().any(Stamp::is_outdated) || (purpose == Purpose::Check && has_changed_caches())
        };
        self.launcher.has_ended() || (is_outdated() && !self.has_processes())
    }

    /// Whether anything runs in the sandbox. Without namespaces, a daemon that a command has left is not seen.
    pub(in crate::workspace) fn has_processes(&self) -> bool {
        self.launcher.has_commands() || self.namespaces.as_ref().is_ok_and(Namespaces::has_processes)
    }

    /// The git folder of the workspace's repository, if commands may write to it.
    pub(in crate::workspace) fn git_folder(&self) -> Option<&Path> {
        self.git_folder.as_deref()
    }

    /// The folder of git hooks that commands cannot change at all.
    pub(in crate::workspace) fn frozen_hooks(&self) -> Option<&Path> {
        self.namespaces.as_ref().ok()?.frozen_hooks()
    }

    pub(in crate::workspace) fn end_processes(&self) {
        self.namespaces.iter().for_each(Namespaces::end_processes);
    }

    pub(in crate::workspace) fn enforcement(&self) -> Enforcement {
        self.enforcement.clone()
    }
}

impl Plan {
    fn new(policy: Policy) -> io::Result<Self> {
        let folder = private_folder()?;
        std::fs::create_dir(folder.path().join(launcher::PIPES))?;
        let (mut access, settings) = (policy.access(), policy.sandbox());
        let named =
            policy.skills.iter().chain(&settings.readable).chain(&settings.writable).chain(&policy.scratch);
        let named = named.cloned().chain([policy.workspace.to_path_buf()]).map(|path| Stamp::of(path, false));
        // A folder that all users share, such as `/tmp`, changes all the time.
        let is_shared = |folder: &Path| folder.metadata().is_ok_and(|it| it.mode() & 0o1000 != 0);
        let split = split_open_paths(&mut access).into_iter().filter(|folder| !is_shared(folder));
        let stamps = named.chain(split.map(|folder| Stamp::of(folder, true))).collect();
        Ok(Self { policy, access, stamps, folder })
    }

    /// Restricts the calling thread for good, and starts the launcher from it. The thread and the files must last
    /// until the launcher is ready.
    fn launch(self, namespaces: Result<Namespaces, String>) -> io::Result<(Sandbox, Vec<File>)> {
        let Self { policy, access, mut stamps, folder } = self;
        let (settings, inside) = (policy.sandbox(), namespaces.as_ref().ok());
        let layered = Vec::from_iter(inside.into_iter().flat_map(Namespaces::layered_caches));
        let mirrors = Mirrors::prepare(&policy, &access, &layered)?;
        // Making the sandbox may have added a missing cache to a folder that was stamped.
        stamps.iter_mut().for_each(Stamp::refresh);
        let Access { mut writable, mut readable, git_folder, .. } = access;
        writable.extend(DEVICES.map(PathBuf::from).into_iter().chain(mirrors.folder));
        writable.extend(layered);
        if inside.is_some() || !settings.isolate {
            writable.extend(real(SHARED_DEVICES));
        }
        readable.extend(inside.map(|_| PathBuf::from("/proc")));
        let sockets = sockets::rule(&policy, &writable, inside.is_some());
        let enforcement = Enforcement::of(&policy, &namespaces, &sockets);
        let pipes = folder.path().join(launcher::PIPES);
        let (joining, files) = inside.map(Namespaces::joining).transpose()?.unwrap_or_default();
        let mut command = launcher::command(joining)?;
        command.env_clear().envs(policy.variables(true)).envs(mirrors.variables);
        Restriction {
            root: inside.map_or_else(|| PathBuf::from("/"), Namespaces::root),
            writable,
            readable: Some(readable),
            lists_everywhere: !settings.isolate,
            pipes: Some(pipes.clone()),
            sockets,
            capabilities: inside.is_none().then(|| restrict::kept_capabilities(settings.isolate)),
            is_read_only: false,
        }
        .apply()?;
        let sandbox = Sandbox {
            launcher: Launcher::start(command, pipes, inside.map(|inside| inside.root().join("proc")))?
                .with_low_priority(settings.isolate),
            namespaces,
            enforcement,
            git_folder,
            stamps,
            _folder: folder,
        };
        Ok((sandbox, files))
    }
}

/// Starts a shell that only inspects the workspace, without the cost of a session's sandbox. It can change nothing,
/// and can reach no other process and no socket. `complete` gives it its arguments and streams.
pub(in crate::workspace) async fn spawn_read_only_shell(
    complete: impl FnOnce(Command) -> Command,
    policy: Policy,
) -> io::Result<Child> {
    let mut command = complete(in_own_session(*SHELL)?);
    restrict::on_own_thread(move || {
        let readable = policy.sandbox().isolate.then(|| {
            let mut access = policy.access();
            split_open_paths(&mut access);
            [access.readable, access.writable].concat()
        });
        Restriction {
            root: PathBuf::from("/"),
            writable: DEVICES.map(PathBuf::from).into(),
            readable,
            lists_everywhere: false,
            pipes: None,
            sockets: Sockets { allows_network: false, allows_unix: false, named: Vec::new() },
            capabilities: Some(restrict::kept_capabilities(policy.sandbox().isolate)),
            is_read_only: true,
        }
        .apply()?;
        command.spawn()
    })
    .await
    .map(|(child, _thread)| child)
}

/// Shows whether a path has been replaced, and for a folder whether its entries have changed.
#[derive(Debug)]
struct Stamp {
    path: PathBuf,
    covers_entries: bool,
    seen: Option<(u64, i64, i64)>,
}

impl Stamp {
    fn of(path: PathBuf, covers_entries: bool) -> Self {
        Self { path, covers_entries, seen: None }
    }

    fn now(&self) -> Option<(u64, i64, i64)> {
        let metadata = self.path.metadata().ok()?;
        let (seconds, nanoseconds) =
            if self.covers_entries { (metadata.mtime(), metadata.mtime_nsec()) } else { (0, 0) };
        Some((metadata.ino(), seconds, nanoseconds))
    }

    fn refresh(&mut self) {
        self.seen = self.now();
    }

    fn is_outdated(&self) -> bool {
        self.seen != self.now()
    }
}
