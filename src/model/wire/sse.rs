//! Splits a stream of server-sent events into the payloads of its events.
//!
//! A payload is passed on as soon as its line ends, straight from the network's buffer. This also works for servers
//! that leave out the blank lines between events. A response of plain JSON is passed on as one payload.

use super::{Fault, MAX_EVENT_BYTES, MAX_REPLY_BYTES};

/// Takes a payload, and returns false if it is only the start of a JSON value.
pub(super) trait Sink: FnMut(&[u8]) -> Result<bool, Fault> {}
impl<F: FnMut(&[u8]) -> Result<bool, Fault>> Sink for F {}

#[derive(Debug, Default)]
pub(super) struct Framing {
    kind: Option<Kind>,
    /// The unfinished line, or the whole of a plain body.
    pending: Vec<u8>,
    /// The data lines that have come so far of an event that spans several lines.
    event: Vec<u8>,
    /// Whether the last line ended in a carriage return, which a line feed may still follow.
    after_return: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Events,
    Json,
    Markup,
}

impl Framing {
    pub(super) fn feed(&mut self, mut bytes: &[u8], sink: &mut impl Sink) -> Result<(), Fault> {
        if self.kind.is_none() {
            const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
            let start =
                bytes.iter().position(|byte| !byte.is_ascii_whitespace() && !BYTE_ORDER_MARK.contains(byte));
            bytes = &bytes[start.unwrap_or(bytes.len())..];
            self.kind = bytes.first().map(|first| match first {
                b'{' | b'[' => Kind::Json,
                b'<' => Kind::Markup,
                _ => Kind::Events,
            });
        }
        match self.kind {
            Some(Kind::Markup) => Err(Fault::malformed("it is a web page, not a model's answer", bytes)),
            Some(Kind::Json) => append(&mut self.pending, bytes, MAX_REPLY_BYTES, "the response"),
            _ => self.feed_lines(bytes, sink),
        }
    }

    fn feed_lines(&mut self, mut bytes: &[u8], sink: &mut impl Sink) -> Result<(), Fault> {
        while let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) {
            let second_half_of_crlf =
                self.after_return && end == 0 && bytes[0] == b'\n' && self.pending.is_empty();
            self.after_return = bytes[end] == b'\r';
            if self.pending.is_empty() && end <= MAX_EVENT_BYTES {
                if !second_half_of_crlf {
                    self.line(&bytes[..end], sink)?;
                }
            } else {
                append(&mut self.pending, &bytes[..end], MAX_EVENT_BYTES, "a stream event")?;
                let line = std::mem::take(&mut self.pending);
                self.line(&line, sink)?;
            }
            bytes = &bytes[end + 1..];
        }
        append(&mut self.pending, bytes, MAX_EVENT_BYTES, "a stream event")
    }

    fn line(&mut self, line: &[u8], sink: &mut impl Sink) -> Result<(), Fault> {
        if line.is_empty() && !self.event.is_empty() {
            let event = std::mem::take(&mut self.event);
            return if sink(&event)? {
                Ok(())
            } else {
                Err(Fault::malformed("an event is not complete JSON", &event))
            };
        }
        let Some(data) = line.strip_prefix(b"data:").map(<[u8]>::trim_ascii) else { return Ok(()) };
        if data.is_empty() || (self.event.is_empty() && sink(data)?) {
            return Ok(());
        }
        append(&mut self.event, data, MAX_EVENT_BYTES, "a stream event")
    }

    /// Passes on what is left when the response ends. Returns whether that was a complete body of plain JSON, which
    /// needs no end marker.
    pub(super) fn finish(mut self, sink: &mut impl Sink) -> Result<bool, Fault> {
        let rest = std::mem::take(&mut self.pending);
        if self.kind == Some(Kind::Json) {
            return sink(&rest);
        }
        if !rest.is_empty() {
            self.line(&rest, sink)?;
        }
        if !self.event.is_empty() {
            sink(&self.event)?;
        }
        Ok(false)
    }
}

fn append(buffer: &mut Vec<u8>, bytes: &[u8], limit: usize, what: &str) -> Result<(), Fault> {
    if buffer.len() + bytes.len() > limit {
        return Err(Fault::too_large(what, limit));
    }
    buffer.extend_from_slice(bytes);
    Ok(())
}
