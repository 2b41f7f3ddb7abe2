//! Names the project to which a session's project memory belongs.

use std::sync::Arc;

/// The path of a repository's main checkout, or of a workspace that is in no repository.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ProjectId(Arc<str>);

impl ProjectId {
    pub(crate) fn new(path: impl Into<Arc<str>>) -> Self {
        Self(path.into())
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}
