//! The methods of `Profile` that find damage in the storage, and read what it has spared.

use std::io::{ErrorKind, Write};
use std::path::Path;

use super::{Finding, Profile};
use crate::base::error::{Error, Result};
use crate::base::id::SessionId;
use crate::journal::Record;
use crate::transcript::Message;

/// A disk that has no room for this much cannot store a turn.
const PROBE_BYTES: usize = 1 << 20;
/// The most damaged sessions that get a finding each.
const MAX_NAMED: usize = 20;

impl Profile {
    /// Works like [`Profile::transcript`] on a session that is damaged, by leaving out what cannot be read.
    pub async fn salvage(&self, id: impl Into<SessionId>) -> Result<Vec<Message>> {
        let salvage = self.core.services.storage.salvage(self.name(), &id.into()).await?;
        Ok(salvage.records.into_iter().filter_map(Record::into_message).collect())
    }

    /// Reads every stored session, and returns a failed finding for each that is damaged. [`Profile::diagnose`] includes
    /// these findings.
    #[doc(hidden)]
    pub async fn diagnose_sessions(&self) -> Vec<Finding> {
        let details = self.describe_damage().await.unwrap_or_else(|error| vec![error.to_string()]);
        details
            .into_iter()
            .map(|detail| Finding { check: "sessions".to_owned(), ok: false, detail })
            .collect()
    }

    async fn describe_damage(&self) -> Result<Vec<String>> {
        let (storage, name, mut details) = (&self.core.services.storage, self.name(), Vec::new());
        let flag = if name == Self::DEFAULT { String::new() } else { format!(" --profile {name}") };
        for id in storage.all_sessions(name).await? {
            let salvage = match storage.salvage(name, &id).await {
                Err(Error::SessionNotFound(_)) => continue,
                salvage => salvage?,
            };
            if salvage.is_damaged && details.len() == MAX_NAMED {
                details.push(format!(
                    "more sessions of `{name}` are damaged; restore the storage from a backup"
                ));
                break;
            } else if salvage.is_damaged {
                let messages = salvage.records.into_iter().filter_map(Record::into_message).count();
                details.push(format!(
                    "session {id} is damaged, and {messages} of its messages can still be read. Restore it from a backup, \
                     or save them with `sedulo sessions export {id} --salvage{flag}` and remove it with \
                     `sedulo sessions delete {id}{flag}`"
                ));
            }
        }
        Ok(details)
    }

    /// Checks that the home has room, and that the database is sound and can be written.
    pub(super) async fn try_storage(&self) -> Result<String> {
        let services = &self.core.services;
        let home = services.home.clone();
        self.state.worker.blocking(move || try_disk(&home)).await??;
        services.storage.verify().await.map(|()| match services.storage.cluster() {
            Some(_) => "PostgreSQL answers, and can be written".to_owned(),
            None => format!("{} is sound", services.home.display()),
        })
    }
}

fn try_disk(home: &Path) -> Result<()> {
    // The bytes are random, so that a file system that compresses still needs room for them.
    let mut bytes = vec![0; PROBE_BYTES];
    fastrand::fill(&mut bytes);
    tempfile::tempfile_in(home).and_then(|mut file| file.write_all(&bytes)).map_err(|cause| {
        let home = home.display();
        Error::Storage(match cause.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => format!(
                "the disk that holds {home} is full; free some space, or copy the data to another disk with \
                 `sedulo storage copy --to FOLDER`"
            ),
            _ => format!(
                "cannot write to {home}: {cause}; it can only be read until you change its permissions"
            ),
        })
    })
}
