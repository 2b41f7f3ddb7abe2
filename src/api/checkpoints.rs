//! Shows what a session changed in its workspace, and rewinds those changes.

use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::core::Core;
use crate::actors::shared::forwarding;
use crate::actors::shared::messages::Request;
use crate::actors::shared::session_entry::SessionEntry;
use crate::base::error::{Error, Result};
use crate::events::EventKind;
use crate::goal::FileChange;
use crate::journal::{CheckpointRecord, Input, Record, RewindTo, SessionState, no_such_turn, not_saved};
use crate::storage::{Header, Listing, StoredSession};
use crate::transcript::Message;
use crate::workspace::checkpoint::{CheckpointError, Checkpoints, Interval, Options, Patch, name_some};
use crate::workspace::{NO_WORKSPACE, Workspace};

/// What a session's work changed in its workspace. Files that git ignores are left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Diff {
    /// The changed files, in the order of their paths.
    pub files: Vec<FileChange>,
    /// The changes as a unified diff, which `git apply` accepts.
    pub diff: String,
    /// The ways in which the diff is not exact, such as a file that is too large for it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// What a rewind did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Rewind {
    /// The files that the rewind changed. A file that it brought back counts as added.
    pub files: Vec<FileChange>,
    /// The number under which the files were saved first, if any changed. A later rewind can go back to it.
    pub saved: Option<u32>,
    /// What the rewind left as it was, such as a file that is too large to save, or git's branch.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl From<CheckpointError> for Error {
    fn from(error: CheckpointError) -> Self {
        match error {
            CheckpointError::Gone => Self::NotFound(error.to_string()),
            _ => Self::System(error.to_string()),
        }
    }
}

/// One session's checkpoints as a caller sees them. The session need not be loaded.
#[derive(Clone)]
pub(super) struct SessionFiles {
    pub(super) core: Arc<Core>,
    pub(super) entry: Arc<SessionEntry>,
}

impl SessionFiles {
    pub(super) async fn diff(self, turn: Option<u32>) -> Result<Diff> {
        self.entry.clone().worker.run(move || self.find_diff(turn)).await
    }

    pub(super) async fn rewind(self, to: RewindTo) -> Result<Rewind> {
        self.entry.clone().worker.run(move || self.run_rewind(to)).await
    }

    pub(super) async fn preview_rewind(self, to: RewindTo) -> Result<Vec<FileChange>> {
        self.entry.clone().worker.run(move || self.find_files_to_rewind(to)).await
    }

    /// Removes the checkpoints of a session that worked in `workspace`.
    pub(super) async fn forget(self, workspace: String) -> Result<()> {
        let forgetting = move |files: Self| async move {
            let kept = |cause| {
                Error::System(format!(
                    "the session is deleted, but its checkpoints stay until they expire: {cause}"
                ))
            };
            files.checkpoints(&workspace).forget().await.map_err(kept)
        };
        self.entry.clone().worker.run(move || forgetting(self)).await
    }

    pub(super) fn checkpoints(&self, root: &str) -> Checkpoints {
        let (services, profile) = (&self.core.services, &self.entry.profile);
        let workspace = Workspace::reopen(Path::new(root), services.home.clone(), &[]);
        let workspace = workspace.without_user_files(&profile.settings.sandbox);
        let (stores, settings) = (services.checkpoint_stores.clone(), profile.settings.clone());
        Checkpoints::new(
            stores,
            &profile.name,
            self.entry.id.clone(),
            workspace,
            settings,
            services.clock.clone(),
        )
    }

    pub(super) async fn read(&self) -> Result<(StoredSession, SessionState)> {
        let stored = self.core.services.storage.read(&self.entry.profile.name, &self.entry.id).await?;
        if let Some(parent) = &stored.header.scope.parent {
            return Err(Error::InvalidInput(format!(
                "this is a sub-agent's session, whose changes count for the session that started it; name {parent}"
            )));
        }
        let mut state = SessionState::of(&stored.records);
        // Format 1 saved no files before a command, and one that failed or was cut off may have changed some.
        if began_in_format_1(&stored.header) {
            turns_with_commands(&stored.records).for_each(|turn| state.timeline.note_unsaved_turn(turn));
        }
        Ok((stored, state))
    }

    async fn find_diff(self, turn: Option<u32>) -> Result<Diff> {
        let (stored, state) = self.read().await?;
        if let Some(turn) = turn.filter(|turn| !(1..=state.turns).contains(turn)) {
            return Err(Error::InvalidInput(no_such_turn(turn, state.turns)));
        }
        let checkpoints = self.checkpoints(&stored.header.workspace);
        let options = Options { rules_of: state.frozen_rules(), ..Options::default() };
        let present =
            if state.timeline.has_open_step() { Some(checkpoints.take(options).await?.id) } else { None };
        let steps = state.timeline.ended_steps(present);
        let steps =
            Vec::from_iter(steps.filter(|step| turn.is_none_or(|turn| step.turn == turn && !step.is_rewind)));
        let (Some(first), Some(last)) = (steps.first(), steps.last()) else { return Ok(Diff::default()) };
        let from = first.before.ok_or_else(|| Error::NotFound(not_saved(first.turn)))?;
        let to = last
            .after
            .ok_or_else(|| Error::NotFound(not_saved(last.turn + u32::from(last.before.is_some()))))?;
        let exact = match steps.iter().map(Interval::of).collect() {
            Some(intervals) => checkpoints.patch(intervals).await,
            None => Err(CheckpointError::Gone),
        };
        let mut warnings = Vec::new();
        let Patch { files, text, left_out } = match exact {
            Err(CheckpointError::Gone) => {
                warnings.push(
                    "some turns have no checkpoint, so this also shows what was changed between turns"
                        .to_owned(),
                );
                checkpoints.patch(vec![Interval { from, to, is_work: true }]).await?
            }
            exact => exact?,
        };
        if !left_out.is_empty() {
            warnings.push(format!("the diff is too large to include {}", name_some(&left_out)));
        }
        Ok(Diff { files, diff: text, warnings })
    }

