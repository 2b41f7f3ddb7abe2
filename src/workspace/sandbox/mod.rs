//! The sandbox in which a session's commands run.
//!
//! `policy.rs` says what is open and what is closed. `linux/` and `macos/` enforce that, and offer the same types. A
//! session's sandbox is made at its first command.

mod caches;
mod credentials;
mod git_folder;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(test, not(target_os = "linux")))]
#[cfg_attr(target_os = "linux", allow(dead_code, reason = "on Linux only its tests use it"))]
mod macos;
mod policy;
mod refusals;

use std::path::{Path, PathBuf};

pub(super) use credentials::UserFiles;
pub(super) use git_folder::names_checkout;
#[cfg(target_os = "linux")]
use linux as system;
#[cfg(not(target_os = "linux"))]
use macos as system;
pub(super) use policy::Policy;
pub(crate) use policy::Purpose;
pub(super) use refusals::explain_refusal;
pub(crate) use system::Enforcement;
pub(super) use system::{Sandbox, SandboxedCommand, spawn_read_only_shell};

use crate::config::SandboxSettings;

/// Whether a session's commands run in a sandbox.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Confinement {
    Sandbox,
    /// The user has switched the sandbox off.
    Off,
    /// There can be no sandbox, for the reason given. Each command then needs someone's approval.
    Unavailable(String),
}

impl Confinement {
    pub(crate) fn isolates(settings: &SandboxSettings) -> bool {
        settings.enabled && settings.isolate && system::missing_support().is_none()
    }

    pub(crate) fn of(settings: &SandboxSettings, workspace: &Path, home: &Path) -> Self {
        let contains = |what: &str, path: &Path| {
            Self::Unavailable(format!(
                "the workspace contains {what}, {}, which a sandbox cannot leave out",
                path.display()
            ))
        };
        if !settings.enabled {
            Self::Off
        } else if home.starts_with(workspace) {
            contains("sedulo's home", home)
        } else if let Some(path) = settings.checkpoints.as_ref().filter(|path| path.starts_with(workspace)) {
            contains("sedulo's checkpoints", path)
        } else if let Some(path) = credentials::first_within(workspace, settings) {
            contains("your credentials or start-up files", &path)
        } else {
            system::missing_support().map_or(Self::Sandbox, |reason| Self::Unavailable(reason.to_owned()))
        }
    }

    /// What to tell the user when a session opens, if its commands are less confined than they would expect.
    pub(crate) fn warning(&self) -> Option<String> {
        match self {
            Self::Sandbox => system::serious_gap().map(str::to_owned),
            Self::Off => None,
            Self::Unavailable(reason) => Some(format!(
                "there is no sandbox, since {reason}; each command needs approval, or --no-sandbox"
            )),
        }
    }
}

/// Lists the caches that a command is about to make by their path. They must be made for it, because a sandbox can lay
/// a layer only over a folder that exists.
pub(super) fn caches_made_by(script: &str, settings: &SandboxSettings) -> Vec<PathBuf> {
    let Some(user_folder) =
        settings.user_folder.as_ref().filter(|_| !settings.isolate && script.contains("mkdir"))
    else {
        return Vec::new();
    };
    let is_named = |cache: &&PathBuf| {
        cache.strip_prefix(user_folder).is_ok_and(|within| script.contains(&format!("/{}", within.display())))
    };
    settings.caches.iter().filter(is_named).cloned().collect()
}
