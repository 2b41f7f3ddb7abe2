//! Removes files and folders whatever their permissions are. Everything here blocks.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::sync;
use crate::base::error::{Error, Result};

/// Removes each path, and syncs its folder so that a power cut does not bring it back.
pub(crate) fn erase(paths: &[PathBuf]) -> Result<()> {
    paths.iter().try_for_each(|path| {
        remove(path).and_then(|()| path.parent().map_or(Ok(()), sync::folder)).map_err(|cause| {
            Error::Storage(format!(
                "cannot remove {}: {cause}; check its permissions and try again",
                path.display()
            ))
        })
    })
}

/// Removes a file, a link or a whole folder, if it is there. No link is followed.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            open_folders(path);
            fs::remove_dir_all(path)
        }),
        _ => fs::remove_file(path),
    }
}

/// Build tools make their folders read-only, and nothing can be removed from such a folder.
fn open_folders(top: &Path) {
    let mut pending = vec![top.to_owned()];
    while let Some(folder) = pending.pop() {
        let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        pending.extend(folders.map(|entry| entry.path()));
    }
}
