//! The message that gives the model the instructions of a folder in which it has begun to work.

use super::fill;

const TEMPLATE: &str = include_str!("folder_instructions.md");
/// Stands in for the instructions of a folder that no longer has any.
pub(crate) const GONE: &str = "There are none any more, so the earlier ones no longer apply.";

pub(crate) fn message(folder: &str, instructions: &str) -> String {
    fill(TEMPLATE, &[("folder", folder), ("instructions", instructions)])
}

/// Returns the folder that a message is about, if it is such a message. Stored messages are read by the template's
/// first line, so a session gets its instructions once more if that line changes.
pub(crate) fn folder_of(message: &str) -> Option<&str> {
    let (before, after) = TEMPLATE.lines().next()?.split_once("{folder}")?;
    message.strip_prefix(before)?.lines().next()?.strip_suffix(after)
}
