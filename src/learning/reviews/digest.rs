//! Renders a session as a short text. A review uses this when it cannot share the session's prefix or the session is
//! too long.

use std::collections::BTreeSet;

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

/// Renders the turns from `first` to `last` within `limit` bytes. If they do not all fit, the user's words are kept
/// first, and then the latest work.
pub(crate) fn render(records: &[Record], turns: (u32, u32), limit: usize) -> String {
    render_without(records, 0, turns, &BTreeSet::new(), limit)
}

/// Like [`render`], but gives only the user's words of the turns in `discredited`. The records may leave out the
/// first `turns_before` turns.
pub(crate) fn render_without(
    records: &[Record],
    turns_before: u32,
    (first, last): (u32, u32),
    discredited: &BTreeSet<u32>,
    limit: usize,
) -> String {
    let (mut turn, mut passages) = (turns_before, Vec::new());
    for record in records {
        turn += u32::from(matches!(record, Record::TurnStarted { .. }));
        // A goal's record comes just before its first turn, so it counts as part of the next turn.
        let belongs_to = turn + u32::from(matches!(record, Record::Goal(GoalRecord::Started { .. })));
        if (first..=last).contains(&belongs_to) {
            describe(record, limit / 4, |by_user, label, text| {
                if by_user || !discredited.contains(&belongs_to) {
                    let text = format!("Turn {belongs_to}, {label}:\n{}\n", quote(text));
                    passages.push(Passage { by_user, text });
                }
            });
        }
    }
    let (mut kept, mut used) = (vec![false; passages.len()], 0);
    for (only_user, max_used_bytes) in [(true, limit * 2 / 3), (false, limit.saturating_sub(100))] {
        for (index, passage) in passages.iter().enumerate().rev() {
            if !kept[index] && (passage.by_user || !only_user) && used + passage.text.len() <= max_used_bytes
            {
                (kept[index], used) = (true, used + passage.text.len());
            }
        }
    }
    let omitted = kept.iter().filter(|kept| !**kept).count();
    let note = (omitted > 0).then(|| format!("({omitted} messages are left out to save space.)\n"));
    note.into_iter()
        .chain(passages.into_iter().zip(kept).filter(|(_, kept)| *kept).map(|(p, _)| p.text))
        .collect()
}

fn describe(record: &Record, max_bytes: usize, mut add: impl FnMut(bool, &str, &str)) {
    match record {
        Record::Goal(GoalRecord::Started { goal, .. }) => {
            add(true, "the user set a goal", &clip(&goal.text, USER_BYTES.min(max_bytes)))
        }
        Record::Goal(GoalRecord::Added(added)) if !added.more.text.is_empty() => {
            add(true, "the user added to the goal", &clip(&added.more.text, USER_BYTES.min(max_bytes)))
        }
        Record::Message(message) => describe_message(message, max_bytes, add),
        _ => {}
    }
}

/// Calls `add` for each part of a message with whether the user wrote it, a label, and its text cut to `max_bytes`.
pub(crate) fn describe_message(message: &Message, max_bytes: usize, mut add: impl FnMut(bool, &str, &str)) {
    let mut add = |by_user, label: &str, text: &str, bytes: usize| {
        add(by_user, label, &clip(text, bytes.min(max_bytes)))
    };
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
