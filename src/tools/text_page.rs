//! Makes a page of numbered lines from a text file of any size, in memory that depends only on the size of the page.

use std::fmt::Write;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};

use crate::base::secrets::{Secrets, is_env_file};
use crate::base::text::{clip, join_ends};

/// How much of a file is read at a time.
pub(super) const PIECE_BYTES: usize = 256 << 10;
/// How much text is kept beyond a cut, so that a secret which spans the cut is still recognised.
const MARGIN_BYTES: usize = 16 << 10;

pub(super) struct TextPage<'a> {
    path: &'a Path,
    secrets: &'a Secrets,
    max_bytes: usize,
    /// The indexes of the lines to show. The end moves up when the page is full.
    pub(super) lines: Range<usize>,
    pub(super) text: String,
    /// How many lines the file has had so far.
    pub(super) count: usize,
    pub(super) is_binary: bool,
    /// Whether U+FFFD stands for any of the file's bytes.
    pub(super) is_malformed: bool,
    /// The line that is being read, if it belongs on the page.
    line: LineEnds,
    /// Whether the text so far ends within a line.
    is_in_line: bool,
    /// The end of the previous piece.
    overlap: Vec<u8>,
}

impl<'a> TextPage<'a> {
    pub(super) fn new(path: &'a Path, secrets: &'a Secrets, lines: Range<usize>, max_bytes: usize) -> Self {
        Self {
            path,
            secrets,
            max_bytes,
            lines,
            text: String::new(),
            count: 0,
            is_binary: false,
            is_malformed: false,
            line: LineEnds::new(max_bytes),
            is_in_line: false,
            overlap: Vec::new(),
        }
    }

    /// Reads a file that begins with `start`. It is UTF-8, or UTF-16 if a byte-order mark says so.
    pub(super) fn read(&mut self, start: &[u8], mut rest: impl Read) -> io::Result<()> {
        let (encoding, mark) = Encoding::for_bom(start).unwrap_or((UTF_8, 0));
        let mut decoder = (encoding != UTF_8).then(|| encoding.new_decoder_without_bom_handling());
        let mut piece = std::borrow::Cow::Borrowed(&start[mark..]);
        self.text.reserve((piece.len() * 9 / 8).min(self.max_bytes));
        loop {
            let mut next = Vec::new();
            let is_last = rest.by_ref().take(PIECE_BYTES as u64).read_to_end(&mut next)? == 0;
            if let Some(decoder) = &mut decoder {
                let room = decoder.max_utf8_buffer_length(piece.len()).unwrap_or_default();
                let mut decoded = String::with_capacity(room);
                self.is_malformed |= decoder.decode_to_string(&piece, &mut decoded, is_last).2;
                piece = decoded.into_bytes().into();
            }
            self.is_binary = memchr::memchr(0, &piece).is_some();
            if self.is_binary {
                return Ok(());
            }
            self.learn_secrets(&piece, is_last);
            self.add(&piece, is_last);
            if is_last {
                return Ok(());
            }
            piece = next.into();
        }
    }

    /// Learns the secrets that cannot be recognised from the page alone.
    fn learn_secrets(&mut self, piece: &[u8], is_last: bool) {
        let is_env_file = is_env_file(self.path);
        if self.count >= self.lines.end && !is_env_file {
            return;
        }
        self.overlap.extend_from_slice(piece);
        if is_env_file || memchr::memmem::find(&self.overlap, b"PRIVATE KEY").is_some() {
            self.secrets.learn(self.path, &String::from_utf8_lossy(&self.overlap));
        }
        if !is_last {
            self.overlap.drain(..self.overlap.len().saturating_sub(MARGIN_BYTES));
        }
    }

    fn add(&mut self, piece: &[u8], is_last: bool) {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', piece) {
            self.end_line(&piece[start..=end]);
            start = end + 1;
        }
        self.is_in_line |= start < piece.len();
        if is_last && self.is_in_line {
            self.end_line(&piece[start..]);
        } else if self.lines.contains(&self.count) {
            self.line.push(&piece[start..]);
        }
    }

    fn end_line(&mut self, end: &[u8]) {
        let index = self.count;
        (self.count, self.is_in_line) = (index + 1, false);
        if !self.lines.contains(&index) {
            return;
        }
        self.line.push(end);
        let (line, is_malformed) = self.line.show(self.secrets);
        if index > self.lines.start && self.text.len() + line.len() > self.max_bytes {
            self.lines.end = index;
        } else {
            self.is_malformed |= is_malformed;
            // Writing to a string cannot fail.
            let _ = writeln!(self.text, "{}|{line}", index + 1);
        }
        self.line.clear();
    }
}

/// The start and the end of a line, which may be too long to keep whole.
pub(super) struct LineEnds {
    max_bytes: usize,
    kept: Vec<u8>,
    /// How many bytes were dropped from the middle.
    dropped: usize,
}

impl LineEnds {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self { max_bytes, kept: Vec::new(), dropped: 0 }
    }

    /// How many bytes are kept of each end.
    fn room(&self) -> usize {
        self.max_bytes + MARGIN_BYTES
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        let room = self.room();
        for piece in bytes.chunks(PIECE_BYTES) {
            self.kept.extend_from_slice(piece);
            let excess = self.kept.len().saturating_sub(2 * room);
            if excess > 0 {
                self.kept.drain(room..room + excess);
                self.dropped += excess;
            }
        }
    }

    fn clear(&mut self) {
        self.kept.clear();
        self.dropped = 0;
    }

    /// Returns the line without its ending and within the limit, and whether U+FFFD stands for any of its bytes. Its
    /// secrets are masked if it is cut, because they could not be recognised afterwards.
    pub(super) fn show(&self, secrets: &Secrets) -> (std::borrow::Cow<'_, str>, bool) {
        let line = self.kept.strip_suffix(b"\r\n").or(self.kept.strip_suffix(b"\n")).unwrap_or(&self.kept);
        if self.dropped == 0 {
            let text = String::from_utf8_lossy(line);
            let is_malformed = matches!(text, std::borrow::Cow::Owned(_));
            if text.len() <= self.max_bytes {
                return (text, is_malformed);
            }
            return (
                clip(&secrets.redact(text.into_owned()), self.max_bytes).into_owned().into(),
                is_malformed,
            );
        }
        let (head, tail) = line.split_at(self.room());
        // Each cut may have split one character, whose bytes then count as malformed.
        let is_malformed =
            [head, tail].iter().any(|end| end.utf8_chunks().skip(3).any(|it| !it.invalid().is_empty()))
                || std::str::from_utf8(head).is_err_and(|fault| fault.error_len().is_some());
        let [head, tail] = [head, tail].map(|end| secrets.redact(String::from_utf8_lossy(end).into_owned()));
        let shown =
            |end: &str| end.len().saturating_sub(MARGIN_BYTES).min(self.max_bytes.saturating_sub(40) / 2);
        let head = &head[..head.floor_char_boundary(shown(&head))];
        let tail = &tail[tail.ceil_char_boundary(tail.len() - shown(&tail))..];
        let omitted = (line.len() + self.dropped).saturating_sub(head.len() + tail.len());
        (join_ends(head, omitted as u64, tail).into(), is_malformed)
    }
}
