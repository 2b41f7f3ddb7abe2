//! Recognises what the tools add to a file's text for display, when a model writes it back.
//!
//! A line that the file already has is the file's own, whatever it looks like.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex_lite::Regex;

use super::BYTE_ORDER_MARK;
use super::excerpt::{CUT_MARK, MAX_LINE_BYTES};
use super::hunk::split_number;
use super::lines::is_blank;

/// What `read_file` shows for a file with no text.
pub(crate) const EMPTY_FILE: &str = "(empty file)";
/// Follows a page in which some bytes could not be decoded.
pub(crate) const MALFORMED_NOTE: &str = "[This file is not UTF-8 text: U+FFFD stands for bytes that cannot be shown. \
                                         Edit it only with terminal, in its own encoding.]";

static NOTE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let footer =
        r"^\[((The file has \d+ \w+|There are more)\. )?(Continue with offset|It goes on at line) \d+\.\]$";
    Regex::new(&format!(r"{footer}|(^| )\[\.\.\. \d+ bytes left out \.\.\.\]( |$)")).ok()
});

fn lines(text: &str) -> std::str::Lines<'_> {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text).lines()
}

/// Gives the lines of `new` that are `suspect` and that `old` does not have, each with its number.
fn added<'a>(old: &str, new: &'a str, suspect: impl Fn(&str) -> bool) -> Vec<(usize, &'a str)> {
    let mut found = Vec::from_iter((1..).zip(lines(new)).filter(|(_, line)| suspect(line)));
    let mut unknown = HashSet::<&str>::from_iter(found.iter().map(|(_, line)| *line));
    if !unknown.is_empty() {
        for line in lines(old) {
            unknown.remove(line);
        }
    }
    found.retain(|(_, line)| unknown.contains(line));
    found
}

/// Returns the number of the first line of `new` that holds a tool's note, such as that of a page or of a cut line.
pub(crate) fn find_note(old: &str, new: &str) -> Option<usize> {
    /// The most lines that are compared with every line of the old text.
    const MAX_CUT_LINES: usize = 40;
    if new.trim() == EMPTY_FILE && lines(old).next().is_none() {
        return Some(1);
    }
    let is_note = |line: &str| {
        let may_be = line.ends_with(".]") || line.contains(" left out ...]");
        may_be && (line == MALFORMED_NOTE || NOTE.as_ref().is_some_and(|note| note.is_match(line)))
    };
    let is_cut = |(_, line): &(usize, &str)| {
        let start = line.strip_suffix(CUT_MARK).unwrap_or(line);
        // An edit may have changed the part that was shown, so a long line that is gone is a sign too.
        let mut long = lines(old).filter(|line| line.len() > MAX_LINE_BYTES).take(MAX_CUT_LINES);
        long.any(|line| (!start.is_empty() && line.starts_with(start)) || !new.contains(line))
    };
    let cut =
        || added(old, new, |line| line.ends_with(CUT_MARK)).into_iter().take(MAX_CUT_LINES).find(is_cut);
    added(old, new, |line| is_note(line.trim())).first().copied().or_else(cut).map(|(number, _)| number)
}

/// The lines of the form `NUMBER|text` that an edit adds. They may be real data, so only their likeness to a file that
/// the model was shown tells.
pub(crate) struct Numbered<'a> {
    old: &'a str,
    new: &'a str,
    lines: Vec<NumberedLine<'a>>,
}

struct NumberedLine<'a> {
    /// The line's real number in the new text.
    at: usize,
    number: usize,
    text: &'a str,
}

impl<'a> Numbered<'a> {
    pub(crate) fn added(old: &'a str, new: &'a str) -> Option<Self> {
        let found = added(old, new, |line| split_number(line).is_some()).into_iter();
        let parse = |(at, line)| split_number(line).map(|(number, text)| NumberedLine { at, number, text });
        let lines = Vec::from_iter(found.filter_map(parse));
        (!lines.is_empty()).then_some(Self { old, new, lines })
    }

    pub(crate) fn first_line(&self) -> usize {
        self.lines.first().map_or(1, |line| line.at)
    }

    /// Whether these are the lines of `source` with their numbers, perhaps edited or numbered anew.
    pub(crate) fn come_from(&self, source: &str) -> bool {
        let filled = self.lines.iter().filter(|line| !is_blank(line.text));
        let by_number = HashMap::<_, _>::from_iter(filled.map(|line| (line.number, line.text)));
        let texts = HashSet::<&str>::from_iter(by_number.values().copied());
        let (mut in_place, mut anywhere) = (0, HashSet::new());
        for (number, line) in (1..).zip(lines(source)) {
            in_place += usize::from(by_number.get(&number) == Some(&line));
            anywhere.extend(texts.get(line).copied());
        }
        let are_consecutive = self.lines.len() > 1
            && self.lines.windows(2).all(|pair| pair[0].number.checked_add(1) == Some(pair[1].number));
        (in_place > 0 && 2 * in_place >= by_number.len())
            || (are_consecutive && !anywhere.is_empty() && 2 * anywhere.len() >= texts.len())
    }

    /// Whether the numbers are those of the edited file itself.
    pub(crate) fn come_from_own_file(&self) -> bool {
        let is_table = lines(self.old).next().is_some_and(|heading| heading.contains('|'))
            || lines(self.old).any(|line| split_number(line).is_some());
        let old_count = lines(self.old).count();
        let is_an_edit = old_count == lines(self.new).count()
            || (old_count > 0 && self.lines.len() < lines(self.new).count())
            || self.lines.iter().zip(lines(self.old)).any(|(line, old)| line.text == old);
        // Lines that were all changed are like no old line, but each still has the number of its place.
        self.come_from(self.old)
            || (!is_table && is_an_edit && self.lines.iter().all(|line| line.number == line.at))
    }
}
