//! Confining a command with Landlock: it can read what its user can, and write only where it is allowed.
//!
//! A restriction holds for one thread and all that it starts, so a throwaway thread takes it on and starts the
//! command. That needs no code between `fork` and `exec`.

use std::io;
use std::path::{Path, PathBuf};

use crate::config::SandboxSettings;

#[derive(Clone, Debug)]
pub(crate) enum Confinement {
    Sandbox(Policy),
    /// The user has opted out.
    Off,
    /// Why there can be none. Each command then needs someone's consent.
    Unavailable(String),
}

#[derive(Clone, Debug)]
pub(crate) struct Policy {
    workspace: PathBuf,
    home: PathBuf,
    settings: SandboxSettings,
}

impl Confinement {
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

impl Policy {
    /// Restricts the calling thread for good.
    pub(super) fn enforce(&self, scratch: &Path) -> io::Result<()> {
        const DEVICES: [&str; 6] =
            ["/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx", "/dev/pts", "/dev/shm"];
        // A build could not make its cache itself, since that is a write to the folder above.
        self.settings.caches.iter().for_each(|cache| drop(std::fs::create_dir(cache)));
        let listed = self.settings.caches.iter().chain(&self.settings.writable).map(PathBuf::as_path);
        let paths = [&*self.workspace, scratch].into_iter().chain(DEVICES.map(Path::new)).chain(listed);
        let apart = |path: &PathBuf| !self.home.starts_with(path) && !path.starts_with(&self.home);
        system::restrict(
            Vec::from_iter(paths.flat_map(Path::canonicalize).filter(apart)),
            self.settings.network,
        )
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::error::Error;

    use landlock::{
        ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus,
    };
    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
        SeccompRule,
    };

    use super::{PathBuf, io};

    pub(super) fn is_supported() -> bool {
        let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        strict.handle_access(AccessFs::from_write(ABI::V1)).and_then(Ruleset::create).is_ok()
    }

    pub(super) fn restrict(writable: Vec<PathBuf>, network: bool) -> io::Result<()> {
        let restricted =
            restrict_writes(writable).and_then(|()| if network { Ok(()) } else { refuse_sockets() });
        restricted.map_err(|cause| io::Error::other(format!("the sandbox cannot be set up: {cause}")))
    }

    fn restrict_writes(writable: Vec<PathBuf>) -> Result<(), Box<dyn Error>> {
        let writes = AccessFs::from_write(ABI::V3);
        let rules = landlock::path_beneath_rules(writable, writes);
        match Ruleset::default().handle_access(writes)?.create()?.add_rules(rules)?.restrict_self()?.ruleset {
            RulesetStatus::NotEnforced => Err("the kernel does not enforce it".into()),
            _ => Ok(()),
        }
    }

    /// Landlock's own network rules cover only TCP, so this is a seccomp filter.
    fn refuse_sockets() -> Result<(), Box<dyn Error>> {
        let not_local =
            SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, libc::AF_UNIX as u64)?;
        let calls = [
            (libc::SYS_socket, vec![SeccompRule::new(vec![not_local])?]),
            (libc::SYS_io_uring_setup, Vec::new()),
        ];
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
    use super::{PathBuf, io};

    pub(super) fn is_supported() -> bool {
        false
    }

    pub(super) fn restrict(_: Vec<PathBuf>, _: bool) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
