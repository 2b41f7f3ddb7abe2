//! The text that the user is typing, and the keys that edit it.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::keys::Key;
use crate::common::output::{ACCENT, PLAIN, count};
use crate::common::terminal::Line;
use crate::common::terminal::live::Frame;

/// A paste with more lines or bytes than these is shown as a label.
const MAX_SHOWN_PASTE_LINES: usize = 10;
const MAX_SHOWN_PASTE_BYTES: usize = 1500;
const MAX_HISTORY: usize = 1000;
const PROMPT: &str = "> ";

#[derive(Default)]
pub struct Editor {
    text: String,
    /// A byte offset in `text`.
    cursor: usize,
    /// The long pastes, each with the label that stands for it in the text.
    pastes: Vec<(String, String)>,
    /// What Ctrl-K, Ctrl-U or Ctrl-W last removed, for Ctrl-Y.
    removed: String,
    history: Vec<String>,
    /// Which entry of the history is shown, and what had been typed before any was.
    recalled: Option<(usize, String)>,
}

impl Editor {
    pub fn new(history: Vec<String>) -> Self {
        Self { history, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub fn before_cursor(&self) -> &str {
        &self.text[..self.cursor]
    }

    /// Replaces the text from `start` to the cursor.
    pub fn replace_from(&mut self, start: usize, text: &str) {
        self.text.replace_range(start..self.cursor, text);
        self.cursor = start + text.len();
    }

    /// Empties the editor, and returns the text as it was shown. The arrow keys can recall it.
    pub fn take(&mut self) -> String {
        let text = std::mem::take(&mut self.text);
        (self.cursor, self.recalled) = (0, None);
        // A single letter is the answer to a question, and not worth recalling.
        if text.trim().len() > 1 && self.history.last() != Some(&text) {
            self.history.push(text.clone());
            self.history.drain(..self.history.len().saturating_sub(MAX_HISTORY));
        }
        text
    }

    /// Puts the long pastes in the place of their labels.
    pub fn expand(&self, mut shown: &str) -> String {
        let mut text = String::new();
        let first = |shown: &str| {
            self.pastes.iter().filter_map(|(label, paste)| Some((shown.find(label)?, label, paste))).min()
        };
        while let Some((at, label, paste)) = first(shown) {
            text.extend([&shown[..at], paste]);
            shown = &shown[at + label.len()..];
        }
        text + shown
    }

    pub fn press(&mut self, key: Key) {
        let line = self.line_at(self.cursor);
        match key {
            Key::Char(character) => self.insert(character.encode_utf8(&mut [0; 4])),
            Key::NewLine => self.insert("\n"),
            Key::Paste(text) => self.paste(text),
            Key::Left | Key::Ctrl('b') => self.cursor = self.previous(),
            Key::Right | Key::Ctrl('f') => self.cursor = self.following(),
            Key::WordLeft => self.cursor = self.word_start(|c| !c.is_alphanumeric()),
            Key::WordRight => self.cursor = self.word_end(),
            Key::Home | Key::Ctrl('a') => self.cursor = line.start,
            Key::End | Key::Ctrl('e') => self.cursor = line.end,
            Key::Backspace => self.replace_from(self.previous(), ""),
            Key::Delete | Key::Ctrl('d') => self.text.replace_range(self.cursor..self.following(), ""),
            Key::DeleteWordBefore => self.cut(self.word_start(|c| !c.is_alphanumeric())..self.cursor),
            Key::DeleteWordAfter => self.cut(self.cursor..self.word_end()),
            Key::Ctrl('w') => self.cut(self.word_start(char::is_whitespace)..self.cursor),
            Key::Ctrl('u') => self.cut(line.start..self.cursor),
            Key::Ctrl('k') => self.cut(self.cursor..line.end),
            Key::Ctrl('y') => self.insert(&self.removed.clone()),
            Key::Up if line.start > 0 => self.move_to_line(line.start - 1),
            Key::Down if line.end < self.text.len() => self.move_to_line(line.end + 1),
            Key::Up | Key::Ctrl('p') => self.recall_earlier(|_, _| true),
            Key::Ctrl('r') => self.recall_earlier(|entry, typed| entry.contains(typed)),
            Key::Down | Key::Ctrl('n') => self.recall_later(),
            _ => {}
        }
    }

    fn insert(&mut self, text: &str) {
        self.replace_from(self.cursor, text);
    }

    fn paste(&mut self, text: String) {
        let lines = text.lines().count();
        if lines <= MAX_SHOWN_PASTE_LINES && text.len() <= MAX_SHOWN_PASTE_BYTES {
            return self.insert(&text);
        }
        let label = format!("[paste {}: {}]", self.pastes.len() + 1, count(lines as u64, "line"));
        self.insert(&label);
        self.pastes.push((label, text));
    }

    fn cut(&mut self, range: Range<usize>) {
        self.cursor = range.start;
        if !range.is_empty() {
            self.removed = self.text.drain(range).collect();
        }
    }

    /// Returns where the character before the cursor starts. A paste's label counts as one character.
    fn previous(&self) -> usize {
        let before = self.before_cursor();
        let label = self.pastes.iter().map(|(label, _)| label.as_str()).find(|label| before.ends_with(label));
        self.cursor - label.or_else(|| before.graphemes(true).next_back()).map_or(0, str::len)
    }

    fn following(&self) -> usize {
        let after = &self.text[self.cursor..];
        let label =
            self.pastes.iter().map(|(label, _)| label.as_str()).find(|label| after.starts_with(label));
        self.cursor + label.or_else(|| after.graphemes(true).next()).map_or(0, str::len)
    }

    fn word_start(&self, is_gap: fn(char) -> bool) -> usize {
        self.before_cursor().trim_end_matches(is_gap).trim_end_matches(|c| !is_gap(c)).len()
    }

    fn word_end(&self) -> usize {
        let word = self.text[self.cursor..].trim_start_matches(|c: char| !c.is_alphanumeric());
        self.text.len() - word.trim_start_matches(char::is_alphanumeric).len()
    }

    fn line_at(&self, at: usize) -> Range<usize> {
        let start = self.text[..at].rfind('\n').map_or(0, |end| end + 1);
        start..self.text[at..].find('\n').map_or(self.text.len(), |length| at + length)
    }

    /// Moves the cursor to the same column of the line that holds the offset `at`.
    fn move_to_line(&mut self, at: usize) {
        let column = self.text[self.line_at(self.cursor).start..self.cursor].graphemes(true).count();
        let line = self.line_at(at);
        let offset = self.text[line.clone()].grapheme_indices(true).nth(column);
        self.cursor = offset.map_or(line.end, |(offset, _)| line.start + offset);
    }

    /// Shows the nearest earlier entry that is wanted, given what had been typed.
    fn recall_earlier(&mut self, is_wanted: fn(&str, &str) -> bool) {
        let (shown, typed) = self.recalled.clone().unwrap_or_else(|| (self.history.len(), self.text.clone()));
        if let Some(index) = self.history[..shown].iter().rposition(|entry| is_wanted(entry, &typed)) {
            self.recalled = Some((index, typed));
            self.show(self.history[index].clone());
        }
    }

    fn recall_later(&mut self) {
        let Some((shown, typed)) = self.recalled.take() else { return };
        match self.history.get(shown + 1).cloned() {
            Some(entry) => {
                self.recalled = Some((shown + 1, typed));
                self.show(entry);
            }
            None => self.show(typed),
        }
    }

    fn show(&mut self, text: String) {
        (self.cursor, self.text) = (text.len(), text);
    }

    /// Lays the text out behind the prompt.
    pub fn frame(&self, width: usize) -> Frame {
        let room = width.saturating_sub(PROMPT.len());
        let rows =
            |text: &str| Vec::from_iter(text.split('\n').flat_map(|line| Line::new(PLAIN, line).split(room)));
        let before = rows(self.before_cursor());
        let cursor = (before.len() - 1, PROMPT.len() + before.last().map_or(0, Line::width));
        Frame { rows: behind_prompt(rows(&self.text)), cursor }
    }
}

/// Shows a message of the user's among the output.
pub fn echo(text: &str, width: usize) -> Vec<Line> {
    let rows = Line::paragraphs(PLAIN.bold(), text.trim_end(), width.saturating_sub(PROMPT.len()));
    [vec![Line::default()], behind_prompt(rows)].concat()
}

fn behind_prompt(rows: Vec<Line>) -> Vec<Line> {
    let margin =
        |index| if index == 0 { Line::new(ACCENT.bold(), PROMPT) } else { Line::spaces(PROMPT.len()) };
    rows.iter().enumerate().map(|(index, row)| margin(index).then(row)).collect()
}
