//! Reads, replaces and removes single paths in the home.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::{Root, outside};
use crate::base::error::{Error, Result};
use crate::learning::changes::{Content, Holds, holds, is_outside};
use crate::storage::ordinary::read_ordinary;
use crate::storage::sync;

pub(crate) const MAX_FILE_BYTES: u64 = 64 << 20;

/// The name of the temporary file that is written and then renamed. One name is enough, because only one change is
/// written to a folder at a time.
const TEMPORARY_NAME: &str = ".sedulo-draft";

/// Options with which opening a named pipe does not wait for its other end.
pub(in crate::storage) fn nonblocking() -> OpenOptions {
    File::options().custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32).clone()
}

/// Where `path` is on the disk. A person may keep memory or settings elsewhere and link to them, so such a link is
/// followed. A link within a skill is not followed.
fn real_path(root: &Root, path: &str) -> io::Result<PathBuf> {
    let full = root.of(path);
    if holds(path) != Holds::Skill && full.is_symlink() {
        return full.canonicalize().map_err(|_| io::Error::other("it is a symbolic link to nothing"));
    }
    Ok(full)
}

/// Reads the file, folder or link at `path`. Returns `None` if there is nothing there.
pub(super) fn load(root: &Root, path: &str) -> Result<Option<Content>> {
    if is_outside(path) {
        return outside::load(path);
    }
    let read = || {
        let full = real_path(root, path)?;
        let metadata = fs::symlink_metadata(&full)?;
        Ok(if metadata.is_dir() {
            Content::folder(metadata.mode())
        } else if metadata.is_symlink() {
            Content::link(fs::read_link(&full)?.as_os_str().as_bytes())
        } else {
            Content::file(read_ordinary(&full, MAX_FILE_BYTES)?, metadata.mode())
        })
    };
    match read() {
        Ok(content) => Ok(Some(content)),
        Err(cause) if matches!(io::Error::kind(&cause), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(cause) => Err(unreadable(&root.of(path), &cause)),
    }
}

pub(super) fn unreadable(path: &Path, cause: &io::Error) -> Error {
    Error::Storage(format!("cannot read {}: {cause}; repair it or move it away", path.display()))
}

/// Changes each path from its old content to its new one. The paths must be sorted, so that a folder comes before its
/// files.
///
/// With `fsync`, a power cut leaves each file whole, with its old content or its new one, and all are on the disk when
/// this returns.
pub(super) fn apply(
    root: &Root,
    steps: &[(&str, Option<&Content>, Option<&Content>)],
    fsync: bool,
) -> Result<()> {
    let steps = &outside::apply(steps, fsync)?;
    let failed = |path: &Path, cause: io::Error| {
        Error::Storage(format!(
            "cannot write {}: {cause}; check the free space and the permissions. Nothing was changed",
            path.display()
        ))
    };
    // Each folder is synced once, at the end, however many of its files change. That also covers its permissions.
    let mut changed_folders = BTreeSet::new();
    let mut at = |path: &str, is_folder: bool, work: &dyn Fn(&Path) -> io::Result<()>| {
        let done = real_path(root, path).and_then(|full| {
            if fsync {
                let folders = sync::folders_changed_by(&full, Path::is_dir).into_iter();
                changed_folders.extend(folders.chain(is_folder.then_some(&*full)).map(Path::to_owned));
            }
            work(&full)
        });
        done.map_err(|cause| failed(&root.of(path), cause))
    };
    for &(path, from, to) in steps.iter().rev() {
        if let Some(old) = from.filter(|old| to.is_none_or(|new| new.is_folder() != old.is_folder())) {
            at(path, false, &|full| remove(full, old))?;
        }
    }
    for &(path, _, to) in steps {
        if let Some(new) = to {
            at(path, new.is_folder(), &|full| write(full, new, fsync))?;
        }
    }
    changed_folders.iter().try_for_each(|folder| sync::folder(folder).map_err(|cause| failed(folder, cause)))
}

fn remove(path: &Path, old: &Content) -> io::Result<()> {
    match if old.is_folder() { fs::remove_dir(path) } else { fs::remove_file(path) } {
        // A person has since put something in the folder, so the folder stays.
        Err(cause) if cause.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
        other => other,
    }
}

fn write(path: &Path, new: &Content, fsync: bool) -> io::Result<()> {
    let permissions = Permissions::from_mode(new.permissions());
    let temporary = path.with_file_name(TEMPORARY_NAME);
    let _ = fs::remove_file(&temporary);
    if new.is_folder() {
        return fs::create_dir_all(path).and_then(|()| fs::set_permissions(path, permissions));
    }
    path.parent().filter(|folder| !folder.is_dir()).map(fs::create_dir_all).transpose()?;
    if new.is_file() {
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&temporary)?;
        file.write_all(&new.bytes)?;
        file.set_permissions(permissions)?;
        if fsync {
            sync::file(&file)?;
        }
    } else {
        std::os::unix::fs::symlink(OsStr::from_bytes(&new.bytes), &temporary)?;
    }
    fs::rename(&temporary, path)
}

/// Removes the temporary file that an interrupted write to `path` has left.
pub(super) fn remove_temporary_file(root: &Root, path: &str) {
    if is_outside(path) {
        return outside::remove_temporary_file(path);
    }
    let _ = real_path(root, path).and_then(|full| fs::remove_file(full.with_file_name(TEMPORARY_NAME)));
}
