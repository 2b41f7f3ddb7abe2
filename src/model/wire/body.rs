//! A request body as shared pieces, so that a call neither encodes nor copies the history again.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use base64::Engine;
use bytes::Bytes;
use http_body::{Frame, SizeHint};
use serde::Serialize;

use crate::transcript::{BYTES_PER_TOKEN, Image};

/// Each piece is a slot in a vectored write, so runs of small ones are joined: this many below each size.
const JOINS: [(usize, usize); 2] = [(6, 8 << 10), (6, 64 << 10)];
/// A piece smaller than this takes the next message too.
const TINY_BYTES: usize = 1 << 10;

/// Bytes that only ever grow at the end.
#[derive(Clone, Debug, Default)]
pub(super) struct Buffer {
    /// Shared with other buffers, so it is never joined.
    head: Bytes,
    sealed: Vec<Bytes>,
    open: Vec<u8>,
    /// The size of the pictures as they are written, and the size of a text that would cost as many tokens.
    pictures: (usize, usize),
}

impl Buffer {
    pub(super) fn after(head: Bytes) -> Self {
        Self { head, ..Self::default() }
    }

    /// For a buffer that was never sealed.
    pub(super) fn into_bytes(self) -> Bytes {
        self.open.into()
    }

    pub(super) fn raw(&mut self, json: &str) -> &mut Self {
        self.open.extend_from_slice(json.as_bytes());
        self
    }

    pub(super) fn value(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        // Strings and JSON values always serialise, and a vector always takes the bytes.
        let _ = serde_json::to_writer(&mut self.open, value);
        self
    }

    /// Writes the inside of a JSON string, leaving the quotes to the caller.
    pub(super) fn unquoted(&mut self, text: &str) -> &mut Self {
        let start = self.open.len();
        self.value(text);
        self.open.pop();
        self.open.remove(start);
        self
    }

    /// Writes a picture as the inside of a JSON string.
    pub(super) fn base64(&mut self, image: &Image) -> &mut Self {
        let text = base64::engine::general_purpose::STANDARD.encode(image.bytes());
        self.pictures = (self.pictures.0 + text.len(), self.pictures.1 + image.tokens() * BYTES_PER_TOKEN);
        self.raw(&text)
    }

    /// Writes a picture as a JSON string that holds a `data:` URL.
    pub(super) fn data_url(&mut self, image: &Image) -> &mut Self {
        self.raw(r#""data:"#).unquoted(image.media_type()).raw(";base64,").base64(image).raw("\"")
    }

    /// Turns what was written into a piece of its exact size, which requests then share.
    pub(super) fn seal(&mut self) {
        let tiny = self.sealed.pop_if(|last| last.len() < TINY_BYTES).unwrap_or_default();
        self.sealed.push([&tiny[..], &std::mem::take(&mut self.open)].concat().into());
        for (count, size) in JOINS {
            let run = self.sealed.iter().rev().take_while(|piece| piece.len() < size).count();
            if run < count {
                break;
            }
            let joined = self.sealed.split_off(self.sealed.len() - run).concat();
            self.sealed.push(joined.into());
        }
    }

    /// How much of a window the sealed bytes take. A picture counts by its tokens, not by its size.
    pub(super) fn weight(&self) -> usize {
        self.head.len() + self.sealed.iter().map(Bytes::len).sum::<usize>() + self.pictures.1
            - self.pictures.0
    }

    pub(super) fn reserve(&mut self, bytes: usize) {
        self.open.reserve(bytes);
    }

    /// The bytes so far, followed by `ending`.
    pub(super) fn body(&self, ending: &'static str) -> Body {
        Body(
            [&self.head]
                .into_iter()
                .chain(&self.sealed)
                .cloned()
                .chain([Bytes::from_static(ending.as_bytes())])
                .collect(),
        )
    }
}

/// A request up to the end of its messages, or whole once it is [closed](Body::closed_with).
#[derive(Clone, Debug)]
pub(in crate::model) struct Body(VecDeque<Bytes>);

impl Body {
    fn len(&self) -> usize {
        self.0.iter().map(Bytes::len).sum()
    }

    #[cfg(test)]
    pub(super) fn to_vec(&self) -> Vec<u8> {
        self.0.iter().flatten().copied().collect()
    }

    /// The parameters come last, so that changing one never changes the prefix.
    pub(in crate::model) fn closed_with(&self, parameters: String) -> Self {
        Self(self.0.iter().cloned().chain([parameters.into()]).collect())
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.0.pop_front().map(|piece| Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_empty()
    }

    /// An exact size makes the client send `Content-Length`, which some servers insist on.
    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.len() as u64)
    }
}
