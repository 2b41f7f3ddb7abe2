//! Makes stored files independent of where the home is. A forked skill refers to its own folder by a full path. The
//! stored form has a marker in place of the start of that path, so it is still right when it is read in another home.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const MARK: &[u8] = b"\x01sedulo-profiles\x01";

/// Converts file contents to and from their stored form. It holds the full path of the folder `profiles`.
#[derive(Clone, Debug)]
pub(crate) struct Portable(Vec<u8>);

impl Portable {
    /// `root` is the folder that holds `profiles`.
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
    // A replacement of a different length would break the offsets in a binary file.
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
