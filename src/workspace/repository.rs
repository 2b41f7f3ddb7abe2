//! Reads the state of the git repository that holds a workspace, from the repository's files.
//!
//! Git is not run here, because a repository's settings can make it start any program.

use std::path::{Path, PathBuf};

use super::ordinary::read_ordinary;
use super::{Listing, Workspace};

const MAX_FILE_BYTES: u64 = 4096;
const MAX_ENTRIES: usize = 500;
/// The file that git keeps while an operation is unfinished, and the operation's name.
const OPERATIONS: [(&str, &str); 7] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply/applying", "git am"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("BISECT_LOG", "bisect"),
];

pub(crate) struct Repository {
    /// The top of the checkout, if the workspace is a folder within it.
    pub(crate) root_above: Option<PathBuf>,
    pub(crate) head: Head,
    /// The name of the git operation that is in progress, such as `rebase`.
    pub(crate) unfinished: Option<&'static str>,
    /// The names at the top of the workspace.
    pub(crate) entries: Option<Listing>,
}

pub(crate) enum Head {
    Branch(String),
    /// No branch is checked out. This is the hash of the commit.
    Detached(String),
    Unknown,
}

impl Workspace {
    /// Finds the top of the checkout that holds the workspace, and its git folder. A worktree and a submodule each have
    /// a top of their own.
    pub(super) fn checkout_top(&self, isolated: bool) -> Option<(&Path, PathBuf)> {
        let mut tops = self.root.ancestors().take(if isolated || self.is_absent() { 1 } else { usize::MAX });
        tops.find_map(|top| Some((top, git_folder(top)?)))
    }

    /// Describes the repository, if there is one. With `isolated`, nothing outside the workspace is read, since it may
    /// belong to another user.
    pub(crate) fn repository(&self, isolated: bool) -> Option<Repository> {
        let (top, git) = self.checkout_top(isolated)?;
        let head = git.join("HEAD").canonicalize().ok();
        let head =
            head.filter(|head| !head.starts_with(&self.home) && (!isolated || head.starts_with(&self.root)));
        let head = first_line(&head?)?;
        let head = match head.strip_prefix("ref: refs/heads/") {
            // A repository that keeps its references in a reftable has this placeholder.
            Some(".invalid") => Head::Unknown,
            Some(branch) => Head::Branch(branch.to_owned()),
            None if matches!(head.len(), 40 | 64) && head.bytes().all(|it| it.is_ascii_hexdigit()) => {
                Head::Detached(head)
            }
            None => Head::Unknown,
        };
        Some(Repository {
            root_above: (top != self.root()).then(|| top.to_owned()),
            head,
            unfinished: OPERATIONS.iter().find(|(file, _)| git.join(file).exists()).map(|(_, name)| *name),
            entries: self.list(&self.root, MAX_ENTRIES).ok(),
        })
    }
}

/// Finds the git folder of a checkout. In a worktree or a submodule, `.git` is a file that names the folder.
pub(super) fn git_folder(top: &Path) -> Option<PathBuf> {
    let git = top.join(".git");
    let folder = match git.metadata().ok()?.is_dir() {
        true => git,
        false => top.join(first_line(&git)?.strip_prefix("gitdir: ")?),
    };
    folder.join("HEAD").is_file().then_some(folder)
}

pub(super) fn first_line(path: &Path) -> Option<String> {
    let bytes = read_ordinary(path, MAX_FILE_BYTES).ok()?;
    Some(String::from_utf8_lossy(&bytes).lines().next()?.trim_end().to_owned())
}
