//! What one checkpoint holds, and how that is stored.
//!
//! A snapshot is a list of entries, sorted by path. It is stored as a tree of small pieces, and each path's hash decides
//! whether a piece ends there. So a change to one file stores only the few pieces above it, even in a huge folder.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use foldhash::HashSet;

use crate::base::id::CheckpointId;
use crate::storage::checkpoints::{Fields, Hash, Reader, Writer, damaged};

/// A piece has about two to the power of this many entries or children.
const PIECE_BITS: u32 = 4;
const MAX_PIECE_BYTES: u64 = 256 << 20;
const LEAF: u8 = 0;
const BRANCH: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    File,
    Link,
    Folder,
    /// An ignored folder, a large ignored file, or something like a socket. It is not kept, and nobody is told.
    Skipped,
    /// A file for which there was no room or no time.
    TooLarge,
    Unreadable,
}

/// A kind is stored as its position here.
const KINDS: [Kind; 6] =
    [Kind::File, Kind::Link, Kind::Folder, Kind::Skipped, Kind::TooLarge, Kind::Unreadable];

#[derive(Clone, Debug)]
pub(super) struct Entry {
    /// The path within the workspace.
    pub(super) path: Vec<u8>,
    pub(super) kind: Kind,
    pub(super) is_ignored: bool,
    pub(super) mode: u16,
    pub(super) size: u64,
    /// A digest of the file's size, times and inode. While it stays the same, the file need not be read again.
    pub(super) stamp: u64,
    pub(super) hash: Hash,
}

impl Entry {
    pub(super) fn path(&self) -> &Path {
        as_path(&self.path)
    }

    pub(super) fn name(&self) -> String {
        String::from_utf8_lossy(&self.path).into_owned()
    }

    pub(super) fn has_content(&self) -> bool {
        matches!(self.kind, Kind::File | Kind::Link)
    }

    /// Whether the entry can be put back. If it cannot, nothing is known of what lies beneath it either.
    pub(super) fn is_kept(&self) -> bool {
        self.has_content() || self.kind == Kind::Folder
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        match self.is_kept() && other.is_kept() {
            true => (self.kind, self.mode, self.hash) == (other.kind, other.mode, other.hash),
            false => self.stamp == other.stamp,
        }
    }

    fn encode(&self, to: &mut Vec<u8>) {
        Fields::put_bytes(to, &self.path);
        to.extend([self.kind as u8, u8::from(self.is_ignored)]);
        to.extend(self.mode.to_le_bytes());
        to.extend([self.size.to_le_bytes(), self.stamp.to_le_bytes()].as_flattened());
        to.extend(self.hash);
    }

    fn decode(fields: &mut Fields<'_>) -> Option<Self> {
        let (path, [kind, is_ignored]) = (fields.bytes()?.to_vec(), fields.array()?);
        Some(Self {
            path,
            kind: *KINDS.get(usize::from(kind))?,
            is_ignored: is_ignored == 1,
            mode: u16::from_le_bytes(fields.array()?),
            size: fields.number()?,
            stamp: fields.number()?,
            hash: fields.array()?,
        })
    }
}

pub(super) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The FNV-1a hash of `bytes`. It is stored, so it must be the same in every version and process.
pub(super) fn digest(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3))
}

/// The text of the ignore files in each folder, by the folder's path from the top of the repository.
pub(super) type RuleTexts = std::collections::BTreeMap<Vec<u8>, Vec<u8>>;

#[derive(Default)]
pub(super) struct Snapshot {
    pub(super) entries: Vec<Entry>,
    pub(super) rules: RuleTexts,
    /// Git's branch and commit in words, or nothing outside a repository.
    pub(super) head: String,
}

/// The object whose hash is a checkpoint's id.
struct Root {
    entries: Hash,
    rules: Hash,
    head: String,
}

impl Root {
    fn read(reader: &Reader, id: CheckpointId) -> io::Result<Self> {
        reader.size_of(&id.0).ok_or(io::ErrorKind::NotFound)?;
        let bytes = reader.get(&id.0, MAX_PIECE_BYTES)?;
        let mut fields = Fields(&bytes);
        let (entries, rules) = fields.array().zip(fields.array()).ok_or_else(damaged)?;
        Ok(Self { entries, rules, head: String::from_utf8_lossy(fields.0).into_owned() })
    }
}

impl Snapshot {
    /// Fails with `NotFound` if the store does not have the checkpoint.
    pub(super) fn load(reader: &Reader, id: CheckpointId) -> io::Result<Self> {
        let (root, mut entries) = (Root::read(reader, id)?, Vec::new());
        visit(reader, root.entries, &mut |_| true, &mut |entry| entries.push(entry))?;
        Ok(Self { entries, rules: Self::load_rules(reader, id)?, head: root.head })
    }

