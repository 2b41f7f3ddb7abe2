//! Finds the git folder that commands must be able to write to in order to commit.
//!
//! In a worktree, a submodule or a subfolder of a repository, that folder lies outside the workspace.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Policy;
use crate::workspace::git_guard::{is_git_folder, target_of};
use crate::workspace::ordinary::read_ordinary;

const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// Returns the canonical path of the folder that holds the repository's objects, hooks and settings.
pub(super) fn of(policy: &Policy) -> Option<PathBuf> {
    let workspace = &*policy.workspace;
    let top = workspace.ancestors().find(|folder| folder.join(".git").symlink_metadata().is_ok())?;
    let pointer = top.join(".git");
    let own = target_of(&pointer).filter(|folder| is_git_folder(folder))?;
    let common = target_of(&own.join("commondir")).unwrap_or_else(|| own.clone());
    if common.starts_with(workspace) {
        return Some(common);
    }
    let owner = |path: &Path| path.metadata().ok().map(|it| it.uid());
    // A repository of the user's whole folder tracks their start-up files, and seldom the project.
    let is_of_user_folder = policy.sandbox().user_folder.as_ref().is_some_and(|user| user.starts_with(top));
    // A downloaded folder's `.git` could name any repository, so that repository must name this checkout in turn.
    let is_genuine = own == pointer || names_checkout(&own, top);
    let is_usable = own.starts_with(&common) && is_git_folder(&common) && owner(&common) == owner(top);
    let is_closed = policy.sandbox().isolate || is_of_user_folder || common.starts_with(&policy.home);
    (is_genuine && is_usable && !is_closed).then_some(common)
}

/// Whether a worktree's or a submodule's git folder says that its checkout is at `top`.
pub(in crate::workspace) fn names_checkout(git: &Path, top: &Path) -> bool {
    let config = read_ordinary(&git.join("config"), MAX_CONFIG_BYTES).unwrap_or_default();
    let config = String::from_utf8_lossy(&config);
    let mut checkouts = config.lines().filter_map(|line| line.trim().strip_prefix("worktree = "));
    target_of(&git.join("gitdir")) == Some(top.join(".git"))
        || checkouts.any(|path| git.join(path.trim_matches('"')).canonicalize().is_ok_and(|path| path == top))
}
