//! Helpers that shorten, quote, search and decode text.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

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

/// Decodes a file that a person saved: UTF-8, or UTF-16 with a byte-order mark, with any line ends.
/// The error names the first line that is neither.
pub(crate) fn decode(bytes: &[u8]) -> Result<String, String> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let (text, malformed) = encoding.decode_without_bom_handling(&bytes[mark..]);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    match text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) {
        None => Ok(text),
        Some(at) => {
            let line = text[..at].matches('\n').count() + 1;
            Err(format!("line {line} is not UTF-8 text; save the file as UTF-8"))
        }
    }
}

/// Returns the candidate whose spelling is closest to `word`.
pub(crate) fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = &word[..word.floor_char_boundary(200)];
    candidates.into_iter().min_by_key(|candidate| strsim::damerau_levenshtein(word, candidate))
}

/// Starts every line of untrusted text with `| `, so that no line can pass for part of the prompt around it.
pub(crate) fn quote(text: &str) -> String {
    format!("| {}", text.trim_end().replace("\r\n", "\n").replace(['\n', '\r'], "\n| "))
}

/// Returns the message of a caught panic.
pub(crate) fn of_panic(panic: &(dyn std::any::Any + Send)) -> &str {
    let owned = || panic.downcast_ref::<String>().map(String::as_str);
    panic.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("no message")
}
