//! The markers that stand in for secrets.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use super::run_length;

/// Stands for one of sedulo's own keys.
pub(super) const REDACTED: &str = "[redacted key]";
/// Any other secret's marker starts with this, and ends with a tag and a bracket.
const SECRET_START: &str = "[redacted secret";
const COMMON_START: &str = "[redacted ";

/// Gives each secret a marker of its own, so that an edit can never put one secret in the place of another. The tag is
/// a hash with a random key, so it is of no use for guessing the secret.
#[derive(Clone, Default)]
pub(super) struct Tagger(RandomState);

impl Tagger {
    pub(super) fn marker(&self, secret: &str) -> String {
        format!("{}{:08x}]", self.start(), self.0.hash_one(secret) as u32)
    }

    /// Whether this tagger made a marker. A resumed session also holds markers from earlier runs of sedulo.
    pub(super) fn made(&self, marker: &str) -> bool {
        marker.starts_with(&self.start())
    }

    /// The first digits of a tag are the same for all secrets, and so identify the tagger.
    fn start(&self) -> String {
        format!("{SECRET_START} {:04x}", self.0.hash_one(()) as u16)
    }
}

/// Finds the markers in a text, including any whose tag a model has shortened or left out.
pub(super) fn markers(text: &str) -> impl Iterator<Item = Range<usize>> {
    memchr::memmem::find_iter(text.as_bytes(), COMMON_START).filter_map(|start| {
        if text[start..].starts_with(REDACTED) {
            return Some(start..start + REDACTED.len());
        }
        let rest = text[start..].strip_prefix(SECRET_START)?;
        let tag = run_length(rest, |byte| byte == b' ' || byte.is_ascii_hexdigit());
        rest[tag..].starts_with(']').then(|| start..start + SECRET_START.len() + tag + 1)
    })
}

pub(crate) fn holds_marker(text: &str) -> bool {
    markers(text).next().is_some()
}

pub(crate) fn count_markers(text: &str) -> usize {
    markers(text).count()
}
