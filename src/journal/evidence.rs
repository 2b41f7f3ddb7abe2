//! The evidence for the judge: a digest, limited in size, of the calls and words since the goal began.

use std::collections::VecDeque;
use std::fmt::Write;

use serde::{Deserialize, Serialize};

use crate::base::text::{clip, one_line, quote};
use crate::transcript::{Author, Message, ToolCall, ToolResult};

const MAX_BYTES: usize = 24 << 10;
const FULL_ARGUMENT_BYTES: usize = 700;
const FULL_TEXT_BYTES: usize = 1300;
const BRIEF_PART_BYTES: usize = 160;

/// The entries of the digest. Old entries shrink to a line before any is dropped, so that the judge still sees proof
/// from an early turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredEvidence")]
pub(crate) struct Evidence {
    entries: VecDeque<Entry>,
    #[serde(skip_serializing)]
    bytes: usize,
    /// How many of the oldest entries have been shrunk.
    shortened: usize,
    /// How many entries have been dropped to stay within the limit.
    dropped: usize,
}

#[derive(Deserialize)]
struct StoredEvidence {
    entries: VecDeque<Entry>,
    shortened: u32,
    dropped: u32,
}

impl From<StoredEvidence> for Evidence {
    fn from(StoredEvidence { entries, shortened, dropped }: StoredEvidence) -> Self {
        let bytes = entries.iter().map(Entry::bytes).sum();
        Self { entries, bytes, shortened: shortened as usize, dropped: dropped as usize }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Entry {
    heading: String,
    /// A call's arguments and its result, or someone's words. Each part is quoted, and is shortened separately.
    parts: Vec<String>,
}

impl Entry {
    fn bytes(&self) -> usize {
        self.heading.len() + 1 + self.parts.iter().map(|part| part.len() + 1).sum::<usize>()
    }
}

impl Evidence {
    /// Gathers the calls of a sub-agent from its messages.
    pub(crate) fn of_calls(messages: &[&Message]) -> Self {
        let (mut evidence, mut calls) = (Self::default(), [].iter());
        for message in messages {
            match message {
                Message::Assistant(reply) => calls = reply.calls.iter(),
                Message::Tool(result) => {
                    calls.next().into_iter().for_each(|call| evidence.add_call(1, call, result))
                }
                Message::User { .. } => {}
            }
        }
        evidence
    }

    /// Adds the calls and the words of one of a goal's turns.
    pub(super) fn add_turn<'a>(&mut self, turn: u32, messages: impl Iterator<Item = &'a Message>) {
        let mut calls = [].iter();
        for message in messages {
            match message {
                Message::User { text, author: Author::User, .. } => self.add_words(turn, "the user", text),
                Message::User { .. } => {}
                Message::Assistant(reply) => {
                    calls = reply.calls.iter();
                    if reply.calls.is_empty() {
                        self.add_words(turn, "the agent", &reply.text);
                    }
                }
                Message::Tool(result) => {
                    calls.next().into_iter().for_each(|call| self.add_call(turn, call, result))
                }
            }
        }
    }

    fn add_call(&mut self, turn: u32, call: &ToolCall, result: &ToolResult) {
        let outcome = if result.failed { "FAILED" } else { "ok" };
        let result = format!("=> {}", clip(&result.text, FULL_TEXT_BYTES));
        let heading = format!("Turn {turn}, {} ({outcome}):", one_line(&call.name, 64));
        self.add(heading, &[&clip(&call.arguments, FULL_ARGUMENT_BYTES), &result]);
    }

    /// Adds words of the user or the agent.
    fn add_words(&mut self, turn: u32, speaker: &str, words: &str) {
        self.add(format!("Turn {turn}, {speaker} said:"), &[&clip(words, FULL_TEXT_BYTES)]);
    }

    fn add(&mut self, heading: String, parts: &[&str]) {
        let entry = Entry { heading, parts: parts.iter().copied().map(quote).collect() };
        self.bytes += entry.bytes();
        self.entries.push_back(entry);
        self.shrink_to(MAX_BYTES);
    }

    /// Shortens the oldest entries, and then drops them, until the digest has at most `max_bytes`.
    fn shrink_to(&mut self, max_bytes: usize) {
        // This many of the newest entries are never shortened.
        const ALWAYS_FULL: usize = 2;
        while self.bytes > max_bytes {
            if self.shortened + ALWAYS_FULL < self.entries.len() {
                let entry = &mut self.entries[self.shortened];
                self.bytes -= entry.bytes();
                for part in &mut entry.parts {
                    *part = clip(&part.replace("\n| ", " "), BRIEF_PART_BYTES).replace('\n', " ");
                }
                self.bytes += entry.bytes();
                self.shortened += 1;
            } else if let Some(oldest) = self.entries.pop_front() {
                self.bytes -= oldest.bytes();
                self.shortened = self.shortened.saturating_sub(1);
                self.dropped += 1;
            }
        }
    }

    /// Writes the digest in about `max_bytes`, newest entry first.
    pub(crate) fn render(mut self, max_bytes: usize) -> String {
        self.shrink_to(max_bytes);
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
