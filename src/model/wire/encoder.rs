//! Encodes a conversation one message at a time, never touching what is already written.

use std::borrow::Cow;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::body::Buffer;
use super::{Body, Dialect, Format, anthropic_request, is_json_object, openai_request};
use crate::transcript::{Message, ToolCall, ToolSpec};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    System,
    User,
    Assistant,
    Tool,
}

/// The last message is left open, so that the next can join it when roles must alternate.
#[derive(Clone, Debug)]
pub(in crate::model) struct Encoder {
    pub(super) dialect: Dialect,
    pub(super) out: Buffer,
    pub(super) last: Role,
    /// Whether this model wrote the latest reply, and so knows its ids and reasoning.
    pub(super) own_reply: bool,
}

impl Encoder {
    /// A request up to the end of its tools, which most sessions can share.
    pub(in crate::model) fn head(dialect: &Dialect, model: &str, tools: &[ToolSpec]) -> Bytes {
        let mut out = Buffer::default();
        out.raw(r#"{"model":"#).value(model);
        if !tools.is_empty() {
            let (open, schema_key, close) = match dialect.format {
                Format::OpenAi => (r#"{"type":"function","function":{"name":"#, r#","parameters":"#, "}}"),
                Format::Anthropic => (r#"{"name":"#, r#","input_schema":"#, "}"),
            };
            for (index, tool) in tools.iter().enumerate() {
                out.raw(if index == 0 { r#","tools":["# } else { "," }).raw(open).value(&tool.name);
                out.raw(r#","description":"#)
                    .value(&tool.description)
                    .raw(schema_key)
                    .raw(&tool.parameters)
                    .raw(close);
            }
            out.raw("]");
        }
        out.into_bytes()
    }

    pub(in crate::model) fn new(dialect: &Dialect, head: Bytes, system: &str) -> Self {
        let mut out = Buffer::after(head);
        match dialect.format {
            Format::OpenAi => openai_request::begin(&mut out, system),
            Format::Anthropic => anthropic_request::begin(&mut out, system),
        }
        out.seal();
        Self { dialect: dialect.clone(), out, last: Role::System, own_reply: false }
    }

    pub(in crate::model) fn push(&mut self, message: &Message) {
        if let Message::Assistant(reply) = message {
            // Servers refuse an assistant message with nothing in it.
            if reply.text.trim().is_empty() && reply.calls.is_empty() {
                return;
            }
            self.own_reply = reply.source == self.dialect.source;
        }
        self.out.reserve(512 + message.text().len() * 9 / 8);
        match self.dialect.format {
            Format::OpenAi => openai_request::push(self, message),
            Format::Anthropic => anthropic_request::push(self, message),
        }
        self.out.seal();
    }

    pub(in crate::model) fn bytes(&self) -> usize {
        self.out.bytes()
    }

    pub(in crate::model) fn body(&self) -> Body {
        self.out.body(match self.dialect.format {
            Format::OpenAi => openai_request::ending(self.last),
            Format::Anthropic => anthropic_request::ending(self.last),
        })
    }

    /// The id under which a call of the latest reply, and its result, are sent.
    pub(super) fn call_id<'a>(&self, id: &'a str) -> Cow<'a, str> {
        let accepted = self.dialect.format == Format::OpenAi || ToolSpec::is_valid_name(id);
        if self.own_reply && accepted { Cow::Borrowed(id) } else { Cow::Owned(portable_id(id)) }
    }
}

/// A call's name and arguments in a form that servers accept in a history. What the model really wrote is in
/// the call's error result.
pub(super) fn replayable(call: &ToolCall) -> (&str, &str) {
    let valid_name = ToolSpec::is_valid_name(&call.name);
    (
        if valid_name { &call.name } else { "invalid_name" },
        if is_json_object(&call.arguments) { &call.arguments } else { "{}" },
    )
}

/// Nine letters and digits, the one shape of id that every provider accepts, always the same for one `seed`.
pub(in crate::model) fn portable_id(seed: &str) -> String {
    const ALPHABET: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    Sha256::digest(seed)
        .iter()
        .take(9)
        .map(|byte| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()]))
        .collect()
}
