//! Confines a command with Landlock. The command can write only to the allowed paths. If it is isolated, its reading is
//! limited too.
//!
//! A restriction applies to one thread and to every process that the thread starts. So a short-lived thread restricts
//! itself and then starts the command, which needs no code between `fork` and `exec`.

use std::io;
use std::path::{Path, PathBuf};

use crate::config::SandboxSettings;

/// Whether a session's commands run in a sandbox.
#[derive(Clone, Debug)]
pub(crate) enum Confinement {
    Sandbox(Policy),
    /// The user has switched the sandbox off.
    Off,
    /// There can be no sandbox, for the reason given. Each command then needs someone's approval.
    Unavailable(String),
}

#[derive(Clone, Debug)]
pub(crate) struct Policy {
    workspace: PathBuf,
    home: PathBuf,
    settings: SandboxSettings,
}

impl Confinement {
    pub(crate) fn isolates(settings: &SandboxSettings) -> bool {
        settings.enabled && settings.isolate && system::is_supported()
    }

    pub(crate) fn of(settings: &SandboxSettings, workspace: &Path, home: &Path) -> Self {
        if !settings.enabled {
            Self::Off
        } else if home.starts_with(workspace) {
            Self::Unavailable(format!(
                "the workspace contains sedulo's home, {}, which a sandbox cannot leave out",
                home.display()
            ))
        } else if !system::is_supported() {
            Self::Unavailable("this system has no Landlock, which needs Linux 5.13 or later".to_owned())
        } else {
            Self::Sandbox(Policy {
                workspace: workspace.to_owned(),
                home: home.to_owned(),
                settings: settings.clone(),
            })
        }
    }
}

const DEVICES: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];
/// Isolated commands cannot use these devices, because one session could reach another through them.
const SHARED_DEVICES: [&str; 3] = ["/dev/ptmx", "/dev/pts", "/dev/shm"];
/// The system's paths that isolated commands may read. Most of `/proc` is left out, because it shows the command lines
/// of other sessions.
const SYSTEM: &[&str] = &[
    "/bin",
    "/dev/random",
    "/dev/urandom",
    "/etc",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/opt",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/proc/stat",
    "/proc/sys",
    "/run/systemd/resolve",
    "/sbin",
    "/sys",
    "/usr",
];

/// What the system is asked to enforce.
struct Rules {
    writable: Vec<PathBuf>,
    /// The paths that may be read, or `None` if everything may be read.
    readable: Option<Vec<PathBuf>>,
    network: bool,
}

impl Policy {
    pub(super) fn isolates(&self) -> bool {
        self.settings.isolate
    }

    /// Restricts the calling thread permanently.
    pub(super) fn enforce(&self, scratch: &Path, skills: &[PathBuf]) -> io::Result<()> {
        let SandboxSettings { caches, writable, isolate, network, .. } = &self.settings;
        let mut paths = vec![self.workspace.clone(), scratch.to_owned()];
        paths.extend(DEVICES.map(PathBuf::from).into_iter().chain(writable.clone()));
        if !isolate {
            // A build could not create its cache itself, because that is a write to the folder above the cache.
            caches.iter().for_each(|cache| drop(std::fs::create_dir(cache)));
            paths.extend(SHARED_DEVICES.map(PathBuf::from).into_iter().chain(caches.clone()));
        }
        let apart = |path: &PathBuf| !self.home.starts_with(path) && !path.starts_with(&self.home);
        let writable = paths.iter().flat_map(|path| path.canonicalize()).filter(apart).collect();
        system::restrict(Rules {
            writable,
            readable: isolate.then(|| self.readable(skills)),
            network: *network,
        })
    }

    /// The paths that an isolated command may read. Landlock can only allow paths, so a folder that contains a hidden
    /// path is replaced by its other entries.
    fn readable(&self, skills: &[PathBuf]) -> Vec<PathBuf> {
        let hidden = Vec::from_iter(
            self.settings.hidden.iter().chain([&self.home]).flat_map(|path| path.canonicalize()),
        );
        let listed = SYSTEM.iter().map(PathBuf::from).chain(self.settings.readable.clone());
        let mut pending = Vec::from_iter(listed.flat_map(|path| path.canonicalize()));
        let mut readable = skills.to_vec();
        while let Some(path) = pending.pop() {
            if hidden.iter().any(|secret| path.starts_with(secret)) {
                continue;
            } else if hidden.iter().any(|secret| secret.starts_with(&path)) {
                pending.extend(
                    path.read_dir()
                        .into_iter()
                        .flatten()
                        .flatten()
                        .map(|entry| entry.path())
                        .filter(|it| !it.is_symlink()),
                );
            } else {
                readable.push(path);
            }
        }
        readable
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::error::Error;

    use landlock::{
        ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus,
        Scope,
    };
    use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};
    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
        SeccompRule,
    };

    use super::{Rules, io};

    pub(super) fn is_supported() -> bool {
        let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        strict.handle_access(AccessFs::from_write(ABI::V1)).and_then(Ruleset::create).is_ok()
    }

    pub(super) fn restrict(rules: Rules) -> io::Result<()> {
        let restricted = restrict_files(&rules).and_then(|()| refuse_sockets(&rules));
        restricted.map_err(|cause| io::Error::other(format!("the sandbox cannot be set up: {cause}")))
    }

    fn restrict_files(Rules { writable, readable, .. }: &Rules) -> Result<(), Box<dyn Error>> {
        let (mut ruleset, mut handled) = (Ruleset::default(), AccessFs::from_write(ABI::V3));
        if readable.is_some() {
            // Root's capabilities would reach past the sandbox, for example into another process's memory.
            let none = CapabilitySet::empty();
            set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
            (ruleset, handled) = (ruleset.scope(Scope::Signal)?, handled | AccessFs::from_read(ABI::V3));
        }
        let ruleset = (ruleset.handle_access(handled)?.create()?)
            .add_rules(landlock::path_beneath_rules(writable, handled))?
            .add_rules(landlock::path_beneath_rules(
                readable.iter().flatten(),
                AccessFs::from_read(ABI::V3),
            ))?;
        match ruleset.restrict_self()?.ruleset {
            RulesetStatus::NotEnforced => Err("the kernel does not enforce it".into()),
            _ => Ok(()),
        }
    }

    /// Refuses sockets with a seccomp filter, because Landlock's own rules cover only TCP. An isolated command gets no
    /// Unix socket either, since one may lead to a database or to Docker.
    fn refuse_sockets(rules: &Rules) -> Result<(), Box<dyn Error>> {
        let family = |test| {
            SeccompRule::new(vec![SeccompCondition::new(
                0,
                SeccompCmpArgLen::Dword,
                test,
                libc::AF_UNIX as u64,
            )?])
        };
        let mut refused = Vec::new();
        refused.extend((!rules.network).then(|| family(SeccompCmpOp::Ne)).transpose()?);
        refused.extend(rules.readable.is_some().then(|| family(SeccompCmpOp::Eq)).transpose()?);
        if refused.is_empty() {
            return Ok(());
        }
        let calls = [(libc::SYS_socket, refused), (libc::SYS_io_uring_setup, Vec::new())];
        let refusal = SeccompAction::Errno(libc::EACCES as u32);
        let filter = SeccompFilter::new(
            calls.into(),
            SeccompAction::Allow,
            refusal,
            std::env::consts::ARCH.try_into()?,
        )?;
        Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::{Rules, io};

    pub(super) fn is_supported() -> bool {
        false
    }

    pub(super) fn restrict(_: Rules) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
