//! Notes which skills a session's goal has loaded, so that the goal's ending can be added to their track records.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::actors::shared::messages::RecordGoalEnding;
use crate::actors::shared::session_entry::SessionEntry;
use crate::base::id::GoalId;
use crate::goal::{GoalRecord, GoalStatus};
use crate::journal::{Record, SessionState};
use crate::storage::{GoalEnding, Pending};
use crate::tools::skill_loaded_by;
use crate::transcript::Message;

const MAX_SKILLS: usize = 64;

#[derive(Default)]
pub(crate) struct SkillWatch {
    /// The call id and the skill's name, for each call of the latest reply that loads a skill.
    asked: Vec<(String, String)>,
    loaded: BTreeSet<String>,
    /// The goal whose ending is staged: its id, whether it is done, and how many turns it took.
    ended: Option<(GoalId, bool, u32)>,
}

impl SkillWatch {
    /// Follows one record. `is_new` is false for a replayed one, whose ending has been recorded already.
    pub(crate) fn apply(&mut self, record: &Record, state: &SessionState, is_new: bool) {
        match record {
            Record::Goal(GoalRecord::Started { .. }) => self.loaded.clear(),
            Record::Message(Message::Assistant(reply)) if state.goal_at_work().is_some() => {
                self.asked = reply
                    .calls
                    .iter()
                    .filter_map(|call| skill_loaded_by(call).map(|name| (call.id.clone(), name)))
                    .collect();
            }
            Record::Message(Message::Tool(result)) if !result.failed && self.loaded.len() < MAX_SKILLS => {
                self.loaded
                    .extend(self.asked.extract_if(.., |(id, _)| *id == result.call_id).map(|(_, name)| name));
            }
            // A pause or a failed model says nothing about a skill.
            Record::Goal(GoalRecord::Finished { status, .. })
                if is_new && !matches!(status, GoalStatus::Paused | GoalStatus::Failed) =>
            {
                self.ended =
                    state.goal.as_ref().map(|goal| (goal.id, *status == GoalStatus::Done, goal.total_turns));
            }
            _ => {}
        }
    }

    /// The skills that the latest goal has loaded, by the names that the model gave.
    pub(crate) fn loaded(&self) -> Vec<String> {
        self.loaded.iter().cloned().collect()
    }

    /// Extends a commit so that it also records a staged ending on the goal's skills. A caller who hears of the ending
    /// then finds it recorded. A failure to record it is only logged.
    pub(crate) fn observe_after(&mut self, appended: Pending<()>, entry: &Arc<SessionEntry>) -> Pending<()> {
        let matters = !self.loaded.is_empty() || entry.profile.settings.trials.record;
        let Some((goal, done, turns)) = self.ended.take().filter(|_| matters) else { return appended };
        let ending = GoalEnding { session: entry.id.clone(), goal, skills: self.loaded(), done, turns };
        let (profile, workspace) = (entry.profile.clone(), entry.workspace().to_owned());
        Box::pin(async move {
            appended.await?;
            if let Err(error) = profile.ask(RecordGoalEnding { workspace, ending }).await {
                tracing::warn!(%error, "cannot add a goal's ending to the track records of its skills");
            }
            Ok(())
        })
    }
}
