//! Turns the bytes that a terminal sends into keys.
//!
//! The terminal crates read Esc and the key after it as one key with Alt, and let an unfinished escape sequence
//! swallow what follows. Here Ctrl-C ends any sequence, and Esc joins only the few keys that the prompt binds with Alt.

use crate::common::output::harmless;

const ESC: u8 = 0x1b;
const CTRL_C: u8 = 0x03;
const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";
/// This is above the limit on a message, so that a paste that has been cut is refused and not sent in part.
const MAX_PASTE_BYTES: usize = 8 << 20;
const MAX_SEQUENCE_BYTES: usize = 32;

#[derive(Debug, PartialEq, Eq)]
pub enum Key {
    Char(char),
    /// A letter with Ctrl.
    Ctrl(char),
    Paste(String),
    Enter,
    NewLine,
    Tab,
    Escape,
    Backspace,
    Delete,
    DeleteWordBefore,
    DeleteWordAfter,
    Left,
    Right,
    WordLeft,
    WordRight,
    Up,
    Down,
    Home,
    End,
}

#[derive(Default)]
pub struct Decoder {
    /// The bytes that do not make a whole key yet.
    bytes: Vec<u8>,
    /// The text of the paste that is arriving.
    paste: Option<Vec<u8>>,
}

impl Decoder {
    pub fn push(&mut self, bytes: &[u8]) {
        // A Ctrl-C that arrives by itself was pressed, and gets the user out of a paste whose end has been lost.
        if bytes == [CTRL_C] && self.paste.take().is_some() {
            self.bytes.clear();
        }
        self.bytes.extend(bytes);
    }

    /// Whether a key has begun. If no more bytes come soon, call [`Self::give_up`].
    pub fn is_within_key(&self) -> bool {
        self.paste.is_none() && self.bytes.first() == Some(&ESC)
    }

    /// Drops the start of a key. Esc by itself is a whole key.
    pub fn give_up(&mut self) -> Option<Key> {
        (std::mem::take(&mut self.bytes) == [ESC]).then_some(Key::Escape)
    }

    pub fn next(&mut self) -> Option<Key> {
        loop {
            if self.paste.is_none() && self.bytes.starts_with(PASTE_START) {
                self.bytes.drain(..PASTE_START.len());
                self.paste = Some(Vec::new());
            }
            if self.paste.is_some() {
                return self.continue_paste();
            }
            let (key, length) = decode(&self.bytes)?;
            self.bytes.drain(..length);
            if key.is_some() {
                return key;
            }
        }
    }

    fn continue_paste(&mut self) -> Option<Key> {
        let paste = self.paste.as_mut()?;
        let end = memchr::memmem::find(&self.bytes, PASTE_END);
        let text = self.bytes.drain(..end.unwrap_or(self.bytes.len().saturating_sub(PASTE_END.len())));
        paste.extend(text.take(MAX_PASTE_BYTES - paste.len()));
        end?;
        self.bytes.drain(..PASTE_END.len());
        let text = String::from_utf8_lossy(&self.paste.take()?).replace("\r\n", "\n").replace('\r', "\n");
        Some(Key::Paste(harmless(&text)))
    }
}

/// Returns the first key, if it is a known one, and how many bytes it takes. Returns `None` if more bytes are needed.
fn decode(bytes: &[u8]) -> Option<(Option<Key>, usize)> {
    let (key, length) = match *bytes {
        [] | [ESC] => return None,
        [ESC, b'[' | b'O', ..] => return decode_sequence(bytes),
        [ESC, b'\r' | b'\n', ..] => (Key::NewLine, 2),
        [ESC, 0x7f | 0x08, ..] => (Key::DeleteWordBefore, 2),
        [ESC, b'b', ..] => (Key::WordLeft, 2),
        [ESC, b'f', ..] => (Key::WordRight, 2),
        [ESC, b'd', ..] => (Key::DeleteWordAfter, 2),
        [ESC, ..] => (Key::Escape, 1),
        [b'\r', b'\n', ..] => (Key::Enter, 2),
        [b'\r' | b'\n', ..] => (Key::Enter, 1),
        [b'\t', ..] => (Key::Tab, 1),
        [0x7f | 0x08, ..] => (Key::Backspace, 1),
        [byte @ 1..=26, ..] => (Key::Ctrl(char::from(b'a' + byte - 1)), 1),
        _ => {
            let start = &bytes[..bytes.len().min(4)];
            let Some(character) = start.utf8_chunks().next()?.valid().chars().next() else {
                return Some((None, std::str::from_utf8(start).err()?.error_len()?));
            };
            let is_shown = !harmless(character.encode_utf8(&mut [0; 4])).is_empty();
            return Some((is_shown.then_some(Key::Char(character)), character.len_utf8()));
        }
    };
    Some((Some(key), length))
}

fn decode_sequence(bytes: &[u8]) -> Option<(Option<Key>, usize)> {
    let Some(count) = bytes[2..].iter().position(|byte| !(0x20..0x40).contains(byte)) else {
        return (bytes.len() > MAX_SEQUENCE_BYTES).then_some((None, bytes.len()));
    };
    let (parameters, last) = (&bytes[2..2 + count], bytes[2 + count]);
    let has_modifier = parameters.contains(&b';');
    let key = match (parameters, last) {
        // A control key cuts the sequence short, and counts by itself.
        (_, ..0x20 | 0x7f..) => return Some((None, 2 + count)),
        (_, b'A') => Key::Up,
        (_, b'B') => Key::Down,
        (_, b'C') if has_modifier => Key::WordRight,
        (_, b'D') if has_modifier => Key::WordLeft,
        (_, b'C') => Key::Right,
        (_, b'D') => Key::Left,
        (_, b'H') | (b"1" | b"7", b'~') => Key::Home,
        (_, b'F') | (b"4" | b"8", b'~') => Key::End,
        (b"3", b'~') => Key::Delete,
        (b"13;2", b'u') | (b"27;2;13", b'~') => Key::NewLine,
        _ => return Some((None, 3 + count)),
    };
    Some((Some(key), 3 + count))
}
