//! Reads a file whose kind and size someone else decides.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::OFlags;

/// Opens an ordinary file, and returns it with its size in bytes. A named pipe or a device is refused without waiting.
pub(crate) fn open_ordinary(path: &Path) -> io::Result<(File, u64)> {
    let not_ordinary = || io::Error::other("it is not an ordinary file");
    // Opening a device can have effects of its own. The second test catches one that is swapped in meanwhile.
    path.metadata()?.is_file().then_some(()).ok_or_else(not_ordinary)?;
    let file = File::options()
        .read(true)
        .custom_flags((OFlags::NONBLOCK | OFlags::NOCTTY).bits() as i32)
        .open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok((file, metadata.len())) } else { Err(not_ordinary()) }
}

/// Reads an ordinary file of at most `max_bytes`.
pub(crate) fn read_ordinary(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let (file, size) = open_ordinary(path)?;
    read_opened(&file, size, max_bytes)
}

/// Reads an open file that has `size` bytes. One over `max_bytes` is refused before it takes any memory.
pub(crate) fn read_opened(file: &File, size: u64, max_bytes: u64) -> io::Result<Vec<u8>> {
    if size > max_bytes {
        return Err(io::Error::other(format!("it is over the limit of {} KiB", max_bytes >> 10)));
    }
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(max_bytes).read_to_end(&mut bytes)?;
    Ok(bytes)
}
