//! Syncs files, folders and whole file systems, so that what was written to them survives a power cut.
//!
//! The functions in this file block.

mod file_systems;
mod group;

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

pub(crate) use file_systems::FileSystems;
pub(super) use group::GroupSync;
use rustix::io::Errno;

/// Syncs a file's content and permissions. Its name is part of its folder, which needs a sync of its own.
pub(crate) fn file(file: &File) -> io::Result<()> {
    unless_unsupported(file.sync_all())
}

/// Syncs the names in a folder.
pub(super) fn folder(path: &Path) -> io::Result<()> {
    opened_folder(open_folder(path))
}

/// Syncs the folder that an attempt to open has given. It skips one that is gone, or that this user may not read.
pub(crate) fn opened_folder(opened: io::Result<File>) -> io::Result<()> {
    use ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    match opened {
        Err(cause) if matches!(cause.kind(), NotFound | NotADirectory | PermissionDenied) => Ok(()),
        opened => file(&opened?),
    }
}

/// Lists the folders that get a new name when `path` is written: its parent, and the parent of each folder above it that
/// has to be created.
pub(crate) fn folders_changed_by(path: &Path, exists: impl Fn(&Path) -> bool) -> Vec<&Path> {
    let missing = path.ancestors().skip(1).take_while(|folder| !exists(folder)).count();
    path.ancestors().skip(1).take(missing + 1).collect()
}

fn open_folder(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(rustix::fs::OFlags::DIRECTORY.bits() as i32).open(path)
}

/// Some file systems, such as a virtual machine's shared folders, offer no sync. That is no reason to refuse a write.
pub(super) fn unless_unsupported(synced: io::Result<()>) -> io::Result<()> {
    use ErrorKind::{InvalidInput, ReadOnlyFilesystem, Unsupported};
    match synced {
        Err(cause) if matches!(cause.kind(), InvalidInput | Unsupported | ReadOnlyFilesystem) => Ok(()),
        // macOS has a second code for an unsupported call, and its network volumes give that one.
        Err(cause) if Errno::from_io_error(&cause) == Some(Errno::NOTSUP) => Ok(()),
        other => other,
    }
}
