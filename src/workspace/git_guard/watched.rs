//! Reads the files through which a repository can make git run a program.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::workspace::name_search::change_time;
use crate::workspace::ordinary::read_ordinary;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// Once this much has been read, further files are known only by the time of their last change.
const MAX_TOTAL_BYTES: u64 = 16 << 20;
const MAX_FOLDERS: usize = 5_000;
const MAX_ENTRIES: usize = 1_000;
/// The hooks that git runs. They are looked up by name, so that a folder full of other files cannot hide one.
#[rustfmt::skip]
const HOOKS: &[&str] = &[
    "applypatch-msg", "commit-msg", "fsmonitor-watchman", "post-applypatch", "post-checkout", "post-commit",
    "post-index-change", "post-merge", "post-receive", "post-rewrite", "post-update", "pre-applypatch", "pre-auto-gc",
    "pre-commit", "pre-merge-commit", "pre-push", "pre-rebase", "pre-receive", "prepare-commit-msg", "proc-receive",
    "push-to-checkout", "reference-transaction", "sendemail-validate", "update",
];

pub(super) type WatchedFiles = BTreeMap<PathBuf, Watched>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Hook,
    Config,
    /// A file or a link that sends git to another folder: a `.git` that is no folder, or `commondir`.
    Pointer,
    /// The remaining steps of an unfinished rebase, which may include commands.
    RebasePlan,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Content {
    File {
        bytes: Vec<u8>,
        mode: u32,
    },
    Link(PathBuf),
    /// Something that cannot be kept, such as a very large file or a named pipe, and the time of its last change.
    Other(SystemTime),
}

#[derive(Debug)]
pub(super) struct Watched {
    pub(super) kind: Kind,
    pub(super) content: Content,
    /// The git folder that the file belongs to. For a `.git` that is no folder, it is the folder that holds it.
    pub(super) folder: PathBuf,
    pub(super) changed: SystemTime,
}

impl PartialEq for Watched {
    fn eq(&self, other: &Self) -> bool {
        self.content == other.content
    }
}

struct Reader<'a> {
    files: WatchedFiles,
    bytes_left: u64,
    frozen_hooks: Option<&'a Path>,
}

/// Reads the watched files of the repositories that were `found`, and of all that those lead to within `roots`.
pub(super) fn read(mut found: Vec<PathBuf>, roots: &[PathBuf], frozen_hooks: Option<&Path>) -> WatchedFiles {
    let mut reader = Reader { files: WatchedFiles::new(), bytes_left: MAX_TOTAL_BYTES, frozen_hooks };
    let (mut seen, is_within) =
        (HashSet::new(), |path: &PathBuf| roots.iter().any(|root| path.starts_with(root)));
    found.reverse();
    while let Some(path) = found.pop().filter(|_| seen.len() < MAX_FOLDERS) {
        if !is_within(&path) || !seen.insert(path.clone()) {
            continue;
        } else if !path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            reader.add(&path, Kind::Pointer, path.parent().unwrap_or(&path));
            found.extend(target_of(&path));
            continue;
        }
        reader.add_git_folder(&path);
        found.extend(target_of(&path.join("commondir")));
        // A submodule's name may have slashes, so its git folder can lie several folders down.
        let mut inner = vec![path.join("modules"), path.join("worktrees")];
        for _ in 0..MAX_FOLDERS {
            let Some(folder) = inner.pop() else { break };
            for entry in
                entries(&folder).filter_map(|entry| entry.canonicalize().ok()).filter(|it| it.is_dir())
            {
                if is_git_folder(&entry) {
                    found.push(entry)
                } else {
                    inner.extend(Some(entry).filter(is_within))
                }
            }
        }
    }
    reader.files
}

