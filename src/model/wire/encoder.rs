//! Encodes a conversation one message at a time, without changing the bytes that are already written.

use std::borrow::Cow;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::body::Buffer;
use super::{Body, Dialect, Encoding, anthropic, is_json_object, openai, responses};
use crate::config::Format;
use crate::transcript::{Message, ToolCall, ToolSpec, Unseen};

/// The longest tool call id that the Responses format accepts.
const MAX_CALL_ID_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    System,
    User,
    Assistant,
    Tool,
}

/// How some messages were encoded, and which of the encoding's choices affected them.
#[derive(Clone, Copy, Debug)]
pub(in crate::model) struct Written {
    encoding: Encoding,
    /// Whether any message had an image, whether it was written or replaced by a note.
    pub(in crate::model) has_images: bool,
    has_replies: bool,
}

impl Written {
    /// Whether the messages would have the same bytes in another encoding.
    pub(in crate::model) fn is_same_in(&self, new: Encoding) -> bool {
        let old = self.encoding;
        let same_replies = (old.reasoning_replay, old.always_reasoning_content)
            == (new.reasoning_replay, new.always_reasoning_content);
        old.format == new.format
            && (old.sees_images == new.sees_images || !self.has_images)
            && (same_replies || !self.has_replies)
    }
}

/// An encoded conversation. Its last message is left open, so that the next message can be joined to it where roles
/// must alternate.
#[derive(Clone, Debug)]
pub(in crate::model) struct Encoder {
    pub(super) dialect: Dialect,
    pub(super) encoding: Encoding,
    pub(super) out: Buffer,
    pub(super) last: Role,
    /// Whether this model wrote the latest reply, and so knows its ids and reasoning.
    pub(super) own_reply: bool,
    pub(super) chat: openai::request::State,
    has_images: bool,
    pub(super) has_replies: bool,
}

impl Encoder {
    /// Encodes the start of a request, up to the end of its tools. Most sessions can share these bytes.
    pub(in crate::model) fn head(format: Format, model: &str, tools: &[ToolSpec]) -> Bytes {
        let mut out = Buffer::default();
        out.raw(r#"{"model":"#).value(model);
        if !tools.is_empty() {
            let (open, schema_key, close) = match format {
                Format::Chat => (r#"{"type":"function","function":{"name":"#, r#","parameters":"#, "}}"),
                // In strict mode, which is the server's default, every optional argument would be required.
                Format::Responses => {
                    (r#"{"type":"function","name":"#, r#","parameters":"#, r#","strict":false}"#)
                }
                Format::Messages => (r#"{"name":"#, r#","input_schema":"#, "}"),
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

    pub(in crate::model) fn new(dialect: &Dialect, encoding: Encoding, head: Bytes, system: &str) -> Self {
        let mut out = Buffer::after(head);
        match encoding.format {
            Format::Chat => openai::request::begin(&mut out, system, dialect.marks_cache),
            Format::Responses => responses::request::begin(&mut out, system),
            Format::Messages => anthropic::request::begin(&mut out, system),
        }
        out.seal();
        Self {
            dialect: dialect.clone(),
            encoding,
            out,
            last: Role::System,
            own_reply: false,
            chat: Default::default(),
            has_images: false,
            has_replies: false,
        }
    }

    /// Makes a new encoder use the bytes of `latest` for its system prompt if they are the same, or else replaces `latest`.
    pub(in crate::model) fn share_system(&mut self, latest: &mut Bytes) {
        self.out.share_first_piece(latest);
    }

    pub(in crate::model) fn push(&mut self, message: &Message) {
        if let Message::Assistant(reply) = message {
            // Servers refuse an assistant message with nothing in it.
            if reply.text.trim().is_empty() && reply.calls.is_empty() {
                return;
            }
            (self.own_reply, self.has_replies) = (reply.source == self.dialect.source, true);
        }
        let mut message = Cow::Borrowed(message);
        if !message.images().is_empty() {
            self.has_images = true;
            if !self.encoding.sees_images {
                message.to_mut().replace_images(Unseen::ModelCannotSee);
            }
        }
        self.out.reserve(512 + message.text().len() * 9 / 8);
        match self.encoding.format {
            Format::Chat => openai::request::push(self, &message),
            Format::Responses => responses::request::push(self, &message),
            Format::Messages => anthropic::request::push(self, &message),
        }
        self.out.seal();
    }

    /// Switches to the encoding `new`, if it would have given the same bytes for the messages so far.
    pub(in crate::model) fn adopt(&mut self, new: Encoding) {
        if self.written().is_same_in(new) {
            self.encoding = new;
        }
    }

    pub(in crate::model) fn written(&self) -> Written {
        Written { encoding: self.encoding, has_images: self.has_images, has_replies: self.has_replies }
    }

    /// How much of the context window the request takes, in bytes of text.
    pub(in crate::model) fn weight(&self) -> usize {
        self.out.weight()
    }

    pub(in crate::model) fn body(&self) -> Body {
        self.out.body(match self.encoding.format {
            Format::Chat => openai::request::ending(self),
            Format::Responses => "]",
            Format::Messages => anthropic::request::ending(self.last),
        })
    }

    /// The id under which a call of the latest reply, and its result, are sent.
    pub(super) fn call_id<'a>(&self, id: &'a str) -> Cow<'a, str> {
        let accepted = match self.encoding.format {
            Format::Chat => true,
            Format::Responses => id.len() <= MAX_CALL_ID_BYTES,
            Format::Messages => ToolSpec::is_valid_name(id),
        };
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

/// Makes a tool call id of nine letters and digits, which is the only form that every provider accepts. The same `seed`
/// always gives the same id.
pub(in crate::model) fn portable_id(seed: &str) -> String {
    const ALPHABET: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    Sha256::digest(seed)
        .iter()
        .take(9)
        .map(|byte| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()]))
        .collect()
}
