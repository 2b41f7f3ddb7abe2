//! Decides which folders the server's sessions may work in. A profile's own workspaces are `ROOT/PROFILE/NAME`.
//!
//! None of those workspaces contains another, so a command that runs in one cannot replace another with a link.

use std::fmt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use sedulo::{Profile, SessionInfo};

use super::problem::Problem;
use super::tokens::Caller;
use crate::common::exit::Failure;

const DEFAULT: &str = "default";

/// The folders that may contain workspaces. There is at least one, and each path is canonical.
pub struct Roots(Vec<PathBuf>);

impl Roots {
    /// Creates any root that is missing. Refuses a root that overlaps the home or lies inside another root.
    pub fn open(roots: &[PathBuf], home: &Path) -> Result<Self, Failure> {
        let open = |root: &PathBuf| {
            let unusable = |why: &dyn fmt::Display| {
                Failure::usage(format!(
                    "the workspace root {} cannot be used: {why}; name another folder",
                    root.display()
                ))
            };
            let real = create_private_folder(root)
                .and_then(|()| root.canonicalize())
                .map_err(|cause| unusable(&cause))?;
            match real.starts_with(home) || home.starts_with(&real) {
                true => Err(unusable(&format_args!("it overlaps sedulo's home, {}", home.display()))),
                false => Ok(real),
            }
        };
        let roots = roots.iter().map(open).collect::<Result<Vec<_>, _>>()?;
        match roots.iter().find(|root| roots.iter().any(|outer| outer != *root && root.starts_with(outer))) {
            Some(inner) => Err(Failure::usage(format!(
                "the workspace root {} lies in another root; leave it out",
                inner.display()
            ))),
            None => Ok(Self(roots)),
        }
    }

    /// Returns the folder of the workspace that the caller asked for. A name stands for one of the profile's own
    /// workspaces, which is created if it is missing. An absolute path must exist.
    pub async fn resolve(
        &self,
        caller: &Caller,
        profile: &Profile,
        wanted: Option<String>,
    ) -> Result<PathBuf, Problem> {
        must_be_isolated(caller, profile)?;
        let wanted = wanted.unwrap_or_else(|| DEFAULT.to_owned());
        let is_name = !wanted.starts_with('/');
        let folder = if is_name { self.named(profile, &wanted)? } else { PathBuf::from(wanted) };
        // Check the path as it is written before touching the disk, so that the error does not reveal which other
        // folders exist.
        if caller.own_profile().is_some() {
            self.admit(caller, profile, &folder)?;
        }
        let finding = move || {
            is_name.then(|| create_private_folder(&folder)).transpose().and_then(|_| folder.canonicalize())
        };
        let found = tokio::task::spawn_blocking(finding).await.map_err(std::io::Error::other).flatten();
        let real = found.map_err(|cause| {
            Problem::invalid(format!("the workspace cannot be used: {cause}; name another"))
        })?;
        self.admit(caller, profile, &real).map(|()| real)
    }

    /// Returns the path of one of a profile's own workspaces, which need not exist.
    pub fn named(&self, profile: &Profile, name: &str) -> Result<PathBuf, Problem> {
        let is_plain = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.' | ' ');
        if !(1..=128).contains(&name.len()) || name.starts_with('.') || !name.chars().all(is_plain) {
            return Err(Problem::invalid(
                "name the workspace with letters, digits, spaces, `-`, `_` and inner dots, or give an absolute path",
            ));
        }
        Ok(self.0[0].join(profile.name()).join(name))
    }

    /// Fails unless the caller may work in the session's workspace and in each of its further folders.
    pub fn admit_session(
        &self,
        caller: &Caller,
        profile: &Profile,
        session: &SessionInfo,
    ) -> Result<(), Problem> {
        let mut folders = [&session.workspace].into_iter().chain(&session.folders);
        folders.try_for_each(|folder| self.admit(caller, profile, folder.as_ref()))
    }

    /// Fails unless the caller may run a session in this folder.
    fn admit(&self, caller: &Caller, profile: &Profile, folder: &Path) -> Result<(), Problem> {
        must_be_isolated(caller, profile)?;
        let is_own = |root: &PathBuf| {
            folder.file_name().is_some() && folder.parent() == Some(&root.join(profile.name()))
        };
        match caller {
            Caller::Owner if self.0.iter().any(|root| folder.starts_with(root)) => Ok(()),
            Caller::Owner => Err(Problem::forbidden(format!(
                "the workspace is not under {self}; add its folder to `server.workspace_roots`"
            ))),
            Caller::Member { .. } if self.0.iter().any(is_own) => Ok(()),
            Caller::Member { .. } => Err(Problem::forbidden(
                "the workspace is not one of this profile's own; give one by its name",
            )),
        }
    }
}

fn must_be_isolated(caller: &Caller, profile: &Profile) -> Result<(), Problem> {
    match *caller == Caller::Owner || profile.is_isolated() {
        true => Ok(()),
        false => Err(Problem::forbidden(
            "this profile's commands would not be isolated, so only the owner may run its sessions; the server needs \
             Landlock, `sandbox.enabled` and `sandbox.isolate`",
        )),
    }
}

pub fn create_private_folder(folder: &Path) -> std::io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let missing = folder.ancestors().take_while(|folder| !folder.is_dir()).count();
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    // A session that outlasts a power cut needs its workspace. Not every file system can sync a folder.
    for parent in folder.ancestors().skip(1).take(missing) {
        let _ = std::fs::File::open(parent).and_then(|parent| parent.sync_all());
    }
    Ok(())
}

/// Joins the `--workspace-root` flags into one value for the setting `server.workspace_roots`.
pub fn as_setting(roots: &[PathBuf]) -> Result<String, Failure> {
    let text = |root: &PathBuf| {
        let absolute =
            std::path::absolute(root).ok().and_then(|path| path.into_os_string().into_string().ok());
        absolute.filter(|path| !path.contains(',')).ok_or_else(|| {
            Failure::usage(format!(
                "`{}` cannot be given as a flag; list it in `server.workspace_roots`",
                root.display()
            ))
        })
    };
    Ok(roots.iter().map(text).collect::<Result<Vec<_>, _>>()?.join(","))
}

impl fmt::Display for Roots {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&Vec::from_iter(self.0.iter().map(|root| root.to_string_lossy())).join(" or "))
    }
}
