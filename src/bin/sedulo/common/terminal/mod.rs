//! Draws on a terminal: styled lines, Markdown, diffs, and the rows at the bottom that change while work runs.

pub mod diff;
pub mod edits;
mod line;
pub mod live;
pub mod markdown;
pub mod reply;
pub mod status;
mod table;

pub use line::Line;

/// The terminal's size, in columns and rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Size {
    pub columns: usize,
    pub rows: usize,
}

impl Size {
    /// Asks the terminal. One that does not know its size is taken to have 80 columns and 24 rows.
    pub fn now() -> Self {
        let size = rustix::termios::tcgetwinsize(std::io::stdout())
            .or_else(|_| rustix::termios::tcgetwinsize(std::io::stderr()));
        let (columns, rows) = size.map_or((0, 0), |size| (size.ws_col, size.ws_row));
        let or = |known: u16, usual| if known == 0 { usual } else { usize::from(known) };
        Self { columns: or(columns, 80), rows: or(rows, 24) }
    }

    /// How wide a row may be. The last column stays empty, because terminals differ in what they do when it is filled.
    pub fn width(self) -> usize {
        self.columns.saturating_sub(1).max(1)
    }
}

/// Whether the terminal says that it cannot move its cursor.
pub fn is_dumb() -> bool {
    std::env::var_os("TERM").is_some_and(|name| name == "dumb")
}
