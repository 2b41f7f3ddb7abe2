//! Keeps the contents of checkpoints by their hashes, as files under `checkpoints.dir`. Everything here blocks.
//!
//! Each workspace of each profile has one [`Store`], which all its sessions share. A store is a folder of three files:
//! `objects-N` holds the contents one after another, `index` says where each lies and which sessions need which
//! checkpoints, and `lock` admits one writer. The first two only grow, until a sweep replaces both. So a reader needs
//! no lock, and a checkpoint costs two syncs however many files it adds.

mod index;
mod known_indexes;
mod writer;

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use sha2::{Digest, Sha256};

pub(crate) use index::{Fields, Reference};
use index::{Index, Span};
pub(crate) use known_indexes::KnownIndexes;
pub(crate) use writer::Writer;

/// The SHA-256 of an object.
pub(crate) type Hash = [u8; 32];

/// How much of an object is in memory while it is copied.
const BLOCK_BYTES: usize = 1 << 20;
/// How many bytes of the hash of a workspace's path name its store.
const NAME_BYTES: usize = 16;

pub(crate) fn hash_of(bytes: &[u8]) -> Hash {
    Sha256::digest(bytes).into()
}

pub(crate) fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "its stored copy is damaged or gone")
}

/// The folder that holds the checkpoints of one workspace. It need not exist.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Store(PathBuf);

impl Store {
    pub(crate) fn of(profile_folder: &Path, workspace: &Path) -> Self {
        Self(profile_folder.join(hex::encode(&hash_of(workspace.as_os_str().as_bytes())[..NAME_BYTES])))
    }

    /// Lists a profile's stores. A folder with any other kind of name is not ours, and is never touched.
    pub(crate) fn all_in(profile_folder: &Path) -> Vec<Self> {
        let entries = profile_folder.read_dir().into_iter().flatten().flatten();
        let is_ours = |entry: &std::fs::DirEntry| {
            hex::decode(entry.file_name().as_bytes()).is_ok_and(|name| name.len() == NAME_BYTES)
                && entry.path().join("lock").is_file()
        };
        entries.filter(is_ours).map(|entry| Self(entry.path())).collect()
    }

    pub(crate) fn into_folder(self) -> PathBuf {
        self.0
    }

    pub(crate) fn exists(&self) -> bool {
        self.0.is_dir()
    }

    /// How many bytes the store's files hold.
    pub(crate) fn size(&self) -> u64 {
        let entries = self.0.read_dir().into_iter().flatten().flatten();
        entries.flat_map(|entry| entry.metadata()).map(|metadata| metadata.len()).sum()
    }

    /// When the oldest checkpoint was taken, as the last sweep noted it. `None` means that the store holds none.
    pub(crate) fn oldest(&self) -> Option<Timestamp> {
        index::read_oldest(&self.index_path())
    }

    /// Opens the store as it is now. The reader goes on working whatever writers and sweeps do afterwards.
    pub(crate) fn read(&self, known: &KnownIndexes) -> io::Result<Reader> {
        let open = || {
            let index = known.read(&self.index_path())?.ok_or(io::ErrorKind::NotFound)?;
            Reader::new(File::open(self.objects_path(index.generation))?, index)
        };
        // A sweep may replace both files between the two reads.
        open().or_else(|_| open())
    }

    fn index_path(&self) -> PathBuf {
        self.0.join("index")
    }

    fn objects_path(&self, generation: u64) -> PathBuf {
        self.0.join(format!("objects-{generation}"))
    }
}

/// Reads a store's objects, and checks each against its hash.
pub(crate) struct Reader {
    objects: File,
    index: Arc<Index>,
}

impl Reader {
    fn new(objects: File, mut index: Arc<Index>) -> io::Result<Self> {
        let length = objects.metadata()?.len();
        if index.end > length {
            Arc::make_mut(&mut index).spans.retain(|_, span| span.end() <= length);
        }
        Ok(Self { objects, index })
    }

    /// The checkpoints that sessions need, oldest first.
    pub(crate) fn references(&self) -> &[Reference] {
        &self.index.references
    }

    pub(crate) fn size_of(&self, hash: &Hash) -> Option<u64> {
        self.index.spans.get(hash).map(|span| span.length)
    }

    /// Reads an object, unless it has more than `max_bytes`.
    pub(crate) fn get(&self, hash: &Hash, max_bytes: u64) -> io::Result<Vec<u8>> {
        let span = self.span_of(hash)?;
        if span.length > max_bytes {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut bytes = vec![0; span.length as usize];
        self.objects.read_exact_at(&mut bytes, span.offset)?;
        if hash_of(&bytes) == *hash { Ok(bytes) } else { Err(damaged()) }
    }

    /// Copies an object of any size. After an error, what was written must be thrown away.
    pub(crate) fn copy(&self, hash: &Hash, to: &mut impl Write) -> io::Result<()> {
        let mut hasher = Sha256::new();
        self.for_each_block(self.span_of(hash)?, |block| {
            hasher.update(block);
            to.write_all(block)
        })?;
        if Hash::from(hasher.finalize()) == *hash { Ok(()) } else { Err(damaged()) }
    }

    fn span_of(&self, hash: &Hash) -> io::Result<Span> {
        self.index.spans.get(hash).copied().ok_or_else(damaged)
    }

    fn for_each_block(&self, span: Span, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let mut buffer = vec![0; span.length.min(BLOCK_BYTES as u64) as usize];
        for offset in (span.offset..span.end()).step_by(BLOCK_BYTES) {
            let block = &mut buffer[..(span.end() - offset).min(BLOCK_BYTES as u64) as usize];
            self.objects.read_exact_at(block, offset)?;
            take(block)?;
        }
        Ok(())
    }
}
