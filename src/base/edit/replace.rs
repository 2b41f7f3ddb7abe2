//! Replaces one text with another. If there is no exact match, it looks for whole lines that differ only in
//! whitespace.

use std::borrow::Cow;

use super::apply::Plan;
use super::hunk::Hunk;
use super::lines::{Lines, Tolerance, is_blank, split_ending};
use super::place::{Misfit, Place};
use super::rewrite::origins;
use super::{BYTE_ORDER_MARK, Summary, excerpt};

/// The most bytes of new text that one replacement may insert in total.
const MAX_GROWTH: usize = 64 << 20;
/// The most exact matches that are counted. The limit exists because each search may compare all of `old_string`
/// again.
const MAX_COUNTED: usize = 100;
/// The most loose matches that are replaced. The limit exists because each one is re-indented from the lines around
/// it.
const MAX_LOOSE_PLACES: usize = 10_000;

/// Replaces `old` with `new`. Unless `all` is set, `old` must occur exactly once.
pub(crate) fn replace(text: &str, old: &str, new: &str, all: bool) -> Result<(String, Summary), String> {
    if old.is_empty() {
        return Err("`old_string` is empty; give the exact text to replace".into());
    } else if old == new {
        return Err("`old_string` and `new_string` are the same, so nothing would change".into());
    }
    let body =
        text.strip_prefix(BYTE_ORDER_MARK).filter(|_| !old.starts_with(BYTE_ORDER_MARK)).unwrap_or(text);
    // A model sees the mark in the output of a command, but a decoded text has none.
    let [old, new] = [old, new].map(|quoted| match old.strip_prefix(BYTE_ORDER_MARK) {
        Some(rest)
            if !rest.trim_start_matches(BYTE_ORDER_MARK).is_empty() && !text.contains(BYTE_ORDER_MARK) =>
        {
            quoted.trim_start_matches(BYTE_ORDER_MARK)
        }
        _ => quoted,
    });
    // Models end their lines with LF even when the file uses CRLF, so the texts are compared with LF.
    let (plain, old, new) = (with_line_feeds(body), with_line_feeds(old), with_line_feeds(new));
    let (edited, summary) = match overlapping_matches(&plain, &old)[..] {
        [] => replace_by_lines(body, &old, &new, all)?,
        [start] if starts_within_indentation(&plain, start, &old) && new.trim_end().contains('\n') => {
            replace_by_lines(body, &old, &new, false)
                .or_else(|_| replace_exactly(body, &plain, &old, &new))?
        }
        ref starts @ [_, _, ..] if !all => {
            let mut counted = (0, 0);
            let lines = starts.iter().map(|start| {
                counted = (*start, counted.1 + line_feeds(&plain[counted.0..*start]));
                counted.1
            });
            return Err(ambiguity_error(body, &Vec::from_iter(lines)));
        }
        _ => replace_exactly(body, &plain, &old, &new)?,
    };
    if edited == body {
        return Err("the file already reads like `new_string` there, so nothing would change".into());
    }
    Ok(([&text[..text.len() - body.len()], &edited].concat(), summary))
}

fn with_line_feeds(text: &str) -> Cow<'_, str> {
    if text.contains("\r\n") { text.replace("\r\n", "\n").into() } else { text.into() }
}

fn line_feeds(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
}

/// Returns the offsets of the first `MAX_COUNTED` occurrences of `old`. They may overlap: "aa" occurs twice in "aaa".
fn overlapping_matches(text: &str, old: &str) -> Vec<usize> {
    let finder = memchr::memmem::Finder::new(old);
    let from = |offset: usize| finder.find(&text.as_bytes()[offset..]).map(|found| offset + found);
    std::iter::successors(from(0), |last| from(last + 1)).take(MAX_COUNTED).collect()
}

/// Whether the match covers whole lines except for part of the first line's indentation. An exact replacement would
/// then leave the following new lines indented too little.
fn starts_within_indentation(text: &str, start: usize, old: &str) -> bool {
    let before = text[..start].rsplit('\n').next().unwrap_or_default();
    let ends_line = old.ends_with('\n') || text[start + old.len()..].lines().next().is_none_or(is_blank);
    old.starts_with([' ', '\t']) && !before.is_empty() && is_blank(before) && ends_line
}

