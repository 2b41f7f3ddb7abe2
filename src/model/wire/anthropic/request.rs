//! Encodes messages in Anthropic's Messages format.
//!
//! Two cache markers are sent: one on the system prompt, which covers the tools before it, and one that moves
//! with the last block. That block is therefore written without its closing brace.

use serde_json::Value;

use crate::config::ReasoningReplay;
use crate::model::wire::body::Buffer;
use crate::model::wire::encoder::{Encoder, Role, replayable};
use crate::transcript::{Image, Message, Reasoning, Reply, ToolCall};

pub(in crate::model::wire) fn begin(out: &mut Buffer, system: &str) {
    out.raw(r#","system":[{"type":"text","text":"#).value(system);
    out.raw(r#","cache_control":{"type":"ephemeral"}}],"messages":["#);
}

pub(in crate::model::wire) fn ending(last: Role) -> &'static str {
    if last == Role::System { "]" } else { r#","cache_control":{"type":"ephemeral"}}]}]"# }
}

pub(in crate::model::wire) fn push(encoder: &mut Encoder, message: &Message) {
    match message {
        Message::User { text, images, .. } => {
            images.iter().for_each(|image| open_image(open_block(encoder, Role::User), image));
            push_text(encoder, Role::User, text);
        }
        Message::Assistant(reply) => push_reply(encoder, reply),
        Message::Tool(result) => {
            let id = encoder.call_id(&result.call_id);
            let out = open_block(encoder, Role::User);
            out.raw(r#"{"type":"tool_result","tool_use_id":"#).value(&id).raw(r#","content":"#);
            if result.images.is_empty() {
                out.value(&result.text);
            } else {
                out.raw(r#"[{"type":"text","text":"#).value(&result.text);
                result.images.iter().for_each(|image| open_image(out.raw("},"), image));
                out.raw("}]");
            }
            out.raw(if result.failed { r#","is_error":true"# } else { "" });
        }
    }
}

/// Writes an image's block without its closing brace.
fn open_image(out: &mut Buffer, image: &Image) {
    out.raw(r#"{"type":"image","source":{"type":"base64","media_type":"#).value(image.media_type());
    out.raw(r#","data":""#).base64(image).raw(r#""}"#);
}

/// Closes the previous block, and its message too if the role changes.
fn open_block(encoder: &mut Encoder, role: Role) -> &mut Buffer {
    let last = std::mem::replace(&mut encoder.last, role);
    if last == role {
        return encoder.out.raw("},");
    }
    encoder.out.raw(if last == Role::System { "" } else { "}]}," });
    encoder.out.raw(if role == Role::User {
        r#"{"role":"user","content":["#
    } else {
        r#"{"role":"assistant","content":["#
    })
}

fn push_text(encoder: &mut Encoder, role: Role, text: &str) {
    if !text.trim().is_empty() {
        open_block(encoder, role).raw(r#"{"type":"text","text":"#).value(text);
    }
}

fn push_call(encoder: &mut Encoder, call: &ToolCall) {
    let (id, (name, arguments)) = (encoder.call_id(&call.id), replayable(call));
    let out = open_block(encoder, Role::Assistant);
    out.raw(r#"{"type":"tool_use","id":"#)
        .value(&id)
        .raw(r#","name":"#)
        .value(name)
        .raw(r#","input":"#)
        .raw(arguments);
}

fn push_reply(encoder: &mut Encoder, reply: &Reply) {
    let mut calls = reply.calls.iter();
    match reply.reasoning.first() {
        Some(Reasoning::Blocks { blocks })
            if encoder.own_reply && encoder.encoding.reasoning_replay != ReasoningReplay::None =>
        {
            for block in blocks {
                match block["type"].as_str() {
                    Some("tool_use") => calls.next().into_iter().for_each(|call| push_call(encoder, call)),
                    Some("text") => {
                        push_text(encoder, Role::Assistant, block["text"].as_str().unwrap_or_default())
                    }
                    _ => push_unchanged(encoder, block),
                }
            }
        }
        _ => push_text(encoder, Role::Assistant, &reply.text),
    }
    calls.for_each(|call| push_call(encoder, call));
}

fn push_unchanged(encoder: &mut Encoder, block: &Value) {
    if let Some(open) = block.to_string().strip_suffix('}') {
        open_block(encoder, Role::Assistant).raw(open);
    }
}
