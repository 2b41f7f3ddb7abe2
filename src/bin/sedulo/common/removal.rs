//! Removes a folder in which commands have worked.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Removes a folder with all that it holds, and follows no link. This blocks.
pub fn remove_folder(folder: &Path) -> io::Result<()> {
    fs::remove_dir_all(folder).or_else(|_| {
        // Build tools make their folders read-only, and nothing can be removed from such a folder.
        let entries = walkdir::WalkDir::new(folder).follow_root_links(false).into_iter().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_dir()) {
            // The mode is set through a handle, so that a link which has taken the folder's place is not followed.
            let flags =
                rustix::fs::OFlags::DIRECTORY | rustix::fs::OFlags::NOFOLLOW | rustix::fs::OFlags::CLOEXEC;
            if let Ok(opened) = rustix::fs::open(entry.path(), flags, rustix::fs::Mode::empty()) {
                let _ = fs::File::from(opened).set_permissions(Permissions::from_mode(0o700));
            }
        }
        fs::remove_dir_all(folder)
    })
}
