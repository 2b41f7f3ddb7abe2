//! Opens and reads a workspace's files.
//!
//! A path is first resolved, which gives clear errors. It is then opened beneath a handle to the root, so that a
//! symbolic link that is swapped in meanwhile still cannot lead outside.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;

use super::Workspace;
use super::ordinary::read_opened;
use crate::journal::FileStamp;
use crate::learning::changes::Content;

pub(crate) const MAX_FILE_BYTES: u64 = 64 << 20;

/// A file as it was when it was read.
pub(crate) struct FileRead {
    /// The path as the caller gave it.
    pub(crate) path: String,
    pub(crate) real: PathBuf,
    pub(crate) metadata: Metadata,
    /// The file's content, or only its start if it comes from [`Workspace::read_start`].
    pub(crate) bytes: Vec<u8>,
}

impl FileRead {
    pub(crate) fn stamp(&self) -> FileStamp {
        stamp_of(&self.metadata)
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.bytes.len() as u64 >= self.metadata.len()
    }
}

fn stamp_of(metadata: &Metadata) -> FileStamp {
    FileStamp { bytes: metadata.len(), modified: (metadata.mtime(), metadata.mtime_nsec()) }
}

impl Workspace {
    /// Opens the allowed folder that holds a resolved path, and returns it with the path relative to it.
    pub(super) fn beneath<'a>(&self, real: &'a Path) -> io::Result<(Dir, &'a Path)> {
        let root = self.root_of(real).ok_or(io::ErrorKind::PermissionDenied)?;
        Ok((
            Dir::open_ambient_dir(root, cap_std::ambient_authority())?,
            real.strip_prefix(root).unwrap_or(real),
        ))
    }

    /// Opens the file at a resolved path, and returns it with its size in bytes.
    pub(crate) fn open_file(&self, real: &Path) -> io::Result<(File, u64)> {
        self.open_with(real, OpenOptions::new().read(true)).map(|(file, metadata)| (file, metadata.len()))
    }

    pub(super) fn open_with(&self, real: &Path, options: &mut OpenOptions) -> io::Result<(File, Metadata)> {
        // Opening a named pipe would otherwise wait for its other end.
        options.custom_flags(OFlags::NONBLOCK.bits() as i32);
        let (dir, path) = self.beneath(real)?;
        let file = dir.open_with(Path::new(".").join(path), options)?.into_std();
        let metadata = file.metadata()?;
        match metadata.file_type() {
            kind if kind.is_file() => Ok((file, metadata)),
            kind if kind.is_dir() => Err(io::Error::other("it is a folder; list it with search_files")),
            _ => Err(io::Error::other("it is not an ordinary file")),
        }
    }

    /// The present stamp of the file at a resolved path.
    pub(crate) fn stamp(&self, real: &Path) -> Option<FileStamp> {
        self.open_with(real, OpenOptions::new().read(true)).ok().map(|(_, metadata)| stamp_of(&metadata))
    }

    pub(crate) fn read(&self, path: &str) -> Result<FileRead, String> {
        self.read_start(path, MAX_FILE_BYTES).map(|(file, _)| file)
    }

    /// Reads up to `length` bytes of a file, and returns them with a reader of the rest.
    pub(crate) fn read_start(&self, path: &str, length: u64) -> Result<(FileRead, io::Take<File>), String> {
        let failed = |cause: io::Error| format!("cannot read `{path}`: {cause}");
        let real = self.resolve(path)?;
        let (file, metadata) = self.open_with(&real, OpenOptions::new().read(true)).map_err(failed)?;
        let size = metadata.len();
        if size > MAX_FILE_BYTES {
            let limit = MAX_FILE_BYTES >> 20;
            return Err(format!(
                "`{path}` has {size} bytes and the limit is {limit} MiB; use terminal for it"
            ));
        }
        let length = length.min(size);
        let bytes = read_opened(&file, length, length).map_err(failed)?;
        Ok((FileRead { path: path.to_owned(), real, metadata, bytes }, io::Read::take(file, size - length)))
    }

    /// Reads the ordinary file at a resolved path, if it has at most `limit` bytes.
    pub(crate) fn read_at_most(&self, real: &Path, limit: u64) -> io::Result<Content> {
        let (file, metadata) = self.open_with(real, OpenOptions::new().read(true))?;
        Ok(Content::file(read_opened(&file, metadata.len(), limit)?, metadata.mode()))
    }
}
