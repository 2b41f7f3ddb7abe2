//! Applies the hunks of a patch to a text.

use std::ops::Range;

use super::hunk::{Hunk, Role};
use super::lines::{Lines, Tolerance, is_blank, split_ending};
use super::place::{self, Misfit, Place, Progress};
use super::{BYTE_ORDER_MARK, Summary, excerpt, indent};

/// A range of lines in the file, and the lines that replace it.
struct Splice {
    old: Range<usize>,
    new: Vec<String>,
    final_newline: Option<bool>,
}

/// The changes to one file. All of them are collected and checked before any is made.
pub(super) struct Plan<'a> {
    file: &'a Lines<'a>,
    splices: Vec<Splice>,
    progress: Progress,
    summary: Summary,
}

/// Returns the edited text and a summary. If any hunk does not fit, none is applied, and the error tells the model
/// why.
pub(crate) fn apply_hunks(text: &str, hunks: &[Hunk<'_>]) -> Result<(String, Summary), String> {
    let body = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    let file = Lines::of(body)?;
    let mut plan = Plan::new(&file);
    for (number, hunk) in (1..).zip(hunks) {
        plan.add(hunk).map_err(|misfit| match misfit {
            Misfit::Absent => {
                format!("change {number} does not match the file. {}", excerpt::after_miss(&file, hunk))
            }
            Misfit::Several(starts) => format!(
                "change {number} fits in several places, {}. Add unchanged lines around it that tell them apart:\n{}",
                excerpt::line_list(&starts),
                excerpt::places(body, &starts)
            ),
            Misfit::Other(cause) => format!("change {number} {cause}"),
        })?;
    }
    let (edited, summary) = plan.finish()?;
    Ok(([&text[..text.len() - body.len()], &edited].concat(), summary))
}

impl<'a> Plan<'a> {
    pub(super) fn new(file: &'a Lines<'a>) -> Self {
        Self { file, splices: Vec::new(), progress: Progress::default(), summary: Summary::default() }
    }

    /// Finds the one place where the hunk fits, and plans its changes there. If it fits nowhere, this tries again
    /// without any line numbers that the model copied from `read_file`.
    pub(super) fn add(&mut self, hunk: &Hunk<'_>) -> Result<(), Misfit> {
        match place::locate(self.file, hunk, self.progress) {
            Ok(place) => self.add_at(hunk, place).map(drop),
            Err(Misfit::Absent) => {
                let bare = hunk.without_numbers().ok_or(Misfit::Absent)?;
                self.add_at(&bare, place::locate(self.file, &bare, self.progress)?).map(drop)
            }
            Err(misfit) => Err(misfit),
        }
    }

    /// Plans the hunk's changes at `place`, and returns the index of the first line after the hunk.
    pub(super) fn add_at(&mut self, hunk: &Hunk<'_>, place: Place) -> Result<usize, Misfit> {
        let (file, mut next) = (self.file, place.start);
        let mut indexes = Vec::with_capacity(hunk.lines.len());
        // Match each old line of the hunk to a line of the file. Either may have blank lines that the other lacks.
        for line in &hunk.lines {
            let is_old = line.role != Role::Added;
            while is_old && !is_blank(line.text) && file.is_blank(next) {
                next += 1;
            }
            let is_there = is_old && next < file.len() && is_blank(line.text) == file.is_blank(next);
            indexes.push(is_there.then_some(next));
            next += usize::from(is_there);
        }
        let real = indexes.iter().map(|index| index.and_then(|index| file.get(index)));
        let matched = Vec::from_iter(hunk.lines.iter().copied().zip(real));
        let added = indent::fit(file, place.start, &matched).ok_or_else(|| {
            let lines = excerpt::numbered(file.text, std::iter::once(place.start..next));
            format!("is nested differently from the file. Copy the indentation of these lines:\n{lines}")
        })?;

        let (mut added, mut at, mut open) = (added.into_iter(), place.start, None::<Splice>);
        let empty_at = |at| Splice { old: at..at, new: Vec::new(), final_newline: hunk.final_newline };
        for (line, index) in hunk.lines.iter().zip(indexes) {
            match (line.role, index) {
                (Role::Added, _) => open.get_or_insert_with(|| empty_at(at)).new.extend(added.next()),
                (Role::Removed, Some(index)) => {
                    open.get_or_insert_with(|| empty_at(index)).old.end = index + 1
                }
                (Role::Kept, Some(_)) => self.splices.extend(open.take()),
                (_, None) => {}
            }
            at = index.map_or(at, |index| index + 1);
        }
        self.splices.extend(open);
        self.progress.changed_until = self.splices.last().map_or(0, |splice| splice.old.end);
        self.progress.numbers_are_off |= hunk.stated_start.is_some_and(|stated| stated != place.start);
        self.summary.was_loose |= place.tolerance > Tolerance::Nothing;
        self.summary.count += 1;
        Ok(next)
    }

    /// Makes the planned changes and returns the edited text. It fails if two of them overlap.
    pub(super) fn finish(mut self) -> Result<(String, Summary), String> {
        let file = self.file;
        self.splices.sort_by_key(|splice| (splice.old.start, splice.old.end));
        let (mut text, mut done, mut written) = (String::with_capacity(file.text.len()), 0, 0);
        for Splice { old, new, final_newline } in self.splices {
            if old.start < done {
                return Err(format!("two changes both alter line {}; make them one", old.start + 1));
            }
            text.extend(file.raw[done..old.start].iter().copied());
            let line_end = file.line_end_near(old.start);
            if !(new.is_empty() || text.is_empty() || text.ends_with('\n')) {
                text.push_str(line_end);
            }
            text.extend(new.iter().flat_map(|line| [line, line_end]));
            let has_final_newline = final_newline.unwrap_or(file.len() == 0 || file.text.ends_with('\n'));
            if old.end == file.len() && !has_final_newline {
                // Without its ending, an empty line that the change has kept would be gone.
                let open = split_ending(&text).0;
                let length = if new.is_empty() && open.ends_with('\n') { text.len() } else { open.len() };
                text.truncate(length);
            }
            let first = written + old.start - done;
            (done, written) = (old.end, first + new.len());
            self.summary.add_changed(first..written);
        }
        text.extend(file.raw[done..].iter().copied());
        Ok((text, self.summary))
    }
}
