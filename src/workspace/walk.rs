//! Walks a workspace's folders, leaving out what its ignore files exclude.
//!
//! The ignore files are read here, because the walker's own reading would wait on a named pipe and has no limit.

use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ignore::{DirEntry, Match, WalkBuilder};
use parking_lot::Mutex;

use super::Workspace;
use super::ordinary::read_ordinary;
use crate::base::text::Decoded;

/// A later file's rules win over an earlier one's.
const IGNORE_FILES: [&str; 3] = [".git/info/exclude", ".gitignore", ".ignore"];
/// A larger ignore file is not obeyed.
const MAX_FILE_BYTES: u64 = 256 << 10;
/// How much of the ignore files on one path is obeyed. Their compiled rules take many times as much memory.
const MAX_BYTES_ON_PATH: u64 = 512 << 10;

/// What the ignore files exclude from a walk.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Excluded {
    FilesAndFolders,
    FoldersOnly,
}

/// The rules of each folder from the root down to the one that is being walked.
struct Rules {
    root: PathBuf,
    /// Each folder's rules, with the size in bytes of its ignore files.
    on_path: Vec<(PathBuf, Gitignore, u64)>,
}

impl Workspace {
    /// Lists the files and symbolic links under a resolved path, in order. It leaves out the names in `skipped` and
    /// whatever ignore files such as `.gitignore` exclude.
    pub(crate) fn walk(&self, from: &Path, skipped: &'static [&str]) -> impl Iterator<Item = DirEntry> {
        self.entries(from, skipped).filter(is_leaf)
    }

    /// Like [`Workspace::walk`], but also lists folders, starting with `from`.
    pub(super) fn entries(&self, from: &Path, skipped: &'static [&str]) -> impl Iterator<Item = DirEntry> {
        self.entries_without(Excluded::FilesAndFolders, from, skipped)
    }

    pub(super) fn entries_without(
        &self,
        excluded: Excluded,
        from: &Path,
        skipped: &'static [&str],
    ) -> impl Iterator<Item = DirEntry> {
        // Ignore files above the workspace belong to another project, and may exclude this whole workspace.
        let rules =
            Mutex::new(Rules { root: self.root_of(from).unwrap_or(from).to_owned(), on_path: Vec::new() });
        let workspace = self.clone();
        let is_listed = move |entry: &DirEntry| {
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            let may_be_excluded = is_folder || excluded == Excluded::FilesAndFolders;
            !(workspace.is_closed(entry.path())
                || skipped.iter().any(|name| entry.file_name() == *name)
                || (may_be_excluded && rules.lock().exclude(entry.path(), is_folder)))
        };
        WalkBuilder::new(from)
            .standard_filters(false)
            .sort_by_file_name(Ord::cmp)
            .filter_entry(is_listed)
            .build()
            .flatten()
    }
}

pub(super) fn is_leaf(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_file() || kind.is_symlink())
}

impl Rules {
    fn exclude(&mut self, path: &Path, is_folder: bool) -> bool {
        let parent = path.parent().unwrap_or(path);
        while self.on_path.pop_if(|(folder, ..)| !parent.starts_with(folder)).is_some() {}
        let is_unread = |folder: &&Path| {
            folder.starts_with(&self.root) && self.on_path.last().is_none_or(|(last, ..)| last != folder)
        };
        for folder in Vec::from_iter(parent.ancestors().take_while(is_unread)).into_iter().rev() {
            self.read(folder);
        }
        let mut verdicts = self.on_path.iter().rev().map(|(_, rules, _)| rules.matched(path, is_folder));
        matches!(verdicts.find(|verdict| !verdict.is_none()), Some(Match::Ignore(_)))
    }

    fn read(&mut self, folder: &Path) {
        let (mut builder, mut size) = (GitignoreBuilder::new(folder), 0);
        let bytes_left = MAX_BYTES_ON_PATH - self.on_path.iter().map(|(.., size)| size).sum::<u64>();
        for name in IGNORE_FILES {
            let Ok(bytes) = read_ordinary(&folder.join(name), MAX_FILE_BYTES.min(bytes_left - size)) else {
                continue;
            };
            size += bytes.len() as u64;
            // Git skips a line that it cannot parse, too.
            Decoded::new(&bytes).text.lines().for_each(|line| drop(builder.add_line(None, line)));
        }
        self.on_path.push((folder.to_owned(), builder.build().unwrap_or_else(|_| Gitignore::empty()), size));
    }
}
