//! The rules for memory, which is a list of short entries with a size limit. The file format is that of Hermes Agent.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{hygiene, statements};
use crate::base::text::{normalize_line_endings, one_line};

const DELIMITER: &str = "\n§\n";

/// One of the memories that a session has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(transform = plain_enum)]
#[non_exhaustive]
pub enum MemoryTarget {
    /// The agent's own notes on its work: `MEMORY.md`.
    Memory,
    /// Who the user is and what they want: `USER.md`.
    User,
    /// Facts about one repository, which only the sessions in it see: `PROJECT.md`.
    Project,
}

/// Gives the enum a plain schema. Each documented variant would otherwise become a branch, which costs tokens on
/// every call.
fn plain_enum(schema: &mut schemars::Schema) {
    *schema = schemars::json_schema!({"type": "string", "enum": ["memory", "user", "project"]});
}

impl MemoryTarget {
    /// The two memories that do not depend on the workspace.
    pub(crate) const BOTH: [Self; 2] = [Self::Memory, Self::User];
    pub(crate) const ALL: [Self; 3] = [Self::Memory, Self::User, Self::Project];

    pub(crate) fn file_name(self) -> &'static str {
        match self {
            Self::Memory => "MEMORY.md",
            Self::User => "USER.md",
            Self::Project => "PROJECT.md",
        }
    }
}

/// One thing that is remembered.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct MemoryEntry {
    /// The memory that holds the entry.
    pub target: MemoryTarget,
    /// The entry's text.
    pub text: String,
    /// The thread that the entry belongs to, if only one thread sees it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    /// Why the entry is kept out of prompts, if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub excluded: Option<String>,
}

/// One paragraph of the dated notes, which a search finds but no prompt holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Note {
    /// The day on which the note was written, as in `2026-01-31`.
    pub day: String,
    /// The note's text.
    pub text: String,
}

/// How full one memory is. Sizes are counted in Unicode code points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct MemoryFill {
    /// The memory that was measured.
    pub target: MemoryTarget,
    /// The size of the memory's entries.
    pub used: usize,
    /// The largest size that the entries may have together.
    pub limit: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Operation {
    Add(String),
    Replace { old: String, new: String },
    Remove(String),
}

/// Splits the text of a memory file into entries. It allows spaces around a delimiter, and drops repeated entries.
pub(crate) fn parse(text: &str) -> Vec<String> {
    let (lines, mut seen) = (Vec::from_iter(text.split('\n')), HashSet::new());
    let entries = lines.split(|line| is_delimiter(line)).map(|lines| lines.join("\n").trim().to_owned());
    entries.filter(|entry| !entry.is_empty() && seen.insert(entry.clone())).collect()
}

fn is_delimiter(line: &str) -> bool {
    line.trim() == "§"
}

pub(crate) fn join(entries: &[String]) -> String {
    entries.join(DELIMITER)
}

/// Returns the size of the entries in code points, including the delimiters between them.
pub(crate) fn size(entries: &[String]) -> usize {
    join(entries).chars().count()
}

/// Whether two entries differ only in case, spacing or a final full stop.
fn same_fact(one: &str, other: &str) -> bool {
    let words =
        |text: &str| text.trim_end_matches(['.', ' ']).split_whitespace().map(str::to_lowercase).collect();
    Vec::<String>::eq(&words(one), &words(other))
}

/// Takes out of `operations` each new text that one of the `others` memories holds already, so that a fact stands in
/// one place. Also returns the memories in which such a text was found.
pub(crate) fn without_repeats(
    operations: &[Operation],
    others: &[(MemoryTarget, Vec<String>)],
) -> (Vec<Operation>, Vec<MemoryTarget>) {
    fn bare(text: &str) -> &str {
        let starts = ["- ", "* ", "The user ", "User "];
        starts.iter().fold(text.trim(), |text, start| text.strip_prefix(start).unwrap_or(text))
    }
    let mut holders = Vec::new();
    let mut is_held = |new: &str| {
        let holds = |entry: &String| {
            entry.lines().chain([entry.as_str()]).any(|fact| same_fact(bare(fact), bare(new)))
        };
        let holder = others.iter().find(|(_, entries)| !new.trim().is_empty() && entries.iter().any(holds));
        let holder = holder.map(|(target, _)| *target);
        if let Some(holder) = holder.filter(|holder| !holders.contains(holder)) {
            holders.push(holder);
        }
        holder.is_some()
    };
    let mut kept = Vec::new();
    for operation in operations {
        match operation {
            Operation::Add(new) if is_held(new) => {}
            Operation::Replace { old, new } if is_held(new) => kept.push(Operation::Remove(old.clone())),
            other => kept.push(other.clone()),
        }
    }
    (kept, holders)
}

/// Pairs each entry with the reason, if any, to keep it out of prompts. A file that was edited by hand may exceed its
/// limit, but entries beyond four times the limit are kept out, as are those with hidden characters.
pub(crate) fn screen(entries: Vec<String>, limit: usize) -> impl Iterator<Item = (String, Option<String>)> {
    let mut characters_left = limit.saturating_mul(4);
    entries.into_iter().map(move |entry| {
        let fits = hygiene::check(&entry).and_then(|()| {
            let left = characters_left.checked_sub(entry.chars().count());
            left.map(|left| characters_left = left).ok_or_else(|| {
                format!("the file is over four times its limit of {limit} characters; shorten it or raise the limit")
            })
        });
        (entry, fits.err())
    })
}