/// Replaces every exact occurrence of `old`, and keeps the file's line endings. `plain` is `text` with CRLF turned
/// into LF.
fn replace_exactly(text: &str, plain: &str, old: &str, new: &str) -> Result<(String, Summary), String> {
    let count = plain.matches(old).count();
    if count.saturating_mul(new.len()) > MAX_GROWTH {
        return Err(too_much_growth(count));
    }
    let (mut returns, mut passed) = (text.match_indices("\r\n").map(|(at, _)| at).peekable(), 0);
    let mut in_text = |offset: usize| {
        while returns.next_if(|at| *at < offset + passed).is_some() {
            passed += 1;
        }
        offset + passed
    };
    let mut line_ends = text.match_indices('\n').map(|(at, _)| at).peekable();
    let (old_lines, new_lines) = (Vec::from_iter(old.split('\n')), Vec::from_iter(new.split('\n')));
    let origins = origins(&old_lines, &new_lines);
    let (mut edited, mut done, mut endings) = (String::with_capacity(text.len()), 0, Vec::new());
    let (mut summary, mut line) = (Summary { count, ..Summary::default() }, 0);
    // This stands only for a text with no LF at all, whose lines may end in CR alone.
    let mut last_ending = if text.contains('\r') { "\r" } else { "\n" };
    for (offset, _) in plain.match_indices(old) {
        let (start, end) = (in_text(offset), in_text(offset + old.len()));
        // Collect the ending of each line that the match touches. A last line with none counts as the one before it.
        endings.clear();
        while let Some(at) = line_ends.peek().copied() {
            last_ending = split_ending(&text[..=at]).1;
            endings.extend((at >= start).then_some(last_ending));
            if at >= end {
                break;
            }
            line_ends.next();
        }
        edited.push_str(&text[done..start]);
        for (index, (piece, origin)) in new_lines.iter().zip(&origins).enumerate() {
            edited.push_str(piece);
            if index + 1 < new_lines.len() {
                // After a match of whole lines comes a line that the edit does not touch.
                let own = origin.index.min(old_lines.len() - 1 - usize::from(old.ends_with('\n')));
                edited.push_str(endings.get(own).unwrap_or(&last_ending));
            }
        }
        line += line_feeds(&text[done..start]);
        summary
            .add_changed(line..line + new_lines.len() - usize::from(new.is_empty() || new.ends_with('\n')));
        (line, done) = (line + new_lines.len() - 1, end);
    }
    edited.push_str(&text[done..]);
    Ok((edited, summary))
}

/// Replaces `old` as whole lines, allowing for differences in whitespace.
fn replace_by_lines(text: &str, old: &str, new: &str, all: bool) -> Result<(String, Summary), String> {
    let file = Lines::of(text).map_err(|cause| format!("`old_string` was not found, and {cause}"))?;
    let hunk = Hunk::between(&Vec::from_iter(old.lines()), &Vec::from_iter(new.lines()));
    let mut plan = Plan::new(&file);
    let planned = if is_blank(old) {
        Err(Misfit::Absent)
    } else if all {
        add_everywhere(&mut plan, &file, &hunk, new.len()).or_else(|misfit| {
            match (misfit, hunk.without_numbers()) {
                (Misfit::Absent, Some(bare)) => add_everywhere(&mut plan, &file, &bare, new.len()),
                (misfit, _) => Err(misfit),
            }
        })
    } else {
        plan.add(&hunk)
    };
    planned.map_err(|misfit| match misfit {
        Misfit::Absent => format!("`old_string` was not found. {}", excerpt::after_miss(&file, &hunk)),
        Misfit::Several(starts) => ambiguity_error(text, &starts),
        Misfit::Other(cause) => format!("`old_string` {cause}"),
    })?;
    plan.finish()
}

/// Plans the hunk at every place where it matches loosely, skipping places that overlap an earlier one.
fn add_everywhere(
    plan: &mut Plan<'_>,
    file: &Lines<'_>,
    hunk: &Hunk<'_>,
    bytes: usize,
) -> Result<(), Misfit> {
    let tolerance = Tolerance::InnerSpacing;
    let (starts, mut free_from) = (file.find(&hunk.old(), tolerance)?, 0);
    if starts.is_empty() {
        return Err(Misfit::Absent);
    } else if starts.len() > MAX_LOOSE_PLACES {
        return Err(format!(
            "fits in {} places, but only loosely; copy its whitespace exactly",
            starts.len()
        )
        .into());
    } else if starts.len().saturating_mul(bytes) > MAX_GROWTH {
        return Err(format!("fits too often: {}", too_much_growth(starts.len())).into());
    }
    for start in starts {
        if start >= free_from {
            free_from = plan.add_at(hunk, Place { start, tolerance })?;
        }
    }
    Ok(())
}

fn too_much_growth(count: usize) -> String {
    format!("{count} replacements would add over {} MiB; replace less", MAX_GROWTH >> 20)
}

fn ambiguity_error(text: &str, lines: &[usize]) -> String {
    format!(
        "`old_string` occurs {}{} times, {}. Add the lines around the one you mean, or set `replace_all`:\n{}",
        if lines.len() == MAX_COUNTED { "at least " } else { "" },
        lines.len(),
        excerpt::line_list(lines),
        excerpt::places(text, lines)
    )
}
