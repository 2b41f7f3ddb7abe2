//! Mirrors of the user's caches, for systems that allow no mounts. A mirror has folders of its own, in which commands
//! can add files, and symbolic links to the user's files, which commands can only read.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::super::Policy;
use super::super::policy::Access;
use super::{MAVEN, TOOLS, own_folder};

/// A folder with more entries than this is not mirrored, so that the first command does not wait long.
const MAX_ENTRIES: usize = 20_000;
const MAX_COPIED_FILE_BYTES: u64 = 4 << 20;
/// Tools fill these folders again by downloading, and fail if they cannot write there. So one that is too large to
/// mirror starts empty. Any other such folder, for example one with browsers or models, is linked as a whole.
#[rustfmt::skip]
const REFILLED: &[&str] = &[
    "_cacache", "_npx", "bazel", "cache", "ccache", "composer", "db", "deno", "go-build", "index", "mod", "node",
    "pip", "pipenv", "pnpm", "pre-commit", "pypoetry", "sccache", "uv", "yarn", "zig", "caches", "daemon", "hosted",
    "packages", "repository",
];
#[rustfmt::skip]
const REWRITTEN_ENDINGS: &[&str] = &[
    "lock", ".lck", ".db", ".sqlite", ".sqlite3", ".ets", ".bin", "FETCH_HEAD", "trim.txt", "last-checked",
    "cache.properties", "gc.properties", "status.properties", ".repositories", ".lastUpdated", "metadata-local.xml",
];
/// Cargo unpacks these again from the archives and repositories beside them.
const UNPACKED: [&str; 2] = ["registry/src", "git/checkouts"];

/// The folder that holds the mirrors, and the variables that send each tool there.
#[derive(Default)]
pub(in crate::workspace::sandbox) struct Mirrors {
    pub(in crate::workspace::sandbox) folder: Option<PathBuf>,
    pub(in crate::workspace::sandbox) variables: Vec<(OsString, OsString)>,
}

impl Mirrors {
    pub(in crate::workspace::sandbox) fn folder_of(policy: &Policy) -> PathBuf {
        own_folder(policy).join("mirror")
    }

    /// Prepares a mirror for each tool whose caches are neither `layered` nor writable. Each folder at the top of a cache
    /// is mirrored once.
    pub(in crate::workspace::sandbox) fn prepare(
        policy: &Policy,
        access: &Access,
        layered: &[PathBuf],
    ) -> io::Result<Self> {
        let (folder, mut mirrors, closed) = (Self::folder_of(policy), Self::default(), &access.closed);
        let is_open = |cache: PathBuf| {
            let cache = cache.canonicalize().unwrap_or(cache);
            layered.iter().chain(&access.writable).any(|open| cache.starts_with(open))
        };
        for tool in TOOLS.iter().filter(|_| policy.has_caches()) {
            let needs_mirror = |users: &PathBuf| !tool.caches.iter().all(|cache| is_open(users.join(cache)));
            let Some(users) = tool.folder(policy).filter(needs_mirror) else { continue };
            let own = folder.join(tool.usual.trim_start_matches('.'));
            for cache in tool.caches {
                make_folder(&folder, &own.join(cache))?;
                let entries = users.join(cache).read_dir().into_iter().flatten().flatten().take(MAX_ENTRIES);
                for source in entries
                    .map(|entry| entry.path())
                    .filter(|it| !UNPACKED.iter().any(|end| it.ends_with(end)))
                {
                    let target = own.join(cache).join(source.file_name().unwrap_or_default());
                    if target.symlink_metadata().is_err() && !policy.home.starts_with(&source) {
                        // A cache that cannot be mirrored only costs a download.
                        let _ = mirror(&source, &target, &own_folder(policy), closed);
                    }
                }
            }
            for name in tool.settings {
                // A command may have replaced the link, and its settings must not reach a later session.
                let _ = fs::remove_file(own.join(name));
                if users.join(name).exists() {
                    let _ = symlink(users.join(name), own.join(name));
                }
            }
            if tool.variable == MAVEN {
                let mut options = std::env::var_os("MAVEN_OPTS").unwrap_or_default();
                options.extend([" -Dmaven.repo.local=".as_ref(), own.join("repository").as_os_str()]);
                mirrors.variables.push(("MAVEN_OPTS".into(), options));
            }
            mirrors.variables.push((tool.variable.into(), own.into()));
            mirrors.folder = Some(folder.clone());
        }
        Ok(mirrors)
    }
}

/// Makes `folder` under `top`. Commands write there, so a link that one has left in its place is not followed.
fn make_folder(top: &Path, folder: &Path) -> io::Result<()> {
    let folder = PathBuf::from_iter(folder.components());
    let mut parts = Vec::from_iter(folder.ancestors().take_while(|part| *part != top));
    parts.reverse();
    parts.iter().filter(|part| part.is_symlink() || part.is_file()).try_for_each(fs::remove_file)?;
    fs::create_dir_all(folder)
}

/// Mirrors `source` at `target`, whole or not at all. The mirror is built in `staging`, which commands cannot reach.
fn mirror(source: &Path, target: &Path, staging: &Path, closed: &[PathBuf]) -> io::Result<()> {
    let Some(entries) = list(source) else {
        let is_refilled = REFILLED.iter().any(|name| source.ends_with(name));
        return if is_refilled { fs::create_dir(target) } else { symlink(source, target) };
    };
    let staging = tempfile::tempdir_in(staging)?;
    let draft = staging.path().join("draft");
    for (path, kind) in entries.iter().filter(|(path, _)| !closed.iter().any(|store| path.starts_with(store)))
    {
        let within = path.strip_prefix(source).unwrap_or(path);
        let own = PathBuf::from_iter(draft.join(within).components());
        // Tools rewrite their indexes, locks and databases in place, so those are copied.
        let is_rewritten = path.iter().any(|part| part == "index" || part == "index-v5")
            || REWRITTEN_ENDINGS
                .iter()
                .any(|ending| path.as_os_str().as_encoded_bytes().ends_with(ending.as_bytes()));
        if kind.is_dir() {
            fs::create_dir(own)?;
        } else if kind.is_file() && is_rewritten && path.metadata()?.len() <= MAX_COPIED_FILE_BYTES {
            fs::copy(path, own)?;
        } else {
            symlink(path, own)?;
        }
    }
    fs::rename(draft, target)
}

/// Lists `top` and all that is under it, with each folder before its entries. Returns `None` if there is too much.
fn list(top: &Path) -> Option<Vec<(PathBuf, fs::FileType)>> {
    let mut pending = VecDeque::from([(top.to_owned(), top.symlink_metadata().ok()?.file_type())]);
    let mut all = Vec::new();
    while let Some((path, kind)) = pending.pop_front() {
        if kind.is_dir() {
            let entries = path.read_dir().into_iter().flatten().flatten().take(MAX_ENTRIES);
            pending.extend(entries.filter_map(|entry| Some((entry.path(), entry.file_type().ok()?))));
        }
        all.push((path, kind));
        if all.len() + pending.len() > MAX_ENTRIES {
            return None;
        }
    }
    Some(all)
}
