//! Fills in the prompts. Each prompt is a Markdown file in this folder, with placeholders such as `{name}`.

pub(crate) mod answer;
pub(crate) mod compaction;
pub(crate) mod curator;
mod date;
pub(crate) mod folder_instructions;
mod goal;
mod hints;
mod judge;
mod mcp;
mod outcomes;
mod plan;
mod review;
mod rewind;
pub(crate) mod standing;
mod system;
mod system_facts;

pub(crate) use date::opening_day;
pub(crate) use goal::{DRAFT_SYSTEM, drafted_goal, goal_draft, notice};
pub(crate) use hints::hints;
pub(crate) use judge::{JUDGE_LOOKING, JUDGE_SYSTEM, JudgeBrief, judge_request};
pub(crate) use mcp::mcp_instructions;
pub(crate) use plan::plan;
pub(crate) use review::{REVIEW_SYSTEM, ReviewBrief, overlaps, review};
pub(crate) use system::{Briefing, system};
pub(crate) use system_facts::{Checkout, Names};

use crate::base::text::quote;

/// The text that is added to a tool's result when the model keeps making the same call.
pub(crate) const REPEATED_CALL: &str = include_str!("repeated_call.md");
/// The message that is sent when the model is first required to reply in JSON.
pub(crate) const JSON_REPLIES: &str = include_str!("json_replies.md");
/// The message that is sent when the model has written a tool call as text.
pub(crate) const WRITTEN_CALL: &str = include_str!("written_call.md");

/// Replaces each `{name}` in the template with its value. It makes one pass, so a placeholder within a value is not
/// replaced.
fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let mut pieces = template.trim_end().split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let placeholder = piece.split_once('}').and_then(|(name, rest)| {
            values.iter().find(|(known, _)| *known == name).map(|(_, value)| [*value, rest])
        });
        filled.extend(placeholder.unwrap_or(["{", piece]));
    }
    filled
}

/// Returns a paragraph on the skills and edits that trials found harmful, or nothing if there are none.
fn harms(lessons: &[String]) -> String {
    match lessons {
        [] => String::new(),
        _ => format!("\n{}\n", fill(include_str!("harms.md"), &[("lessons", &quote(&lessons.join("\n")))])),
    }
}

/// Finds and parses the JSON object in a model's answer, ignoring any prose or code fence around it.
pub(crate) fn object_in<T: serde::de::DeserializeOwned>(answer: &str) -> Option<T> {
    let at = |start: usize| serde_json::Deserializer::from_str(&answer[start..]).into_iter().next()?.ok();
    answer.match_indices('{').take(32).find_map(|(start, _)| at(start))
}
