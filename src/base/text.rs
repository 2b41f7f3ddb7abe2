//! Helpers that shorten, quote, search and decode text.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

pub(super) const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Shortens `text` to about `limit` bytes by replacing its middle with a note of how many bytes are left out.
pub(crate) fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    const NOTE_BYTES: usize = 40;
    if text.len() <= limit.max(NOTE_BYTES) {
        return Cow::Borrowed(text);
    }
    let half = limit.saturating_sub(NOTE_BYTES) / 2;
    let head = &text[..text.floor_char_boundary(half)];
    let tail = &text[text.ceil_char_boundary(text.len() - half)..];
    Cow::Owned(join_ends(head, (text.len() - head.len() - tail.len()) as u64, tail))
}

/// Joins the start and the end of a text with a note that `omitted` bytes are left out between them.
pub(crate) fn join_ends(head: &str, omitted: u64, tail: &str) -> String {
    format!("{head}\n[... {omitted} bytes left out ...]\n{tail}")
}

/// Puts `text` on one line with single spaces. If that exceeds `limit` characters, it is cut and an ellipsis is
/// added.
pub(crate) fn one_line(text: &str, limit: usize) -> String {
    let mut characters = text.split_whitespace().flat_map(|word| [" ", word]).skip(1).flat_map(str::chars);
    let mut line: String = characters.by_ref().take(limit).collect();
    if characters.next().is_some() {
        line.push('…');
    }
    line
}

/// Quotes the first `most` names, and counts the others.
pub(crate) fn quote_first<'a>(names: impl IntoIterator<Item = &'a str>, most: usize) -> String {
    let mut names = names.into_iter();
    let quoted = Vec::from_iter(names.by_ref().take(most).map(|name| format!("`{}`", one_line(name, 200))));
    match names.count() {
        0 => quoted.join(", "),
        more => format!("{} and {more} more", quoted.join(", ")),
    }
}

/// The quotation marks that word processors and web pages put in place of straight ones.
pub(crate) const CURLY_QUOTES: [char; 6] = ['“', '”', '„', '‘', '’', '‚'];

/// Says how to mend a line of code or settings that has a character from a word processor or a web page.
pub(crate) fn remedy_for_pasted(line: &str) -> Option<String> {
    let is_unseen = |c: &char| {
        !"\t\n ".contains(*c) && (c.is_whitespace() || c.is_control() || "\u{200B}\u{FEFF}".contains(*c))
    };
    if line.contains(CURLY_QUOTES) {
        Some("replace that line's curly quotes with straight ones".to_owned())
    } else if let Some(unseen) = line.chars().find(is_unseen) {
        Some(format!(
            "that line has the invisible character U+{:04X}; remove it, or type a space",
            u32::from(unseen)
        ))
    } else {
        let has_long_dash =
            line.split(' ').any(|word| word.starts_with(['–', '—']) && word.chars().count() > 1);
        has_long_dash.then(|| "replace that line's long dash with hyphens".to_owned())
    }
}

/// Turns CRLF and CR line endings into LF.
pub(crate) fn normalize_line_endings(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// A file's text, and how it was encoded, so that an edited text can be written back in the same way.
pub(crate) struct Decoded<'a> {
    /// The text, with its own line endings and without a byte-order mark. Malformed bytes have become U+FFFD.
    pub(crate) text: Cow<'a, str>,
    encoding: &'static Encoding,
    has_byte_order_mark: bool,
    is_malformed: bool,
}

