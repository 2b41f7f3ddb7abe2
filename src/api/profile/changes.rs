//! `Changes`, the handle through which a host lists and undoes a profile's changes.

use super::Profile;
use crate::actors::shared::messages::{Undo, WaitForWrites};
use crate::base::error::Result;
use crate::learning::changes::{ChangeActor, ChangeDetail, ChangeId, ChangeInfo, ChangeStep, Edit};
use crate::storage::folder::wait;

/// The history of every write to a profile's memory and skills, and of the files that its reviews wrote.
/// [`Profile::changes`] returns it.
#[derive(Clone, Debug)]
pub struct Changes(pub(super) Profile);

impl Changes {
    /// Returns up to `limit` changes, newest first. For the next page, pass the id of the last one as `before`.
    pub async fn list(&self, before: Option<ChangeId>, limit: usize) -> Result<Vec<ChangeInfo>> {
        self.0.state.ask(WaitForWrites).await?;
        self.0.core.services.storage.changes(self.0.name(), before, limit).await
    }

    /// Returns a change with the diff of each of its steps.
    pub async fn show(&self, id: ChangeId) -> Result<ChangeDetail> {
        let stored = self.0.core.services.storage.change(self.0.name(), id);
        let diffing = self.0.state.worker.blocking(|| {
            let (info, steps) = wait(stored)?;
            let steps = steps.into_iter().map(|step| ChangeStep {
                id: step.id,
                summary: step.summary,
                undone: step.undone,
                diff: step.edits.iter().map(Edit::diff).collect(),
            });
            Ok(ChangeDetail { info, steps: steps.collect() })
        });
        diffing.await?
    }

    /// Undoes a change or one of its steps, and keeps later edits that do not depend on it. The undo is itself a
    /// change, and this returns its id.
    ///
    /// It fails with [`Error::Conflict`](crate::Error::Conflict) if a later edit stands in the way.
    pub async fn undo(&self, id: ChangeId) -> Result<ChangeId> {
        let writer = self.0.writer(ChangeActor::User);
        self.0.state.ask(Undo { writer, id }).await
    }
}