    async fn find_files_to_rewind(self, to: RewindTo) -> Result<Vec<FileChange>> {
        let (stored, state) = self.read().await?;
        let Some(target) = state.timeline.target_of(to, state.turns).map_err(Error::InvalidInput)? else {
            return Ok(Vec::new());
        };
        let checkpoints = self.checkpoints(&stored.header.workspace);
        // A rewind goes by the ignore rules of its target.
        let present = checkpoints.take(Options { rules_of: Some(target), ..Options::default() }).await?.id;
        Ok(checkpoints.restored_files(present, target).await?)
    }

    async fn run_rewind(self, to: RewindTo) -> Result<Rewind> {
        let (services, entry) = (&self.core.services, &self.entry);
        let (stored, state) = self.read().await?;
        if began_in_format_1(&stored.header) {
            state.timeline.target_of(to, state.turns).map_err(Error::InvalidInput)?;
        }
        let workspace = stored.header.workspace;
        self.refuse_if_others_work_in(Path::new(&workspace)).await?;
        let from = forwarding::submit(services, entry, Request::ControlGoal(Box::new(Input::Rewind(to))))
            .await?
            .from;
        let records = self.read().await?.0.records;
        let Some(&Record::Checkpoint(CheckpointRecord::RewindStarted { target, .. })) =
            records.get(from as usize)
        else {
            return Ok(Rewind::default());
        };
        let pick = |event| match event {
            EventKind::RewindFinished { error: Some(cause), .. } => Some(Err(Error::Conflict(cause))),
            EventKind::RewindFinished { warnings, .. } => Some(Ok(warnings)),
            _ => None,
        };
        let warnings = forwarding::follow_to_outcome(services.clone(), entry.clone(), from, pick).await?;

        let records = self.read().await?.0.records;
        let saves_before = SessionState::of(&records[..from as usize]).timeline.saves().count() as u32;
        let own = records[from as usize..].iter().find_map(|record| match record {
            Record::Checkpoint(CheckpointRecord::Saved(id)) => Some(Some(*id)),
            Record::Checkpoint(CheckpointRecord::RewindFinished(_)) => Some(None),
            _ => None,
        });
        let Some(saved) = own.flatten() else { return Ok(Rewind { warnings, ..Rewind::default() }) };
        let files = self.checkpoints(&workspace).restored_files(saved, target).await?;
        Ok(Rewind { files, saved: Some(saves_before + 1), warnings })
    }

    /// Fails if another session, of any profile or process, is at work in this folder, or in one above or beneath it.
    async fn refuse_if_others_work_in(&self, workspace: &Path) -> Result<()> {
        let storage = &self.core.services.storage;
        for profile in storage.profiles().await? {
            let is_own_profile = profile == *self.entry.profile.name;
            for other in storage.list(&profile, Listing::Page { before: None, limit: usize::MAX }).await? {
                let overlaps = workspace.starts_with(&other.workspace)
                    || Path::new(&other.workspace).starts_with(workspace);
                if !other.live || !overlaps || other.id == self.entry.id {
                    continue;
                }
                let is_working = match storage.read(&profile, &other.id).await {
                    Err(Error::SessionNotFound(_)) => false,
                    stored => SessionState::of(&stored?.records).is_working(),
                };
                if is_working {
                    let who = if is_own_profile {
                        format!("session {}", other.id)
                    } else {
                        "a session of another profile".to_owned()
                    };
                    return Err(Error::Conflict(format!(
                        "{who} is at work in this workspace; wait for it or stop it, and then rewind"
                    )));
                }
            }
        }
        Ok(())
    }
}

/// Since format 2, every session that has a workspace also has a project.
fn began_in_format_1(header: &Header) -> bool {
    header.scope.project.is_none() && header.workspace != NO_WORKSPACE
}

/// Gives the number of the turn for each call of `terminal`.
fn turns_with_commands(records: &[Record]) -> impl Iterator<Item = u32> {
    let mut turn = 0;
    records.iter().filter_map(move |record| {
        turn += u32::from(matches!(record, Record::TurnStarted { .. }));
        let Some(Message::Assistant(reply)) = record.as_message() else { return None };
        reply.calls.iter().any(|call| call.name == "terminal").then_some(turn)
    })
}
