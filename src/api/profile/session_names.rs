//! Finds a session by a name that a person would type.

use std::path::Path;

use super::Profile;
use crate::base::error::{Error, Result};
use crate::base::id::SessionId;
use crate::storage::Listing;

/// How many of the sessions that share a prefix are named in the error.
const MAX_CANDIDATES: usize = 5;

impl Profile {
    /// Returns the id of the session that `name` stands for. That is a whole id, or the start of only one id, or `last`
    /// for the session that had a turn or a goal most recently in the folder `workspace`.
    pub async fn find_session(&self, name: &str, workspace: impl AsRef<Path>) -> Result<SessionId> {
        let storage = &self.core.services.storage;
        if name == "last" {
            let folder = workspace.as_ref().to_owned();
            let real = self.state.worker.blocking(move || folder.canonicalize().unwrap_or(folder)).await?;
            let folder = real.to_string_lossy().into_owned();
            let found = storage.list(self.name(), Listing::LastUsedIn(folder.clone())).await?.pop();
            return found.map(|session| session.id).ok_or_else(|| {
                Error::NotFound(format!(
                    "no session has worked in {folder}; `sedulo sessions list` shows those of other folders"
                ))
            });
        }
        match self.session_info(name).await {
            Err(Error::SessionNotFound(_)) if !name.is_empty() => {}
            whole => return whole.map(|session| session.id),
        }
        let listing = Listing::Prefix { prefix: name.to_owned(), limit: MAX_CANDIDATES };
        match &storage.list(self.name(), listing).await?[..] {
            [] => Err(Error::SessionNotFound(name.into())),
            [only] => Ok(only.id.clone()),
            several => Err(Error::InvalidInput(format!(
                "several sessions begin with `{name}`, such as {}; give more of the id",
                Vec::from_iter(several.iter().map(|session| session.id.as_str())).join(", ")
            ))),
        }
    }
}
