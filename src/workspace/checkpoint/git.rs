//! Reads two things from a repository's files: which paths git tracks, and where `HEAD` is. Git itself is never run.

use std::path::{Path, PathBuf};

use crate::storage::checkpoints::Fields;
use crate::workspace::ordinary::read_ordinary;
use crate::workspace::repository::{first_line, git_folder};
use crate::workspace::{Head, Workspace};

const MAX_FILE_BYTES: u64 = 128 << 20;
/// The bytes of an index entry that come before its hash.
const STAT_BYTES: usize = 40;
const EXTENDED_FLAG: u16 = 0x4000;
const LENGTH_MASK: u16 = 0xfff;
const SHORT_HASH_DIGITS: usize = 12;

/// Finds the git folder of the checkout at `top`. With `within`, a folder that lies elsewhere is not used.
pub(super) fn folder_of(top: &Path, within: Option<&Path>) -> Option<PathBuf> {
    git_folder(top)?.canonicalize().ok().filter(|git| within.is_none_or(|root| git.starts_with(root)))
}

/// The folder that all the worktrees of a repository share.
pub(super) fn common_folder(git: &Path, within: Option<&Path>) -> PathBuf {
    let common = first_line(&git.join("commondir")).and_then(|path| git.join(path).canonicalize().ok());
    common
        .filter(|common| within.is_none_or(|root| common.starts_with(root)))
        .unwrap_or_else(|| git.to_owned())
}

/// Describes the branch and the commit, as in `main at 1f0c2b7a9d3e`.
pub(super) fn head(workspace: &Workspace, git: &Path, within: Option<&Path>) -> String {
    let short =
        |hash: &str| hash.get(..SHORT_HASH_DIGITS).filter(|it| hex::decode(it).is_ok()).map(str::to_owned);
    match workspace.repository(within.is_some()).map(|repository| repository.head) {
        Some(Head::Branch(branch)) => {
            let (common, name) = (common_folder(git, within), format!("refs/heads/{branch}"));
            let packed = || {
                let bytes = read_ordinary(&common.join("packed-refs"), MAX_FILE_BYTES).ok()?;
                let text = String::from_utf8_lossy(&bytes);
                text.lines().find_map(|line| short(line.strip_suffix(&name)?.strip_suffix(' ')?))
            };
            // The agent can write `HEAD`, so a branch's name must not lead out of the repository.
            let loose = first_line(&common.join(&name)).filter(|_| !name.contains(".."));
            match loose.and_then(|hash| short(&hash)).or_else(packed) {
                Some(commit) => format!("{branch} at {commit}"),
                None => branch,
            }
        }
        Some(Head::Detached(hash)) => short(&hash).unwrap_or_default(),
        Some(Head::Unknown) | None => String::new(),
    }
}

/// The paths in a repository's index, in order.
#[derive(Default)]
pub(super) struct Tracked(Vec<Vec<u8>>);

impl Tracked {
    /// An index that is missing or cannot be understood tracks nothing.
    pub(super) fn read(git: &Path) -> Self {
        let bytes = read_ordinary(&git.join("index"), MAX_FILE_BYTES).unwrap_or_default();
        // The index does not say whether its hashes are SHA-1 or SHA-256.
        Self([20, 32].into_iter().find_map(|hash_bytes| parse_index(&bytes, hash_bytes)).unwrap_or_default())
    }

    /// Whether git tracks the file, or anything in the folder.
    pub(super) fn covers(&self, path: &[u8], is_folder: bool) -> bool {
        let start = if is_folder { &[path, b"/"].concat() } else { path };
        let next = self.0.get(self.0.partition_point(|tracked| tracked.as_slice() < start));
        next.is_some_and(|next| if is_folder { next.starts_with(start) } else { next == start })
    }
}

fn parse_index(bytes: &[u8], hash_bytes: usize) -> Option<Vec<Vec<u8>>> {
    let mut fields = Fields(bytes.strip_prefix(b"DIRC")?);
    let (version, count) = (u32::from_be_bytes(fields.array()?), u32::from_be_bytes(fields.array()?));
    let (mut paths, mut bytes_left) = (Vec::<Vec<u8>>::new(), MAX_FILE_BYTES as usize);
    for _ in 0..count {
        let unread = fields.0.len();
        fields.0.split_off(..STAT_BYTES + hash_bytes)?;
        let flags = u16::from_be_bytes(fields.array()?);
        fields.0.split_off(..if flags & EXTENDED_FLAG == 0 { 0 } else { 2 })?;
        // Version 4 gives a path as a change to the end of the one before it.
        let mut path = Vec::new();
        if version == 4 {
            let previous = paths.last().map_or(&[][..], Vec::as_slice);
            path.extend(&previous[..previous.len().checked_sub(varint(&mut fields)?)?]);
        }
        let length = memchr::memchr(0, fields.0)?;
        path.extend(fields.0.split_off(..length)?);
        fields.0.split_off(..if version == 4 { 1 } else { 8 - (unread - fields.0.len()) % 8 })?;
        (usize::from(flags & LENGTH_MASK) == path.len().min(LENGTH_MASK.into())).then_some(())?;
        bytes_left = bytes_left.checked_sub(path.len())?;
        paths.push(path);
    }
    Some(paths)
}

/// Reads a number in git's own encoding, in which each further byte also adds one.
fn varint(fields: &mut Fields<'_>) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let [byte] = fields.array()?;
        value = value.checked_add(usize::from(byte & 0x7f))?;
        if byte < 0x80 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}
