//! The rows at the bottom of the terminal that are drawn again and again, such as the status and the prompt.
//!
//! While they are shown, all other output goes above them and into the terminal's own scrollback. That output waits for
//! the next [`draw`], so that the terminal gets each change in one write and does not flicker.

use std::fmt::Write;

use parking_lot::Mutex;

use super::{Line, Size};
use crate::common::stdout;

static AREA: Mutex<Option<Area>> = Mutex::new(None);

#[derive(Default)]
struct Area {
    /// The output that has not been written yet.
    above: String,
    shown: Frame,
    has_colours: bool,
}

/// What the area shows.
#[derive(Clone, Default, PartialEq)]
pub struct Frame {
    /// No row is wider than the terminal.
    pub rows: Vec<Line>,
    /// The cursor's row and column.
    pub cursor: (usize, usize),
}

pub fn start(has_colours: bool) {
    AREA.lock().get_or_insert_with(|| Area { has_colours, ..Area::default() });
}

/// Removes the rows, and lets output go straight to the terminal again.
pub fn stop() {
    draw(Frame::default());
    if let Some(area) = AREA.lock().take() {
        stdout::write(&area.above);
    }
}

/// Takes text that is ready for the terminal, to print it above the rows. Returns false if no rows are shown.
pub fn print_above(text: &str) -> bool {
    AREA.lock().as_mut().map(|area| area.above.push_str(text)).is_some()
}

/// Clears the whole screen. The next [`draw`] puts the rows at its top.
pub fn clear_screen() {
    if let Some(area) = AREA.lock().as_mut() {
        area.shown = Frame::default();
        stdout::write("\x1b[H\x1b[2J");
    }
}

/// Prints the output that waits, and replaces the rows.
pub fn draw(mut frame: Frame) {
    let mut area = AREA.lock();
    let Some(area) = area.as_mut() else { return };
    let size = Size::now();
    // A row that has scrolled off the screen could not be erased.
    let excess = frame.rows.len().saturating_sub(size.rows);
    let from_top = excess.min(frame.cursor.0);
    frame.rows.drain(..from_top);
    frame.rows.truncate(size.rows);
    frame.cursor.0 -= from_top;

    let whole_lines = area.above.rfind('\n').map_or(0, |end| end + 1);
    if whole_lines == 0 && frame == area.shown {
        return;
    }
    let mut text = String::new();
    if !area.shown.rows.is_empty() {
        move_cursor(&mut text, area.shown.rows_above_cursor(size.columns), 0);
        // Clearing from the top left corner makes tmux copy the screen into its scrollback, so the first row is
        // cleared by itself, and the rest from its second column.
        text += "\x1b[K\x1b[1C\x1b[J\r";
    }
    text.extend(area.above.drain(..whole_lines));
    text += &Vec::from_iter(frame.rows.iter().map(|row| row.encode(area.has_colours))).join("\r\n");
    if let Some(last) = frame.rows.len().checked_sub(1) {
        move_cursor(&mut text, last.saturating_sub(frame.cursor.0), frame.cursor.1);
    }
    area.shown = frame;
    stdout::write(&text);
}

impl Frame {
    /// Counts the screen's rows above the cursor. If the terminal has become narrower, it has wrapped the wide ones.
    fn rows_above_cursor(&self, columns: usize) -> usize {
        let rows = self.rows.iter().take(self.cursor.0).map(|row| row.width().div_ceil(columns).max(1));
        rows.sum::<usize>() + self.cursor.1 / columns
    }
}

fn move_cursor(text: &mut String, up: usize, column: usize) {
    text.push('\r');
    for (count, direction) in [(up, 'A'), (column, 'C')] {
        if count > 0 {
            let _ = write!(text, "\x1b[{count}{direction}");
        }
    }
}
