//! Reads a file of the workspace to show or attach it. Each error is a reason that can follow the file's name.

use std::io::Read;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

/// Returns the real path of something that exists within the workspace.
pub fn locate(workspace: &Path, path: &str) -> Result<PathBuf, String> {
    let real = workspace.join(path).canonicalize().map_err(|cause| cause.to_string())?;
    if real.starts_with(workspace) { Ok(real) } else { Err("it is outside the workspace".to_owned()) }
}

/// Reads a regular file. It does not wait, even if the path is a named pipe.
pub fn read(path: &Path, max_bytes: u64) -> Result<Vec<u8>, String> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file =
        std::fs::File::from(rustix::fs::open(path, flags, Mode::empty()).map_err(|cause| cause.to_string())?);
    let metadata = file.metadata().map_err(|cause| cause.to_string())?;
    if !metadata.is_file() {
        return Err("it is not a regular file".to_owned());
    } else if metadata.len() > max_bytes {
        return Err(format!("it is larger than {} KiB", max_bytes >> 10));
    }
    let mut bytes = Vec::new();
    file.take(max_bytes).read_to_end(&mut bytes).map_err(|cause| cause.to_string())?;
    Ok(bytes)
}

/// Decodes UTF-8, or the encoding that a byte-order mark names.
pub fn text(bytes: &[u8]) -> Result<String, String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err("it is not UTF-8 or UTF-16 text".to_owned()),
    }
}
