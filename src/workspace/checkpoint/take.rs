//! Takes one checkpoint. The store's latest checkpoint is the cache: a file whose stamp is as it was there is not read.

use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::time::{Duration, Instant};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use jiff::Timestamp;
use rustix::fs::OFlags;

use super::scan::{Found, Scan, is_about_the_path};
use super::snapshot::{Entry, Kind, Snapshot};
use super::{Checkpoints, Options, Stop, Taken, name_some, parallel};
use crate::storage::checkpoints::{Hash, Reference, Writer};

const MAX_FILE_BYTES: u64 = 100 << 20;
/// A larger file is copied in blocks, and only after all the smaller ones.
const SMALL_FILE_BYTES: u64 = 1 << 20;
/// The files that have not been read by then are left to the next checkpoint.
const MAX_READING_TIME: Duration = Duration::from_secs(20);

/// Takes a checkpoint, and also gives the number of bytes that the store grew by.
pub(super) fn take(of: &Checkpoints, options: Options, stop: &Stop) -> io::Result<(Taken, u64)> {
    let root = Dir::open_ambient_dir(of.workspace.root(), cap_std::ambient_authority())?;
    let mut writer = of.store.write(&of.stores.indexes, of.settings.storage.fsync, || stop.check_wait())?;
    let latest = writer.reader().references().last().cloned();
    let cache = latest.as_ref().map(|latest| Snapshot::load(writer.reader(), latest.id)).transpose();
    let cache = cache.inspect_err(|_| writer.distrust_objects()).ok().flatten().unwrap_or_default();
    let frozen = options.rules_of.and_then(|id| Snapshot::load_rules(writer.reader(), id).ok());

    let scanned = Timestamp::now().as_nanosecond() as i64;
    let is_isolated = of.settings.sandbox.isolate;
    let scan = Scan { workspace: &of.workspace, root: &root, is_isolated, frozen: frozen.as_ref(), stop };
    let mut listing = scan.run()?;
    leave_out_largest(&mut listing.found, of.settings.checkpoints.max_bytes.get());
    let cached_at = latest.as_ref().map_or(0, |latest| latest.scanned);
    let entries = fill_in(listing.found, &cache, cached_at, &root, &writer, stop)?;
    let snapshot = Snapshot { entries, rules: listing.rules, head: listing.head };
    let id = snapshot.store(&writer)?;

    let own_latest = writer.reader().references().iter().rfind(|known| known.session == of.session);
    let warning = warning(&snapshot, || match own_latest {
        Some(own) if latest.is_some_and(|latest| latest.id == own.id) => cache,
        Some(own) => Snapshot::load(writer.reader(), own.id).unwrap_or_default(),
        None => Snapshot::default(),
    });
    let is_precious = options.is_precious || own_latest.is_none();
    stop.check()?;
    let grown = writer.commit(Reference {
        session: of.session.clone(),
        id,
        at: of.clock.now(),
        scanned,
        is_precious,
    })?;
    Ok((Taken { id, warning }, grown))
}

/// Marks the largest files as too large, until the rest fit in half of `max_bytes`. The other half is for changes.
fn leave_out_largest(found: &mut [Found], max_bytes: u64) {
    let mut files =
        Vec::from_iter(found.iter_mut().map(|found| &mut found.entry).filter(|it| it.kind == Kind::File));
    let (max_file_bytes, mut room) = (MAX_FILE_BYTES.min(max_bytes / 4), max_bytes / 2);
    if files.iter().fold(0, |sum: u64, file| sum.saturating_add(file.size)) > room {
        files.sort_by_key(|file| file.size);
    }
    for file in files {
        match room.checked_sub(file.size).filter(|_| file.size <= max_file_bytes) {
            Some(left) => room = left,
            None => file.kind = Kind::TooLarge,
        }
    }
}

