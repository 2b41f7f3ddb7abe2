//! Adds to a store, and rewrites it without what is no longer needed.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::index::{self, Index, Reference, SPAN_BYTES, Span};
use super::{BLOCK_BYTES, Hash, KnownIndexes, Reader, Store, hash_of};
use crate::storage::sync;

const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(5);
/// A sync cannot be cancelled, so a large checkpoint is synced in parts of this size.
const SYNC_INTERVAL_BYTES: u64 = 64 << 20;

/// The sole right to change a store. What it adds is thrown away unless it is committed.
pub(crate) struct Writer {
    store: Store,
    reader: Reader,
    added: Mutex<Added>,
    /// Where the last committed object ends.
    committed_end: u64,
    fsync: bool,
    /// The kernel releases the lock when the process dies.
    _lock: File,
}

/// The objects that have been written since the last commit.
#[derive(Default)]
struct Added {
    spans: HashMap<Hash, Span>,
    end: u64,
}

fn open_private(path: &Path, truncate: bool) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(truncate).mode(0o600).open(path)
}

impl Store {
    /// Waits for the store's lock for as long as `go_on` succeeds, and removes what an interrupted writer left.
    pub(crate) fn write(
        &self,
        known: &KnownIndexes,
        fsync: bool,
        go_on: impl Fn() -> io::Result<()>,
    ) -> io::Result<Writer> {
        let lock = self.lock(fsync, go_on)?;
        let index = known.read(&self.index_path())?.filter(|it| self.objects_path(it.generation).is_file());
        let index = index.unwrap_or_default();
        self.remove_files(Some(&*index).filter(|index| index.length > 0))?;
        let objects = open_private(&self.objects_path(index.generation), false)?;
        let added = Mutex::new(Added { end: index.end, ..Added::default() });
        let writer = Writer {
            store: self.clone(),
            committed_end: index.end,
            reader: Reader::new(objects, index)?,
            added,
            fsync,
            _lock: lock,
        };
        writer.drop_uncommitted()?;
        Ok(writer)
    }

    fn lock(&self, fsync: bool, go_on: impl Fn() -> io::Result<()>) -> io::Result<File> {
        let path = self.0.join("lock");
        loop {
            if !self.exists() {
                let changed = sync::folders_changed_by(&self.0, Path::is_dir);
                DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
                changed.into_iter().filter(|_| fsync).try_for_each(sync::folder)?;
            }
            let lock = open_private(&path, false)?;
            while let Err(failure) = lock.try_lock() {
                if let TryLockError::Error(cause) = failure {
                    return Err(cause);
                }
                go_on()?;
                std::thread::sleep(LOCK_POLL_INTERVAL);
            }
            // The last holder may have removed the store, and then this lock keeps nobody out.
            let held = lock.metadata()?.ino();
            if path.metadata().is_ok_and(|current| current.ino() == held) {
                return Ok(lock);
            }
            go_on()?;
        }
    }

