//! Edits one statement in a memory entry of several lines, and keeps the others. A statement is a sentence, or a line
//! that has no full stop inside it.

use std::collections::HashSet;
use std::ops::Range;

use crate::base::text::one_line;

/// Replaces the statements of `entry` that `old` touches with `new`, or removes them if there is no `new`.
pub(super) fn edit(entry: &str, old: &str, new: Option<&str>) -> Result<String, String> {
    let shown = one_line(old, 60);
    let first = entry.find(old).ok_or_else(|| format!("no entry contains “{shown}”"))?;
    let place = around(entry, first..first + old.len());
    if entry[place.end..].contains(old) {
        return Err(format!("several lines of one entry contain “{shown}”; give more of the one you mean"));
    }
    let (before, after) = (&entry[..place.start], &entry[place.end..]);
    let Some(new) = new else { return Ok(without(before, after)) };

    let others = HashSet::<&str>::from_iter(statements(before).chain(statements(after)));
    let restated = HashSet::<&str>::from_iter(statements(new));
    if others.is_subset(&restated) && !others.is_empty() {
        Ok(new.to_owned())
    } else if others.is_disjoint(&restated) {
        let start = if marker(new).is_empty() { marker(&entry[place]) } else { "" };
        Ok(format!("{before}{start}{new}{after}"))
    } else {
        Err(format!(
            "the new text repeats some of the lines around “{shown}” and leaves others out. Give only what replaces \
             that line, or give the whole entry as the text to look for"
        ))
    }
}

/// Widens a match to whole statements. The indentation of a line is left outside.
fn around(text: &str, found: Range<usize>) -> Range<usize> {
    let start = ends(text).take_while(|end| *end <= found.start).last().unwrap_or(0);
    let end = ends(text).find(|end| *end >= found.end).unwrap_or(text.len());
    end - text[start..end].trim_start().len()..end
}

/// The offsets at which a line or a sentence ends. The full stop of a list's number ends nothing.
fn ends(text: &str) -> impl Iterator<Item = usize> {
    text.match_indices(['\n', ' ']).filter_map(move |(at, space)| {
        let sentence = text[..at].strip_suffix(['.', '!', '?']);
        let is_number = |sentence: &str| {
            let rest = sentence.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches([' ', '\t']);
            rest.is_empty() || rest.ends_with('\n')
        };
        (space == "\n" || sentence.is_some_and(|sentence| !is_number(sentence))).then_some(at)
    })
}

/// The statements that have any words, without the marks of a list.
fn statements(text: &str) -> impl Iterator<Item = &str> {
    let starts = [0].into_iter().chain(ends(text));
    starts
        .zip(ends(text).chain([text.len()]))
        .map(move |(start, end)| text[start..end].trim())
        .map(|statement| &statement[marker(statement).len()..])
        .filter(|statement| statement.contains(char::is_alphanumeric))
}

/// The bullet, number or heading mark with which a statement starts, including the space after it.
fn marker(statement: &str) -> &str {
    let is_marker = |word: &str| {
        let number = word.strip_suffix(['.', ')']);
        matches!(word, "-" | "*" | "+")
            || (!word.is_empty() && word.chars().all(|c| c == '#'))
            || number.is_some_and(|digits| digits.parse::<u8>().is_ok())
    };
    statement
        .split_once(' ')
        .filter(|(word, _)| is_marker(word))
        .map_or("", |(word, _)| &statement[..=word.len()])
}

/// Joins the text on the two sides of a removed statement, and drops the line if nothing else was on it.
fn without(before: &str, after: &str) -> String {
    let unindented = before.trim_end_matches([' ', '\t']);
    let was_first_on_its_line = unindented.is_empty() || unindented.ends_with('\n');
    let joined = match (was_first_on_its_line, after.strip_prefix('\n')) {
        (true, Some(next_lines)) => format!("{unindented}{next_lines}"),
        (true, None) => format!("{before}{}", after.trim_start()),
        (false, _) => format!("{unindented}{after}"),
    };
    joined.trim().to_owned()
}
