//! A session's folder: access to its files, the commands that run in it, and its protected files.
//!
//! File access here blocks, so callers run it through [`blocking`].

mod added_folders;
mod cached;
mod capture;
pub(crate) mod checkpoint;
mod commands;
mod env_files;
mod files;
mod git_guard;
#[cfg(feature = "mcp")]
mod group;
mod hard_links;
mod held;
mod listing;
mod name_search;
mod obstacle;
mod output;
mod plant;
mod processes;
mod project;
mod project_id;
mod protect;
mod repository;
mod sandbox;
mod scratch;
mod shell;
mod uncommitted;
mod unix_session;
mod walk;
mod writing;

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

pub(crate) use capture::{ProjectSkills, lay_out, read_back};
pub(crate) use commands::Commands;
pub(crate) use env_files::EnvFiles;
pub(crate) use files::{FileRead, MAX_FILE_BYTES};
#[cfg(feature = "mcp")]
pub(crate) use group::Group;
pub(crate) use held::{HeldWrites, MAX_HELD_BYTES};
pub(crate) use listing::Listing;
pub(crate) use project::Project;
pub(crate) use project_id::project_of;
pub(crate) use repository::{Head, Repository};
use sandbox::UserFiles;
pub(crate) use sandbox::{Confinement, Purpose};
pub(crate) use scratch::{ScratchFolder, private_folder, sweep_scratch_folders};
pub(crate) use shell::Shell;
pub(crate) use uncommitted::{GitStatus, Uncommitted};
pub(crate) use writing::{FileChange, NewFile};

use crate::config::SandboxSettings;
use crate::storage::ordinary;

/// The workspace of a session that has none. No file can be read or made under this path, so code that forgets to ask
/// does no harm.
pub(crate) const NO_WORKSPACE: &str = "/dev/null";

/// A folder that file access cannot leave. The errors of its methods are sentences for the model or the user.
#[derive(Clone, Debug)]
pub(crate) struct Workspace {
    root: Arc<Path>,
    /// sedulo's home, which cannot be accessed even if it lies inside the root.
    home: Arc<Path>,
    /// The folder of checkpoints, if it lies outside the home. It cannot be accessed either.
    checkpoints: Option<Arc<Path>>,
    /// Further folders that absolute paths may reach.
    extra: Arc<[PathBuf]>,
    /// Whether commands may write to those folders too. A session's may, and a review's may not.
    is_extra_for_commands: bool,
    /// Whether the root is on a local file system, where cached files can be read without blocking.
    is_local: bool,
    /// The user's private files, for each allowed folder that may contain some.
    user_files: Arc<[(PathBuf, UserFiles)]>,
    /// Whether edits are synced to the disk.
    fsync: bool,
    /// If this is set, writes go here and not to the disk.
    held: Option<HeldWrites>,
    scratch: Arc<scratch::Scratch>,
}

impl Workspace {
    /// Opens an existing folder as a workspace. `home` must be a canonical path.
    pub(crate) fn open(folder: &Path, home: Arc<Path>) -> Result<Self, String> {
        let unusable = |cause: &dyn std::fmt::Display| {
            format!("the workspace {} cannot be used: {cause}; name an existing folder", folder.display())
        };
        let root = folder.canonicalize().map_err(|cause| unusable(&cause))?;
        if !root.is_dir() {
            Err(unusable(&"it is not a folder"))
        } else if root.to_str().is_none() {
            Err(unusable(&"its path is not UTF-8"))
        } else if root.starts_with(&home) {
            Err(format!(
                "the workspace {} lies in sedulo's home, which tools may not touch; choose another workspace or home",
                root.display()
            ))
        } else {
            Ok(Self {
                is_local: crate::platform::reads_without_waiting(&root),
                ..Self::reopen(&root, home, &[])
            })
        }
    }

    /// Opens the workspace of a session, which may have none.
    pub(crate) fn open_if_any(folder: Option<&Path>, home: Arc<Path>) -> Result<Self, String> {
        match folder {
            Some(folder) => Self::open(folder, home),
            None => Ok(Self { is_local: true, ..Self::reopen(Path::new(NO_WORKSPACE), home, &[]) }),
        }
    }

    /// Whether this stands for the workspace of a session that has none.
    pub(crate) fn is_absent(&self) -> bool {
        *self.root == *Path::new(NO_WORKSPACE)
    }

    /// Makes a workspace for work that outlives its session, without checking that the folder still exists. Any `extra`
    /// folder that does not exist is ignored.
    pub(crate) fn reopen(root: &Path, home: Arc<Path>, extra: &[PathBuf]) -> Self {
        Self {
            root: root.into(),
            home,
            extra: extra.iter().flat_map(|folder| folder.canonicalize()).collect(),
            is_local: false,
            is_extra_for_commands: false,
            user_files: Arc::default(),
            checkpoints: None,
            fsync: true,
            held: None,
            scratch: Arc::default(),
        }
    }

    /// Closes the user's credentials and start-up files, and the checkpoints, if the workspace contains them.
    pub(crate) fn without_user_files(self, settings: &SandboxSettings) -> Self {
        let in_root = UserFiles::within(&self.root, settings).map(|files| (self.root.to_path_buf(), files));
        let overlaps =
            |folder: &&Path| self.roots().any(|root| folder.starts_with(root) || root.starts_with(folder));
        let checkpoints = settings.checkpoints.as_deref().filter(overlaps).map(Arc::from);
        let is_local = self.is_local && in_root.is_none() && checkpoints.is_none();
        let in_extra =
            self.extra.iter().filter_map(|root| Some((root.clone(), UserFiles::of(root, settings)?)));
        let user_files = in_root.into_iter().chain(in_extra).collect();
        Self { is_local, user_files, checkpoints, ..self }
    }

