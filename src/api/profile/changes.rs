//! A profile's ledger, for its owner.

use super::Profile;
use crate::actors::shared::messages::{Undo, WaitForWrites};
use crate::base::error::Result;
use crate::learning::changes::{ChangeActor, ChangeDetail, ChangeId, ChangeInfo, ChangeStep, Edit};
use crate::storage::folder::wait;

/// Every write to a profile's memory and skills. Made by [`Profile::changes`].
#[derive(Clone, Debug)]
pub struct Changes(pub(super) Profile);

impl Changes {
    /// Up to `limit` changes, newest first. For the next page, pass the last one's id as `before`.
    pub async fn list(&self, before: Option<ChangeId>, limit: usize) -> Result<Vec<ChangeInfo>> {
        self.0.state.ask(WaitForWrites).await?;
        self.0.core.services.storage.changes(self.0.name(), before, limit).await
    }

    /// A change with its diffs.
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

    /// Takes a change or a step back, keeping later edits that have nothing to do with it. If a later edit stands
    /// in the way, this is [`Error::Conflict`](crate::Error::Conflict). The undo is itself a change, whose id it gives.
    pub async fn undo(&self, id: ChangeId) -> Result<ChangeId> {
        let writer = self.0.writer(ChangeActor::User);
        self.0.state.ask(Undo { writer, id }).await
    }
}
