//! Opens folders without the closed paths in them. Landlock can only allow a path with everything under it, so a folder
//! that holds a closed path is replaced by its other entries.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::workspace::sandbox::policy::Access;

/// How many entries of one folder are opened one by one. Any further ones stay closed.
const MAX_ENTRIES: usize = 20_000;

/// Rewrites the open paths so that none holds a closed one. Returns the folders that had to be split for that.
pub(super) fn split_open_paths(access: &mut Access) -> Vec<PathBuf> {
    let mut splitter = Splitter::around(access.closed.iter().chain(&access.private));
    for open in [&mut access.writable, &mut access.readable] {
        *open = splitter.open(std::mem::take(open));
    }
    splitter.split
}

struct Splitter<'a> {
    closed: HashSet<&'a Path>,
    above_closed: HashSet<&'a Path>,
    split: Vec<PathBuf>,
}

impl<'a> Splitter<'a> {
    fn around(closed: impl Iterator<Item = &'a PathBuf>) -> Self {
        let closed = HashSet::from_iter(closed.map(PathBuf::as_path));
        let above_closed = closed.iter().flat_map(|path: &&Path| path.ancestors().skip(1)).collect();
        Self { closed, above_closed, split: Vec::new() }
    }

    fn open(&mut self, mut pending: Vec<PathBuf>) -> Vec<PathBuf> {
        let mut open = Vec::new();
        pending.reverse();
        while let Some(path) = pending.pop() {
            if self.closed.contains(path.as_path()) {
                continue;
            } else if self.above_closed.contains(path.as_path()) && path.is_dir() {
                // A symbolic link needs no rule, because the kernel judges the path that it leads to.
                let entries = path.read_dir().into_iter().flatten().flatten().take(MAX_ENTRIES);
                let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
                pending.extend(entries.map(|entry| entry.path()));
                self.split.push(path);
            } else {
                open.push(path);
            }
        }
        open
    }
}
