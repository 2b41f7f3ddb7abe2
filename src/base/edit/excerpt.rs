//! Shows the model a few lines of a file, numbered as `read_file` numbers them.

use std::ops::Range;

use super::hunk::Hunk;
use super::lines::{Lines, Tolerance, is_blank};

pub(super) const MAX_SHOWN_LINES: usize = 20;
pub(super) const MAX_LINE_BYTES: usize = 240;
/// Ends a line that is shown only in part.
pub(super) const CUT_MARK: &str = " [...]";
const MAX_LISTED_PLACES: usize = 10;
const MAX_SHOWN_PLACES: usize = 4;
/// The most bytes of the file that the search for similar lines may compare in total. It always makes one pass.
const MAX_COMPARED_BYTES: usize = 16 << 20;
const MAX_COMPARED_LINES: usize = 8;
/// Two lines count as unrelated if they share less than this fraction of their pairs of adjacent characters.
const LEAST_SIMILARITY: f32 = 0.3;

/// Formats the lines in `ranges` as `NUMBER|text`. The ranges hold line indexes from 0, in ascending order.
pub(super) fn numbered(text: &str, ranges: impl Iterator<Item = Range<usize>>) -> String {
    let (mut lines, mut shown, mut next) = (text.lines().enumerate().peekable(), Vec::new(), None);
    for range in ranges {
        while let Some((index, line)) = lines.next_if(|(index, _)| *index < range.end) {
            if index < range.start {
                continue;
            } else if shown.len() >= MAX_SHOWN_LINES {
                return format!("{}\n[It goes on at line {}.]", shown.join("\n"), index + 1);
            } else if next.is_some_and(|next| next != index) {
                shown.push("...".to_owned());
            }
            shown.push(match line.len() > MAX_LINE_BYTES {
                true => format!("{}|{}{CUT_MARK}", index + 1, whole_words(line)),
                false => format!("{}|{line}", index + 1),
            });
            next = Some(index + 1);
        }
    }
    shown.join("\n")
}

/// Shortens a long line at a word boundary. A cut within a word could leave part of an API key, which redaction would
/// not recognise.
fn whole_words(line: &str) -> &str {
    let start = &line[..line.floor_char_boundary(MAX_LINE_BYTES)];
    start.rfind(char::is_whitespace).map_or("", |end| &start[..end])
}

/// Formats line indexes as a phrase such as "at lines 3, 9".
pub(super) fn line_list(indexes: &[usize]) -> String {
    let mut numbers = Vec::from_iter(indexes.iter().take(MAX_LISTED_PLACES).map(|it| (it + 1).to_string()));
    numbers.dedup();
    let more = if indexes.len() > MAX_LISTED_PLACES { " and more" } else { "" };
    format!("at line{} {}{more}", if numbers.len() > 1 { "s" } else { "" }, numbers.join(", "))
}

/// Shows the lines around the start of each of the first few places in `starts`.
pub(super) fn places(text: &str, starts: &[usize]) -> String {
    numbered(text, starts.iter().take(MAX_SHOWN_PLACES).map(|start| start.saturating_sub(1)..start + 2))
}

/// Builds a hint for a hunk whose old lines are not in the file. It shows the most similar lines, and says so if the
/// change seems to have been made already.
pub(super) fn after_miss(file: &Lines<'_>, hunk: &Hunk<'_>) -> String {
    let hunk = hunk.without_numbers().unwrap_or_else(|| hunk.clone());
    let (new, nearest) = (hunk.result(), nearest(file, &hunk.old()));
    match file.find(&new, Tolerance::Indentation).as_deref() {
        Ok([start]) if !new.iter().all(|line| is_blank(line)) => {
            format!(
                "The new text is already at line {}, so the change may have been made. {nearest}",
                start + 1
            )
        }
        _ => nearest,
    }
}

/// Returns a message that shows the run of lines in the file that is most like `wanted`.
pub(super) fn nearest(file: &Lines<'_>, wanted: &[&str]) -> String {
    let mut probes = Vec::from_iter(wanted.iter().map(|line| compared_part(line)).enumerate());
    probes.sort_by_key(|(_, line)| std::cmp::Reverse(line.len()));
    probes.truncate((MAX_COMPARED_BYTES / file.text.len().max(1)).clamp(1, MAX_COMPARED_LINES));
    // When a line of the file resembles a wanted line, it votes for the position that would align the two.
    let mut votes = vec![0.0_f32; file.len() + wanted.len()];
    for (offset, probe) in probes {
        let mut known = vec![false; 1 << 16];
        character_pairs(probe).for_each(|pair| known[pair] = true);
        for (index, line) in file.raw.iter().map(|line| compared_part(line)).enumerate() {
            let shared = character_pairs(line).filter(|pair| known[*pair]).count().min(probe.len());
            let similarity = (2 * shared) as f32 / (probe.len() + line.len()).saturating_sub(2).max(1) as f32;
            if similarity >= LEAST_SIMILARITY {
                votes[index + wanted.len() - offset] += similarity * similarity;
            }
        }
    }
    let best = votes.iter().enumerate().rev().max_by(|one, other| one.1.total_cmp(other.1));
    match best.filter(|(_, votes)| **votes > 0.0) {
        Some((end, _)) => {
            let lines = numbered(file.text, std::iter::once(end.saturating_sub(wanted.len() + 1)..end + 1));
            format!("These are the nearest lines; copy from them, without the numbers:\n{lines}")
        }
        None if file.len() == 0 => "The file is empty.".to_owned(),
        None if file.len() <= MAX_SHOWN_LINES => {
            format!(
                "No line is like it. The file holds:\n{}",
                numbered(file.text, std::iter::once(0..file.len()))
            )
        }
        None => "No line is like it; read the file again, and check the path.".to_owned(),
    }
}

fn compared_part(line: &str) -> &[u8] {
    let line = line.trim().as_bytes();
    &line[..line.len().min(MAX_LINE_BYTES)]
}

fn character_pairs(line: &[u8]) -> impl Iterator<Item = usize> {
    line.windows(2).map(|pair| usize::from(u16::from_be_bytes([pair[0], pair[1]])))
}