/// The outcome of a list of operations.
#[derive(Debug, Default)]
pub(crate) struct Applied {
    pub(crate) entries: Vec<String>,
    pub(crate) added: Vec<String>,
    /// What was removed or replaced: whole entries, or the lines that a longer entry lost.
    pub(crate) displaced: Vec<String>,
}

/// Applies all the operations to `before`, or none if one fails. `known` holds the shared entries when a thread edits
/// its own memory. They are not added again, and they cannot be changed.
pub(crate) fn apply(
    before: &[String],
    known: &[String],
    operations: &[Operation],
    limit: usize,
) -> Result<Applied, String> {
    let mut entries = before.to_vec();
    for (index, operation) in operations.iter().enumerate() {
        apply_one(&mut entries, known, operation).map_err(|cause| match operations.len() {
            1 => cause,
            _ => format!("operation {} failed, so none was applied: {cause}", index + 1),
        })?;
    }
    let needed = size(&entries);
    if needed > limit && needed > size(before) {
        return Err(format!(
            "this memory would hold {needed} characters and its limit is {limit}; remove or shorten entries to \
             free {}",
            needed - limit
        ));
    }
    let (added, displaced) = difference(before, &entries);
    Ok(Applied { added, displaced, entries })
}

/// Returns what was added, and then what was removed. Of an entry that was edited, only the changed lines are given.
pub(crate) fn difference(before: &[String], after: &[String]) -> (Vec<String>, Vec<String>) {
    let (added, removed) = (only_in(after, before), only_in(before, after));
    (lines_only_in(&added, &removed), lines_only_in(&removed, &added))
}

/// Makes the edit that led from `before` to `after` in other `entries`. It fails if an entry that the edit removes is
/// not among them.
pub(crate) fn rebase(
    before: &[String],
    after: &[String],
    mut entries: Vec<String>,
) -> Result<Vec<String>, String> {
    let mut place = entries.len();
    for removed in only_in(before, after) {
        let position = entries.iter().position(|entry| entry == removed).ok_or_else(|| {
            format!("the entry “{}” has been changed or removed since", one_line(removed, 60))
        })?;
        entries.remove(position);
        place = place.min(position);
    }
    let mut added = only_in(after, before);
    added.retain(|new| !entries.iter().any(|entry| same_fact(entry, new)));
    entries.splice(place..place, added.into_iter().map(str::to_owned));
    Ok(entries)
}

fn only_in<'a>(these: &'a [String], others: &[String]) -> Vec<&'a str> {
    let others = HashSet::<&String>::from_iter(others);
    these.iter().filter(|entry| !others.contains(entry)).map(String::as_str).collect()
}

/// Reduces each entry to the lines that none of the `others` has.
fn lines_only_in(entries: &[&str], others: &[&str]) -> Vec<String> {
    let shared = HashSet::<&str>::from_iter(others.iter().flat_map(|entry| entry.lines()));
    let own = |entry: &&str| Vec::from_iter(entry.lines().filter(|line| !shared.contains(line))).join("\n");
    entries.iter().map(own).filter(|lines| !lines.trim().is_empty()).collect()
}

fn apply_one(entries: &mut Vec<String>, known: &[String], operation: &Operation) -> Result<(), String> {
    let (old, new) = match operation {
        Operation::Add(new) => (None, Some(new)),
        Operation::Replace { old, new } => (Some(old.trim()), Some(new)),
        Operation::Remove(old) => (Some(old.trim()), None),
    };
    let (mut position, mut new) = (entries.len(), new.map(|text| checked_entry(text)).transpose()?);
    if let Some(old) = old {
        position = find_matching(entries, known, old)?;
        let entry = entries.remove(position);
        // An entry of several lines, such as a file that was written by hand, holds other facts that must stay.
        if entry != old && entry.contains('\n') {
            new = Some(statements::edit(&entry, old, new.as_deref())?).filter(|rest| !rest.is_empty());
        }
    }
    if let Some(new) = new.filter(|new| !entries.iter().chain(known).any(|entry| same_fact(entry, new))) {
        entries.insert(position, new);
    }
    Ok(())
}

/// Normalises the text of a new entry, and refuses it if it cannot be stored as one entry.
fn checked_entry(text: &str) -> Result<String, String> {
    let text = normalize_line_endings(text).trim().to_owned();
    hygiene::check(&text)?;
    if text.is_empty() {
        Err("the entry is empty; give it some text".to_owned())
    } else if text.lines().any(is_delimiter) {
        Err("a line holds only `§`, which separates entries; add each entry on its own".to_owned())
    } else {
        Ok(text)
    }
}

/// Returns the position of the one entry that equals or contains `old`.
fn find_matching(entries: &[String], known: &[String], old: &str) -> Result<usize, String> {
    let shown = one_line(old, 60);
    if old.is_empty() {
        return Err("the text to look for is empty; give a part of the entry".to_owned());
    }
    let matching = Vec::from_iter((0..entries.len()).filter(|&index| entries[index].contains(old)));
    match (entries.iter().position(|entry| entry == old), &matching[..]) {
        (Some(position), _) | (None, &[position]) => Ok(position),
        (None, []) if known.iter().any(|entry| entry.contains(old)) => {
            Err(format!("“{shown}” is in the memory that all threads share, which a thread cannot change"))
        }
        (None, []) => Err(format!("no entry contains “{shown}”; copy a part of the entry exactly")),
        (None, several) => {
            Err(format!("{} entries contain “{shown}”; give more of the one you mean", several.len()))
        }
    }
}
