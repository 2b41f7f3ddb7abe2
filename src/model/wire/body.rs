//! Keeps a request's body as shared pieces, so that a call neither encodes nor copies the history again.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use base64::Engine;
use bytes::{Bytes, BytesMut};
use http_body::{Frame, SizeHint};
use serde::Serialize;

use crate::transcript::{BYTES_PER_TOKEN, Image};

/// Messages are appended to blocks of this size. Blocks of one size leave no holes in the heap.
const SMALLEST_BLOCK_BYTES: usize = 8 << 10;
/// Each block takes one entry of a vectored write. So in a long conversation, a new block has up to this part of its size.
const BLOCK_DIVISOR: usize = 8;
/// A system prompt that is smaller than this is not worth sharing.
const TINY_BYTES: usize = 1 << 10;

/// The encoded start of a request, which only ever grows at its end.
#[derive(Clone, Debug, Default)]
pub(super) struct Buffer {
    /// The model's name and the tools, which other buffers share.
    head: Bytes,
    /// The system prompt, if other buffers may share that too.
    system: Option<Bytes>,
    /// The finished pieces, which requests share.
    sealed: Vec<Bytes>,
    /// The bytes that have been written since the last piece was finished.
    open: Vec<u8>,
    /// How many bytes the encoded images take, and how many bytes of text would cost the same number of tokens.
    image_bytes: (usize, usize),
}

impl Buffer {
    pub(super) fn after(head: Bytes) -> Self {
        Self { head, ..Self::default() }
    }

    /// Shares the only sealed piece through `latest`.
    pub(super) fn share_first_piece(&mut self, latest: &mut Bytes) {
        let Some(piece) = self.sealed.pop_if(|piece| piece.len() >= TINY_BYTES) else { return };
        if piece != *latest {
            *latest = piece;
        }
        self.system = Some(latest.clone());
    }

    /// Returns the bytes of a buffer that has no head and was never sealed.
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

    /// Writes an image in base64, without quotes.
    pub(super) fn base64(&mut self, image: &Image) -> &mut Self {
        let text = base64::engine::general_purpose::STANDARD.encode(image.bytes());
        self.image_bytes =
            (self.image_bytes.0 + text.len(), self.image_bytes.1 + image.tokens() * BYTES_PER_TOKEN);
        self.raw(&text)
    }

    /// Writes an image as a JSON string that holds a `data:` URL.
    pub(super) fn data_url(&mut self, image: &Image) -> &mut Self {
        self.raw(r#""data:"#).unquoted(image.media_type()).raw(";base64,").base64(image).raw("\"")
    }

    /// Moves what was written into the pieces that requests share.
    pub(super) fn seal(&mut self) {
        let open = std::mem::take(&mut self.open);
        let Some(last) = self.sealed.pop() else { return self.sealed.push(Bytes::copy_from_slice(&open)) };
        let mut rest = &open[..];
        // The last block can be filled further unless a request or another conversation holds it.
        self.sealed.push(match last.try_into_mut() {
            Ok(mut block) => {
                let fitting;
                (fitting, rest) = rest.split_at(rest.len().min(block.capacity() - block.len()));
                block.extend_from_slice(fitting);
                block.freeze()
            }
            Err(shared) => shared,
        });
        if !rest.is_empty() {
            let share = self.sealed.iter().map(Bytes::len).sum::<usize>() / BLOCK_DIVISOR;
            let size = 1 << share.max(SMALLEST_BLOCK_BYTES).ilog2();
            let mut block = BytesMut::with_capacity(rest.len().max(size));
            block.extend_from_slice(rest);
            self.sealed.push(block.freeze());
        }
    }

    /// How much of the context window the sealed bytes take, in bytes of text. An image counts by its tokens, not by
    /// its size.
    pub(super) fn weight(&self) -> usize {
        self.head.len()
            + self.system.iter().chain(&self.sealed).map(Bytes::len).sum::<usize>()
            + self.image_bytes.1
            - self.image_bytes.0
    }

    pub(super) fn reserve(&mut self, bytes: usize) {
        self.open.reserve(bytes);
    }

    /// Makes a body of the sealed bytes, followed by `ending`.
    pub(super) fn body(&self, ending: &'static str) -> Body {
        Body(
            [&self.head]
                .into_iter()
                .chain(&self.system)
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

    /// Adds the parameters. They come last, so that changing one never changes the prefix that the server caches.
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
