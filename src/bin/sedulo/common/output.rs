//! Prints to the terminal. Control sequences in text from a model or a tool are removed first.

use std::io::{IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use parking_lot::Mutex;
use rustyline::ExternalPrinter;
use serde::Serialize;

use super::stdout;

pub const PLAIN: Style = Style::new();
pub const DIM: Style = Style::new().dimmed();
pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const ODD: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    /// Standard output, which gets a command's results.
    Out,
    /// Standard error, which gets progress, warnings and errors.
    Err,
}

impl Stream {
    pub fn write(self, style: Style, text: &str) {
        if let Some(above) = ABOVE_INPUT.lock().as_mut() {
            return above.write(style, &harmless(text));
        }
        let styled = |style: Style| format!("{style}{}{style:#}", harmless(text));
        match self {
            Self::Out => stdout::write(&styled(on_stdout(style))),
            // There is nowhere to report that an error could not be printed.
            Self::Err => drop(anstream::stderr().write_all(styled(style).as_bytes())),
        }
    }

    pub fn line(self, style: Style, text: &str) {
        self.write(style, &format!("{text}\n"));
    }
}

/// Returns the style itself if standard output shows styles, and otherwise the plain one.
fn on_stdout(style: Style) -> Style {
    if anstream::stdout().current_choice() == anstream::ColorChoice::Never { PLAIN } else { style }
}

/// Holds the line editor's printer while the editor controls the terminal. All output then appears above the line
/// that is being typed, and not inside it.
static ABOVE_INPUT: Mutex<Option<AboveInput>> = Mutex::new(None);

struct AboveInput {
    printer: Box<dyn ExternalPrinter + Send>,
    /// The editor prints only whole lines, so streamed text collects here until it fills one.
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
        let style = on_stdout(style);
        let _ = self.printer.print(format!("{style}{}{style:#}\n", &self.line[..end]));
        self.line.drain(..=end);
    }
}

/// Sends all later output through a line editor's printer, or straight to the terminal again if given `None`.
pub fn print_above_input(printer: Option<Box<dyn ExternalPrinter + Send>>) {
    *ABOVE_INPUT.lock() = printer.map(|printer| AboveInput { printer, line: String::new() });
}

/// Switches off the terminal's bracketed paste mode, which the line editor leaves on if the chat ends in the middle
/// of a line.
pub fn leave_input() {
    let _ = std::io::stdout().write_all(b"\x1b[?2004l\r").and_then(|()| std::io::stdout().flush());
}

/// Prints a document. A file or a pipe gets it unchanged, and a terminal gets it without control sequences.
pub fn verbatim(text: &str) {
    let text = if std::io::stdout().is_terminal() { &harmless(text) } else { text };
    stdout::write(text);
}

pub fn warn(message: &str) {
    Stream::Err.line(ODD, &format!("warning: {message}"));
}

pub fn error(message: &str) {
    Stream::Err.line(BAD, &format!("error: {message}"));
}

/// Prints a value as one line of JSON on standard output.
pub fn json(value: &impl Serialize) {
    match serde_json::to_string(value) {
        Ok(json) => stdout::write(&(json + "\n")),
        Err(cause) => stdout::report_loss(&format!("cannot print the result as JSON: {cause}")),
    }
}

/// Prints the help or the version that the command line asked for.
pub fn help(help: &clap::Error) {
    let text = help.render();
    stdout::write(&if on_stdout(BOLD) == BOLD { text.ansi().to_string() } else { text.to_string() });
}

/// Removes escape sequences, and then any control or direction-changing character that is left. Newlines and tabs
/// stay.
pub fn harmless(text: &str) -> String {
    let shown = |c: &char| {
        matches!(c, '\n' | '\t')
            || !(c.is_control() || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}'))
    };
    anstream::adapter::strip_str(text).flat_map(str::chars).filter(shown).collect()
}

/// Puts a text on one line, and cuts it after `max_chars` characters.
pub fn brief(text: &str, max_chars: usize) -> String {
    let start = &text[..text.floor_char_boundary(max_chars * 16)];
    let flat = harmless(start).split_whitespace().collect::<Vec<_>>().join(" ");
    match flat.char_indices().nth(max_chars) {
        Some((cut, _)) => format!("{}…", &flat[..cut]),
        None => flat,
    }
}

/// Formats a number with its noun, as in `1 turn` or `2 turns`.
pub fn count(number: impl Into<u64>, noun: &str) -> String {
    let number = number.into();
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Returns an enum value's name in JSON, with spaces for underscores, as in `out of budget`.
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
