//! Notices a model that makes the same calls and gets the same results, again and again in one turn.

use std::collections::HashSet;
use std::hash::BuildHasher;

use crate::prompts;
use crate::tools::waits_for_a_process;
use crate::transcript::{ToolCall, ToolResult};

/// The model gets a reminder each time that it has made the same calls this many times in a row.
const REMIND_EVERY: u32 = 3;
/// The turn ends after this many repeats in a row. A model that is polling has had several reminders by then.
const MAX_REPEATS: u32 = 11;

/// Counts the replies that only repeat earlier calls.
///
/// A reply is a repeat if each of its calls has been made before in the turn, with the same result. So alternating
/// between two calls counts. A test that fails in the same way after each new edit does not, because the edit is new.
#[derive(Default)]
pub(crate) struct Repeats {
    /// A hash of each call and its result so far.
    seen: HashSet<u64, foldhash::quality::RandomState>,
    /// How many replies in a row were repeats, before the present one.
    in_a_row: u32,
    /// Whether the present reply has had a call or a result that is new.
    has_new_result: bool,
}

impl Repeats {
    /// Notes one result of the present reply. A reminder is appended to the reply's last result, so that it needs no
    /// message of its own.
    pub(crate) fn observe(&mut self, call: &ToolCall, result: &mut ToolResult, is_last: bool) {
        let pictures = Vec::from_iter(result.images.iter().map(|image| image.sha256()));
        let outcome = self.seen.hasher().hash_one((&call.name, &call.arguments, &result.text, pictures));
        self.has_new_result |= self.seen.insert(outcome) || waits_for_a_process(call, &result.text);
        if is_last {
            self.in_a_row = if std::mem::take(&mut self.has_new_result) { 0 } else { self.in_a_row + 1 };
            if self.in_a_row % REMIND_EVERY == REMIND_EVERY - 1 && !self.must_end_turn() {
                result.text.extend(["\n\n", prompts::REPEATED_CALL.trim_end()]);
            }
        }
    }

    pub(crate) fn must_end_turn(&self) -> bool {
        self.in_a_row >= MAX_REPEATS
    }
}
