//! Reads, writes and removes a workspace's files.
//!
//! A path is first resolved, which gives clear errors. It is then opened beneath a handle to the root, so that a
//! symbolic link that is swapped in meanwhile still cannot lead outside.
//!
//! A write or a removal is on the disk when it returns, unless `storage.fsync` is off.

use std::io::{self, Read, Write};
use std::path::Path;

use cap_std::fs::{Dir, File, OpenOptions, OpenOptionsExt};

use super::Workspace;
use crate::base::id::random_name;
use crate::storage::sync;

pub(crate) const MAX_FILE_BYTES: u64 = 64 << 20;

impl Workspace {
    /// Sets whether edits are synced to the disk.
    pub(crate) fn with_fsync(self, fsync: bool) -> Self {
        Self { fsync, ..self }
    }

    /// Syncs the content and the permissions of one of the workspace's files.
    pub(crate) fn sync_file(&self, file: &std::fs::File) -> io::Result<()> {
        if self.fsync { sync::file(file) } else { Ok(()) }
    }

    /// Syncs the names in a folder beneath `dir`.
    fn sync_folder(&self, dir: &Dir, folder: &Path) -> io::Result<()> {
        if !self.fsync {
            return Ok(());
        }
        let mut options = OpenOptions::new();
        options.read(true).custom_flags(rustix::fs::OFlags::DIRECTORY.bits() as i32);
        sync::opened_folder(dir.open_with(Path::new(".").join(folder), &options).map(File::into_std))
    }

    /// Opens the allowed folder that holds a resolved path, and returns it with the path relative to it.
    fn beneath<'a>(&self, real: &'a Path) -> io::Result<(Dir, &'a Path)> {
        let root = self.root_of(real).ok_or(io::ErrorKind::PermissionDenied)?;
        Ok((
            Dir::open_ambient_dir(root, cap_std::ambient_authority())?,
            real.strip_prefix(root).unwrap_or(real),
        ))
    }

    /// Opens the file at a resolved path, and returns it with its size in bytes.
    pub(crate) fn open_file(&self, real: &Path) -> io::Result<(std::fs::File, u64)> {
        let mut options = OpenOptions::new();
        // Opening a named pipe would otherwise wait for a writer.
        options.read(true).custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32);
        let (dir, path) = self.beneath(real)?;
        let file = dir.open_with(Path::new(".").join(path), &options)?.into_std();
        let metadata = file.metadata()?;
        match metadata.file_type() {
            kind if kind.is_file() => Ok((file, metadata.len())),
            kind if kind.is_dir() => Err(io::Error::other("it is a folder; list it with search_files")),
            _ => Err(io::Error::other("it is not an ordinary file")),
        }
    }

    pub(crate) fn read(&self, path: &str) -> Result<Vec<u8>, String> {
        let failed = |cause: io::Error| format!("cannot read `{path}`: {cause}");
        let (file, size) = self.open_file(&self.resolve(path)?).map_err(failed)?;
        if size > MAX_FILE_BYTES {
            let limit = MAX_FILE_BYTES >> 20;
            return Err(format!(
                "`{path}` has {size} bytes and the limit is {limit} MiB; use terminal for it"
            ));
        }
        let mut bytes = Vec::with_capacity(size as usize);
        file.take(size).read_to_end(&mut bytes).map_err(failed)?;
        Ok(bytes)
    }

    /// Replaces the file whole or not at all, and keeps its permissions.
    pub(crate) fn write(&self, path: &str, content: &[u8]) -> Result<(), String> {
        let real = self.resolve_for_writing(path)?;
        if path.ends_with('/') || real.is_dir() {
            return Err(format!("`{path}` names a folder; give the path of a file"));
        }
        let written = self.hold(&real, Some(content)).unwrap_or_else(|| self.replace(&real, content));
        written.map_err(|cause| format!("cannot write `{path}`: {cause}"))
    }

    fn replace(&self, real: &Path, content: &[u8]) -> io::Result<()> {
        let (dir, path) = self.beneath(real)?;
        let existing = dir.metadata(path).ok();
        let changed_folders =
            sync::folders_changed_by(path, |folder| dir.is_dir(Path::new(".").join(folder)));
        match &existing {
            Some(metadata) if !metadata.is_file() => {
                return Err(io::Error::other("it is not an ordinary file"));
            }
            Some(metadata) if metadata.permissions().readonly() => {
                return Err(io::Error::other("it is read-only"));
            }
            Some(_) => {}
            None => dir.create_dir_all(path.parent().unwrap_or(Path::new("")))?,
        }
        let draft = path.with_file_name(format!(".sedulo-{}", random_name()));
        let written = dir.create(&draft).and_then(|mut file| {
            if let Some(metadata) = existing {
                file.set_permissions(metadata.permissions())?;
            }
            file.write_all(content)?;
            // Otherwise the new name could reach the disk before the content, and a power cut would leave an empty file.
            self.sync_file(&file.into_std())?;
            dir.rename(&draft, &dir, path)
        });
        written.inspect_err(|_| drop(dir.remove_file(&draft)))?;
        changed_folders.into_iter().try_for_each(|folder| self.sync_folder(&dir, folder))
    }

    /// Removes a file. A symbolic link is refused, because resolving it would remove its target instead.
    pub(crate) fn remove(&self, path: &str) -> Result<(), String> {
        let real = self.resolve_for_writing(path)?;
        if self.root().join(path).is_symlink() {
            return Err(format!("`{path}` is a symbolic link; use terminal to remove it"));
        }
        let remove = || {
            let (dir, path) = self.beneath(&real)?;
            dir.remove_file(path)?;
            self.sync_folder(&dir, path.parent().unwrap_or(Path::new("")))
        };
        self.hold(&real, None)
            .unwrap_or_else(remove)
            .map_err(|cause| format!("cannot delete `{path}`: {cause}"))
    }
}
