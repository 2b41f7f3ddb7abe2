//! A fork names its own folder by its full path. What is stored has a mark in place of the home, so that it reads
//! right in any other.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const MARK: &[u8] = b"\x01sedulo-profiles\x01";

#[derive(Clone, Debug)]
pub(crate) struct Portable(Vec<u8>);

impl Portable {
    /// `root` holds the folder `profiles`.
    pub(super) fn under(root: &Path) -> Self {
        Self(root.join("profiles/").as_os_str().as_bytes().to_owned())
    }

    pub(super) fn encode(&self, bytes: &[u8]) -> Vec<u8> {
        replace(bytes, &self.0, MARK)
    }

    pub(super) fn decode(&self, bytes: &[u8]) -> Vec<u8> {
        replace(bytes, MARK, &self.0)
    }
}

fn replace(bytes: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    // Another length would break the offsets in a binary file.
    if str::from_utf8(bytes).is_err() {
        return bytes.to_vec();
    }
    let (mut result, mut copied) = (Vec::with_capacity(bytes.len()), 0);
    for at in memchr::memmem::find_iter(bytes, from) {
        result.extend_from_slice(&bytes[copied..at]);
        result.extend_from_slice(to);
        copied = at + from.len();
    }
    result.extend_from_slice(&bytes[copied..]);
    result
}
