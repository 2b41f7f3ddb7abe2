//! What the journal keeps about a file that the model has read or written, so that a later change to it is noticed.

use serde::{Deserialize, Serialize};

/// Tells versions of a file apart. It holds no hash, which would let a reader of the journal guess the file's secrets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileStamp {
    pub(crate) bytes: u64,
    /// When the content last changed, in seconds and nanoseconds.
    pub(crate) modified: (i64, i64),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SeenFile {
    /// The path with no links in it. It is relative if it lies in the workspace's root.
    pub(crate) path: String,
    pub(crate) stamp: FileStamp,
    /// Whether the model was shown U+FFFD in place of bytes that are not text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_malformed: bool,
}
