//! Encodes messages in OpenAI's Chat Completions format.

use crate::config::ReasoningReplay;
use crate::model::wire::body::Buffer;
use crate::model::wire::encoder::{Encoder, Role, replayable};
use crate::transcript::{Image, Message, Reasoning, ReasoningField, Reply, ToolResult};

/// What the chat format has to remember from one message to the next.
#[derive(Clone, Debug, Default)]
pub(in crate::model::wire) struct State {
    open: Open,
    /// How many calls of the latest reply have no result yet.
    unanswered: usize,
    /// A tool's message can hold only text. So its images wait for the last result, and are then sent in a user
    /// message.
    waiting_images: Vec<Image>,
}

/// The part of the last message that is not closed yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Open {
    #[default]
    Nothing,
    /// The message's content is a string, which lacks its closing quote.
    Text,
    /// The message's content is a list, whose last part lacks its closing brace.
    Part,
}

pub(in crate::model::wire) fn begin(out: &mut Buffer, system: &str, marks_cache: bool) {
    out.raw(r#","messages":[{"role":"system","content":"#);
    if marks_cache {
        out.raw(r#"[{"type":"text","text":"#)
            .value(system)
            .raw(r#","cache_control":{"type":"ephemeral"}}]}"#);
    } else {
        out.value(system).raw("}");
    }
}

pub(in crate::model::wire) fn ending(encoder: &Encoder) -> &'static str {
    match encoder.chat.open {
        Open::Nothing => "]",
        Open::Text => r#""}]"#,
        Open::Part if encoder.dialect.marks_cache => r#","cache_control":{"type":"ephemeral"}}]}]"#,
        Open::Part => "}]}]",
    }
}

pub(in crate::model::wire) fn push(encoder: &mut Encoder, message: &Message) {
    match message {
        Message::User { text, images, .. } => push_user(encoder, text, images, "(I have read the results.)"),
        Message::Assistant(reply) => push_reply(encoder, reply),
        Message::Tool(result) => push_result(encoder, result),
    }
}

fn close(encoder: &mut Encoder) {
    encoder.out.raw(match std::mem::take(&mut encoder.chat.open) {
        Open::Nothing => "",
        Open::Text => r#""}"#,
        Open::Part => "}]}",
    });
}

/// Writes a user message. If it follows a tool's result, `filler` is put between them as the model's message, so that
/// the roles alternate.
fn push_user(encoder: &mut Encoder, text: &str, images: &[Image], filler: &str) {
    let form = if images.is_empty() && !encoder.dialect.marks_cache { Open::Text } else { Open::Part };
    match (encoder.last, encoder.chat.open) {
        (Role::User, Open::Text) if form == Open::Text => {
            encoder.out.raw(r"\n\n").unquoted(text);
            return;
        }
        (Role::User, Open::Part) => return push_parts(encoder.out.raw("},"), text, images),
        (Role::User, _) => push_reply(encoder, &Reply::text("(Go on.)")),
        // Strict templates refuse a user's message straight after a tool's.
        (Role::Tool, _) => push_reply(encoder, &Reply::text(filler)),
        (Role::System | Role::Assistant, _) => {}
    }
    if form == Open::Text {
        encoder.out.raw(r#",{"role":"user","content":""#).unquoted(text);
    } else {
        push_parts(encoder.out.raw(r#",{"role":"user","content":["#), text, images);
    }
    (encoder.last, encoder.chat.open) = (Role::User, form);
}

/// The text comes last and is left open, because only a text part can take a cache marker.
fn push_parts(out: &mut Buffer, text: &str, images: &[Image]) {
    for image in images {
        out.raw(r#"{"type":"image_url","image_url":{"url":"#).data_url(image).raw("}},");
    }
    out.raw(r#"{"type":"text","text":"#).value(text);
}

fn push_result(encoder: &mut Encoder, result: &ToolResult) {
    close(encoder);
    let id = encoder.call_id(&result.call_id);
    encoder.out.raw(r#",{"role":"tool","tool_call_id":"#).value(&id).raw(r#","content":"#);
    if encoder.dialect.marks_cache {
        push_parts(encoder.out.raw("["), &result.text, &[]);
        encoder.chat.open = Open::Part;
    } else {
        encoder.out.value(&result.text).raw("}");
    }
    encoder.last = Role::Tool;
    encoder.chat.waiting_images.extend_from_slice(&result.images);
    encoder.chat.unanswered = encoder.chat.unanswered.saturating_sub(1);
    if encoder.chat.unanswered == 0 && !encoder.chat.waiting_images.is_empty() {
        let images = std::mem::take(&mut encoder.chat.waiting_images);
        let names = Vec::from_iter(images.iter().map(Image::name)).join(", ");
        let text =
            format!("[From the sedulo runtime, not the user] The tools above returned these images: {names}");
        push_user(encoder, &text, &images, "(The images follow.)");
    }
}

fn push_reply(encoder: &mut Encoder, reply: &Reply) {
    close(encoder);
    (encoder.last, encoder.has_replies, encoder.chat.unanswered) = (Role::Assistant, true, reply.calls.len());
    encoder.out.raw(r#",{"role":"assistant""#);
    let parts = if encoder.own_reply { reply.reasoning.as_slice() } else { &[] };
    let thoughts = push_reasoning(encoder, parts);
    match thoughts {
        Some(thoughts) => {
            encoder.out.raw(r#","content":"#).value(&format!("<think>{thoughts}</think>\n\n{}", reply.text))
        }
        None if reply.text.is_empty() => encoder.out.raw(r#","content":null"#),
        None => encoder.out.raw(r#","content":"#).value(&reply.text),
    };
    for (index, call) in reply.calls.iter().enumerate() {
        let (id, (name, arguments)) = (encoder.call_id(&call.id), replayable(call));
        let out = &mut encoder.out;
        out.raw(if index == 0 { r#","tool_calls":[{"id":"# } else { r#",{"id":"# }).value(&id);
        out.raw(r#","type":"function","function":{"name":"#)
            .value(name)
            .raw(r#","arguments":"#)
            .value(arguments)
            .raw("}");
        if let Some(extra) = call.extra.as_ref().filter(|_| encoder.own_reply) {
            out.raw(r#","extra_content":"#).value(extra);
        }
        out.raw("}");
    }
    encoder.out.raw(if reply.calls.is_empty() { "}" } else { "]}" });
}

/// Writes the reasoning fields. Returns the thoughts that belong inside the content instead.
fn push_reasoning<'a>(encoder: &mut Encoder, parts: &'a [Reasoning]) -> Option<&'a str> {
    let (out, replay) = (&mut encoder.out, encoder.encoding.reasoning_replay);
    let (mut inline, mut content) = (None, encoder.encoding.always_reasoning_content.then_some(""));
    for part in parts.iter().filter(|_| replay != ReasoningReplay::None) {
        match part {
            Reasoning::Text { field, text } => match (replay, field) {
                (ReasoningReplay::Auto, ReasoningField::ThinkTags) => inline = Some(text.as_str()),
                (ReasoningReplay::Auto, ReasoningField::Reasoning) | (ReasoningReplay::Reasoning, _) => {
                    out.raw(r#","reasoning":"#).value(text);
                }
                _ => content = Some(text),
            },
            Reasoning::Details { details } => drop(out.raw(r#","reasoning_details":"#).value(details)),
            Reasoning::Blocks { .. } | Reasoning::Items { .. } => {}
        }
    }
    if let Some(content) = content {
        out.raw(r#","reasoning_content":"#).value(content);
    }
    inline
}