/// Gives each file and link its hash, from the cache or else by storing it. `cached_at` is when the cache was made.
fn fill_in(
    found: Vec<Found>,
    cache: &Snapshot,
    cached_at: i64,
    root: &Dir,
    writer: &Writer,
    stop: &Stop,
) -> io::Result<Vec<Entry>> {
    let (mut entries, mut unread) = (Vec::with_capacity(found.len()), Vec::new());
    let mut cached = cache.entries.iter().peekable();
    for Found { mut entry, settled } in found {
        while cached.next_if(|known| known.path < entry.path).is_some() {}
        // A file that changed just before the cache was made may have changed again with no new stamp.
        let is_current = |known: &&&Entry| {
            (&known.path, known.kind, known.stamp) == (&entry.path, entry.kind, entry.stamp)
                && settled < cached_at
                && writer.reader().size_of(&known.hash).is_some()
        };
        match cached.peek().filter(is_current) {
            Some(known) => entry.hash = known.hash,
            None if entry.has_content() => unread.push(entries.len()),
            None => {}
        }
        entries.push(entry);
    }
    unread.sort_by_key(|at| entries[*at].size > SMALL_FILE_BYTES);
    let deadline = Instant::now() + MAX_READING_TIME;
    let stored = parallel::map(&unread, |at| {
        stop.check()?;
        if Instant::now() > deadline {
            Ok(Err(Some(Kind::TooLarge)))
        } else {
            store(&entries[*at], root, writer, stop)
        }
    })?;
    for (at, stored) in unread.into_iter().zip(stored) {
        let entry = &mut entries[at];
        match stored {
            Ok(content) => (entry.hash, entry.size) = content,
            Err(Some(kind)) => entry.kind = kind,
            Err(None) => entry.path.clear(),
        }
    }
    entries.retain(|entry| !entry.path.is_empty());
    Ok(entries)
}

/// An entry's hash and size, or else the kind that says why it is not kept. That is `None` if the entry has gone.
type Stored = Result<(Hash, u64), Option<Kind>>;

fn store(entry: &Entry, root: &Dir, writer: &Writer, stop: &Stop) -> io::Result<Stored> {
    let failed = |cause: io::Error| match cause.kind() {
        io::ErrorKind::NotFound => Ok(Err(None)),
        _ if is_about_the_path(&cause) => Ok(Err(Some(Kind::Unreadable))),
        _ => Err(cause),
    };
    let bytes = if entry.kind == Kind::Link {
        root.read_link_contents(entry.path()).map(|target| target.into_os_string().into_vec())
    } else {
        // A file that has grown since it was listed has another stamp, so the next checkpoint reads it again.
        match open(root, entry).map(|file| file.take(entry.size)) {
            Ok(file) if entry.size > SMALL_FILE_BYTES => {
                return writer.add_from(file, || stop.check()).map(Ok);
            }
            Ok(mut file) => {
                let mut bytes = Vec::with_capacity(entry.size as usize);
                file.read_to_end(&mut bytes).map(|_| bytes)
            }
            Err(cause) => Err(cause),
        }
    };
    bytes.map_or_else(failed, |bytes| Ok(Ok((writer.add(&bytes)?, bytes.len() as u64))))
}

/// Opens a file that may have been swapped for a link or a named pipe since it was listed.
fn open(root: &Dir, entry: &Entry) -> io::Result<cap_std::fs::File> {
    let flags = (OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::NOCTTY).bits() as i32;
    let file = root.open_with(entry.path(), OpenOptions::new().read(true).custom_flags(flags))?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::ErrorKind::InvalidInput.into()) }
}

/// Names what could not be kept, unless the session's `earlier` checkpoint had left that out already.
fn warning(snapshot: &Snapshot, earlier: impl FnOnce() -> Snapshot) -> Option<String> {
    let is_missed = |entry: &&Entry| matches!(entry.kind, Kind::TooLarge | Kind::Unreadable);
    let mut missed = Vec::from_iter(snapshot.entries.iter().filter(is_missed));
    let earlier = (!missed.is_empty()).then(earlier)?;
    missed.retain(|entry| earlier.find(&entry.path).is_none_or(|known| known.kind != entry.kind));
    let causes = [
        (Kind::TooLarge, "too large to keep (see `checkpoints.max_bytes`)"),
        (Kind::Unreadable, "unreadable"),
    ];
    let parts = Vec::from_iter(causes.into_iter().filter_map(|(kind, cause)| {
        let names =
            Vec::from_iter(missed.iter().filter(|entry| entry.kind == kind).map(|entry| entry.name()));
        (!names.is_empty()).then(|| format!("{} as {cause}", name_some(&names)))
    }));
    (!parts.is_empty())
        .then(|| format!("checkpoints leave out {}; a rewind leaves such files alone", parts.join(", and ")))
}
