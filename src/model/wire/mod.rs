//! The three wire formats. This module turns messages into request bytes, and response bytes into a reply. It does no
//! I/O.
//!
//! Servers differ, so responses are read leniently and requests hold only what all of them accept.

mod adjustments;
mod anthropic;
mod body;
mod decoder;
mod effort;
mod encoder;
mod fault;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzzing;
mod openai;
mod overflow;
mod parameters;
mod reply_schema;
mod reset_time;
mod responses;
mod sse;
mod stream;
#[cfg(test)]
mod tests;
pub(crate) mod text_calls;
mod think;

use std::sync::Arc;

use crate::config::{Format, ReasoningReplay};

pub(super) use adjustments::{Adjustments, Refusal};
pub(super) use body::Body;
pub(super) use decoder::{Activity, Decoder};
pub(super) use effort::EffortField;
pub(super) use encoder::{Encoder, Written, portable_id};
pub(super) use fault::Fault;
pub(super) use parameters::{ExtraBody, Parameters};
pub(super) use reply_schema::answer_in;
pub(super) use stream::Stage;

const MAX_EVENT_BYTES: usize = 4 << 20;
/// The limit on a reply's text, reasoning and arguments together.
const MAX_REPLY_BYTES: usize = 8 << 20;
/// The limit on all the bytes of a stream. It is far larger than a reply, because a token of four bytes comes in an
/// event of several hundred.
const MAX_STREAM_BYTES: usize = 256 << 20;
const MAX_CALLS_PER_REPLY: usize = 256;

/// The facts about talking to one model on one server that never change.
#[derive(Clone, Debug)]
pub(super) struct Dialect {
    /// The mark on this model's replies, which tells them from another model's replies after a switch.
    pub(super) source: Arc<str>,
    /// The setting `model.think_tags`.
    pub(super) think_tags: bool,
    /// The setting `model.accept_eof`.
    pub(super) accept_eof: bool,
    /// Whether chat messages get cache markers, without which Claude caches nothing behind OpenRouter.
    pub(super) marks_cache: bool,
}

/// The choices that shape encoded messages. A server's refusal can change them, and then messages are encoded again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Encoding {
    pub(super) format: Format,
    pub(super) sees_images: bool,
    pub(super) reasoning_replay: ReasoningReplay,
    /// Whether each of the model's chat messages has `reasoning_content`, even if it is empty. DeepSeek requires that.
    pub(super) always_reasoning_content: bool,
}

/// Compiles a pattern once, at its first use.
macro_rules! pattern {
    ($pattern:expr) => {{
        static COMPILED: std::sync::LazyLock<regex_lite::Regex> =
            std::sync::LazyLock::new(|| regex_lite::Regex::new($pattern).expect("the pattern is a constant"));
        &*COMPILED
    }};
}
use pattern;

fn is_json_object(text: &str) -> bool {
    let text = text.trim();
    text.starts_with('{')
        && text.ends_with('}')
        && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}
