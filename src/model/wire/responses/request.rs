//! Encodes messages as the items of a request in OpenAI's Responses format.

use crate::config::ReasoningReplay;
use crate::model::wire::body::Buffer;
use crate::model::wire::encoder::{Encoder, Role, replayable};
use crate::transcript::{Image, Message, OutputItem, Reasoning, Reply, ToolCall};

pub(in crate::model::wire) fn begin(out: &mut Buffer, system: &str) {
    out.raw(r#","instructions":"#).value(system).raw(r#","input":["#);
}

pub(in crate::model::wire) fn push(encoder: &mut Encoder, message: &Message) {
    match message {
        Message::User { text, images, .. } => {
            push_content(next_item(encoder).raw(r#"{"role":"user","content":"#), text, images);
        }
        Message::Assistant(reply) => push_reply(encoder, reply),
        Message::Tool(result) => {
            let id = encoder.call_id(&result.call_id);
            let out = next_item(encoder).raw(r#"{"type":"function_call_output","call_id":"#).value(&id);
            push_content(out.raw(r#","output":"#), &result.text, &result.images);
        }
    }
}

/// Starts the next item. The items form one flat list, so the last role only tells whether a comma is needed.
fn next_item(encoder: &mut Encoder) -> &mut Buffer {
    let is_first = std::mem::replace(&mut encoder.last, Role::User) == Role::System;
    encoder.out.raw(if is_first { "" } else { "," })
}

/// Writes the last field of an item, and closes the item.
fn push_content(out: &mut Buffer, text: &str, images: &[Image]) {
    if images.is_empty() {
        out.value(text).raw("}");
        return;
    }
    out.raw(r#"[{"type":"input_text","text":"#).value(text).raw("}");
    for image in images {
        out.raw(r#",{"type":"input_image","image_url":"#).data_url(image).raw(r#","detail":"auto"}"#);
    }
    out.raw("]}");
}

fn push_reply(encoder: &mut Encoder, reply: &Reply) {
    let mut calls = reply.calls.iter();
    let Some(Reasoning::Items { items }) = reply.reasoning.first() else {
        push_message(encoder, None, None, &reply.text);
        return calls.for_each(|call| push_call(encoder, None, call));
    };
    // The server pairs a reasoning item with the next one by their ids, and refuses either without the other.
    let with_reasoning = encoder.own_reply
        && encoder.encoding.reasoning_replay != ReasoningReplay::None
        && items.iter().any(|item| matches!(item, OutputItem::Reasoning(_)));
    for item in items {
        match item {
            OutputItem::Reasoning(item) if with_reasoning => drop(next_item(encoder).value(item)),
            OutputItem::Reasoning(_) => {}
            OutputItem::Message { id, phase, text } => {
                push_message(encoder, id.as_deref().filter(|_| with_reasoning), phase.as_deref(), text);
            }
            OutputItem::Call { id } => {
                if let Some(call) = calls.next() {
                    push_call(encoder, id.as_deref().filter(|_| with_reasoning), call);
                }
            }
        }
    }
    calls.for_each(|call| push_call(encoder, None, call));
}

fn push_message(encoder: &mut Encoder, id: Option<&str>, phase: Option<&str>, text: &str) {
    if text.trim().is_empty() {
        return;
    }
    let out = next_item(encoder).raw(r#"{"type":"message","role":"assistant""#);
    push_optional(out, r#","id":"#, id);
    push_optional(out, r#","phase":"#, phase);
    out.raw(r#","content":[{"type":"output_text","text":"#).value(text).raw("}]}");
}

fn push_call(encoder: &mut Encoder, id: Option<&str>, call: &ToolCall) {
    let (call_id, (name, arguments)) = (encoder.call_id(&call.id), replayable(call));
    let out = next_item(encoder).raw(r#"{"type":"function_call""#);
    push_optional(out, r#","id":"#, id);
    out.raw(r#","call_id":"#).value(&call_id).raw(r#","name":"#).value(name);
    out.raw(r#","arguments":"#).value(arguments).raw("}");
}

fn push_optional(out: &mut Buffer, key: &str, value: Option<&str>) {
    if let Some(value) = value {
        out.raw(key).value(value);
    }
}
