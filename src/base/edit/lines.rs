//! A file as lines, and the search for a run of lines in it. A search takes linear time, whatever the file repeats.

use std::cell::{Cell, OnceCell};
use std::hash::{BuildHasher, RandomState};

/// Each line costs up to about 100 bytes of memory during an edit.
const MAX_LINES: usize = 1_000_000;
/// How many lines all the searches of one edit may pass over.
const MAX_LINES_SEARCHED: usize = 50_000_000;

/// What a comparison of lines overlooks. Each level also overlooks all that the earlier ones do.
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
    /// Each with its line end.
    pub(super) raw: Vec<&'a str>,
    /// For each tolerance, the index and the hash of every line that counts.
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

    /// A line without its line end.
    pub(super) fn get(&self, index: usize) -> Option<&'a str> {
        self.raw.get(index).map(|line| line.lines().next().unwrap_or_default())
    }

    pub(super) fn is_blank(&self, index: usize) -> bool {
        self.raw.get(index).is_some_and(|line| is_blank(line))
    }

    /// The line end that is in use at a line, since a file may mix them.
    pub(super) fn line_end_near(&self, index: usize) -> &'static str {
        let ended = self.raw.iter().take(index + 1).rev().find(|line| line.ends_with('\n'));
        if ended.is_some_and(|line| line.ends_with("\r\n")) { "\r\n" } else { "\n" }
    }

    /// Counts one pass over the file against the edit's allowance.
    fn charge_search(&self) -> Result<(), String> {
        self.searched.set(self.searched.get() + self.len());
        match self.searched.get() > MAX_LINES_SEARCHED {
            true => Err("is one too many for so large a file; send fewer changes at a time".to_owned()),
            false => Ok(()),
        }
    }

    /// The index of the first line of each place where `wanted` stands, overlapping places included.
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

pub(super) fn is_blank(line: &str) -> bool {
    line.trim_start().is_empty()
}

/// A line with no whitespace but a space wherever two words would otherwise join.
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

/// The Knuth-Morris-Pratt search, which finds overlapping occurrences without going back.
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
