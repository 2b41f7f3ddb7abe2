//! Decides where in a file a hunk belongs. It is an error if two places fit equally well.

use std::ops::Range;

use super::excerpt;
use super::hunk::Hunk;
use super::indent::{columns, indentation};
use super::lines::{Lines, Tolerance, is_blank, squeezed};
use crate::base::text::one_line;

/// The most lines that one anchor may match. The limit exists because each match costs a scan of its block.
const MAX_ANCHOR_PLACES: usize = 100;

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) start: usize,
    pub(super) tolerance: Tolerance,
}

/// Why a hunk cannot be placed.
pub(super) enum Misfit {
    /// The hunk's old lines are not in the file.
    Absent,
    /// The hunk fits in several places. This holds the index of the first line of each.
    Several(Vec<usize>),
    /// Any other cause. The text continues a sentence whose subject is the change.
    Other(String),
}

impl From<String> for Misfit {
    fn from(cause: String) -> Self {
        Self::Other(cause)
    }
}

/// What was learned from a file's earlier hunks that helps to place the next one.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    /// The index of the first line after those that the previous hunk changed.
    pub(super) changed_until: usize,
    /// Whether an earlier hunk gave a wrong line number, so that later numbers are not trusted.
    pub(super) numbers_are_off: bool,
}

/// Finds the one place where the hunk fits, trying the strictest comparison first.
pub(super) fn locate(file: &Lines<'_>, hunk: &Hunk<'_>, progress: Progress) -> Result<Place, Misfit> {
    let (old, anchors) = (hunk.old(), find_anchors(file, &hunk.anchors)?);
    if old.is_empty() {
        let start = insertion_point(file, hunk, &anchors, progress)?;
        return Ok(Place { start, tolerance: Tolerance::Nothing });
    }
    // Search the anchor's own block first, because a loose match there is better than an exact match further down.
    let blocks = Vec::from_iter(anchors.iter().map(|anchor| block(file, *anchor)));
    let below = anchors.first().copied().unwrap_or(0)..file.len();
    for scope in [&blocks[..], std::slice::from_ref(&below)].into_iter().filter(|scope| !scope.is_empty()) {
        for tolerance in Tolerance::ALL {
            let mut starts = file.find(&old, tolerance)?;
            starts.retain(|start| scope.iter().any(|lines| lines.contains(start)));
            match narrow(file, hunk, starts, progress)[..] {
                [] => {}
                [start] if tolerance == Tolerance::BlankLines => {
                    let leading = old.iter().take_while(|line| is_blank(line)).count();
                    let blanks = (0..start).rev().take(leading).take_while(|index| file.is_blank(*index));
                    return Ok(Place { start: blanks.last().unwrap_or(start), tolerance });
                }
                [start] => return Ok(Place { start, tolerance }),
                ref several => return Err(Misfit::Several(several.to_vec())),
            }
        }
    }
    Err(Misfit::Absent)
}

/// Narrows down several matches by the patch's other hints, such as its line numbers, heading and order of hunks.
fn narrow(file: &Lines<'_>, hunk: &Hunk<'_>, mut starts: Vec<usize>, progress: Progress) -> Vec<usize> {
    if starts.len() < 2 {
        return starts;
    }
    let mut prefer = |agrees: &dyn Fn(usize) -> bool| {
        if starts.iter().any(|start| agrees(*start)) {
            starts.retain(|start| agrees(*start));
        }
    };
    prefer(&|start| !progress.numbers_are_off && hunk.stated_start == Some(start));
    prefer(&|start| start >= progress.changed_until);
    let length = hunk.old().len();
    prefer(&|start| hunk.final_newline.is_some() && start + length == file.len());
    if !hunk.heading.is_empty()
        && let Ok([heading]) = find_anchors(file, &[hunk.heading]).as_deref()
    {
        let block = block(file, *heading);
        prefer(&|start| block.contains(&start));
    }
    prefer(&|start| hunk.at_end && start + length == file.len());
    starts
}

/// Returns the line index at which to insert a hunk that has no old lines.
fn insertion_point(
    file: &Lines<'_>,
    hunk: &Hunk<'_>,
    anchors: &[usize],
    progress: Progress,
) -> Result<usize, Misfit> {
    match (anchors, hunk.stated_start) {
        ([anchor], _) => Ok(anchor + 1),
        ([_, _, ..], _) => Err(Misfit::Several(anchors.to_vec())),
        (_, Some(start)) if start <= file.len() && !progress.numbers_are_off => Ok(start),
        _ if hunk.at_end || file.len() == 0 => Ok(file.len()),
        _ => Err("does not say where its lines go; add an unchanged line above or below them"
            .to_owned()
            .into()),
    }
}

/// Returns the indexes of the lines that match the innermost anchor. Each anchor is searched for below the previous
/// one.
fn find_anchors(file: &Lines<'_>, anchors: &[&str]) -> Result<Vec<usize>, Misfit> {
    let mut found: Vec<usize> = Vec::new();
    for anchor in anchors {
        let (blocks, top) = (Vec::from_iter(found.iter().map(|outer| block(file, *outer))), found.first());
        let top = top.map_or(0, |outer| outer + 1);
        let mut places = file.find(&[anchor], Tolerance::InnerSpacing)?;
        places.retain(|index| *index >= top);
        if places.is_empty() {
            let part = squeezed(anchor);
            places.extend((top..file.len()).filter(|index| squeezed(file.raw[*index]).contains(&part)));
        }
        let is_inside = |index: &usize| blocks.iter().any(|block| block.contains(index));
        if places.iter().any(is_inside) {
            places.retain(is_inside);
        }
        if places.is_empty() {
            let (nearest, anchor) = (excerpt::nearest(file, &[anchor]), one_line(anchor, 120));
            return Err(format!("has the anchor `{anchor}`, which was not found. {nearest}").into());
        } else if places.len() > MAX_ANCHOR_PLACES {
            return Err(Misfit::Several(places));
        }
        found = places;
    }
    Ok(found)
}

/// Returns the block that starts at `head`: that line, the lines indented under it, and the brackets around them.
fn block(file: &Lines<'_>, head: usize) -> Range<usize> {
    let depth = columns(indentation(file.raw[head]));
    for (index, line) in file.raw.iter().enumerate().skip(head + 1) {
        if is_blank(line) || columns(indentation(line)) > depth || line.trim_start().starts_with(['{', ')']) {
            continue;
        }
        return head..index + usize::from(line.trim_start().starts_with(['}', ']']));
    }
    head..file.len()
}
