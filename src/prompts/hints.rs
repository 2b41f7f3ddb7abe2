//! Tells the model which skills, memory entries and notes match its goal or its failed check.

use crate::base::text::one_line;
use crate::learning::hygiene;
use crate::learning::skills::Hints;

const MAX_CHARACTERS: usize = 400;

/// Returns the paragraphs that end a goal's message, or nothing if there are no hints.
pub(crate) fn hints(hints: &Hints) -> String {
    let skills = Vec::from_iter(hints.skills.iter().map(|(name, about)| format!("{name}: {about}")));
    let lists = [
        (include_str!("hint_notes.md"), &hints.notes),
        (include_str!("hint_memory.md"), &hints.entries),
        (include_str!("hint_skills.md"), &skills),
    ];
    let mut text = String::new();
    for (heading, items) in lists.into_iter().filter(|(_, items)| !items.is_empty()) {
        text.extend(["\n\n", heading.trim_end()]);
        text.extend(
            items.iter().map(|item| format!("\n- {}", one_line(&hygiene::strip(item), MAX_CHARACTERS))),
        );
    }
    text
}
