//! The prompts that ask a model to summarise a conversation, and the message that carries the summary.

use super::{fill, goal};
use crate::base::text::{clip, quote};
use crate::goal::Goal;
use crate::learning::reviews::digest;
use crate::transcript::{Author, Message};

pub(crate) const SYSTEM: &str = include_str!("compaction_system.md");

/// Renders the messages as text, split into parts of about `part_bytes` each. Only the last `max_parts` parts are
/// returned.
pub(crate) fn parts(messages: &[&Message], part_bytes: usize, max_parts: usize) -> Vec<String> {
    let (passage_bytes, mut parts) =
        ((part_bytes * max_parts / messages.len().max(1) / 2).min(part_bytes / 4), vec![String::new()]);
    for message in messages {
        digest::describe_message(message, passage_bytes, |_, label, text| {
            let passage = format!("{label}:\n{}\n", quote(text));
            match parts.last_mut() {
                Some(part) if part.is_empty() || part.len() + passage.len() <= part_bytes => {
                    *part += &passage
                }
                _ => parts.push(passage),
            }
        });
    }
    parts.split_off(parts.len().saturating_sub(max_parts))
}

/// Asks for a summary of about `bytes` bytes that covers the `earlier` summary and the new `messages`.
pub(crate) fn request(earlier: &str, messages: &str, bytes: usize) -> String {
    let (earlier, words) =
        (if earlier.is_empty() { "None.".to_owned() } else { quote(earlier) }, (bytes / 8).to_string());
    fill(
        include_str!("compaction_request.md"),
        &[("earlier", &earlier), ("messages", messages), ("words", &words)],
    )
}

/// Where a session's latest goal stands among its messages. Each number counts the messages before that moment.
#[derive(Clone, Copy, Default)]
pub(crate) struct GoalPlace {
    pub(crate) started: usize,
    /// When the user last started or resumed it.
    pub(crate) ordered: usize,
}

/// Builds the message that replaces the messages before `from`. After the summary, it repeats the user's first
/// message, the active goal and the user's latest message word for word, in the order in which the user gave them.
/// Only a message that is not the present task is shortened, to `max_old_bytes`.
pub(crate) fn opening(
    summary: &str,
    messages: &[&Message],
    from: usize,
    (goal, place): (Option<&Goal>, GoalPlace),
    max_old_bytes: usize,
) -> String {
    let by_user = |message: &&Message| matches!(message, Message::User { author: Author::User, .. });
    let (first, latest) = (messages.iter().position(by_user), messages.iter().rposition(by_user));
    let left_out = |position: Option<usize>| position.filter(|position| *position < from);
    let old = |label: &str, at: usize| format!("\n{label}:\n{}\n", clip(messages[at].text(), max_old_bytes));
    let is_before_goal = |at: &usize| *at < place.ordered;
    let verbatim = [
        left_out(first.filter(|_| first != latest)).map(|at| old("The user's first message", at)),
        left_out(latest.filter(is_before_goal))
            .map(|at| old("An earlier message, from before the user's goal", at)),
        // A goal that began among the messages that are kept is stated there, after those that came before it.
        goal.filter(|_| place.started < from).map(|goal| format!("\n{}\n", goal::contract(goal))),
        left_out(latest.filter(|at| !is_before_goal(at)))
            .map(|at| format!("\nThe user's latest message:\n{}\n", messages[at].text())),
    ];
    let verbatim: String = verbatim.into_iter().flatten().collect();
    fill(include_str!("compaction_opening.md"), &[("summary", summary), ("verbatim", &verbatim)])
}
