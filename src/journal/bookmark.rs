//! Records that sum up a long journal, so that a reader can start at the latest one. They hold nothing that the earlier
//! records do not, and a short journal has none.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::evidence::Evidence;
use super::record::Record;
use super::state::{SessionState, TODO};
use crate::base::id::SessionId;
use crate::goal::{GoalRecord, GoalState};
use crate::transcript::Message;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Bookmark {
    /// The session's goal at this point.
    Goal(Box<GoalState>),
    /// The work on the goal up to this point.
    Work(WorkDigest),
}

/// What the judge is told of the work since a goal began. Its size is limited.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct WorkDigest {
    pub(crate) evidence: Evidence,
    /// The latest few sub-agents, oldest first.
    pub(crate) sub_agents: Vec<SessionId>,
}

/// Says where in the journal the work on the latest goal is, as far as no [`Bookmark::Work`] covers it.
#[derive(Clone, Debug, Default)]
pub(crate) struct WorkTrail {
    /// The position of the latest such bookmark, or else of the goal's start.
    pub(crate) start: u64,
    turns: Vec<TurnAtWork>,
}

/// The part of a turn that counts towards the goal.
#[derive(Clone, Debug)]
struct TurnAtWork {
    number_in_session: u32,
    number_in_goal: u32,
    positions: Range<u64>,
}

impl WorkTrail {
    /// Follows the record at `position`, which has been applied to `state`.
    pub(crate) fn apply(&mut self, position: u64, record: &Record, state: &SessionState) {
        match record {
            Record::Goal(GoalRecord::Started { .. }) => *self = Self { start: position, turns: Vec::new() },
            Record::Bookmark(bookmark) if matches!(**bookmark, Bookmark::Work(_)) => {
                *self = Self { start: position, turns: Vec::new() }
            }
            Record::Message(_) if state.in_turn() => {
                let Some(goal) = state.goal_at_work() else { return };
                match self.turns.last_mut().filter(|last| last.number_in_session == state.turns) {
                    Some(last) => last.positions.end = position + 1,
                    None => self.turns.push(TurnAtWork {
                        number_in_session: state.turns,
                        number_in_goal: goal.total_turns,
                        positions: position..position + 1,
                    }),
                }
            }
            _ => {}
        }
    }

    /// Adds up the records from `start` on. The caller must add the sub-agents that they name.
    pub(crate) fn digest(&self, records: &[Record]) -> WorkDigest {
        let mut digest = match records.first().and_then(Record::as_bookmark) {
            Some(Bookmark::Work(earlier)) => earlier.clone(),
            _ => WorkDigest::default(),
        };
        for TurnAtWork { number_in_goal, positions, .. } in &self.turns {
            let [from, to] = [positions.start, positions.end].map(|it| (it - self.start) as usize);
            let own = records.get(from..to).unwrap_or_default();
            digest.evidence.add_turn(*number_in_goal, own.iter().filter_map(Record::as_message));
        }
        digest
    }
}

/// Says when a journal needs a new [`Bookmark::Goal`].
#[derive(Debug, Default)]
pub(crate) struct GoalBookmarks {
    /// The position of the latest one, or 0.
    latest: u64,
    is_outdated: bool,
}

impl GoalBookmarks {
    /// A journal gets its first bookmark at this length, and another at least this often.
    pub(crate) const INTERVAL: u64 = 64;

    /// Follows the record at `position`, which has been applied to `state`.
    pub(crate) fn apply(&mut self, position: u64, record: &Record, state: &SessionState) {
        match record.as_bookmark() {
            Some(Bookmark::Goal(_)) => *self = Self { latest: position, is_outdated: false },
            _ => self.is_outdated |= may_change_goal(record, state.active_goal().is_some()),
        }
    }

    /// Returns the bookmark with which the next commit of a journal of this length must end, if it needs one.
    pub(crate) fn due(&self, length: u64, state: &SessionState) -> Option<Record> {
        let is_due = length >= Self::INTERVAL && (self.is_outdated || length - self.latest >= Self::INTERVAL);
        let goal = state.goal.as_ref().filter(|_| is_due)?;
        Some(Record::Bookmark(Box::new(Bookmark::Goal(Box::new(goal.snapshot())))))
    }

    /// Returns the session's goal, if a journal's last records have a bookmark that still holds.
    pub(crate) fn goal_in(records: &[Record]) -> Option<&GoalState> {
        let (at, goal) =
            records.iter().enumerate().rev().find_map(|(at, record)| match record.as_bookmark() {
                Some(Bookmark::Goal(goal)) => Some((at, &**goal)),
                _ => None,
            })?;
        (!records[at..].iter().any(|record| may_change_goal(record, goal.outcome.is_none()))).then_some(goal)
    }
}

/// Whether a record may change the [`GoalState`] of a goal.
fn may_change_goal(record: &Record, is_active: bool) -> bool {
    match record {
        Record::Goal(_) => true,
        Record::TurnStarted { .. } => is_active,
        Record::Message(Message::Tool(result)) => is_active && result.name == TODO,
        _ => false,
    }
}
