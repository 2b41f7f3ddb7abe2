//! Makes a folder equal a snapshot. It touches only what differs, and only what another snapshot has just saved.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::fs::{Mode, OFlags, fchmod, openat};

use super::Stop;
use super::scan::stamp_of;
use super::snapshot::{Entry, Kind, Snapshot};
use crate::base::id::random_name;
use crate::storage::checkpoints::{Reader, hash_of};

const MAX_LINK_BYTES: u64 = 64 << 10;

/// What is at a path now, and what should be.
pub(super) type Step<'a> = (Option<&'a Entry>, Option<&'a Entry>);

/// The paths that a restore could not put back.
#[derive(Default)]
pub(super) struct Shortfall {
    /// These were left alone, because changing them would lose something that is not saved.
    pub(super) unsaved: Vec<String>,
    pub(super) failed: Vec<(String, io::Error)>,
}

/// Lists what must change, in the order of the paths. It also names the paths that differ but are not saved.
pub(super) fn plan<'a>(saved: &'a Snapshot, target: &'a Snapshot) -> (Vec<Step<'a>>, Vec<String>) {
    let (mut steps, mut unsaved) = (Vec::new(), Vec::new());
    for step in saved.differences(target) {
        match step {
            (Some(now), None) if target.is_blind_to(&now.path) => {}
            (Some(now), wanted) if !now.is_kept() => {
                let matters = now.kind != Kind::Skipped || wanted.is_some_and(Entry::is_kept);
                unsaved.extend(matters.then(|| now.name()));
            }
            (_, Some(wanted)) if !wanted.is_kept() => {
                unsaved.extend((wanted.kind != Kind::Skipped).then(|| wanted.name()));
            }
            step => steps.push(step),
        }
    }
    (steps, unsaved)
}

pub(super) fn apply(
    folder: &Path,
    steps: &[Step<'_>],
    reader: &Reader,
    stop: &Stop,
) -> io::Result<Shortfall> {
    let root = Dir::open_ambient_dir(folder, cap_std::ambient_authority())?;
    let mut restore = Restore { root, reader, unlocked: Vec::new(), shortfall: Shortfall::default() };
    let is_folder = |entry: &Entry| entry.kind == Kind::Folder;
    let is_replaced_in_place =
        |(now, wanted): &Step<'_>| now.zip(*wanted).is_some_and(|(a, b)| is_folder(a) == is_folder(b));
    // In reverse order, a folder's contents go before the folder does.
    for now in steps.iter().rev().filter(|step| !is_replaced_in_place(step)).filter_map(|(now, _)| *now) {
        stop.check()?;
        restore.attempt(now, |restore| restore.remove(now));
    }
    for step in steps {
        stop.check()?;
        if let (now, Some(wanted)) = *step {
            restore
                .attempt(wanted, |restore| restore.put(now.filter(|_| is_replaced_in_place(step)), wanted));
        }
    }
    // Folders get their permissions last, since those may forbid writing.
    for (path, mode) in std::mem::take(&mut restore.unlocked) {
        let _ = restore.set_folder_mode(&path, mode);
    }
    for wanted in steps.iter().rev().filter_map(|(_, wanted)| wanted.filter(|it| is_folder(it))) {
        restore.attempt(wanted, |restore| restore.set_folder_mode(wanted.path(), wanted.mode.into()));
    }
    Ok(restore.shortfall)
}

struct Restore<'a> {
    root: Dir,
    reader: &'a Reader,
    /// The read-only folders that were made writable, with the modes that they had.
    unlocked: Vec<(PathBuf, u32)>,
    shortfall: Shortfall,
}

