//! Makes and colours diffs.

use anstyle::Style;

use super::Line;
use crate::common::output::{BAD, BOLD, DIM, GOOD, PLAIN};

/// Comparing takes time with the square of the number of changed lines, so longer texts are shown whole.
const MAX_COMPARED_LINES: usize = 4000;
const CONTEXT_LINES: usize = 2;
const INDENT: usize = 4;

/// Returns the hunks of a unified diff between two texts. `is_whole_file` adds their `@@` lines, with line numbers.
pub fn between(old: &str, new: &str, is_whole_file: bool) -> String {
    let (old, new) = (Vec::from_iter(old.lines()), Vec::from_iter(new.lines()));
    let same_start = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
    let (old_rest, new_rest) = (old[same_start..].iter().rev(), new[same_start..].iter().rev());
    let same = same_start + old_rest.zip(new_rest).take_while(|(old, new)| old == new).count();
    let marked =
        |mark: &str, lines: &[&str]| String::from_iter(lines.iter().map(|line| format!("{mark}{line}\n")));
    if old.is_empty() || old.len() + new.len() - 2 * same > MAX_COMPARED_LINES {
        return marked("-", &old) + &marked("+", &new);
    }
    let (old, new) = (marked("", &old), marked("", &new));
    let patch = diffy::DiffOptions::new().set_context_len(CONTEXT_LINES).create_patch(&old, &new);
    let mut text = String::new();
    for hunk in patch.hunks() {
        if is_whole_file {
            text += &format!("@@ -{} +{} @@\n", hunk.old_range(), hunk.new_range());
        } else if !text.is_empty() {
            text += "@@\n";
        }
        text.extend(hunk.lines().iter().map(|line| match line {
            diffy::Line::Context(line) => format!(" {line}"),
            diffy::Line::Delete(line) => format!("-{line}"),
            diffy::Line::Insert(line) => format!("+{line}"),
        }));
    }
    text
}

/// Returns the style for a line of a unified diff, or of a patch in the `*** Begin Patch` format.
pub fn style_of(line: &str) -> Style {
    match line.as_bytes() {
        [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..] | [b'*', b'*', b'*', b' ', ..] => BOLD,
        [b'+', ..] => GOOD,
        [b'-', ..] => BAD,
        [b'@', b'@', ..] => DIM,
        _ => PLAIN,
    }
}

/// Colours and indents a diff. Every character that a terminal would hide or obey is written as an escape.
pub fn rows(diff: &str, width: usize) -> impl Iterator<Item = Line> {
    let indent = if width < 50 { INDENT / 2 } else { INDENT };
    let lines = diff.lines().filter(|line| !matches!(*line, "*** Begin Patch" | "*** End Patch"));
    lines.flat_map(move |line| {
        let rows = Line::new(style_of(line), &visible(line)).split(width.saturating_sub(indent + 1));
        // A further row starts after the column of the marks, so that it cannot pass for a line of its own.
        let indented = move |(index, row): (usize, Line)| match index {
            0 => Line::spaces(indent).then(&row),
            _ => Line::spaces(indent).with(DIM, "↪").then(&row),
        };
        rows.into_iter().enumerate().map(indented)
    })
}

fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        // After another character, only what is not printable gets an escape. A combining accent gets none.
        let is_printable = character.is_ascii_graphic()
            || matches!(character, ' ' | '\t')
            || format!("a{character}").escape_debug().count() == 2;
        if is_printable { shown.push(character) } else { shown.extend(character.escape_default()) }
    }
    shown
}
