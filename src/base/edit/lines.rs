//! Splits a file into lines and searches it for a run of lines. A search takes linear time, even in a repetitive
//! file.

use std::cell::{Cell, OnceCell};
use std::hash::{BuildHasher, RandomState};

/// The most lines that a file may have. Each line takes up to about 100 bytes of memory during an edit.
pub(super) const MAX_LINES: usize = 1_000_000;
/// The most lines that all the searches of one edit may scan together.
const MAX_LINES_SEARCHED: usize = 50_000_000;

/// The differences that a comparison of lines ignores. Each level also ignores everything that the earlier levels do.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Tolerance {
    Nothing,
    TrailingBlanks,
    Indentation,
    InnerSpacing,
    BlankLines,
}

impl Tolerance {
    pub(super) const ALL: [Self; 5] =
        [Self::Nothing, Self::TrailingBlanks, Self::Indentation, Self::InnerSpacing, Self::BlankLines];
}

pub(super) struct Lines<'a> {
    pub(super) text: &'a str,
    /// The lines of `text`, each with its line ending.
    pub(super) raw: Vec<&'a str>,
    /// For each tolerance, the index and the hash of every line that it compares. They are computed on first use.
    hashes: [OnceCell<Vec<(usize, u64)>>; 5],
    hasher: RandomState,
    searched: Cell<usize>,
}

impl<'a> Lines<'a> {
    pub(super) fn of(text: &'a str) -> Result<Self, String> {
        let raw: Vec<_> = text.split_inclusive('\n').take(MAX_LINES + 1).collect();
        if raw.len() > MAX_LINES {
            return Err(format!(
                "the file has over {MAX_LINES} lines, so only an exact `old_string` can edit it"
            ));
        }
        Ok(Self { text, raw, hashes: Default::default(), hasher: RandomState::new(), searched: Cell::new(0) })
    }

    pub(super) fn len(&self) -> usize {
        self.raw.len()
    }

    /// Returns a line without its line ending.
    pub(super) fn get(&self, index: usize) -> Option<&'a str> {
        self.raw.get(index).map(|line| line.lines().next().unwrap_or_default())
    }

    pub(super) fn is_blank(&self, index: usize) -> bool {
        self.raw.get(index).is_some_and(|line| is_blank(line))
    }

    /// Returns the line ending that is used at or just before a line. One file may mix LF and CRLF.
    pub(super) fn line_end_near(&self, index: usize) -> &'static str {
        let ended = self.raw.iter().take(index + 1).rev().find(|line| line.ends_with('\n'));
        if ended.is_some_and(|line| line.ends_with("\r\n")) { "\r\n" } else { "\n" }
    }

    /// Counts one scan of the file towards `MAX_LINES_SEARCHED`. The error continues a sentence about the change.
    fn charge_search(&self) -> Result<(), String> {
        self.searched.set(self.searched.get() + self.len());
        if self.searched.get() > MAX_LINES_SEARCHED {
            return Err(
                "exceeds the search limit for a file this large; send fewer changes at a time".to_owned()
            );
        }
        Ok(())
    }

    /// Returns the index of the first line of each occurrence of `wanted`, including occurrences that overlap.
    pub(super) fn find(&self, wanted: &[&str], tolerance: Tolerance) -> Result<Vec<usize>, String> {
        self.charge_search()?;
        let own = self.hashes[tolerance as usize]
            .get_or_init(|| self.hash((0..self.len()).filter_map(|index| self.get(index)), tolerance));
        let wanted = Vec::from_iter(self.hash(wanted.iter().copied(), tolerance).into_iter().map(|it| it.1));
        let starts = occurrences(own.iter().map(|(_, hash)| *hash), &wanted);
        Ok(starts.into_iter().map(|start| own[start].0).collect())
    }

    fn hash<'b>(&self, lines: impl Iterator<Item = &'b str>, tolerance: Tolerance) -> Vec<(usize, u64)> {
        let hash = |line: &str| match tolerance {
            Tolerance::Nothing => self.hasher.hash_one(line),
            Tolerance::TrailingBlanks => self.hasher.hash_one(line.trim_end()),
            Tolerance::Indentation => self.hasher.hash_one(line.trim()),
            Tolerance::InnerSpacing | Tolerance::BlankLines => self.hasher.hash_one(squeezed(line)),
        };
        let counts = |(_, line): &(usize, &str)| tolerance != Tolerance::BlankLines || !is_blank(line);
        lines.enumerate().filter(counts).map(|(index, line)| (index, hash(line))).collect()
    }
}

/// Splits a line into its text and its ending, which is empty if it has none.
pub(super) fn split_ending(line: &str) -> (&str, &str) {
    line.split_at(line.strip_suffix("\r\n").or(line.strip_suffix('\n')).unwrap_or(line).len())
}

pub(super) fn is_blank(line: &str) -> bool {
    line.trim_start().is_empty()
}

/// Removes all whitespace from a line, except for one space between two words that would otherwise join.
pub(super) fn squeezed(line: &str) -> String {
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut joined = String::with_capacity(line.len());
    for piece in line.split_whitespace() {
        if joined.ends_with(in_word) && piece.starts_with(in_word) {
            joined.push(' ');
        }
        joined.push_str(piece);
    }
    joined
}

/// Finds every occurrence of `wanted`, including overlapping ones, in one pass. This is the Knuth-Morris-Pratt
/// search.
fn occurrences(items: impl Iterator<Item = u64>, wanted: &[u64]) -> Vec<usize> {
    if wanted.is_empty() {
        return Vec::new();
    }
    let advance = |fallback: &[usize], mut matched: usize, item: u64| {
        while matched > 0 && wanted.get(matched) != Some(&item) {
            matched = fallback[matched - 1];
        }
        matched + usize::from(wanted[matched] == item)
    };
    let mut fallback = vec![0];
    for (index, item) in wanted.iter().enumerate().skip(1) {
        fallback.push(advance(&fallback, fallback[index - 1], *item));
    }
    let (mut starts, mut matched) = (Vec::new(), 0);
    for (index, item) in items.enumerate() {
        matched = advance(&fallback, matched, item);
        if matched == wanted.len() {
            starts.push(index + 1 - matched);
        }
    }
    starts
}
