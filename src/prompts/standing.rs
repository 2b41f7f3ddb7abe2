//! Finds memory and instructions in a stored system prompt, and tells the model how they have changed since.

use super::{fill, system};
use crate::journal::{StandingText, StandingTexts, StandingUpdate};
use crate::learning::{MemoryEntry, MemoryTarget, memory};

/// Changed instructions up to this size are repeated whole. Longer ones are given as a diff, if that is shorter.
const MAX_REPEATED_BYTES: usize = 2 << 10;

/// The line that opens a text's section of the system prompt. Stored prompts are read by these, so they must not
/// change.
pub(super) fn heading(text: StandingText) -> &'static str {
    match text {
        StandingText::User => "# About the user (USER.md)",
        StandingText::Memory => "# Your notes (MEMORY.md)",
        StandingText::ProjectMemory => "# What you have learned about this project (PROJECT.md)",
        StandingText::Instructions => "# Your standing instructions",
        StandingText::Project => "# The workspace's AGENTS.md",
    }
}

/// Returns the text that holds a memory's entries.
pub(crate) fn text_of(target: MemoryTarget) -> StandingText {
    match target {
        MemoryTarget::User => StandingText::User,
        MemoryTarget::Memory => StandingText::Memory,
        MemoryTarget::Project => StandingText::ProjectMemory,
    }
}

/// Returns the texts as a session that opened now would have them.
pub(crate) fn current(
    entries: &[MemoryEntry],
    instructions: Option<&str>,
    project: Option<&str>,
) -> StandingTexts {
    let files = [(StandingText::Instructions, instructions), (StandingText::Project, project)];
    let files = files.map(|(text, content)| (text, content.unwrap_or_default().trim().to_owned()));
    MemoryTarget::ALL
        .map(|target| (text_of(target), system::shown(entries, target)))
        .into_iter()
        .chain(files)
        .collect()
}

/// Reads the texts back from the system prompt of a session in `workspace`.
pub(crate) fn in_prompt(prompt: &str, workspace: &str) -> StandingTexts {
    fn before<'a>(text: &'a str, mark: &str) -> &'a str {
        text.rsplit_once(mark).map_or(text, |(before, _)| before)
    }
    let mut rest = before(prompt, &format!("\nWorkspace: {workspace}\n"));
    // If no tool works in a workspace, the prompt names none.
    if rest.len() == prompt.len() {
        rest = before(prompt, "\nSession opened: ");
    }
    // The prompts of release 0.1.0 have a blank line here, and no lines about the platform.
    if !rest.ends_with('\n') {
        rest = before(rest, "\nPlatform: ");
    }
    rest = before(rest, "\n# Skills\nBefore a task that one of these covers");
    let last_first = [
        StandingText::Project,
        StandingText::Instructions,
        StandingText::ProjectMemory,
        StandingText::Memory,
        StandingText::User,
    ];
    let cut_off = |text| {
        let (earlier, own) = rest.split_once(&format!("\n{}\n", heading(text))).unwrap_or((rest, ""));
        rest = earlier;
        (text, own.trim().to_owned())
    };
    last_first.map(cut_off).into()
}

/// Describes how the texts differ from those that the model knows. Returns `None` if they say the same.
pub(crate) fn update(known: &StandingTexts, now: StandingTexts) -> Option<StandingUpdate> {
    let (mut texts, mut changes) = (StandingTexts::new(), String::new());
    for (text, new) in now {
        let old = known.get(&text).map_or("", String::as_str);
        let change = match text {
            _ if old == new => continue,
            StandingText::User => entries(MemoryTarget::User, old, &new),
            StandingText::Memory => entries(MemoryTarget::Memory, old, &new),
            StandingText::ProjectMemory => entries(MemoryTarget::Project, old, &new),
            StandingText::Instructions => instructions("Your standing instructions (AGENT.md)", old, &new),
            StandingText::Project => instructions("The workspace's AGENTS.md", old, &new),
        };
        if !change.is_empty() {
            changes += &change;
            texts.insert(text, new);
        }
    }
    let message = fill(include_str!("standing_update.md"), &[("changes", changes.trim_end())]);
    (!texts.is_empty()).then_some(StandingUpdate { texts, message })
}

/// Gives changed texts in full, to a model that has not seen the messages that told of the changes.
pub(super) fn restated(texts: &StandingTexts) -> String {
    let section = |(text, content): (&StandingText, &String)| {
        format!("\n{}, in place of any earlier text\n{content}\n", heading(*text))
    };
    fill(
        include_str!("standing_update.md"),
        &[("changes", String::from_iter(texts.iter().map(section)).trim_end())],
    )
}

fn entries(target: MemoryTarget, old: &str, new: &str) -> String {
    let (old, new, file) = (memory::parse(old), memory::parse(new), target.file_name());
    let (added, removed) = memory::difference(&old, &new);
    let lists = [
        (format!("Removed from {file}, and no longer to be relied on"), removed),
        (format!("Added to {file}"), added),
    ];
    let lists = lists.into_iter().filter(|(_, entries)| !entries.is_empty());
    lists.map(|(label, entries)| format!("\n# {label}\n{}\n", memory::join(&entries))).collect()
}

fn instructions(name: &str, old: &str, new: &str) -> String {
    if new.is_empty() {
        return format!("\n# {name}\nThe file is gone or empty, so what it said no longer applies.\n");
    }
    let diff = || diffy::create_patch(&format!("{old}\n"), &format!("{new}\n")).to_string();
    match (new.len() > MAX_REPEATED_BYTES).then(diff).filter(|diff| diff.len() < new.len()) {
        Some(diff) => format!("\n# {name}, changed as this diff shows\n{diff}"),
        None => format!("\n# {name}, in place of any earlier text\n{new}\n"),
    }
}
