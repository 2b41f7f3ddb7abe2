//! Messages in the chat completions format.

use super::body::Buffer;
use super::encoder::{Encoder, Role, replayable};
use crate::config::ReasoningReplay;
use crate::transcript::{Message, Reasoning, ReasoningField, Reply};

pub(super) fn begin(out: &mut Buffer, system: &str) {
    out.raw(r#","messages":[{"role":"system","content":"#).value(system).raw("}");
}

pub(super) fn ending(last: Role) -> &'static str {
    if last == Role::User { r#""}]"# } else { "]" }
}

pub(super) fn push(encoder: &mut Encoder, message: &Message) {
    if encoder.last == Role::User && !matches!(message, Message::User { .. }) {
        encoder.out.raw(r#""}"#);
    }
    encoder.last = match message {
        Message::User { text, .. } => {
            encoder.out.raw(match encoder.last {
                Role::User => r"\n\n",
                // Strict templates refuse a user's message straight after a tool's.
                Role::Tool => {
                    r#",{"role":"assistant","content":"(The turn ended here.)"},{"role":"user","content":""#
                }
                Role::System | Role::Assistant => r#",{"role":"user","content":""#,
            });
            encoder.out.unquoted(text);
            Role::User
        }
        Message::Assistant(reply) => {
            push_reply(encoder, reply);
            Role::Assistant
        }
        Message::Tool(result) => {
            let id = encoder.call_id(&result.call_id);
            encoder.out.raw(r#",{"role":"tool","tool_call_id":"#).value(&id);
            encoder.out.raw(r#","content":"#).value(&result.text).raw("}");
            Role::Tool
        }
    };
}

fn push_reply(encoder: &mut Encoder, reply: &Reply) {
    encoder.out.raw(r#",{"role":"assistant""#);
    let replay = if encoder.own_reply { encoder.dialect.reasoning_replay } else { ReasoningReplay::None };
    let thoughts = push_reasoning(&mut encoder.out, &reply.reasoning, replay);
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
fn push_reasoning<'a>(out: &mut Buffer, parts: &'a [Reasoning], replay: ReasoningReplay) -> Option<&'a str> {
    let mut inline = None;
    for part in parts.iter().filter(|_| replay != ReasoningReplay::None) {
        match part {
            Reasoning::Text { field, text } => match (replay, field) {
                (ReasoningReplay::Auto, ReasoningField::ThinkTags) => inline = Some(text.as_str()),
                (ReasoningReplay::Auto, ReasoningField::Reasoning) | (ReasoningReplay::Reasoning, _) => {
                    out.raw(r#","reasoning":"#).value(text);
                }
                _ => drop(out.raw(r#","reasoning_content":"#).value(text)),
            },
            Reasoning::Details { details } => drop(out.raw(r#","reasoning_details":"#).value(details)),
            Reasoning::Blocks { .. } => {}
        }
    }
    inline
}
