//! A session in brief, for a reviewer that cannot share its prefix or has no room for all of it.

use crate::base::text::{clip, one_line, quote};
use crate::goal::GoalRecord;
use crate::journal::Record;
use crate::transcript::{Author, Message};

const USER_BYTES: usize = 2000;
const AGENT_BYTES: usize = 800;
const TOOL_BYTES: usize = 400;

struct Passage {
    by_user: bool,
    text: String,
}

/// The turns from `first` to `last`, within `limit` bytes. The user's words get room first, then the latest work.
pub(crate) fn render(records: &[Record], (first, last): (u32, u32), limit: usize) -> String {
    let (mut turn, mut passages) = (0, Vec::new());
    for record in records {
        turn += u32::from(matches!(record, Record::TurnStarted { .. }));
        // A goal is set just before its first turn.
        let belongs_to = turn + u32::from(matches!(record, Record::Goal(GoalRecord::Started { .. })));
        if (first..=last).contains(&belongs_to) {
            describe(record, limit / 4, |by_user, label, text| {
                passages.push(Passage {
                    by_user,
                    text: format!("Turn {belongs_to}, {label}:\n{}\n", quote(text)),
                });
            });
        }
    }
    let (mut kept, mut used) = (vec![false; passages.len()], 0);
    for (only_user, room) in [(true, limit * 2 / 3), (false, limit.saturating_sub(100))] {
        for (index, passage) in passages.iter().enumerate().rev() {
            if !kept[index] && (passage.by_user || !only_user) && used + passage.text.len() <= room {
                (kept[index], used) = (true, used + passage.text.len());
            }
        }
    }
    let omitted = kept.iter().filter(|kept| !**kept).count();
    let note = (omitted > 0).then(|| format!("({omitted} messages are left out for room.)\n"));
    note.into_iter()
        .chain(passages.into_iter().zip(kept).filter(|(_, kept)| *kept).map(|(p, _)| p.text))
        .collect()
}

fn describe(record: &Record, most: usize, mut add: impl FnMut(bool, &str, &str)) {
    match record {
        Record::Goal(GoalRecord::Started { goal, .. }) => {
            add(true, "the user set a goal", &clip(&goal.text, USER_BYTES.min(most)))
        }
        Record::Message(message) => describe_message(message, most, add),
        _ => {}
    }
}

/// Gives each part of a message, in at most `most` bytes: whether it is the user's, a label and the text.
pub(crate) fn describe_message(message: &Message, most: usize, mut add: impl FnMut(bool, &str, &str)) {
    let mut add =
        |by_user, label: &str, text: &str, bytes: usize| add(by_user, label, &clip(text, bytes.min(most)));
    match message {
        Message::User { text, author: Author::User, .. } => add(true, "the user", text, USER_BYTES),
        Message::User { text, .. } => add(false, "the runtime, not the user", text, TOOL_BYTES),
        Message::Assistant(reply) => {
            if !reply.text.trim().is_empty() {
                add(false, "the agent", &reply.text, AGENT_BYTES);
            }
            for call in &reply.calls {
                add(
                    false,
                    &format!("the agent called {}", one_line(&call.name, 64)),
                    &call.arguments,
                    TOOL_BYTES,
                );
            }
        }
        Message::Tool(result) => {
            let label = if result.failed { "the call failed (data)" } else { "the call's result (data)" };
            add(false, label, &result.text, TOOL_BYTES);
        }
    }
}
