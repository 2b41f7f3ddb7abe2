//! Turns what a program prints into the text that a terminal would show: no escape codes, and only the last frame of a
//! line that is redrawn.

use vte::{Params, Parser, Perform};

/// A line that grows beyond this is passed on in pieces.
const MAX_LINE_BYTES: usize = 64 << 10;
/// About this much text is held back, because the program may still move up and redraw it.
const HELD_BYTES: usize = 2 << 10;
const MIN_WIDE_CHARACTERS: usize = 6;

#[derive(Clone, Debug, Default)]
pub(super) struct Screen {
    /// The bytes of the line that has not ended yet.
    unfinished: Vec<u8>,
    held: String,
}

impl Screen {
    /// Takes more of the output, and returns the text that can no longer change.
    pub(super) fn add(&mut self, bytes: &[u8]) -> String {
        self.unfinished.extend_from_slice(bytes);
        let mut end = memchr::memrchr(b'\n', &self.unfinished).map_or(0, |at| at + 1);
        if self.unfinished.len() - end > MAX_LINE_BYTES {
            // The cut goes before a frame if there is one, and otherwise before a character.
            let last_frame = memchr::memrchr(b'\r', &self.unfinished).filter(|at| *at > end);
            let last_character = self.unfinished.iter().rev().take(4).position(|byte| byte & 0xC0 != 0x80);
            end = last_frame.unwrap_or(self.unfinished.len() - last_character.map_or(0, |back| back + 1));
        }
        let rest = self.unfinished.split_off(end);
        let complete = std::mem::replace(&mut self.unfinished, rest);
        self.draw(&complete);

        let too_old = self.held.floor_char_boundary(self.held.len().saturating_sub(HELD_BYTES));
        let line_start = self.held[..too_old].rfind('\n').map_or(0, |at| at + 1);
        let kept =
            self.held.split_off(if too_old - line_start > MAX_LINE_BYTES { too_old } else { line_start });
        std::mem::replace(&mut self.held, kept)
    }

    /// Returns the rest of the text.
    pub(super) fn finish(mut self) -> String {
        let last = std::mem::take(&mut self.unfinished);
        self.draw(&last);
        self.held
    }

    fn draw(&mut self, bytes: &[u8]) {
        let is_plain =
            |text: &str| !text.bytes().any(|byte| byte.is_ascii_control() && !b"\n\t".contains(&byte));
        let text = String::from_utf8_lossy(bytes);
        if is_plain(&text) {
            return self.held.push_str(&text);
        }
        for line in text.split_inclusive('\n') {
            let content = line.strip_suffix("\r\n").or(line.strip_suffix('\n')).unwrap_or(line);
            let shown = if is_wide_text(content) { &content.replace('\0', "") } else { content };
            // Each line gets a new parser, so a code that never ends cannot swallow the lines after it.
            Parser::new().advance(&mut Line { text: &mut self.held, is_at_start: false }, shown.as_bytes());
            self.held.push_str(&line[content.len()..]);
        }
    }
}

/// Whether the NULs in a line pad its characters, as in UTF-16, and do not separate items. A secret in such a line can
/// be masked only if its characters stay together.
fn is_wide_text(line: &str) -> bool {
    let lengths = Vec::from_iter(line.split('\0').map(str::len));
    lengths.windows(MIN_WIDE_CHARACTERS).any(|run| run.iter().all(|length| *length <= 1))
}

/// Draws on the last line of a text.
struct Line<'a> {
    text: &'a mut String,
    /// Whether the cursor has gone back to the line's start, so that the next character begins a new frame.
    is_at_start: bool,
}

impl Line<'_> {
    fn erase(&mut self) {
        self.text.truncate(self.text.rfind('\n').map_or(0, |at| at + 1));
        self.is_at_start = false;
    }
}

impl Perform for Line<'_> {
    fn print(&mut self, character: char) {
        if self.is_at_start {
            self.erase();
        }
        self.text.extend(Some(character).filter(|it| *it != '\x7f'));
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\t' => self.print('\t'),
            b'\r' => self.is_at_start = true,
            // Programs such as `find -print0` separate their items with this byte.
            0 => self.text.push('\n'),
            0x08 if !self.text.ends_with('\n') => drop(self.text.pop()),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, parameters: &Params, _: &[u8], _: bool, action: char) {
        let number = parameters.iter().flatten().next().copied().unwrap_or_default();
        match action {
            'G' if number <= 1 => self.is_at_start = true,
            'K' if number > 0 || self.is_at_start => self.erase(),
            // A program moves up in order to draw those lines again.
            'A' | 'F' => {
                self.erase();
                for _ in 0..number.max(1) {
                    self.text.pop();
                    self.erase();
                }
            }
            _ => {}
        }
    }
}
