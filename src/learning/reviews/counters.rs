//! Decides when a review is due. The counters are computed from the journal's records, so they need no storage of
//! their own.

use crate::goal::GoalRecord;
use crate::journal::{Focus, Record};
use crate::transcript::{Author, Message};

/// How many times an adaptive interval may double.
const MAX_DOUBLINGS: u32 = 3;

/// How many user turns make a review of memory due, and how many tool iterations make a review of skills due. Zero
/// means never.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Intervals {
    pub(crate) user_turns: u32,
    pub(crate) tool_iterations: u32,
}

impl Intervals {
    /// Doubles both intervals for each review that saved nothing, up to `MAX_DOUBLINGS` times.
    pub(crate) fn stretched(self, empty_reviews: u32) -> Self {
        let factor = 1 << empty_reviews.min(MAX_DOUBLINGS);
        Self {
            user_turns: self.user_turns.saturating_mul(factor),
            tool_iterations: self.tool_iterations.saturating_mul(factor),
        }
    }
}

/// The user turns since memory was last edited or reviewed, and the tool iterations since skills were.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counters {
    user_turns: u32,
    tool_iterations: u32,
}

impl Counters {
    pub(crate) fn apply(&mut self, record: &Record) {
        match record {
            // Setting a goal counts as a user turn. The runtime's prompts that repeat the goal do not.
            Record::TurnStarted { author: Author::User, .. } | Record::Goal(GoalRecord::Started { .. }) => {
                self.user_turns += 1;
            }
            Record::Message(Message::Assistant(reply)) if !reply.calls.is_empty() => {
                self.tool_iterations += 1
            }
            Record::Message(Message::Tool(result)) if !result.failed => match result.name.as_str() {
                "memory" => self.user_turns = 0,
                "skill_manage" => self.tool_iterations = 0,
                _ => {}
            },
            Record::ReviewDue(focus) => {
                self.user_turns *= u32::from(!focus.on_memory());
                self.tool_iterations *= u32::from(!focus.on_skills());
            }
            _ => {}
        }
    }

    /// Returns the focus of the review that is due, if either counter has reached its interval.
    pub(crate) fn fired(self, intervals: Intervals) -> Option<Focus> {
        let reached = |count, interval| interval > 0 && count >= interval;
        Focus::of(
            reached(self.user_turns, intervals.user_turns),
            reached(self.tool_iterations, intervals.tool_iterations),
        )
    }
}
