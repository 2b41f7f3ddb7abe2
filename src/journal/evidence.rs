//! A bounded digest of what really happened since the goal began.

use std::collections::VecDeque;
use std::fmt::Write;

use crate::base::text::{clip, one_line, quote};
use crate::transcript::{ToolCall, ToolResult};

const MAX_BYTES: usize = 24 << 10;
const FULL_ARGUMENT_BYTES: usize = 700;
const FULL_TEXT_BYTES: usize = 1300;
const BRIEF_PART_BYTES: usize = 160;

/// Old entries shrink to a line before any is dropped, so that proof from an early turn stays in view.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Evidence {
    entries: VecDeque<Entry>,
    bytes: usize,
    /// How many of the oldest entries have been shrunk.
    brief: usize,
    dropped: usize,
}

#[derive(Clone, Debug, PartialEq)]
struct Entry {
    heading: String,
    /// A call's arguments and its result, or someone's words. Each is quoted, and shrinks by itself.
    parts: Vec<String>,
}

impl Entry {
    fn bytes(&self) -> usize {
        self.heading.len() + 1 + self.parts.iter().map(|part| part.len() + 1).sum::<usize>()
    }
}

impl Evidence {
    pub(crate) fn add_call(&mut self, turn: u32, call: &ToolCall, result: &ToolResult) {
        let outcome = if result.failed { "FAILED" } else { "ok" };
        let result = format!("=> {}", clip(&result.text, FULL_TEXT_BYTES));
        let heading = format!("Turn {turn}, {} ({outcome}):", one_line(&call.name, 64));
        self.add(heading, &[&clip(&call.arguments, FULL_ARGUMENT_BYTES), &result]);
    }

    /// Adds words of the user or the agent.
    pub(crate) fn add_words(&mut self, turn: u32, speaker: &str, words: &str) {
        self.add(format!("Turn {turn}, {speaker} said:"), &[&clip(words, FULL_TEXT_BYTES)]);
    }

    fn add(&mut self, heading: String, parts: &[&str]) {
        let entry = Entry { heading, parts: parts.iter().copied().map(quote).collect() };
        self.bytes += entry.bytes();
        self.entries.push_back(entry);
        self.fit(MAX_BYTES);
    }

    fn fit(&mut self, limit: usize) {
        // The newest entries keep their detail however many there are before them.
        const ALWAYS_FULL: usize = 2;
        while self.bytes > limit {
            if self.brief + ALWAYS_FULL < self.entries.len() {
                let entry = &mut self.entries[self.brief];
                self.bytes -= entry.bytes();
                for part in &mut entry.parts {
                    *part = clip(&part.replace("\n| ", " "), BRIEF_PART_BYTES).replace('\n', " ");
                }
                self.bytes += entry.bytes();
                self.brief += 1;
            } else if let Some(oldest) = self.entries.pop_front() {
                self.bytes -= oldest.bytes();
                self.brief = self.brief.saturating_sub(1);
                self.dropped += 1;
            }
        }
    }

    /// The digest within `limit` bytes, most recent first.
    pub(crate) fn render(mut self, limit: usize) -> String {
        self.fit(limit);
        let mut digest = String::with_capacity(self.bytes);
        for entry in self.entries.iter().rev() {
            let _ = writeln!(digest, "{}\n{}", entry.heading, entry.parts.join("\n"));
        }
        match self.dropped {
            0 if digest.is_empty() => digest.push_str("The agent called no tool."),
            0 => {}
            dropped => drop(write!(digest, "({dropped} earlier entries are left out.)")),
        }
        digest
    }
}
