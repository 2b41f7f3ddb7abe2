//! Finds out what a scope's local files hold, in a form that can be compared with the database's.

use std::collections::{BTreeMap, HashMap};
use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::base::error::Result;
use crate::learning::changes::{Content, Holds, folders_of, holds, parent, scope_of};
use crate::storage::folder::{MAX_FILE_BYTES, Root, disk};
use crate::storage::portable::Portable;

const MAX_PATHS: usize = 1_000_000;
/// A file that changed within this many seconds can change again and keep its stamp, because file times are coarse.
const COARSEST_FILE_TIME: i64 = 2;

/// The mode of a file, folder or link, and the hash of its portable content in hexadecimal.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    pub(super) mode: u32,
    pub(super) hash: String,
}

impl Fingerprint {
    /// Stands for what the database cannot hold: a pipe, a device, a huge file, or a link outside a skill.
    pub(super) const UNSUPPORTED: Self = Self { mode: 0, hash: String::new() };

    pub(super) fn of(content: &Content, root: &Root) -> Self {
        let hash = Sha256::digest(Portable::under(&root.files).encode(&content.bytes));
        Self { mode: content.mode, hash: hex::encode(hash) }
    }

    /// An empty content of the same kind and permissions.
    pub(super) fn kind(&self) -> Content {
        Content { mode: self.mode, bytes: Default::default() }
    }

    pub(super) fn is_folder(&self) -> bool {
        self.kind().is_folder()
    }
}

/// Fingerprints by path. A folder comes before what is in it.
pub(super) type Tree = BTreeMap<String, Fingerprint>;

/// A file's inode, length and time of last change. No edit leaves all of them as they were.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp(u64, u64, i64, i64);

impl Stamp {
    pub(super) fn of(metadata: &Metadata) -> Self {
        Self(metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec())
    }
}

/// Everything in a scope's local folders.
#[derive(Default, PartialEq, Eq)]
pub(super) struct Scan {
    pub(super) files: Tree,
    /// The paths whose names are not UTF-8.
    pub(super) misnamed: Vec<PathBuf>,
}

impl Scan {
    pub(super) fn matches(&self, tree: &Tree) -> bool {
        self.misnamed.is_empty() && self.files == *tree
    }
}

/// Reads local files. It never follows a link, and hashes a file again only if its stamp has changed.
pub(super) struct Scanner {
    root: Root,
    hashed: HashMap<String, (Stamp, Fingerprint)>,
}

impl Scanner {
    pub(super) fn new(root: &Root) -> Self {
        Self { root: root.clone(), hashed: HashMap::new() }
    }

    /// Reads a whole scope. It leaves out the scratch files of editors, unless `wants_scratch` accepts their path.
    pub(super) fn scan(&mut self, scope: &str, wants_scratch: impl Fn(&str) -> bool) -> Result<Scan> {
        let (mut scan, mut pending) = (Scan::default(), folders_of(scope));
        while let Some(folder) = pending.pop() {
            let full = self.root.of(&folder);
            for entry in if_present(&full, full.read_dir())?.into_iter().flatten() {
                let Some(name) = if_present(&full, entry)?.map(|entry| entry.file_name()) else { continue };
                if scan.files.len() + scan.misnamed.len() >= MAX_PATHS {
                    return Err(disk::unreadable(&full, &io::Error::other("it holds too many files")));
                }
                let Some(name) = name.to_str() else {
                    scan.misnamed.push(Path::new(&folder).join(name));
                    continue;
                };
                let path = format!("{folder}/{name}");
                if (!is_scratch(name) || wants_scratch(&path))
                    && let Some(found) = self.fingerprint(&path)?
                {
                    pending.extend(found.is_folder().then(|| path.clone()));
                    scan.files.insert(path, found);
                }
            }
        }
        self.hashed.retain(|path, _| scan.files.contains_key(path));
        Ok(scan)
    }

    /// Reads one path. As in a scan, nothing is found beneath a link.
    pub(super) fn look(&mut self, path: &str) -> Result<Option<Fingerprint>> {
        let folders = std::iter::successors(parent(path), |folder| parent(folder));
        if folders.filter(|folder| scope_of(folder).is_some()).any(|folder| self.root.of(folder).is_symlink())
        {
            return Ok(None);
        }
        self.fingerprint(path)
    }

    fn fingerprint(&mut self, path: &str) -> Result<Option<Fingerprint>> {
        let full = self.root.of(path);
        let Some(metadata) = if_present(&full, full.symlink_metadata())? else { return Ok(None) };
        let stamp = Stamp::of(&metadata);
        if let Some((_, known)) = self.hashed.get(path).filter(|(hashed_at, _)| *hashed_at == stamp) {
            return Ok(Some(known.clone()));
        }
        let is_supported = metadata.is_dir()
            || (metadata.is_file() && metadata.len() <= MAX_FILE_BYTES)
            || (metadata.is_symlink() && holds(path) == Holds::Skill);
        if !is_supported {
            return Ok(Some(Fingerprint::UNSUPPORTED));
        }
        let is_settled = metadata.ctime() + COARSEST_FILE_TIME < Timestamp::now().as_second();
        let found = disk::load(&self.root, path)?.map(|content| Fingerprint::of(&content, &self.root));
        self.hashed
            .extend(found.clone().filter(|_| is_settled).map(|found| (path.to_owned(), (stamp, found))));
        Ok(found)
    }
}

/// Whether this is the name of a file that an editor, Python or sedulo itself leaves beside the real ones.
fn is_scratch(name: &str) -> bool {
    matches!(name, ".DS_Store" | "__pycache__")
        || name.ends_with('~')
        || [".#", ".sedulo-"].iter().any(|start| name.starts_with(start))
        || (name.starts_with('#') && name.ends_with('#'))
        || (name.starts_with('.') && [".swp", ".swo", ".swx"].iter().any(|end| name.ends_with(end)))
}

fn if_present<T>(path: &Path, read: io::Result<T>) -> Result<Option<T>> {
    match read {
        Ok(value) => Ok(Some(value)),
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(cause) => Err(disk::unreadable(path, &cause)),
    }
}
