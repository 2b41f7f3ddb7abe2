//! The message that opens a review, and the parsing of the review's answer.

use std::path::PathBuf;

use super::outcomes::outcomes;
use super::{fill, system};
use crate::base::text::one_line;
use crate::journal::Focus;
use crate::learning::changes::ChangeInfo;
use crate::learning::reviews::Outcomes;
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
    pub(crate) has_project: bool,
    pub(crate) outcomes: &'a Outcomes,
    /// The text of each skill that was loaded in a goal that failed.
    pub(crate) failed_skills: &'a [String],
    /// The folders besides the workspace that the review's file tools may use.
    pub(crate) folders: &'a [PathBuf],
    pub(crate) has_workspace: bool,
}

impl ReviewBrief<'_> {
    /// Whether the review is asked, in few words, for the one fact that a failed check has shown.
    pub(crate) fn is_about_a_failure(&self) -> bool {
        self.custom.is_none()
            && self.focus.on_memory()
            && self.toolsets.iter().any(|toolset| toolset == "memory")
            && !self.outcomes.ends_discredited()
            && self.outcomes.goals.iter().any(|goal| !goal.failures.is_empty())
    }
}

pub(crate) fn review(brief: &ReviewBrief<'_>) -> String {
    let is_about_a_failure = brief.is_about_a_failure();
    let [on_memory, on_skills] = match is_about_a_failure {
        true => [include_str!("review_failure.md"), include_str!("review_failure_skills.md")],
        false => [include_str!("review_memory.md"), include_str!("review_skills.md")],
    };
    let built_in = [
        brief.focus.on_memory().then_some(on_memory.trim()),
        brief.focus.on_skills().then_some(on_skills.trim()),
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
    if !brief.folders.is_empty() {
        state += match brief.has_workspace {
            true => "\nBesides the workspace, the file tools may use these folders, by their full paths:\n",
            false => {
                "\nThe workspace is closed now. The file tools may use only these folders, by their full paths:\n"
            }
        };
        state.extend(brief.folders.iter().map(|folder| format!("- {}\n", folder.display())));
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
    // A small model does what it was told last.
    if is_about_a_failure {
        let target = if brief.has_project { "project" } else { "memory" };
        state = format!(
            "{}\n\n{}",
            state.trim_end(),
            fill(include_str!("review_failure_call.md"), &[("target", target)])
        );
    }
    let usual =
        if is_about_a_failure { "" } else { " \"Nothing to save\" is a good answer, and the usual one." };
    let (focus, toolsets) = (brief.custom.unwrap_or(&built_in).trim(), brief.toolsets.join(", "));
    fill(
        include_str!("review.md"),
        &[
            ("scope", &scope),
            ("outcomes", &outcomes(brief.outcomes, brief.failed_skills)),
            ("focus", focus),
            ("toolsets", &toolsets),
            ("usual", usual),
            ("state", &state),
        ],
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
