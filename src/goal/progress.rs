//! How far one goal has come.

use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Assessment, Goal, GoalRecord, Limits, ProtectedFiles};
use crate::clock::later;
use crate::id::GoalId;
use crate::transcript::Usage;

/// How a run of a goal ended. Every ending but `Done` can be resumed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GoalStatus {
    /// Every check passed, and the judge, if there is one, agreed.
    Done,
    /// The turns, tokens or time ran out.
    OutOfBudget,
    /// The judge found that it cannot be met without help.
    Blocked,
    /// The agent repeated the same turn.
    Stalled,
    /// The host paused it, or its process stopped.
    Paused,
    /// The model or the storage could not be used.
    Failed,
}

/// The end of one run of a goal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct GoalOutcome {
    /// How it ended.
    pub status: GoalStatus,
    /// The turns of this run.
    pub turns: u32,
    /// Why it ended so.
    pub reason: String,
    /// The turns of all runs of this goal.
    pub total_turns: u32,
    /// What this run cost, the judge included.
    pub usage: Usage,
}

/// A session's goal at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct GoalState {
    /// Names the goal when replacing it.
    pub id: GoalId,
    /// What it asks for.
    pub goal: Goal,
    /// Turns used in the latest run.
    pub turns: u32,
    /// Turns allowed in the latest run.
    pub max_turns: u32,
    /// How the latest run ended; `None` while it is active.
    pub outcome: Option<GoalOutcome>,
}

/// The message with which the runtime opens a goal turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Prompt {
    Begin,
    Continue,
    Resume,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Phase {
    /// The next turn may start.
    Ready(Prompt),
    Working,
    /// A turn has ended and has no verdict yet.
    Unjudged,
    Waiting(Timestamp),
    Ended(GoalOutcome),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GoalProgress {
    pub(crate) id: GoalId,
    pub(crate) goal: Arc<Goal>,
    pub(crate) protected: Arc<ProtectedFiles>,
    pub(crate) limits: Limits,
    pub(crate) turns: u32,
    pub(crate) total_turns: u32,
    pub(crate) last_assessment: Option<Assessment>,
    /// A turn that a restart cuts off is not counted. They run out, in case the goal is what kills its process.
    free_restarts: u32,
    pub(super) phase: Phase,
    pub(super) usage: Usage,
    pub(super) deadline: Option<Timestamp>,
    /// The fingerprint of the last turn, and how many turns in a row have had it.
    pub(super) repeats: Option<(u64, u32)>,
}

impl GoalProgress {
    pub(super) fn new(
        id: GoalId,
        goal: Arc<Goal>,
        protected: Arc<ProtectedFiles>,
        limits: Limits,
        at: Timestamp,
    ) -> Self {
        Self {
            id,
            goal,
            protected,
            limits,
            turns: 0,
            total_turns: 0,
            last_assessment: None,
            free_restarts: 20,
            phase: Phase::Ready(Prompt::Begin),
            usage: Usage::default(),
            deadline: limits.time.map(|time| later(at, time)),
            repeats: None,
        }
    }

    pub(super) fn apply(&mut self, record: &GoalRecord) {
        match record {
            GoalRecord::Resumed { limits, at } => {
                self.limits = *limits;
                self.deadline = limits.time.map(|time| later(*at, time));
                (self.turns, self.usage, self.repeats) = (0, Usage::default(), None);
                self.phase = Phase::Ready(if self.total_turns == 0 { Prompt::Begin } else { Prompt::Resume });
            }
            GoalRecord::CriterionAdded { text } => Arc::make_mut(&mut self.goal).criteria.push(text.clone()),
            GoalRecord::Judged(assessment) => {
                self.usage += assessment.usage;
                self.last_assessment = Some(assessment.clone());
                self.phase = Phase::Ready(Prompt::Continue);
            }
            GoalRecord::Waiting { until, .. } => self.phase = Phase::Waiting(*until),
            GoalRecord::Woken => self.phase = Phase::Ready(Prompt::Continue),
            GoalRecord::HandedOver if self.free_restarts > 0 => {
                (self.free_restarts, self.turns) = (self.free_restarts - 1, self.turns.saturating_sub(1));
                (self.phase, self.repeats) = (Phase::Ready(Prompt::Resume), None);
            }
            GoalRecord::Finished { status, reason } => {
                self.phase = Phase::Ended(self.outcome_as(*status, reason.clone()));
            }
            GoalRecord::Started { .. } | GoalRecord::Cleared { .. } | GoalRecord::HandedOver => {}
        }
    }

    pub(crate) fn outcome_as(&self, status: GoalStatus, reason: String) -> GoalOutcome {
        GoalOutcome { status, turns: self.turns, reason, total_turns: self.total_turns, usage: self.usage }
    }

    /// How the latest run ended; `None` while it is active.
    pub(crate) fn outcome(&self) -> Option<&GoalOutcome> {
        match &self.phase {
            Phase::Ended(outcome) => Some(outcome),
            _ => None,
        }
    }

    pub(super) fn tokens_spent(&self) -> bool {
        self.limits.tokens.is_some_and(|limit| self.usage.total() >= limit)
    }

    pub(crate) fn snapshot(&self) -> GoalState {
        GoalState {
            id: self.id,
            goal: Goal::clone(&self.goal),
            turns: self.turns,
            max_turns: self.limits.turns,
            outcome: self.outcome().cloned(),
        }
    }
}