    pub(super) fn load_rules(reader: &Reader, id: CheckpointId) -> io::Result<RuleTexts> {
        let bytes = reader.get(&Root::read(reader, id)?.rules, MAX_PIECE_BYTES)?;
        let mut fields = Fields(&bytes);
        Ok(std::iter::from_fn(|| Some((fields.bytes()?.to_vec(), fields.bytes()?.to_vec()))).collect())
    }

    /// Lists the objects that a checkpoint needs, apart from those in `known` and all that they lead to.
    pub(super) fn objects_of(
        reader: &Reader,
        id: CheckpointId,
        known: &HashSet<Hash>,
    ) -> io::Result<HashSet<Hash>> {
        let root = Root::read(reader, id)?;
        let (mut pieces, mut contents) = (vec![id.0, root.rules], Vec::new());
        let mut is_new = |hash: Hash| {
            pieces.push(hash);
            !known.contains(&hash)
        };
        let mut add = |entry: Entry| contents.extend(entry.has_content().then_some(entry.hash));
        visit(reader, root.entries, &mut is_new, &mut add)?;
        Ok(pieces.into_iter().chain(contents).filter(|hash| !known.contains(hash)).collect())
    }

    pub(super) fn store(&self, writer: &Writer) -> io::Result<CheckpointId> {
        // The low bits of FNV are weak, so the digest is mixed and its high bits are used.
        let rank = |entry: &Entry| {
            digest(&entry.path).wrapping_mul(0x9e37_79b9_7f4a_7c15).leading_zeros() / PIECE_BITS
        };
        let mut bytes = Vec::new();
        let mut level = Vec::new();
        for piece in self.entries.split_inclusive(|entry| rank(entry) > 0) {
            bytes.clear();
            bytes.push(LEAF);
            piece.iter().for_each(|entry| entry.encode(&mut bytes));
            level.push((writer.add(&bytes)?, piece.last().map_or(0, rank)));
        }
        let mut height = 0;
        while level.len() > 1 {
            height += 1;
            let branch = |piece: &[(Hash, u32)]| {
                let bytes =
                    Vec::from_iter([BRANCH].into_iter().chain(piece.iter().flat_map(|(hash, _)| *hash)));
                Ok((writer.add(&bytes)?, piece.last().map_or(0, |(_, rank)| *rank)))
            };
            level =
                level.split_inclusive(|(_, rank)| *rank > height).map(branch).collect::<io::Result<_>>()?;
        }
        let entries = level.first().map_or_else(|| writer.add(&[LEAF]), |(hash, _)| Ok(*hash))?;
        bytes.clear();
        self.rules
            .iter()
            .flat_map(|(folder, text)| [folder, text])
            .for_each(|it| Fields::put_bytes(&mut bytes, it));
        let root = [&entries[..], &writer.add(&bytes)?[..], self.head.as_bytes()].concat();
        writer.add(&root).map(CheckpointId)
    }

    pub(super) fn find(&self, path: &[u8]) -> Option<&Entry> {
        self.entries
            .binary_search_by(|entry| entry.path.as_slice().cmp(path))
            .ok()
            .map(|at| &self.entries[at])
    }

    /// Whether `path` lies in a folder that was left out, so that the snapshot cannot say if it existed.
    pub(super) fn is_blind_to(&self, path: &[u8]) -> bool {
        memchr::memchr_iter(b'/', path)
            .any(|end| self.find(&path[..end]).is_some_and(|above| !above.is_kept()))
    }

    /// Pairs the entries of two snapshots by path, and gives the pairs that differ.
    pub(super) fn differences<'a>(&'a self, new: &'a Self) -> Vec<(Option<&'a Entry>, Option<&'a Entry>)> {
        let (mut old, mut new) = (self.entries.iter().peekable(), new.entries.iter().peekable());
        let pairs = std::iter::from_fn(|| {
            let (in_old, in_new) = (old.peek().copied(), new.peek().copied());
            let path = in_old.into_iter().chain(in_new).map(|entry| &entry.path).min()?;
            Some((old.next_if(|entry| entry.path == *path), new.next_if(|entry| entry.path == *path)))
        });
        pairs.filter(|pair| !matches!(pair, (Some(old), Some(new)) if old.is_same_as(new))).collect()
    }
}

/// Gives each entry beneath a piece to `take`, in order. It skips the pieces that `enter` refuses.
fn visit(
    reader: &Reader,
    piece: Hash,
    enter: &mut impl FnMut(Hash) -> bool,
    take: &mut impl FnMut(Entry),
) -> io::Result<()> {
    if !enter(piece) {
        return Ok(());
    }
    let bytes = reader.get(&piece, MAX_PIECE_BYTES)?;
    let mut fields = Fields(&bytes);
    let is_leaf = fields.array() == Some([LEAF]);
    while !fields.0.is_empty() {
        if is_leaf {
            take(Entry::decode(&mut fields).ok_or_else(damaged)?);
        } else {
            visit(reader, fields.array().ok_or_else(damaged)?, enter, take)?;
        }
    }
    Ok(())
}
