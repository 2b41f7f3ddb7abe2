//! The project that a workspace belongs to: its repository's checkout, or else the workspace alone.
//!
//! sedulo reads the project's instructions, skills and build files through this, although they may lie above the
//! workspace.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Workspace;
use crate::base::secrets::is_env_file;
use crate::config::SandboxSettings;

pub(crate) struct Project {
    /// Access to the files under the project's top folder and in the session's added folders.
    files: Workspace,
    workspace: Arc<Path>,
    /// The resolved paths of `sandbox.hidden` that lie outside the workspace.
    hidden: Vec<PathBuf>,
}

impl Workspace {
    /// Finds the project. For an isolated session it is the workspace, since what lies above may be another user's.
    pub(crate) fn project(&self, sandbox: &SandboxSettings) -> Project {
        let hidden = sandbox.hidden.iter().flat_map(|path| path.canonicalize());
        let hidden = Vec::from_iter(hidden.filter(|path| !path.starts_with(&self.root)));
        let top = self.checkout_top(sandbox.enabled && sandbox.isolate).map(|(top, _)| top);
        let root = top.filter(|top| *top != self.root() && self.has_same_owner(top));
        let root = root.map_or_else(|| self.root.clone(), Arc::from);
        let files = Self { root, ..self.clone() }.without_user_files(sandbox);
        Project { files, workspace: self.root.clone(), hidden }
    }

    /// Whether a checkout above the workspace is the user's or the workspace owner's. Anyone can make one in `/tmp`.
    fn has_same_owner(&self, top: &Path) -> bool {
        let owner = |path: &Path| path.symlink_metadata().ok().map(|metadata| metadata.uid());
        let own = owner(&top.join(".git"));
        own == Some(rustix::process::geteuid().as_raw()) || own == owner(self.root())
    }
}

impl Project {
    pub(crate) fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// Lists the folders from the workspace up to the project's top.
    pub(crate) fn folders(&self) -> impl Iterator<Item = &Path> {
        self.workspace.ancestors().take_while(|folder| folder.starts_with(self.files.root()))
    }

    /// Whether a resolved path may go into a prompt.
    pub(crate) fn may_read(&self, real: &Path) -> bool {
        let is_given = real.starts_with(&self.workspace)
            || self.files.extra.iter().any(|folder| real.starts_with(folder));
        let Some(within) = self.files.root_of(real).and_then(|root| real.strip_prefix(root).ok()) else {
            return false;
        };
        let is_private = within.iter().any(|name| name == ".git") || (is_env_file(real) && real.is_file());
        let is_hidden = !is_given && self.hidden.iter().any(|path| real.starts_with(path));
        !(self.files.is_closed(real) || is_private || is_hidden)
    }

    /// Reads an ordinary file of at most `limit` bytes.
    pub(crate) fn read(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
        let real = path.canonicalize()?;
        if !self.may_read(&real) {
            return Err(io::Error::other("it leads outside the project, or to a file that may hold secrets"));
        }
        self.files.read_at_most(&real, limit).map(|file| file.bytes.to_vec())
    }

    /// Writes a path as it is seen from the workspace, such as `../AGENTS.md`.
    pub(crate) fn name_of(&self, path: &Path) -> String {
        let relative = self.folders().enumerate().find_map(|(levels, folder)| {
            Some(Path::new(&"../".repeat(levels)).join(path.strip_prefix(folder).ok()?))
        });
        relative.as_deref().unwrap_or(path).to_string_lossy().replace(char::is_control, "?")
    }
}
