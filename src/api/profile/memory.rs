//! `Memory`, the handle through which a host reads and edits a profile's memory and instructions.

use std::path::PathBuf;
use std::sync::Arc;

use super::Profile;
use crate::actors::shared::messages::{ReadInstructions, ReadNotes, SetInstructions};
use crate::base::error::{Error, Result};
use crate::learning::changes::{ChangeActor, ChangeId};
use crate::learning::{MemoryEntry, MemoryFill, MemoryTarget, Note, Operation, ProjectId, size};
use crate::library::{Saved, Writer};
use crate::tools::Stores;
use crate::workspace::project_of;

/// A profile's memory and instructions. [`Profile::memory`] returns it.
#[derive(Clone, Debug)]
pub struct Memory(pub(super) Profile, pub(super) Option<PathBuf>);

impl Memory {
    /// Adds the memory of the project that holds `folder`, which is the one that [`MemoryTarget::Project`] then names.
    /// A repository, its worktrees and their subfolders are one project.
    #[must_use]
    pub fn in_workspace(self, folder: impl Into<PathBuf>) -> Self {
        Self(self.0, Some(folder.into()))
    }

    /// Returns every entry that the files hold now. It fails if a file cannot be read.
    pub async fn list(&self) -> Result<Vec<MemoryEntry>> {
        let memory = self.0.state.read_memory_in(self.0.scope.thread.clone(), self.project().await?).await?;
        memory
            .unreadable
            .first()
            .map_or_else(|| Ok(memory.entries.clone()), |cause| Err(Error::Storage(cause.clone())))
    }

    /// Returns how full each enabled memory is. For a handle from [`Profile::in_thread`], it measures the thread's own
    /// memory.
    pub async fn fill(&self) -> Result<Vec<MemoryFill>> {
        let entries = self.list().await?;
        let thread = self.0.scope.thread.as_deref();
        let fill = |target| {
            let in_scope =
                entries.iter().filter(|entry| entry.target == target && entry.thread.as_deref() == thread);
            let used = size(&Vec::from_iter(in_scope.map(|entry| entry.text.clone())));
            Some(MemoryFill { target, used, limit: self.0.state.settings.memory.limit(target)? })
        };
        let targets = if self.1.is_some() { &MemoryTarget::ALL[..] } else { &MemoryTarget::BOTH[..] };
        Ok(targets.iter().copied().filter_map(fill).collect())
    }

    /// Adds an entry, and returns the id of the change. Returns `None` if the entry is there already. It fails if
    /// the text holds a secret.
    pub async fn add(&self, target: MemoryTarget, text: impl Into<String>) -> Result<Option<ChangeId>> {
        self.edit(target, Operation::Add(self.without_secrets(text.into())?)).await
    }

    /// Removes the one entry that contains `text`, and keeps it in the dated notes. From an entry of several lines it
    /// removes only the statement that contains `text`, unless `text` is the whole entry. Returns the id of the change.
    pub async fn remove(&self, target: MemoryTarget, text: impl Into<String>) -> Result<Option<ChangeId>> {
        self.edit(target, Operation::Remove(text.into())).await
    }

    /// Puts `text` in the place of the one entry that contains `old`, and keeps the old entry in the dated notes. It
    /// treats an entry of several lines as [`Memory::remove`] does. Returns the id of the change.
    pub async fn replace(
        &self,
        target: MemoryTarget,
        old: impl Into<String>,
        text: impl Into<String>,
    ) -> Result<Option<ChangeId>> {
        let new = self.without_secrets(text.into())?;
        self.edit(target, Operation::Replace { old: old.into(), new }).await
    }

    /// Returns up to `limit` of the dated notes, newest first. They hold what has left memory.
    pub async fn notes(&self, limit: usize) -> Result<Vec<Note>> {
        let writer = Writer { project: self.project().await?, ..self.0.writer(ChangeActor::User) };
        self.0.state.ask(ReadNotes { writer, limit }).await
    }

    /// Returns the profile's instructions, which are the text of its `AGENT.md`.
    pub async fn instructions(&self) -> Result<String> {
        self.0.state.ask(ReadInstructions).await
    }

    /// Replaces the profile's instructions, and returns the id of the change. Returns `None` if the text is the same.
    pub async fn set_instructions(&self, text: impl Into<String>) -> Result<Option<ChangeId>> {
        let writer = self.0.writer(ChangeActor::User);
        let text = self.without_secrets(text.into())?;
        self.0.state.ask(SetInstructions { writer, text }).await
    }

    async fn project(&self) -> Result<Option<ProjectId>> {
        let (Some(folder), settings) = (self.1.clone(), self.0.state.settings.clone()) else {
            return Ok(None);
        };
        let finding = self.0.state.worker.blocking(move || {
            let unusable = |cause: &dyn std::fmt::Display| {
                let folder = folder.display();
                Error::InvalidInput(format!(
                    "the workspace {folder} cannot be used: {cause}; name an existing folder"
                ))
            };
            match folder.canonicalize().map_err(|cause| unusable(&cause))? {
                real if real.is_dir() => Ok(Some(project_of(&real, &settings.sandbox))),
                _ => Err(unusable(&"it is not a folder")),
            }
        });
        finding.await?
    }

    fn without_secrets(&self, text: String) -> Result<String> {
        self.0.core.services.secrets.refuse_to_save(&text).map_err(Error::InvalidInput)?;
        Ok(text)
    }

    async fn edit(&self, target: MemoryTarget, operation: Operation) -> Result<Option<ChangeId>> {
        let project = if target == MemoryTarget::Project { self.project().await? } else { None };
        if target == MemoryTarget::Project && project.is_none() {
            return Err(Error::InvalidInput(
                "project memory belongs to a workspace; name one with `Memory::in_workspace`".to_owned(),
            ));
        }
        let writer = Arc::new(Writer { project, ..self.0.writer(ChangeActor::User) });
        let saved = self.0.state.edit_memory(writer, target, vec![operation]).await?.saved;
        Ok(if let Saved::Change(id) = saved { Some(id) } else { None })
    }
}