impl<'a> Decoded<'a> {
    /// Decodes a file as UTF-8, or as UTF-16 if a byte-order mark says so.
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        let (text, encoding, is_malformed) = UTF_8.decode(bytes);
        let has_byte_order_mark = encoding != UTF_8 || bytes.starts_with(BYTE_ORDER_MARK.as_bytes());
        Self { text, encoding, has_byte_order_mark, is_malformed }
    }

    /// Fails if any bytes were malformed, because writing the text back would then damage the file.
    pub(crate) fn require_well_formed(&self) -> Result<(), String> {
        if self.is_malformed { self.require_text() } else { Ok(()) }
    }

    /// Fails if any bytes were malformed or the text holds a NUL. The error names the first such line.
    fn require_text(&self) -> Result<(), String> {
        self.first_line_not_text()
            .map_or(Ok(()), |line| Err(format!("line {line} is not UTF-8 text; save the file as UTF-8")))
    }

    /// The number of the first line that has a malformed byte or a NUL.
    pub(crate) fn first_line_not_text(&self) -> Option<usize> {
        let malformed = self.is_malformed.then(|| self.text.find(char::REPLACEMENT_CHARACTER)).flatten();
        let at = malformed.into_iter().chain(self.text.find('\0')).min()?;
        Some(normalize_line_endings(&self.text[..at]).matches('\n').count() + 1)
    }

    /// Takes the byte-order mark off a text that is meant for this file, if encoding it will add one.
    pub(crate) fn without_mark<'b>(&self, text: &'b str) -> &'b str {
        text.strip_prefix(BYTE_ORDER_MARK).filter(|_| self.has_byte_order_mark).unwrap_or(text)
    }

    /// Encodes `text` with this file's encoding and byte-order mark.
    pub(crate) fn encode(&self, text: &str) -> Vec<u8> {
        let text = [if self.has_byte_order_mark { BYTE_ORDER_MARK } else { "" }, text].concat();
        // `encoding_rs` has no encoder for UTF-16.
        if self.encoding == UTF_16LE {
            text.encode_utf16().flat_map(u16::to_le_bytes).collect()
        } else if self.encoding == UTF_16BE {
            text.encode_utf16().flat_map(u16::to_be_bytes).collect()
        } else {
            text.into_bytes()
        }
    }
}

/// Decodes a text file that is only to be read, and gives it LF line endings. The error names the first line that is
/// not text.
pub(crate) fn decode(bytes: &[u8]) -> Result<String, String> {
    let file = Decoded::new(bytes);
    file.require_text().map(|()| normalize_line_endings(&file.text))
}

/// Like [`decode`], for a file that people type. TextEdit saves rich text unless it is told otherwise.
pub(crate) fn decode_plain(bytes: &[u8]) -> Result<String, String> {
    match bytes.starts_with(br"{\rtf") {
        true => Err("it is rich text (RTF); save it as plain text".to_owned()),
        false => decode(bytes),
    }
}

/// Returns the candidate whose spelling is closest to `word`.
pub(crate) fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = &word[..word.floor_char_boundary(200)];
    candidates.into_iter().min_by_key(|candidate| strsim::damerau_levenshtein(word, candidate))
}

/// Starts every line of untrusted text with `| `, so that no line can pass for part of the prompt around it.
pub(crate) fn quote(text: &str) -> String {
    format!("| {}", normalize_line_endings(text.trim_end()).replace('\n', "\n| "))
}

/// Returns the message of a caught panic.
pub(crate) fn of_panic(panic: &(dyn std::any::Any + Send)) -> &str {
    let owned = || panic.downcast_ref::<String>().map(String::as_str);
    panic.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("no message")
}

/// Replaces the folder `from` with `to` wherever a path starts with it. It is left alone in the middle of a longer
/// path, and at the start of a longer name.
pub(crate) fn replace_path(text: &str, from: &str, to: &str) -> String {
    let in_name = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
    let (mut result, mut copied) = (String::with_capacity(text.len()), 0);
    for (at, _) in text.match_indices(from) {
        let after = text[at + from.len()..].trim_start_matches('.');
        if !text[..at].ends_with(|c| in_name(c) || matches!(c, '/' | '.' | '~'))
            && !after.starts_with(in_name)
        {
            result.extend([&text[copied..at], to]);
            copied = at + from.len();
        }
    }
    result + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decoded_file_is_encoded_back_to_the_same_bytes() {
        let (text, marked) = ("hé\r\n😀\n", "\u{feff}hé\r\n😀\n");
        let files: [Vec<u8>; 4] = [
            text.into(),
            marked.into(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ];
        for bytes in files {
            let file = Decoded::new(&bytes);
            assert_eq!(file.text, text);
            assert_eq!(file.require_well_formed(), Ok(()));
            assert_eq!(file.encode(text), bytes);
        }
    }

    #[test]
    fn a_malformed_file_can_be_shown_but_not_edited() {
        let file = Decoded::new(b"one\rtwo\r\ncaf\xE9");
        assert_eq!(file.text, "one\rtwo\r\ncaf\u{fffd}");
        assert!(file.require_well_formed().unwrap_err().starts_with("line 3 "));
    }
}