impl Restore<'_> {
    /// Runs one step. The error `AlreadyExists` means that something unsaved is in the way.
    fn attempt(&mut self, entry: &Entry, step: impl FnOnce(&mut Self) -> io::Result<()>) {
        match step(self) {
            Ok(()) => {}
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
                self.shortfall.unsaved.push(entry.name())
            }
            Err(cause) => self.shortfall.failed.push((entry.name(), cause)),
        }
    }

    /// Opens a folder without following any link, so that no write can be led elsewhere, such as into `.git`.
    fn open_folder(&self, path: &Path) -> io::Result<Dir> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let root = openat(&self.root, ".", flags, Mode::empty())?;
        Ok(path.iter().try_fold(root, |above, name| openat(&above, name, flags, Mode::empty()))?.into())
    }

    fn set_folder_mode(&self, path: &Path, mode: u32) -> io::Result<()> {
        Ok(fchmod(self.open_folder(path)?, Mode::from_raw_mode(mode as _))?)
    }

    /// Opens the folder that holds an entry, makes it writable, and gives it with the entry's name.
    fn parent_of<'e>(&mut self, entry: &'e Entry) -> io::Result<(Dir, &'e OsStr)> {
        let (path, name) =
            entry.path().parent().zip(entry.path().file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        let parent = self.open_folder(path)?;
        let mode = parent.dir_metadata()?.mode() & 0o7777;
        if mode & 0o200 == 0 && self.set_folder_mode(path, mode | 0o200).is_ok() {
            self.unlocked.push((path.to_owned(), mode));
        }
        Ok((parent, name))
    }

    fn remove(&mut self, now: &Entry) -> io::Result<()> {
        let removed = self.parent_of(now).and_then(|(parent, name)| match now.kind {
            Kind::Folder => parent.remove_dir(name),
            _ => ensure_saved(&parent, name, Some(now)).and_then(|()| parent.remove_file(name)),
        });
        match removed {
            // A folder stays if it holds something that is not saved, such as an ignored folder or a repository.
            Err(cause)
                if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::DirectoryNotEmpty) =>
            {
                Ok(())
            }
            removed => removed,
        }
    }

    fn put(&mut self, now: Option<&Entry>, wanted: &Entry) -> io::Result<()> {
        let (parent, name) = self.parent_of(wanted)?;
        let existing = parent.symlink_metadata(name).ok();
        let owner = existing.clone().map_or_else(|| parent.dir_metadata(), Ok)?;
        // Root's rewind must not take a user's files from them. Nobody else may give a file away, so errors are normal.
        let give_to_owner = |file: BorrowedFd<'_>| {
            let _ = std::os::unix::fs::fchown(file, Some(owner.uid()), Some(owner.gid()));
        };
        if wanted.kind == Kind::Folder {
            if !existing.is_some_and(|existing| existing.is_dir()) {
                parent.create_dir(name)?;
                give_to_owner(self.open_folder(wanted.path())?.as_fd());
            }
            return Ok(());
        }
        let draft = format!(".sedulo-{}", random_name());
        let write_draft = || {
            if wanted.kind == Kind::Link {
                let target = self.reader.get(&wanted.hash, MAX_LINK_BYTES)?;
                return parent.symlink_contents(OsStr::from_bytes(&target), &draft);
            }
            let mut file = parent
                .open_with(&draft, OpenOptions::new().write(true).create_new(true).mode(0o600))?
                .into_std();
            self.reader.copy(&wanted.hash, &mut file)?;
            file.set_permissions(std::fs::Permissions::from_mode(wanted.mode.into()))?;
            give_to_owner(file.as_fd());
            Ok(())
        };
        let written = write_draft().and_then(|()| ensure_saved(&parent, name, now));
        written
            .and_then(|()| parent.rename(&draft, &parent, name))
            .inspect_err(|_| drop(parent.remove_file(&draft)))
    }
}

/// Fails with `AlreadyExists` if something other than `saved` has this name, as when a file has changed meanwhile.
fn ensure_saved(parent: &Dir, name: &OsStr, saved: Option<&Entry>) -> io::Result<()> {
    let metadata = match parent.symlink_metadata(name) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
        metadata => metadata?,
    };
    // Removing one name of a file changes the stamp of its other names, so then the content decides.
    let has_saved_content = |saved: &Entry| {
        (saved.kind, saved.size) == (Kind::File, metadata.len())
            && metadata.is_file()
            && parent.read(name).is_ok_and(|bytes| hash_of(&bytes) == saved.hash)
    };
    match saved {
        Some(saved) if saved.stamp == stamp_of(&metadata) || has_saved_content(saved) => Ok(()),
        _ => Err(io::ErrorKind::AlreadyExists.into()),
    }
}
