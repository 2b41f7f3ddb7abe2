//! Replaces a whole text, and keeps what a model cannot see in it: the line endings, and whether the last line has one.

use std::collections::{HashMap, VecDeque};

use super::Summary;
use super::hunk::{Hunk, MAX_COMPARED_LINES, Role};
use super::lines::{MAX_LINES, split_ending};

/// Where a new line stands among the old ones.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    /// The index of the same old line, or else of the one that it replaces or comes before.
    pub(super) index: usize,
    is_kept: bool,
}

/// Returns the origin of each new line.
pub(super) fn origins(old: &[&str], new: &[&str]) -> Vec<Origin> {
    let kept = |index| Origin { index, is_kept: true };
    let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let end =
        old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(old, new)| old == new).count();
    let (old_middle, new_middle) = (&old[start..old.len() - end], &new[start..new.len() - end]);
    let mut same = Vec::with_capacity(new_middle.len());
    if old_middle.len().max(new_middle.len()) <= MAX_COMPARED_LINES {
        let mut next = start;
        for line in Hunk::between(old_middle, new_middle).lines {
            if line.role != Role::Removed {
                same.push((line.role == Role::Kept).then_some(next));
            }
            next += usize::from(line.role != Role::Added);
        }
    } else {
        // A true comparison would take too long, so equal lines are paired in their order.
        let mut places =
            HashMap::<&str, VecDeque<usize>>::from_iter(new_middle.iter().map(|it| (*it, VecDeque::new())));
        for (index, line) in (start..).zip(old_middle) {
            places.entry(*line).and_modify(|places| places.push_back(index));
        }
        same.extend(new_middle.iter().map(|line| places.get_mut(line).and_then(VecDeque::pop_front)));
    }
    let (mut origins, mut next) = (Vec::from_iter((0..start).map(kept)), start);
    for index in same {
        next = index.map_or(next, |index| index + 1);
        origins.push(
            index.map_or(Origin { index: next.min(old.len().saturating_sub(1)), is_kept: false }, kept),
        );
    }
    origins.extend((old.len() - end..old.len()).map(kept));
    origins
}

/// Returns `new` with the line endings of `old`. A line that the model has ended with CRLF keeps that.
pub(crate) fn rewrite(old: &str, new: &str) -> (String, Summary) {
    let (old_lines, old_endings): (Vec<_>, Vec<_>) =
        old.split_inclusive('\n').take(MAX_LINES).map(split_ending).unzip();
    let (new_lines, new_endings): (Vec<_>, Vec<_>) = new.split_inclusive('\n').map(split_ending).unzip();
    let origins = origins(&old_lines, &new_lines);
    let last_ending = old_endings.iter().rev().copied().find(|ending| !ending.is_empty());
    let usual = last_ending.unwrap_or(if old.contains('\r') { "\r" } else { "\n" });
    // A text that shares no line with the old one is a new file under the old name, and ends as the model wrote it.
    let stays_open = !old.ends_with('\n') && origins.iter().any(|origin| origin.is_kept);

    let (mut text, mut summary, mut expected) = (String::with_capacity(new.len()), Summary::default(), 0);
    for (at, ((line, ending), origin)) in new_lines.iter().zip(new_endings).zip(origins).enumerate() {
        let own = old_endings.get(origin.index).copied().filter(|ending| !ending.is_empty()).unwrap_or(usual);
        let ending = match ending {
            _ if stays_open && at + 1 == new_lines.len() && !line.is_empty() => "",
            "" if origin.is_kept && origin.index + 1 == old_lines.len() && old.ends_with('\n') => own,
            "\n" => own,
            written => written,
        };
        text.extend([*line, ending]);
        if !origin.is_kept || origin.index != expected {
            summary.add_changed(at..at + usize::from(!origin.is_kept));
        }
        expected = if origin.is_kept { origin.index + 1 } else { usize::MAX };
    }
    if expected < old_lines.len() {
        summary.add_changed(new_lines.len()..new_lines.len());
    }
    (text, summary)
}
