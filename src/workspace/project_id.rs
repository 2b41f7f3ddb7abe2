//! Decides which project a folder belongs to, for project memory.

use std::path::{Path, PathBuf};

use super::git_guard::{is_git_folder, target_of};
use super::sandbox::names_checkout;
use crate::config::SandboxSettings;
use crate::learning::ProjectId;

/// Returns the project of a canonical folder. A repository, its worktrees and their subfolders are one project, and a
/// folder in no repository is a project of its own. This blocks.
pub(crate) fn project_of(folder: &Path, sandbox: &SandboxSettings) -> ProjectId {
    // A repository of the user's whole folder tracks their start-up files, and not the projects in it.
    let holds_user_folder = |top: &Path| sandbox.user_folder.as_ref().is_some_and(|own| own.starts_with(top));
    let mut tops = folder.ancestors().take_while(|top| !holds_user_folder(top));
    let path = tops.find_map(main_checkout).unwrap_or_else(|| folder.to_owned());
    ProjectId::new(path.to_string_lossy())
}

/// If `top` is the top of a checkout, returns the path that stands for its repository.
fn main_checkout(top: &Path) -> Option<PathBuf> {
    let own = target_of(&top.join(".git")).filter(|folder| is_git_folder(folder))?;
    let common = target_of(&own.join("commondir")).unwrap_or_else(|| own.clone());
    // A downloaded folder's `.git` could name any repository, so that repository must name this checkout in turn.
    if !own.starts_with(&common) || !names_checkout(&own, top) {
        return Some(top.to_owned());
    }
    Some(common.parent().filter(|_| common.ends_with(".git")).unwrap_or(&common).to_owned())
}
