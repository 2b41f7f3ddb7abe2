//! Notices a model that makes the same calls and gets the same results, again and again in one turn.

use std::collections::HashSet;
use std::hash::BuildHasher;

use crate::prompts;
use crate::transcript::{ToolCall, ToolResult};

/// The model is told after this many replies in a row have brought nothing new, and again after each as many more.
const NUDGE_EVERY: u32 = 3;
/// The turn ends after this many. A model that polls for something has had several nudges by then.
const MOST_REPEATS: u32 = 11;

/// A reply is a repeat if each of its calls has been made before in the turn, with the same result. So going round
/// between two calls counts too, and a test that fails alike after each new edit does not.
#[derive(Default)]
pub(crate) struct Repeats {
    seen: HashSet<u64>,
    /// How many replies in a row were repeats, before the present one.
    in_a_row: u32,
    has_news: bool,
}

impl Repeats {
    /// Takes a result of the present reply. The nudge goes into the last one, so that it needs no message of its own.
    pub(crate) fn observe(&mut self, call: &ToolCall, result: &mut ToolResult, is_last: bool) {
        let pictures = Vec::from_iter(result.images.iter().map(|image| image.sha256()));
        let outcome = self.seen.hasher().hash_one((&call.name, &call.arguments, &result.text, pictures));
        self.has_news |= self.seen.insert(outcome) || crate::tools::waits_for_a_process(call, &result.text);
        if is_last {
            self.in_a_row = if std::mem::take(&mut self.has_news) { 0 } else { self.in_a_row + 1 };
            if self.in_a_row % NUDGE_EVERY == NUDGE_EVERY - 1 && !self.must_end_turn() {
                result.text.extend(["\n\n", prompts::REPEATED_CALL.trim_end()]);
            }
        }
    }

    pub(crate) fn must_end_turn(&self) -> bool {
        self.in_a_row >= MOST_REPEATS
    }
}
