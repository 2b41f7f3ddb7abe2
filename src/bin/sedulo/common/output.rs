//! Printing. Text from a model or a tool never reaches the terminal as a control sequence, and a closed pipe
//! is no panic.

use std::io::{IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use parking_lot::Mutex;
use rustyline::ExternalPrinter;
use serde::Serialize;

pub const PLAIN: Style = Style::new();
pub const DIM: Style = Style::new().dimmed();
pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const ODD: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    /// Results.
    Out,
    /// Progress, warnings and errors.
    Err,
}

impl Stream {
    pub fn write(self, style: Style, text: &str) {
        if let Some(above) = ABOVE_INPUT.lock().as_mut() {
            return above.write(style, &harmless(text));
        }
        let text = format!("{style}{}{style:#}", harmless(text));
        let _ = match self {
            Self::Out => {
                anstream::stdout().write_all(text.as_bytes()).and_then(|()| std::io::stdout().flush())
            }
            Self::Err => anstream::stderr().write_all(text.as_bytes()),
        };
    }

    pub fn line(self, style: Style, text: &str) {
        self.write(style, &format!("{text}\n"));
    }
}

/// Set while a line editor has the terminal, so that nothing is printed into what is being typed.
static ABOVE_INPUT: Mutex<Option<AboveInput>> = Mutex::new(None);

struct AboveInput {
    printer: Box<dyn ExternalPrinter + Send>,
    /// The editor takes only whole lines, so streamed text gathers here until it fills one.
    line: String,
}

impl AboveInput {
    fn write(&mut self, style: Style, text: &str) {
        let width =
            rustix::termios::tcgetwinsize(std::io::stdout()).map_or(0, |size| usize::from(size.ws_col));
        self.line += text;
        let is_full = self.line.chars().count() >= if width == 0 { 80 } else { width };
        let space = || self.line[..self.line.len() - text.len()].rfind(' ').filter(|_| is_full);
        let Some(end) = self.line.rfind('\n').or_else(space) else { return };
        let style =
            if anstream::stdout().current_choice() == anstream::ColorChoice::Never { PLAIN } else { style };
        let _ = self.printer.print(format!("{style}{}{style:#}\n", &self.line[..end]));
        self.line.drain(..=end);
    }
}

pub fn print_above_input(printer: Option<Box<dyn ExternalPrinter + Send>>) {
    *ABOVE_INPUT.lock() = printer.map(|printer| AboveInput { printer, line: String::new() });
}

/// Switches off the terminal's marking of pastes, in case the editor had no time to.
pub fn leave_input() {
    let _ = std::io::stdout().write_all(b"\x1b[?2004l\r").and_then(|()| std::io::stdout().flush());
}

/// Into a file or a pipe a document goes as it is; a terminal gets no control sequence.
pub fn verbatim(text: &str) {
    let text = if std::io::stdout().is_terminal() { &harmless(text) } else { text };
    let _ = std::io::stdout().write_all(text.as_bytes());
}

pub fn warn(message: &str) {
    Stream::Err.line(ODD, &format!("warning: {message}"));
}

pub fn error(message: &str) {
    Stream::Err.line(BAD, &format!("error: {message}"));
}

pub fn json(value: &impl Serialize) {
    if let Ok(json) = serde_json::to_string(value) {
        let _ = writeln!(std::io::stdout(), "{json}");
    }
}

/// Drops whole escape sequences, then any control or direction-changing character that is left.
pub fn harmless(text: &str) -> String {
    let shown = |c: &char| {
        matches!(c, '\n' | '\t')
            || !(c.is_control() || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}'))
    };
    anstream::adapter::strip_str(text).flat_map(str::chars).filter(shown).collect()
}

/// The start of a text, on one line.
pub fn brief(text: &str, characters: usize) -> String {
    let start = &text[..text.floor_char_boundary(characters * 16)];
    let flat = harmless(start).split_whitespace().collect::<Vec<_>>().join(" ");
    match flat.char_indices().nth(characters) {
        Some((cut, _)) => format!("{}…", &flat[..cut]),
        None => flat,
    }
}

/// `1 turn`, `2 turns`.
pub fn count(number: impl Into<u64>, noun: &str) -> String {
    let number = number.into();
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The word that the JSON uses for a value, with spaces.
pub fn word(value: &impl Serialize) -> String {
    serde_json::to_value(value)
        .ok()
        .and_then(|word| Some(word.as_str()?.replace('_', " ")))
        .unwrap_or_default()
}

/// Formats a time in the local time zone, to the minute.
pub fn local_time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M").to_string()
}
