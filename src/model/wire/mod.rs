//! The two wire formats, with no I/O: messages to request bytes, and response bytes to a reply.
//!
//! Servers differ, so responses are read leniently and requests hold only what all of them accept.

mod anthropic_request;
mod anthropic_stream;
mod body;
mod decoder;
mod encoder;
mod fault;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzzing;
mod openai_calls;
mod openai_request;
mod openai_stream;
mod parameters;
mod sse;
#[cfg(test)]
mod tests;
mod think;

use std::sync::Arc;

pub(super) use body::Body;
pub(super) use decoder::{Decoder, Stage};
pub(super) use encoder::{Encoder, portable_id};
pub(super) use fault::Fault;
pub(super) use parameters::{Parameters, Workaround};

use crate::config::ReasoningReplay;

const MAX_EVENT_BYTES: usize = 4 << 20;
/// Text, reasoning and arguments together.
const MAX_REPLY_BYTES: usize = 8 << 20;
/// Framing included: a token of four bytes comes in an event of some hundreds.
const MAX_STREAM_BYTES: usize = 256 << 20;
const MAX_CALLS_PER_REPLY: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    OpenAi,
    Anthropic,
}

/// How one model on one server is spoken to.
#[derive(Clone, Debug)]
pub(super) struct Dialect {
    pub(super) format: Format,
    /// Marks this model's replies, to tell them from another's after a switch.
    pub(super) source: Arc<str>,
    pub(super) reasoning_replay: ReasoningReplay,
    pub(super) think_tags: bool,
    pub(super) accept_eof: bool,
}

fn is_json_object(text: &str) -> bool {
    let text = text.trim();
    text.starts_with('{')
        && text.ends_with('}')
        && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}
