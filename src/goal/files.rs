//! What some work did to the files of a workspace.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One file that was added, modified or deleted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FileChange {
    /// The file's path within the workspace.
    pub path: String,
    /// What happened to the file.
    pub change: FileChangeKind,
}

/// What happened to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileChangeKind {
    /// The file is new.
    Added,
    /// The file has other contents or permissions.
    Modified,
    /// The file is gone.
    Deleted,
}

/// The files that a goal's work changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChangedFiles {
    pub(super) first: Vec<FileChange>,
    pub(super) count: usize,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) ignored: Vec<FileChange>,
}

impl From<Vec<FileChange>> for ChangedFiles {
    fn from(mut files: Vec<FileChange>) -> Self {
        // The list goes into a record and an event, and an installed package can add tens of thousands of files.
        const MAX_LISTED: usize = 1000;
        let count = files.len();
        files.truncate(MAX_LISTED);
        Self { first: files, count, ignored: Vec::new() }
    }
}
