//! Reads, replaces and removes the files outside the home that a review's change covers.
//!
//! A path had no link in it when the review wrote there, and no link is followed now. So an undo or an approval reaches
//! the very place that the review was allowed to reach, whatever a command has put in the workspace since.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;

use cap_std::fs::{Dir, MetadataExt};
use rustix::fs::{CWD, Mode, OFlags, openat};
use rustix::io::Errno;

use crate::base::error::{Error, Result};
use crate::learning::changes::{Content, is_outside, stem};
use crate::platform::PASS_THROUGH;
use crate::storage::ordinary::read_opened;
use crate::storage::{attributes, sync};

/// A review writes much smaller files, but a person may add to one before it is undone.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// A path, with its old and its new content.
type Step<'a> = (&'a str, Option<&'a Content>, Option<&'a Content>);

/// Opens the folder that holds `path`, one part at a time, and returns it with the path's last part.
fn folder_of(path: &str) -> io::Result<(Dir, &str)> {
    let (folders, name) = path.rsplit_once('/').ok_or(ErrorKind::InvalidInput)?;
    let flags = PASS_THROUGH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut folder = openat(CWD, "/", flags, Mode::empty())?;
    for part in folders.split('/').skip(1) {
        folder = match openat(&folder, part, flags, Mode::empty()) {
            Err(Errno::NOTDIR | Errno::LOOP) => {
                return Err(io::Error::other(format!("its folder `{part}` is now a link or a file")));
            }
            opened => opened?,
        };
    }
    Ok((Dir::from(folder), name))
}

fn open(folder: &Dir, name: &str, flags: OFlags) -> io::Result<File> {
    let always = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(openat(folder, name, flags | always, Mode::RUSR | Mode::WUSR)?.into())
}

/// Reads the file or folder at `path`. Returns `None` if there is nothing there. Anything else is a conflict.
pub(super) fn load(path: &str) -> Result<Option<Content>> {
    let content = folder_of(path).and_then(|(folder, name)| read(&folder, name));
    unless_missing(content).map_err(|cause| Error::Conflict(format!("{path} cannot be read: {cause}")))
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn read(folder: &Dir, name: &str) -> io::Result<Content> {
    let metadata = folder.symlink_metadata(name)?;
    if metadata.is_dir() {
        return Ok(Content::folder(metadata.mode()));
    } else if !metadata.is_file() {
        return Err(io::Error::other("it is a link or a special file"));
    }
    let bytes = read_opened(&open(folder, name, OFlags::RDONLY)?, metadata.len(), MAX_FILE_BYTES)?;
    Ok(Content::file(bytes, metadata.mode()))
}

/// Carries out the steps whose paths are outside the home, and returns the others. The paths must be sorted.
///
/// Everything is written before anything is removed, so that a file that is moved is never in neither place.
pub(super) fn apply<'a>(steps: &[Step<'a>], fsync: bool) -> Result<Vec<Step<'a>>> {
    let (own, others): (Vec<Step<'a>>, _) = steps.iter().copied().partition(|(path, ..)| is_outside(path));
    let (writes, removals) =
        (own.iter().filter(|step| step.2.is_some()), own.iter().filter(|step| step.2.is_none()));
    for &step in writes.chain(removals.rev()) {
        carry_out(step, fsync)
            .map_err(|cause| Error::Conflict(format!("{} cannot be written: {cause}", step.0)))?;
    }
    Ok(others)
}

fn carry_out((path, from, to): Step<'_>, fsync: bool) -> io::Result<()> {
    let (folder, name) = folder_of(path)?;
    match (from, to) {
        (_, Some(new)) if new.is_folder() => {
            if !folder.is_dir(name) {
                folder.create_dir(name)?;
                open(&folder, name, OFlags::DIRECTORY)?
                    .set_permissions(Permissions::from_mode(new.permissions()))?;
            }
        }
        (Some(old), None) if old.is_folder() => match folder.remove_dir(name) {
            // A person has since put something in the folder, so the folder stays.
            Err(cause) if cause.kind() == ErrorKind::DirectoryNotEmpty => {}
            other => other?,
        },
        // The home's lock does not keep people or other nodes from these files.
        _ if unless_missing(read(&folder, name))?.as_ref() != from => {
            return Err(io::Error::other("it has just been changed; try again"));
        }
        (_, Some(new)) => {
            replace(&folder, name, new, fsync)
                .inspect_err(|_| drop(folder.remove_file(temporary_name(name))))?;
        }
        (_, None) => folder.remove_file(name)?,
    }
    if fsync { sync::opened_folder(open(&folder, ".", OFlags::DIRECTORY)) } else { Ok(()) }
}

fn replace(folder: &Dir, name: &str, new: &Content, fsync: bool) -> io::Result<()> {
    let temporary = temporary_name(name);
    let _ = folder.remove_file(&temporary);
    let mut file = open(folder, &temporary, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
    file.write_all(&new.bytes)?;
    if let Ok(old) = open(folder, name, OFlags::RDONLY) {
        // Only root may give a file to another user. Anyone else's file stays their own.
        let _ = attributes::copy(&old, &file);
    }
    file.set_permissions(Permissions::from_mode(new.permissions()))?;
    if fsync {
        sync::file(&file)?;
    }
    folder.rename(&temporary, folder, name)
}

fn temporary_name(name: &str) -> String {
    format!(".sedulo-draft-{}", stem(name))
}

/// Removes the temporary file that an interrupted write to `path` has left.
pub(super) fn remove_temporary_file(path: &str) {
    let _ = folder_of(path).and_then(|(folder, name)| folder.remove_file(temporary_name(name)));
}
