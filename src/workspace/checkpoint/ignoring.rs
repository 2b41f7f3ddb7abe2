//! Decides which paths a checkpoint treats as ignored: those that git's ignore files match and that git does not track.
//!
//! Unlike the search tools' rules, these can be shared between threads, and can come from an earlier checkpoint.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::git::{self, Tracked};
use super::snapshot::as_path;
use crate::base::text::Decoded;
use crate::workspace::ordinary::read_ordinary;

/// A larger ignore file is not obeyed.
const MAX_FILE_BYTES: u64 = 256 << 10;
/// How much of the ignore files on one path is obeyed. Their compiled rules take many times as much memory.
const MAX_BYTES_ON_PATH: usize = 512 << 10;

/// The rules that hold within one folder. Every path here starts at the top of the outermost repository.
#[derive(Clone, Default)]
pub(super) struct Rules {
    /// Each folder's rules from the top down, with the length of that folder's prefix.
    levels: Vec<(usize, Arc<Gitignore>)>,
    bytes: usize,
    repository: Option<Arc<Repository>>,
    /// Whether the folder is itself ignored, and is entered only because git tracks something in it.
    pub(super) is_in_ignored_folder: bool,
}

struct Repository {
    prefix_length: usize,
    git: PathBuf,
    /// The index is read only once a path has been found to be ignored.
    tracked: OnceLock<Tracked>,
}

/// Reads a folder's ignore files as one text. `git` is the git folder, if a checkout begins here.
pub(super) fn text_in(folder: &Path, git: Option<&Path>, within: Option<&Path>) -> Vec<u8> {
    let exclude = git.map(|git| git::common_folder(git, within).join("info/exclude"));
    let files = exclude.into_iter().chain([folder.join(".gitignore")]).filter(|file| !file.is_symlink());
    let texts = files.flat_map(|file| read_ordinary(&file, MAX_FILE_BYTES));
    texts.flat_map(|bytes| format!("{}\n", Decoded::new(&bytes).text).into_bytes()).collect()
}

impl Rules {
    /// Adds the rules of the folder whose paths begin with `prefix`.
    pub(super) fn enter(&mut self, prefix: &[u8], text: &[u8], git: Option<PathBuf>) {
        if let Some(git) = git {
            let repository = Repository { prefix_length: prefix.len(), git, tracked: OnceLock::new() };
            self.repository = Some(Arc::new(repository));
        }
        if !text.is_empty() && self.bytes + text.len() <= MAX_BYTES_ON_PATH {
            let mut builder = GitignoreBuilder::new(".");
            // Git skips a line that it cannot parse, too.
            String::from_utf8_lossy(text).lines().for_each(|line| drop(builder.add_line(None, line)));
            self.levels.extend(builder.build().map(|rules| (prefix.len(), Arc::new(rules))));
            self.bytes += text.len();
        }
    }

    pub(super) fn matches(&self, path: &[u8], is_folder: bool) -> bool {
        let mut verdicts =
            self.levels.iter().rev().map(|(skip, rules)| rules.matched(as_path(&path[*skip..]), is_folder));
        self.is_in_ignored_folder
            || verdicts.find(|verdict| !verdict.is_none()).is_some_and(|it| it.is_ignore())
    }

    pub(super) fn is_tracked(&self, path: &[u8], is_folder: bool) -> bool {
        self.repository.as_deref().is_some_and(|Repository { prefix_length, git, tracked }| {
            tracked.get_or_init(|| Tracked::read(git)).covers(&path[*prefix_length..], is_folder)
        })
    }
}
