//! Lays out a Markdown table within a given width.

use pulldown_cmark::Alignment;

use super::Line;
use crate::common::output::DIM;

const GAP: usize = 2;
/// A table whose columns would have to be narrower than this is shown as one list of cells for each row.
const MIN_COLUMN_WIDTH: usize = 10;

pub struct Table {
    alignments: Vec<Alignment>,
    /// The cells, row by row. The parser gives every row as many cells as there are columns.
    cells: Vec<Line>,
}

impl Table {
    pub fn new(alignments: Vec<Alignment>) -> Self {
        Self { alignments, cells: Vec::new() }
    }

    pub fn push(&mut self, cell: Line) {
        self.cells.push(cell);
    }

    pub fn lines(&self, width: usize) -> Vec<Line> {
        let rows = Vec::from_iter(self.cells.chunks(self.alignments.len().max(1)));
        let Some((head, body)) = rows.split_first() else { return Vec::new() };
        let Some(widths) = self.column_widths(width) else { return as_lists(head, body, width) };
        let rule = Vec::from_iter(widths.iter().map(|width| Line::new(DIM, &"─".repeat(*width))));
        let rows = [*head, &rule[..]].into_iter().chain(body.iter().copied());
        rows.flat_map(|row| self.row(row, &widths)).collect()
    }

    /// Narrows the widest columns until the table fits. Returns `None` if it cannot fit.
    fn column_widths(&self, width: usize) -> Option<Vec<usize>> {
        let count = self.alignments.len();
        let widest = |column| self.cells.iter().skip(column).step_by(count).map(Line::width).max();
        let wanted = Vec::from_iter((0..count).map(|column| widest(column).unwrap_or_default()));
        let room = width.checked_sub(GAP * count.saturating_sub(1))?;
        let limited = |limit: usize| wanted.iter().map(move |wanted| limit.min(*wanted));
        let limit = (MIN_COLUMN_WIDTH..=room).rev().find(|limit| limited(*limit).sum::<usize>() <= room)?;
        Some(limited(limit).collect())
    }

    fn row(&self, cells: &[Line], widths: &[usize]) -> Vec<Line> {
        let cells = Vec::from_iter(cells.iter().zip(widths).map(|(cell, width)| cell.wrap(*width)));
        let line = |index: usize| {
            let (mut line, mut start) = (Line::default(), 0);
            for ((cell, width), alignment) in cells.iter().zip(widths).zip(&self.alignments) {
                if let Some(text) = cell.get(index) {
                    let spare = width.saturating_sub(text.width());
                    let shift = match alignment {
                        Alignment::Right => spare,
                        Alignment::Center => spare / 2,
                        Alignment::Left | Alignment::None => 0,
                    };
                    let padding = Line::spaces((start + shift).saturating_sub(line.width()));
                    line = line.then(&padding).then(text);
                }
                start += width + GAP;
            }
            line
        };
        (0..cells.iter().map(Vec::len).max().unwrap_or_default()).map(line).collect()
    }
}

fn as_lists(head: &[Line], body: &[&[Line]], width: usize) -> Vec<Line> {
    if body.is_empty() {
        return head.iter().flat_map(|title| title.wrap(width)).collect();
    }
    let list = |row: &&[Line]| {
        let cells = head.iter().zip(*row).map(|(title, cell)| title.clone().with(DIM, ": ").then(cell));
        Vec::from_iter(cells.flat_map(|line| line.wrap(width)))
    };
    Vec::from_iter(body.iter().map(list)).join(&Line::default())
}
