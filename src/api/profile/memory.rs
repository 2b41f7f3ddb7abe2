//! A profile's memory, for its owner.

use std::sync::Arc;

use super::Profile;
use crate::actors::shared::messages::{ReadInstructions, SetInstructions};
use crate::base::error::{Error, Result};
use crate::learning::changes::{ChangeActor, ChangeId};
use crate::learning::{MemoryEntry, MemoryFill, MemoryTarget, Operation, size};
use crate::library::Saved;
use crate::tools::Stores;

/// What a profile remembers. Made by [`Profile::memory`].
#[derive(Clone, Debug)]
pub struct Memory(pub(super) Profile);

impl Memory {
    /// Every entry, as the files stand now. A file that cannot be read is an error.
    pub async fn list(&self) -> Result<Vec<MemoryEntry>> {
        let found = self.0.state.read_memory(self.0.scope.thread.clone()).await?;
        found
            .unreadable
            .first()
            .map_or_else(|| Ok(found.entries.clone()), |cause| Err(Error::Storage(cause.clone())))
    }

    /// How full each memory that is switched on is: the thread's own, for a handle within one.
    pub async fn fill(&self) -> Result<Vec<MemoryFill>> {
        let (entries, thread) = (self.list().await?, self.0.scope.thread.as_deref());
        let fill = |target| {
            let own =
                entries.iter().filter(|entry| entry.target == target && entry.thread.as_deref() == thread);
            let used = size(&Vec::from_iter(own.map(|entry| entry.text.clone())));
            Some(MemoryFill { target, used, limit: self.0.state.settings.memory.limit(target)? })
        };
        Ok(MemoryTarget::BOTH.into_iter().filter_map(fill).collect())
    }

    /// Adds an entry. If it is there already, nothing changes and there is no change to name.
    pub async fn add(&self, target: MemoryTarget, text: impl Into<String>) -> Result<Option<ChangeId>> {
        self.edit(target, Operation::Add(self.0.core.services.secrets.redact(text.into()))).await
    }

    /// Moves the one entry that contains `text` to the dated notes.
    pub async fn remove(&self, target: MemoryTarget, text: impl Into<String>) -> Result<Option<ChangeId>> {
        self.edit(target, Operation::Remove(text.into())).await
    }

    /// The profile's instructions, `AGENT.md`.
    pub async fn instructions(&self) -> Result<String> {
        self.0.state.ask(ReadInstructions).await
    }

    /// Replaces them. If they are the same, there is no change to name.
    pub async fn set_instructions(&self, text: impl Into<String>) -> Result<Option<ChangeId>> {
        let (writer, text) =
            (self.0.writer(ChangeActor::User), self.0.core.services.secrets.redact(text.into()));
        self.0.state.ask(SetInstructions { writer, text }).await
    }

    async fn edit(&self, target: MemoryTarget, operation: Operation) -> Result<Option<ChangeId>> {
        let writer = Arc::new(self.0.writer(ChangeActor::User));
        let saved = self.0.state.edit_memory(writer, target, vec![operation]).await?.saved;
        Ok(if let Saved::Change(id) = saved { Some(id) } else { None })
    }
}
