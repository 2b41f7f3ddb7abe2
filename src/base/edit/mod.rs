//! Applies the edits that models write: one replacement, a patch over several files, or a whole new text. Nothing here
//! does I/O.
//!
//! An edit may get whitespace wrong, but it must match exactly one place. Lines that it does not change keep their
//! bytes.

mod apply;
mod decoration;
mod excerpt;
mod hunk;
mod indent;
mod lines;
mod parse;
mod place;
#[cfg(test)]
mod properties;
mod replace;
mod rewrite;
mod shorthand;

use std::ops::Range;

pub(crate) use apply::apply_hunks;
pub(crate) use decoration::{EMPTY_FILE, MALFORMED_NOTE, Numbered, find_note};
pub(crate) use parse::{Action, FilePatch, parse_patch};
pub(crate) use replace::replace;
pub(crate) use rewrite::rewrite;
pub(crate) use shorthand::find_shorthand;

use super::text::BYTE_ORDER_MARK;

/// What an edit did.
#[derive(Debug, Default)]
pub(crate) struct Summary {
    /// How many places the edit changed.
    pub(crate) count: usize,
    /// Whether the old text differed from the file in its whitespace.
    pub(crate) was_loose: bool,
    /// The ranges of line indexes that hold the new text, in ascending order. A deletion is an empty range.
    changed: Vec<Range<usize>>,
}

impl Summary {
    /// Adds changed lines that start no earlier than those before. Places beyond what can be shown are not kept.
    fn add_changed(&mut self, lines: Range<usize>) {
        let is_full = self.changed.len() > excerpt::MAX_SHOWN_LINES;
        match self.changed.last_mut() {
            Some(last) if lines.start <= last.end => last.end = last.end.max(lines.end),
            _ if is_full => {}
            _ => self.changed.push(lines),
        }
    }

    /// Whether no line has a new text.
    pub(crate) fn is_empty(&self) -> bool {
        self.changed.is_empty()
    }

    /// Shows the changed lines of the edited `text` with their numbers, and one line on each side of them.
    pub(crate) fn excerpt(&self, text: &str) -> String {
        let widened = self.changed.iter().map(|lines| lines.start.saturating_sub(1)..lines.end + 1);
        excerpt::numbered(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text), widened)
    }
}
