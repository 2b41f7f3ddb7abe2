//! Re-indents the added lines of a hunk that was written with different indentation from the file.

use std::collections::BTreeMap;

use super::hunk::{Line, Role};
use super::lines::{Lines, is_blank};

const TAB_COLUMNS: usize = 4;
/// How many lines on each side of a change are sampled to learn how the file is indented.
const SAMPLE_LINES: usize = 200;

pub(super) fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t', '\u{a0}']).len()]
}

pub(super) fn columns(indentation: &str) -> usize {
    indentation.chars().map(|c| if c == '\t' { TAB_COLUMNS } else { 1 }).sum()
}

/// Maps each indentation in the hunk, in columns, to the indentation that the file has on the same lines. The value
/// is `None` if those lines of the file disagree.
type Table<'a> = BTreeMap<usize, Option<&'a str>>;

/// A line of the hunk, and the line of the file that it matched, if any.
pub(super) type Matched<'a> = (Line<'a>, Option<&'a str>);

/// Returns each added line with the file's indentation, in order. It returns `None` if the depth of one of them
/// cannot be worked out.
pub(super) fn fit(file: &Lines<'_>, start: usize, lines: &[Matched<'_>]) -> Option<Vec<String>> {
    let is_added = |(line, _): &&Matched<'_>| line.role == Role::Added;
    let whole = table(lines);
    if pairs(lines).all(|(written, real)| written == real) || has_real_indentation(lines, &whole) {
        return Some(lines.iter().filter(is_added).map(|(line, _)| line.text.to_owned()).collect());
    }
    let (scale, mut fitted) = (Scale::of(file, start, lines), Vec::new());
    for run in lines.split(|(line, _)| line.role == Role::Kept) {
        let (local, removed) = (table(run), Vec::from_iter(pairs(run)));
        let added = Vec::from_iter(run.iter().filter(is_added).map(|(line, _)| line.text));
        let is_one_for_one = added.iter().filter(|text| !is_blank(text)).count() == removed.len();
        let mut replaced = removed.iter().filter(|_| is_one_for_one);
        for text in added {
            if is_blank(text) {
                fitted.push(String::new());
                continue;
            }
            let own = indentation(text);
            let real = match replaced.next() {
                Some((written, real)) if *written == own => (*real).to_owned(),
                _ => match local.get(&columns(own)) {
                    Some(Some(real)) => (*real).to_owned(),
                    _ => scale.convert(columns(own), &whole)?,
                },
            };
            fitted.push(real + &text[own.len()..]);
        }
    }
    Some(fitted)
}

/// Gives two indentations for each old line that is not blank: the hunk's, and then the file's.
fn pairs<'a>(lines: &[Matched<'a>]) -> impl Iterator<Item = (&'a str, &'a str)> {
    let filled = lines.iter().filter(|(line, _)| !is_blank(line.text));
    filled.filter_map(|(line, real)| Some((indentation(line.text), indentation((*real)?))))
}

fn table<'a>(lines: &[Matched<'a>]) -> Table<'a> {
    let mut table = Table::new();
    for (written, real) in pairs(lines) {
        let known = table.entry(columns(written)).or_insert(Some(real));
        *known = known.filter(|known| *known == real);
    }
    table
}

/// Whether the added lines already have the file's indentation although the old lines do not. The sign is that the
/// first added line is indented exactly like the file's line that it replaces.
fn has_real_indentation(lines: &[Matched<'_>], table: &Table<'_>) -> bool {
    let first = |role| lines.iter().position(|(line, _)| line.role == role && !is_blank(line.text));
    let (Some(removed), Some(added)) = (first(Role::Removed), first(Role::Added)) else { return false };
    let ((old, real), (new, _)) = (lines[removed], lines[added]);
    removed < added
        && old.text.trim() != new.text.trim()
        && real.map(indentation) == Some(indentation(new.text))
        && !table.contains_key(&columns(indentation(new.text)))
}

/// How wide one level of indentation is in the hunk and in the file, in columns.
struct Scale {
    written: usize,
    real: usize,
    uses_tabs: bool,
}

impl Scale {
    fn of(file: &Lines<'_>, start: usize, lines: &[Matched<'_>]) -> Self {
        let near = file.raw.iter().skip(start.saturating_sub(SAMPLE_LINES)).take(2 * SAMPLE_LINES);
        let near = Vec::from_iter(near.filter(|line| !is_blank(line)).map(|line| indentation(line)));
        let written = lines.iter().filter(|(line, _)| !is_blank(line.text));
        let written = Vec::from_iter(written.map(|(line, _)| indentation(line.text)));
        let mut samples = pairs(lines).map(|(_, real)| real).chain(near.iter().chain(&written).copied());
        let uses_tabs = samples.find(|it| !it.is_empty()).is_some_and(|it| it.starts_with('\t'));

        let shifts = pairs(lines).map(|(written, real)| columns(real).wrapping_sub(columns(written)));
        let is_only_shifted =
            table(lines).len() > 1 && Vec::from_iter(shifts).windows(2).all(|it| it[0] == it[1]);
        let real = if uses_tabs { Some(TAB_COLUMNS) } else { usual_step(&near) };
        // A step of any other width is more likely to be a continuation line that is aligned with a bracket.
        let written = usual_step(&written).filter(|step| matches!(step, 2 | 4) || (uses_tabs && *step == 8));
        let (written, real) = written.zip(real).filter(|_| !is_only_shifted).unwrap_or((1, 1));
        Self { written, real, uses_tabs }
    }

    /// Converts a depth in the hunk, in columns, to an indentation in the file. It measures from the nearest depth in
    /// `table`.
    fn convert(&self, depth: usize, table: &Table<'_>) -> Option<String> {
        let (known, real) = table.range(..=depth).next_back().or_else(|| table.first_key_value())?;
        let (real, distance) = ((*real)?, depth.abs_diff(*known));
        let distance = distance / self.written * self.real + distance % self.written;
        let total = match depth.cmp(known) {
            std::cmp::Ordering::Equal => return Some(real.to_owned()),
            std::cmp::Ordering::Greater => columns(real) + distance,
            std::cmp::Ordering::Less => columns(real).saturating_sub(distance),
        };
        Some(match self.uses_tabs {
            true => "\t".repeat(total / TAB_COLUMNS) + &" ".repeat(total % TAB_COLUMNS),
            false => " ".repeat(total),
        })
    }
}

/// Returns the most common difference in depth between neighbouring lines, in columns. The smallest wins a tie.
fn usual_step(indentations: &[&str]) -> Option<usize> {
    let steps = Vec::from_iter(indentations.windows(2).map(|it| columns(it[0]).abs_diff(columns(it[1]))));
    let counted = (2..=8).rev().map(|step| (step, steps.iter().filter(|it| **it == step).count()));
    counted.filter(|(_, count)| *count > 0).max_by_key(|(_, count)| *count).map(|(step, _)| step)
}
