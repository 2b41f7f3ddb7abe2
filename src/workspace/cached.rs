//! Reads a small file on the calling thread, when the kernel can promise not to wait for a disk.
//!
//! Handing a read to another thread costs several times as much as the read.

use std::path::Path;

use super::{FileRead, Workspace};

#[cfg(target_os = "linux")]
mod linux {
    use std::io::IoSliceMut;
    use std::path::Component;

    use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2, statfs};
    use rustix::io::{ReadWriteFlags, preadv2};

    use super::{FileRead, Path, Workspace};

    const MAX_BYTES: usize = 64 << 10;
    /// The magic numbers of ext4, XFS, Btrfs, tmpfs and overlayfs. On a network or FUSE mount, even opening a cached
    /// file can block.
    const LOCAL: [u32; 5] = [0xEF53, 0x5846_5342, 0x9123_683E, 0x0102_1994, 0x794C_7630];

    pub(in crate::workspace) fn is_local(root: &Path) -> bool {
        statfs(root).is_ok_and(|system| LOCAL.contains(&(system.f_type as u32)))
    }

    impl Workspace {
        /// Reads a small file that is in the page cache. Returns `None` in every other case, and the caller then uses
        /// [`Workspace::read`].
        pub(crate) fn read_cached(&self, path: &str) -> Option<FileRead> {
            let full = self.root.join(path);
            // The root's path has no link in it, so a path with neither a link nor `..` cannot leave the root.
            let is_plain =
                !path.starts_with('~') && !full.components().any(|part| part == Component::ParentDir);
            if !(self.is_local && is_plain && full.starts_with(&self.root)) || full.starts_with(&self.home) {
                return None;
            }
            let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOCTTY;
            let file =
                openat2(CWD, &full, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS | ResolveFlags::CACHED)
                    .ok()?;
            let file = std::fs::File::from(file);
            let metadata = file.metadata().ok().filter(|metadata| metadata.is_file())?;
            let mut bytes = vec![0; usize::try_from(metadata.len()).ok().filter(|size| *size <= MAX_BYTES)?];
            let read = preadv2(&file, &mut [IoSliceMut::new(&mut bytes)], 0, ReadWriteFlags::NOWAIT).ok()?;
            let real = full.components().collect();
            (read == bytes.len()).then(|| FileRead { path: path.to_owned(), real, metadata, bytes })
        }
    }
}

#[cfg(target_os = "linux")]
pub(super) use linux::is_local;

#[cfg(not(target_os = "linux"))]
pub(super) fn is_local(_: &Path) -> bool {
    false
}

#[cfg(not(target_os = "linux"))]
impl Workspace {
    pub(crate) fn read_cached(&self, _: &str) -> Option<FileRead> {
        None
    }
}