    /// Removes the index and the files of objects, apart from those that belong to `kept`.
    fn remove_files(&self, kept: Option<&Index>) -> io::Result<()> {
        let kept = kept.map(|index| [self.index_path(), self.objects_path(index.generation)]);
        for entry in self.0.read_dir()? {
            let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
            let is_ours =
                name.to_str().is_some_and(|it| it.starts_with("index") || it.starts_with("objects-"));
            if is_ours && !kept.iter().flatten().any(|kept| *kept == path) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

impl Writer {
    /// Reads what has been committed.
    pub(crate) fn reader(&self) -> &Reader {
        &self.reader
    }

    /// Makes every object count as missing, so that it is stored again. This is for a store that has shown damage.
    pub(crate) fn distrust_objects(&mut self) {
        Arc::make_mut(&mut self.reader.index).spans.clear();
    }

    pub(crate) fn add(&self, bytes: &[u8]) -> io::Result<Hash> {
        let hash = hash_of(bytes);
        let mut added = self.added.lock();
        if self.is_new(&hash, &added) {
            self.reader.objects.write_all_at(bytes, added.end)?;
            self.accept(hash, bytes.len() as u64, &mut added)?;
        }
        Ok(hash)
    }

    /// Adds an object that is too large to hold in memory. Gives its hash and its size.
    pub(crate) fn add_from(
        &self,
        mut source: impl Read,
        go_on: impl Fn() -> io::Result<()>,
    ) -> io::Result<(Hash, u64)> {
        let mut added = self.added.lock();
        let (mut hasher, mut length, mut block) = (Sha256::new(), 0, vec![0; BLOCK_BYTES]);
        while let read @ 1.. = source.read(&mut block)? {
            go_on()?;
            hasher.update(&block[..read]);
            self.reader.objects.write_all_at(&block[..read], added.end + length)?;
            length += read as u64;
        }
        let hash = hasher.finalize().into();
        if self.is_new(&hash, &added) {
            self.accept(hash, length, &mut added)?;
        }
        Ok((hash, length))
    }

    fn is_new(&self, hash: &Hash, added: &Added) -> bool {
        !self.reader.index.spans.contains_key(hash) && !added.spans.contains_key(hash)
    }

    /// Counts the bytes that were just written at the end as an object.
    fn accept(&self, hash: Hash, length: u64, added: &mut Added) -> io::Result<()> {
        let span = Span { offset: added.end, length };
        added.spans.insert(hash, span);
        added.end = span.end();
        if span.offset / SYNC_INTERVAL_BYTES == span.end() / SYNC_INTERVAL_BYTES {
            return Ok(());
        }
        self.sync(&self.reader.objects)
    }

    /// Makes the added objects and the reference last. Returns how many bytes the store grew by.
    pub(crate) fn commit(mut self, reference: Reference) -> io::Result<u64> {
        let Added { spans, end } = std::mem::take(self.added.get_mut());
        let index = &self.reader.index;
        let is_same = |known: &Reference| known.session == reference.session && known.id == reference.id;
        let must_sync = !spans.is_empty() || !index.references.iter().any(is_same);
        if !spans.is_empty() {
            self.sync(&self.reader.objects)?;
        }
        let is_first = index.length == 0;
        let mut bytes = if is_first { index::header(index.generation, reference.at) } else { Vec::new() };
        bytes.extend(index::batch(&spans, &[reference]));
        let grown = end - index.end + bytes.len() as u64;
        let file = open_private(&self.store.index_path(), false)?;
        file.set_len(index.length)?;
        file.write_all_at(&bytes, index.length)?;
        // Other processes can read the batch from here on, so its objects must stay even if a sync fails.
        self.committed_end = end;
        if must_sync {
            self.sync(&file)?;
        }
        if is_first && self.fsync {
            sync::folder(&self.store.0)?;
        }
        Ok(grown)
    }

    /// How many bytes an object takes up in the store.
    pub(crate) fn cost_of(&self, hash: &Hash) -> u64 {
        self.reader.size_of(hash).map_or(0, |size| size + SPAN_BYTES as u64)
    }

    /// Replaces the store with one that holds only these references and objects, or removes it if there are none.
    /// [`Store::oldest`] then gives `oldest`.
    pub(crate) fn keep_only(
        self,
        references: &[Reference],
        objects: &HashSet<Hash>,
        oldest: Timestamp,
        go_on: impl Fn() -> io::Result<()>,
    ) -> io::Result<()> {
        let store = &self.store;
        if references.is_empty() {
            store.remove_files(None)?;
            fs::remove_file(store.0.join("lock"))?;
            // Another writer may have begun a new store here already.
            let _ = fs::remove_dir(&store.0);
            return Ok(());
        }
        let old = &self.reader.index;
        let mut new = Index { generation: old.generation, spans: old.spans.clone(), ..Index::default() };
        new.spans.retain(|hash, _| objects.contains(hash));
        if new.spans.values().map(|span| span.length).sum::<u64>() < old.end {
            new.generation += 1;
            let path = store.objects_path(new.generation);
            self.copy_objects(&mut new.spans, &path, go_on).inspect_err(|_| drop(fs::remove_file(&path)))?;
        }
        let draft = store.0.join("index-draft");
        let mut file = open_private(&draft, true)?;
        file.write_all(
            &[index::header(new.generation, oldest), index::batch(&new.spans, references)].concat(),
        )?;
        self.sync(&file)?;
        fs::rename(draft, store.index_path())?;
        if self.fsync {
            sync::folder(&store.0)?;
        }
        store.remove_files(Some(&new))
    }

    /// Copies objects to a new file, and changes each span to its place there.
    fn copy_objects(
        &self,
        spans: &mut HashMap<Hash, Span>,
        path: &Path,
        go_on: impl Fn() -> io::Result<()>,
    ) -> io::Result<()> {
        let mut spans = Vec::from_iter(spans.values_mut());
        spans.sort_unstable_by_key(|span| span.offset);
        let (mut file, mut end) = (BufWriter::with_capacity(BLOCK_BYTES, open_private(path, true)?), 0);
        for span in spans {
            self.reader.for_each_block(*span, |block| go_on().and_then(|()| file.write_all(block)))?;
            span.offset = end;
            end = span.end();
        }
        file.flush()?;
        self.sync(file.get_ref())
    }

    fn sync(&self, file: &File) -> io::Result<()> {
        if self.fsync { sync::file(file) } else { Ok(()) }
    }

    fn drop_uncommitted(&self) -> io::Result<()> {
        let (objects, end) = (&self.reader.objects, self.committed_end);
        if objects.metadata()?.len() > end { objects.set_len(end) } else { Ok(()) }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // If this fails, the next writer does it.
        let _ = self.drop_uncommitted();
    }
}