impl Reader<'_> {
    fn add_git_folder(&mut self, folder: &Path) {
        let config = folder.join("config");
        self.add(&config, Kind::Config, folder);
        self.add(&folder.join("config.worktree"), Kind::Config, folder);
        self.add(&folder.join("commondir"), Kind::Pointer, folder);
        self.add(&folder.join("rebase-merge/git-rebase-todo"), Kind::RebasePlan, folder);
        self.add_hooks(&folder.join("hooks"), folder);
        // The user's settings may name more such files, where `git status` would not show a change to them.
        let Some(Watched { content: Content::File { bytes, .. }, .. }) = self.files.get(&config) else {
            return;
        };
        let text = String::from_utf8_lossy(bytes).into_owned();
        for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
            let (key, value) = (key.trim().to_ascii_lowercase(), value.trim().trim_matches('"'));
            let top = folder.parent().unwrap_or(folder);
            let named =
                |base: &Path| base.join(value).canonicalize().ok().filter(|path| path.starts_with(top));
            let is_unseen = |hooks: &PathBuf| hooks.starts_with(folder) || hooks.join(".gitignore").exists();
            match key.as_str() {
                "hookspath" => named(top).filter(is_unseen).inspect(|hooks| self.add_hooks(hooks, folder)),
                "path" => named(folder)
                    .filter(|it| it.starts_with(folder))
                    .inspect(|it| self.add(it, Kind::Config, folder)),
                _ => None,
            };
        }
    }

    fn add_hooks(&mut self, hooks: &Path, folder: &Path) {
        if self.frozen_hooks == Some(hooks) {
            return;
        }
        let (mut pending, mut left) = (vec![hooks.to_owned()], MAX_ENTRIES);
        while let Some(path) = pending.pop().filter(|_| left > 0) {
            left -= 1;
            if path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
                pending.extend(entries(&path).filter(|it| it.extension() != Some(OsStr::new("sample"))));
            } else {
                self.add(&path, Kind::Hook, folder);
            }
        }
        if !hooks.is_symlink() {
            HOOKS.iter().for_each(|name| self.add(&hooks.join(name), Kind::Hook, folder));
        }
    }

    fn add(&mut self, path: &Path, kind: Kind, folder: &Path) {
        let Some(metadata) = path.symlink_metadata().ok().filter(|_| !self.files.contains_key(path)) else {
            return;
        };
        let changed = change_time(&metadata);
        let content = match path.read_link() {
            Ok(target) => Content::Link(target),
            Err(_) => read_ordinary(path, MAX_FILE_BYTES.min(self.bytes_left)).map_or(
                Content::Other(changed),
                |bytes| {
                    self.bytes_left -= bytes.len() as u64;
                    Content::File { bytes, mode: metadata.mode() & 0o777 }
                },
            ),
        };
        self.files.insert(path.to_owned(), Watched { kind, content, folder: folder.to_owned(), changed });
    }
}

/// Whether git would take this folder for a repository's own, whatever its name.
pub(in crate::workspace) fn is_git_folder(folder: &Path) -> bool {
    let has = |name: &str| folder.join(name).symlink_metadata().is_ok();
    has("HEAD") && (has("objects") || has("commondir"))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().take(MAX_ENTRIES).map(|entry| entry.path())
}

/// The folder that a pointer sends git to.
pub(in crate::workspace) fn target_of(pointer: &Path) -> Option<PathBuf> {
    if pointer.is_dir() {
        return pointer.canonicalize().ok();
    }
    let bytes = read_ordinary(pointer, MAX_FILE_BYTES).ok()?;
    let path = bytes.strip_prefix(b"gitdir: ").unwrap_or(&bytes).trim_ascii_end();
    pointer.parent()?.join(OsStr::from_bytes(path)).canonicalize().ok()
}

/// Whether a pointer leads to a `.git` that is watched or to one of its worktrees or submodules, as those that git
/// itself writes do.
pub(super) fn points_into_git_folder(pointer: &Path, roots: &[PathBuf]) -> bool {
    let target = target_of(pointer).filter(|target| !pointer.is_symlink() && is_git_folder(target));
    target.is_some_and(|target| {
        let mut within = roots
            .iter()
            .filter_map(|root| target.strip_prefix(root.parent()?).ok().filter(|_| target.starts_with(root)));
        within.any(|path| path.iter().any(|part| part.as_bytes().ends_with(b".git")))
    })
}
