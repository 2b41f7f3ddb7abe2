//! The rules for memory, which is a list of short entries with a size limit. The file format is that of Hermes Agent.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::hygiene;
use crate::base::text::{normalize_line_endings, one_line};

const DELIMITER: &str = "\n§\n";

/// One of a profile's two memories.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(transform = plain_enum)]
#[non_exhaustive]
pub enum MemoryTarget {
    /// The agent's own notes on its work: `MEMORY.md`.
    Memory,
    /// Who the user is and what they want: `USER.md`.
    User,
}

/// Gives the enum a plain schema. Each documented variant would otherwise become a branch, which costs tokens on
/// every call.
fn plain_enum(schema: &mut schemars::Schema) {
    *schema = schemars::json_schema!({"type": "string", "enum": ["memory", "user"]});
}

impl MemoryTarget {
    pub(crate) const BOTH: [Self; 2] = [Self::Memory, Self::User];

    pub(crate) fn file_name(self) -> &'static str {
        match self {
            Self::Memory => "MEMORY.md",
            Self::User => "USER.md",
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
    let (lines, mut seen) = (Vec::from_iter(text.split('\n')), std::collections::HashSet::new());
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
    /// The entries that were removed or replaced.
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
    let only_in = |these: &[String], others: &[String]| {
        these.iter().filter(|entry| !others.contains(entry)).cloned().collect()
    };
    Ok(Applied { added: only_in(&entries, before), displaced: only_in(before, &entries), entries })
}

fn apply_one(entries: &mut Vec<String>, known: &[String], operation: &Operation) -> Result<(), String> {
    let (position, new) = match operation {
        Operation::Add(new) => (entries.len(), Some(new)),
        Operation::Replace { old, new } => (remove_matching(entries, known, old)?, Some(new)),
        Operation::Remove(old) => (remove_matching(entries, known, old)?, None),
    };
    if let Some(new) = new.map(|text| checked_entry(text)).transpose()?
        && !entries.iter().chain(known).any(|entry| same_fact(entry, &new))
    {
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

/// Removes the one entry that equals or contains `old`, and returns the position that it had.
fn remove_matching(entries: &mut Vec<String>, known: &[String], old: &str) -> Result<usize, String> {
    let (old, shown) = (old.trim(), one_line(old, 60));
    if old.is_empty() {
        return Err("the text to look for is empty; give a part of the entry".to_owned());
    }
    let matching = Vec::from_iter((0..entries.len()).filter(|&index| entries[index].contains(old)));
    let position = match (entries.iter().position(|entry| entry == old), &matching[..]) {
        (Some(position), _) | (None, &[position]) => position,
        (None, []) if known.iter().any(|entry| entry.contains(old)) => {
            return Err(format!(
                "“{shown}” is in the memory that all threads share, which a thread cannot change"
            ));
        }
        (None, []) => return Err(format!("no entry contains “{shown}”; copy a part of the entry exactly")),
        (None, several) => {
            return Err(format!(
                "{} entries contain “{shown}”; give more of the one you mean",
                several.len()
            ));
        }
    };
    entries.remove(position);
    Ok(position)
}
