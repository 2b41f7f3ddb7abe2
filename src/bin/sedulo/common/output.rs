//! Prints to the terminal. Control sequences in text from a model or a tool are removed first.

use std::io::{IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::stdout;
use super::terminal::{Line, live};

pub const PLAIN: Style = Style::new();
pub const DIM: Style = Style::new().dimmed();
pub const BOLD: Style = Style::new().bold();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();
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
        let (style, text) = (if self.has_colours() { style } else { PLAIN }, harmless(text));
        // A style ends before the line does, so that it cannot spill into what is drawn below.
        let body = text.trim_end_matches('\n');
        self.send(&format!("{style}{body}{style:#}{}", &text[body.len()..]));
    }

    pub fn line(self, style: Style, text: &str) {
        self.write(style, &format!("{}\n", harmless(text)));
    }

    pub fn lines(self, lines: impl IntoIterator<Item = Line>) {
        let has_colours = self.has_colours();
        self.send(&String::from_iter(lines.into_iter().map(|line| line.encode(has_colours) + "\n")));
    }

    fn send(self, text: &str) {
        match self {
            _ if live::print_above(text) => {}
            Self::Out => stdout::write(text),
            // There is nowhere to report that an error could not be printed.
            Self::Err => drop(std::io::stderr().write_all(text.as_bytes())),
        }
    }

    pub fn is_terminal(self) -> bool {
        match self {
            Self::Out => std::io::stdout().is_terminal(),
            Self::Err => std::io::stderr().is_terminal(),
        }
    }

    /// Whether styles are shown. That takes a terminal, and no `NO_COLOR`.
    pub fn has_colours(self) -> bool {
        let choice = match self {
            Self::Out => anstream::stdout().current_choice(),
            Self::Err => anstream::stderr().current_choice(),
        };
        choice != anstream::ColorChoice::Never
    }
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
    stdout::write(&if Stream::Out.has_colours() { text.ansi().to_string() } else { text.to_string() });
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

/// Makes a Markdown code block that nothing in `text` can end early.
pub fn fenced(language: &str, text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}