    /// The user's private files in the allowed folder that holds a resolved path.
    fn user_files_at(&self, real: &Path) -> Option<&UserFiles> {
        let mut all = self.user_files.iter();
        all.find(|(root, _)| self.root_of(real) == Some(root.as_path())).map(|(_, files)| files)
    }

    fn has_closed_paths(&self) -> bool {
        self.home.starts_with(&self.root) || !self.user_files.is_empty() || self.checkpoints.is_some()
    }

    fn is_among_checkpoints(&self, real: &Path) -> bool {
        self.checkpoints.as_ref().is_some_and(|folder| real.starts_with(folder))
    }

    /// Whether a resolved path is one that tools may not even read.
    fn is_closed(&self, real: &Path) -> bool {
        real.starts_with(&self.home)
            || self.is_among_checkpoints(real)
            || self.user_files_at(real).is_some_and(|files| !files.may_read(real))
    }

    fn roots(&self) -> impl Iterator<Item = &Path> {
        [&*self.root].into_iter().chain(self.extra.iter().map(PathBuf::as_path)).chain(self.scratch.path())
    }

    /// The allowed folder that holds a resolved path.
    pub(crate) fn root_of(&self, real: &Path) -> Option<&Path> {
        self.roots().find(|root| real.starts_with(root))
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// Resolves `path` through any symbolic links, and fails if it leads outside the workspace. The last parts of the
    /// path need not exist.
    pub(crate) fn resolve(&self, path: &str) -> Result<PathBuf, String> {
        let outside = || {
            let roots = Vec::from_iter(self.roots().map(Path::to_string_lossy)).join(" or ");
            format!("`{path}` is outside the workspace; use a path within {roots}")
        };
        if path.starts_with("~/") {
            return Err(outside());
        }
        let wanted = match path.strip_prefix("$TMPDIR/") {
            Some(within) => {
                self.scratch.make().map_err(|cause| format!("$TMPDIR cannot be made: {cause}"))?.join(within)
            }
            None => self.root.join(path),
        };
        let found = wanted.ancestors().find_map(|ancestor| Some((ancestor, ancestor.canonicalize().ok()?)));
        let (existing, mut real) = found.ok_or_else(outside)?;
        for part in wanted.strip_prefix(existing).map_err(|_| outside())?.components() {
            let Component::Normal(name) = part else {
                return Err(format!("`{path}` passes through a folder that does not exist"));
            };
            real.push(name);
            if self.root_of(&real).is_some() && real.is_symlink() {
                return Err(format!("`{path}` leads through a broken symbolic link"));
            }
        }
        if self.root_of(&real).is_none() {
            Err(outside())
        } else if real.starts_with(&self.home) {
            Err(format!("`{path}` is in sedulo's home, which tools may not touch"))
        } else if self.is_among_checkpoints(&real) {
            Err(format!("`{path}` is in the folder of sedulo's checkpoints, which tools may not touch"))
        } else if self.is_closed(&real) {
            Err(format!(
                "`{path}` is closed, because it may hold the user's credentials; `sandbox.readable` opens it"
            ))
        } else {
            Ok(real)
        }
    }

    /// Like [`Workspace::resolve`], but also fails for a file that would make a program run outside the sandbox.
    pub(crate) fn resolve_for_writing(&self, path: &str) -> Result<PathBuf, String> {
        let real = self.resolve(path)?;
        let root = self.root_of(&real).unwrap_or(&self.root);
        let is_gits_own = |part: &Path| {
            part.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".git"))
                || part.ends_with(".husky/_")
                || git_guard::is_git_folder(part)
        };
        if real.ancestors().take_while(|part| part.starts_with(root)).any(is_gits_own)
            && !real.ends_with("info/exclude")
        {
            Err(format!(
                "`{path}` is one of git's own files, which can make git run programs; use git commands instead"
            ))
        } else if self.user_files_at(&real).is_some_and(|files| !files.may_write(&real)) {
            Err(format!(
                "`{path}` is one of the user's settings, which can start programs; `sandbox.writable` opens it"
            ))
        } else {
            Ok(real)
        }
    }

    /// A resolved path as the model and the user see it.
    pub(crate) fn relative<'a>(&self, real: &'a Path) -> &'a Path {
        real.strip_prefix(&self.root).unwrap_or(real)
    }
}

/// Like [`blocking`], and cancels the token if the future is dropped.
pub(crate) async fn blocking_until_dropped<T: Send + 'static>(
    work: impl FnOnce(&tokio_util::sync::CancellationToken) -> T + Send + 'static,
) -> T {
    let stop = tokio_util::sync::CancellationToken::new();
    let _on_drop = stop.clone().drop_guard();
    blocking(move || work(&stop)).await
}

/// Runs disk work off the actors' threads. A panic in it continues in the caller.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    joined(crate::base::disk_threads::run(work).await).await
}

/// Returns what a task returned. A panic in the task continues in the caller.
pub(crate) async fn joined<T>(ending: Result<T, tokio::task::JoinError>) -> T {
    match ending.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // Such a task is cancelled only when its thread is shutting down, and that thread drops the caller next.
        Err(Err(_)) => std::future::pending().await,
    }
}
