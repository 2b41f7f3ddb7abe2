//! Keeps the long indexes that were read last, so that a checkpoint parses only what has been added since the one before.

use std::fmt;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::index::Index;

/// A shorter index is quick to read, and is not kept.
const MIN_BYTES: u64 = 32 << 10;
/// The most bytes of index files that are kept. An index takes about twice that in memory.
const MAX_BYTES: u64 = 16 << 20;

/// Each index with its file's path and inode, the latest used first.
#[derive(Default)]
pub(crate) struct KnownIndexes(Mutex<Vec<(PathBuf, u64, Arc<Index>)>>);

impl KnownIndexes {
    /// Reads an index as it is now. Gives `None` if there is none, or none that can be understood.
    pub(super) fn read(&self, path: &Path) -> io::Result<Option<Arc<Index>>> {
        let known = self.0.lock().extract_if(.., |(known, ..)| known == path).next();
        let file = match File::open(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let inode = file.metadata()?.ino();
        let updated = known.filter(|(_, known, _)| *known == inode).and_then(|(.., mut index)| {
            let added = index.later_bytes(&file)?;
            if !added.is_empty() {
                Arc::make_mut(&mut index).add_batches(&added);
            }
            Some(index)
        });
        let index = if updated.is_some() { updated } else { Index::read(&file)?.map(Arc::new) };
        if let Some(index) = index.as_ref().filter(|index| (MIN_BYTES..=MAX_BYTES).contains(&index.length)) {
            let (mut all, mut bytes) = (self.0.lock(), 0);
            all.retain(|(known, ..)| known != path);
            all.insert(0, (path.to_owned(), inode, index.clone()));
            all.retain(|(.., index)| {
                bytes += index.length;
                bytes <= MAX_BYTES
            });
        }
        Ok(index)
    }
}

impl fmt::Debug for KnownIndexes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("KnownIndexes").finish()
    }
}
