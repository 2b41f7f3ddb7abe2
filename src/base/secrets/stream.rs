//! Masks a text that arrives in pieces, where a secret may be split between them.

use std::borrow::Cow;

use super::{Scope, Secrets, formats};

/// The most bytes that are held back. The longest private keys in common use have about 3,300.
const MAX_HELD_BYTES: usize = 8 << 10;

impl Secrets {
    /// Redacts one piece of a model's answer. If the piece ends with what could be the start of a secret, that end is
    /// kept in `held` and put before the next piece. Whatever is held after the last piece must still be redacted.
    pub(crate) fn redact_piece<'a>(&self, held: &mut String, piece: &'a str) -> Cow<'a, str> {
        if held.is_empty() {
            return self.release(piece, held);
        }
        let text = std::mem::take(held) + piece;
        self.release(&text, held).into_owned().into()
    }

    /// Masks the part of `text` that no later piece can change, and puts the rest in `held`.
    fn release<'a>(&self, text: &'a str, held: &mut String) -> Cow<'a, str> {
        let mut found = self.find(Scope::Formats, text);
        let starts = [self.runtime.values.unfinished(text), formats::unfinished(text)];
        let open = starts.into_iter().flatten().filter(|at| text.len() - at <= MAX_HELD_BYTES).min();
        let mut end = open.unwrap_or(text.len());
        while let Some(last) = found.pop_if(|last| last.range.end > end) {
            end = end.min(last.range.start);
        }
        held.push_str(&text[end..]);
        self.mask(&text[..end], &found)
    }
}
