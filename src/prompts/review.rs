//! The message that opens a review, and the parsing of the review's answer.

use super::{fill, system};
use crate::base::text::one_line;
use crate::journal::Focus;
use crate::learning::changes::ChangeInfo;
use crate::learning::{MemoryEntry, hygiene};

pub(crate) const REVIEW_SYSTEM: &str = include_str!("review_system.md");

const MAX_OVERLAPS: usize = 8;

/// The facts that go into the message that opens a review.
pub(crate) struct ReviewBrief<'a> {
    pub(crate) focus: Focus,
    /// The user's own prompt, which replaces the built-in one for this focus.
    pub(crate) custom: Option<&'a str>,
    pub(crate) turns: (u32, u32),
    pub(crate) toolsets: &'a [String],
    pub(crate) memory: &'a [MemoryEntry],
    /// The changes that the user has undone recently, which the review must not save again.
    pub(crate) undone: &'a [ChangeInfo],
    /// Descriptions of the skills and edits that trials found harmful.
    pub(crate) lessons: &'a [String],
    pub(crate) memory_instruction: Option<&'a str>,
}

pub(crate) fn review(brief: &ReviewBrief<'_>) -> String {
    let built_in = [
        brief.focus.on_memory().then_some(include_str!("review_memory.md").trim()),
        brief.focus.on_skills().then_some(include_str!("review_skills.md").trim()),
    ];
    let built_in = Vec::from_iter(built_in.into_iter().flatten()).join("\n\n");
    let scope = match brief.turns {
        (0 | 1, _) => String::new(),
        (first, last) => {
            format!("Earlier turns were reviewed already: look at the last {}.", last + 1 - first)
        }
    };
    let mut state = super::harms(brief.lessons);
    if brief.toolsets.iter().any(|toolset| toolset == "terminal") {
        state += "\nUse commands only to look at things. Do not change files with them.\n";
    }
    if !brief.undone.is_empty() {
        state += "\nThe user undid these, so do not save them again:\n";
        state.extend(brief.undone.iter().map(|change| format!("- {}\n", one_line(&change.summary, 300))));
    }
    if brief.focus.on_memory() {
        state.extend(brief.memory_instruction.map(|text| format!("\nThe host's rule for memory: {text}\n")));
        state += &match system::memory(brief.memory) {
            entries if entries.is_empty() => "\nMemory is empty now.".to_owned(),
            entries => format!("\nMemory holds this now:\n{entries}"),
        };
    }
    let (focus, toolsets) = (brief.custom.unwrap_or(&built_in).trim(), brief.toolsets.join(", "));
    fill(
        include_str!("review.md"),
        &[("scope", &scope), ("focus", focus), ("toolsets", &toolsets), ("state", &state)],
    )
}

/// Extracts the `Overlap:` notes from a review's answer. They tell the curator which skills might be merged.
pub(crate) fn overlaps(answer: &str) -> Vec<String> {
    let notes = answer.lines().filter_map(|line| line.split_once("Overlap:"));
    notes
        .map(|(_, note)| one_line(&hygiene::strip(note.trim_matches(['`', '*', ' '])), 300))
        .take(MAX_OVERLAPS)
        .collect()
}
