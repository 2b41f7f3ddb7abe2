//! What a session's reviews have read of its journal, so that the next one can start where the last one stopped.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::outcomes::{Outcomes, SessionStory};
use crate::goal::GoalRecord;
use crate::journal::{Record, ViewMarks};

/// A stored bookmark serves a review that reaches back this many turns. Memory and skills are reviewed at different times,
/// so a review may cover turns that an earlier one has read.
const KEPT_TURNS: u32 = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ReviewBookmark {
    story: SessionStory,
    pub(crate) view: ViewMarks,
    /// The position at which each turn starts. A goal's record counts as part of the turn that follows it.
    turn_starts: BTreeMap<u32, u64>,
    /// Nothing is known of the turns before this one.
    first_known_turn: u32,
    /// The latest turn in which the session was compacted, or 0 if it never was.
    pub(crate) compacted: u32,
    /// Whether the session began with a history from `add_history`.
    pub(crate) has_history: bool,
}

impl ReviewBookmark {
    /// Returns the stored bookmark if it serves a review of these turns, and otherwise one at the journal's start.
    pub(crate) fn stored_for(json: Option<&str>, (first, last): (u32, u32)) -> Self {
        let stored = json.and_then(|json| serde_json::from_str::<Self>(json).ok());
        stored.filter(|it| it.first_known_turn <= first && it.story.turn <= last).unwrap_or_default()
    }

    /// How many records the bookmark covers.
    pub(crate) fn position(&self) -> u64 {
        self.view.length()
    }

    /// Moves to the end of the turns under review, and says how they turned out. `records` is the rest of the journal.
    pub(crate) fn advance(&mut self, records: &[Record], (first, last): (u32, u32)) -> Outcomes {
        let mut records = records.iter().peekable();
        while let Some(record) =
            records.next_if(|record| self.story.turn < last || !matches!(record, Record::TurnStarted { .. }))
        {
            self.apply(record);
        }
        let mut story = self.story.clone();
        records.for_each(|record| story.apply(record));
        story.outcomes((first, last))
    }

    fn apply(&mut self, record: &Record) {
        let position = self.position();
        match record {
            Record::TurnStarted { .. } | Record::Goal(GoalRecord::Started { .. }) => {
                self.turn_starts.entry(self.story.turn + 1).or_insert(position);
            }
            Record::Compacted(compaction) => self.compacted = compaction.turn,
            Record::Message(_) if position == 0 => self.has_history = true,
            _ => {}
        }
        self.story.apply(record);
        self.view.apply(record);
    }

    pub(crate) fn start_of_turn(&self, turn: u32) -> u64 {
        self.turn_starts.get(&turn).copied().unwrap_or(self.position())
    }

    /// Returns the JSON to store, whose size does not grow with the session.
    pub(crate) fn to_stored(&self) -> Option<String> {
        let (mut kept, first) = (self.clone(), self.story.turn.saturating_sub(KEPT_TURNS));
        kept.story.forget_before(first);
        (kept.turn_starts, kept.first_known_turn) = (kept.turn_starts.split_off(&first), first);
        serde_json::to_string(&kept).ok()
    }
}
