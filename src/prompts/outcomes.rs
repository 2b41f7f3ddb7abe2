//! Tells a review how the work that it reads turned out.

use std::collections::BTreeSet;

use super::goal::describe;
use crate::base::text::{clip, one_line, quote};
use crate::goal::GoalStatus;
use crate::learning::reviews::{GoalStory, Outcomes};

const MAX_OUTPUT_BYTES: usize = 1200;
const MAX_CALL_BYTES: usize = 500;

/// Returns paragraphs that each end in a blank line, or nothing if there is nothing to tell. `failed_skills` has the
/// text of each skill that was loaded in a goal that failed.
pub(super) fn outcomes(outcomes: &Outcomes, failed_skills: &[String]) -> String {
    let mut parts = Vec::from_iter(outcomes.goals.iter().map(story));
    for (turns, what) in
        [(&outcomes.rejected_turns, "The audit rejected"), (&outcomes.rewound_turns, "The user rewound")]
    {
        parts.extend((!turns.is_empty()).then(|| {
            format!("{what} the work of {}, so it is left out above. Save no method from it.", numbers(turns))
        }));
    }
    let advice = include_str!("review_repair.md").trim_end();
    parts.extend(failed_skills.iter().map(|text| format!("{advice}\n{}", quote(text))));
    parts.into_iter().map(|part| part + "\n\n").collect()
}

fn story(goal: &GoalStory) -> String {
    let ending = match &goal.ending {
        None => "has not ended yet, so nothing in it is proven".to_owned(),
        Some((GoalStatus::Done, _)) => "ended as done".to_owned(),
        Some((status, reason)) => {
            let status = serde_json::to_string(status).unwrap_or_default();
            format!(
                "was not met. It ended as {}:\n{}",
                status.trim_matches('"'),
                quote(&one_line(reason, 400))
            )
        }
    };
    let mut lines = vec![format!("The goal “{}” {ending}", one_line(&goal.text, 200))];
    for (when, check) in ["After the agent's first try:", "Later:"].into_iter().zip(&goal.failures) {
        lines.push(format!("{when} {}", describe(check, MAX_OUTPUT_BYTES)));
    }
    for finding in &goal.findings {
        lines.push(format!("The audit found:\n{}", quote(&clip(finding, MAX_OUTPUT_BYTES))));
    }
    if !goal.fixing_calls.is_empty() {
        let calls =
            goal.fixing_calls.iter().map(|it| format!("{} {}", it.name, clip(&it.arguments, MAX_CALL_BYTES)));
        lines.push(format!("The checks passed after this:\n{}", quote(&Vec::from_iter(calls).join("\n"))));
    }
    if !goal.skills.is_empty() {
        let names = Vec::from_iter(goal.skills.iter().map(String::as_str)).join(", ");
        lines.push(format!("Skills that it loaded: {}", one_line(&names, 300)));
    }
    lines.join("\n")
}

fn numbers(turns: &BTreeSet<u32>) -> String {
    let list = one_line(&Vec::from_iter(turns.iter().map(u32::to_string)).join(", "), 100);
    format!("{} {list}", if turns.len() == 1 { "turn" } else { "turns" })
}
