//! Takes the checkpoints around a turn that writes, and carries out a rewind.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use tokio::sync::Mutex;

use super::command_writes;
use super::live_session::LiveSession;
use crate::actors::shared::history::History;
use crate::base::error::Result;
use crate::base::id::CheckpointId;
use crate::events::EventKind;
use crate::journal::{CheckpointRecord, Record, RewindEnd};
use crate::tools::ToolContext;
use crate::workspace::checkpoint::{CheckpointError, Options, Taken, name_some};

/// What a loaded session knows about its checkpoints beyond what the journal says.
#[derive(Default)]
pub(super) struct Checkpointing {
    /// Whether a turn has taken its first checkpoint since the session was loaded, and has yet to take its last.
    owes_last: Cell<bool>,
    /// The checkpoint whose ignore rules hold for the latest turn, even after its goal has been paused.
    frozen_rules: Cell<Option<CheckpointId>>,
    /// Why the latest attempt failed. The same failure is not reported again.
    failure: RefCell<Option<CheckpointError>>,

    /// Held while a turn's last checkpoint is taken, which several tasks may want at once.
    taking_last: Mutex<()>,
}

impl LiveSession {
    /// Whether the open turn must take a checkpoint before it writes. A sub-agent's root has taken one for it.
    pub(super) fn needs_checkpoint(&self) -> bool {
        let machine = self.machine();
        self.entry.profile.settings.checkpoints.enabled
            && self.entry.has_workspace()
            && self.entry.tree.depth == 0
            && !machine.state().timeline.has_step_in(machine.state().turns)
    }

    pub(super) async fn take_first_checkpoint(&self, context: &ToolContext) {
        let id = self.take_checkpoint(context, self.frozen_rules()).await;
        self.note(Record::Checkpoint(CheckpointRecord::Before(id)));
        self.checkpointing.owes_last.set(id.is_some());
        self.checkpointing.frozen_rules.set(self.frozen_rules());
    }

    /// Takes over the last checkpoint of a turn that stopped for an approval before the session was loaded.
    pub(super) fn resume_checkpointing(&self) {
        let machine = self.machine();
        let state = machine.state();
        if state.is_resumable() && state.timeline.has_step_in(state.turns) {
            self.checkpointing.owes_last.set(state.timeline.unended_turn().is_some());
            self.checkpointing.frozen_rules.set(state.frozen_rules());
        }
    }

    fn frozen_rules(&self) -> Option<CheckpointId> {
        self.machine().state().frozen_rules()
    }

    pub(super) fn owes_last_checkpoint(&self) -> bool {
        self.checkpointing.owes_last.get()
    }

    /// Takes the checkpoint that ends the latest turn, if that turn wrote. The turn may have been cancelled already.
    pub(super) async fn take_last_checkpoint(&self, context: &ToolContext) {
        let _only_one = self.checkpointing.taking_last.lock().await;
        let unended = || self.machine().state().timeline.unended_turn();
        let Some(turn) = unended().filter(|_| self.owes_last_checkpoint()) else { return };
        let id = self.take_checkpoint(context, self.checkpointing.frozen_rules.get()).await;
        if unended() == Some(turn) {
            self.checkpointing.owes_last.set(false);
            id.into_iter().for_each(|id| self.note(Record::Checkpoint(CheckpointRecord::After(id))));
        }
    }

    /// Takes a checkpoint while no turn is open. The audit needs its own even if checkpoints are off.
    pub(super) async fn look_at_files(
        &self,
        context: &ToolContext,
        is_audited: bool,
    ) -> Option<CheckpointId> {
        let is_wanted = context.settings.checkpoints.enabled || is_audited;
        if !is_wanted || context.workspace.is_absent() {
            return None;
        }
        let id = self.take_checkpoint(context, self.frozen_rules()).await?;
        self.note(Record::Checkpoint(CheckpointRecord::Seen(id)));
        Some(id)
    }

    /// A failure is only a warning, since the work must go on.
    async fn take_checkpoint(
        &self,
        context: &ToolContext,
        rules_of: Option<CheckpointId>,
    ) -> Option<CheckpointId> {
        let failure = &self.checkpointing.failure;
        if matches!(*failure.borrow(), Some(CheckpointError::TooLarge(_))) {
            return None;
        }
        let options = Options { rules_of, ..Options::default() };
        let (id, warning) = match self.services.checkpoints_of(context).take(options).await {
            Ok(Taken { id, warning }) => {
                failure.take();
                (Some(id), warning)
            }
            Err(error) => {
                let cause = error.to_string();
                let is_new = failure.replace(Some(error)).is_none_or(|earlier| earlier.to_string() != cause);
                (
                    None,
                    is_new.then(|| {
                        format!("no checkpoint was taken, so a rewind may not undo this turn: {cause}")
                    }),
                )
            }
        };
        self.entry.publish_some(|| warning.map(|message| EventKind::Warning { message }));
        id
    }

    /// Saves the workspace, and then makes it equal `target`. An `Err` means that the journal failed.
    pub(super) async fn restore(
        self: &Rc<Self>,
        context: &ToolContext,
        target: CheckpointId,
    ) -> Result<RewindEnd> {
        self.commit().await?;
        self.take_last_checkpoint(context).await;
        let takes_back_a_crash = self.machine().state().timeline.takes_back_a_crash();
        let checkpoints = self.services.checkpoints_of(context);
        let stopped = |error| Ok(RewindEnd { error: Some(error), warnings: Vec::new() });
        let (saved, differs) = match checkpoints.save_before_restoring(target).await {
            Ok(saved) => saved,
            Err(cause) => return stopped(format!("nothing was rewound: {cause}")),
        };
        // The way back is on the disk before the first file changes.
        if differs {
            self.note(Record::Checkpoint(CheckpointRecord::Saved(saved)));
            self.commit_to_disk().await?;
        }
        let mut warnings = match checkpoints.restore(saved, target).await {
            Ok(warnings) => warnings,
            Err(cause) => {
                return stopped(format!(
                    "the rewind stopped half-way: {cause}. Repeat it to finish, or undo it"
                ));
            }
        };
        if differs && takes_back_a_crash {
            let files = checkpoints.restored_files(saved, target).await.unwrap_or_default();
            let message = format!(
                "putting the best version back after the crash changed {}; if you had edited any of that since, \
                 `sedulo sessions rewind {} --saved {}` brings it back",
                name_some(&Vec::from_iter(files.into_iter().map(|file| file.path))),
                self.entry.id,
                self.machine().state().timeline.saves().count()
            );
            self.entry.publish_some(|| Some(EventKind::Warning { message }));
        }
        if differs && context.settings.storage.fsync {
            warnings.extend(command_writes::sync(&self.services, &context.workspace).await.err());
        }
        Ok(RewindEnd { error: None, warnings })
    }
}
