//! Writes the parameters at the end of a request. They come after the messages, so that changing one never changes the
//! prefix that the server caches.

use std::fmt::{Display, Write};

use serde_json::{Map, Value};

use super::adjustments::{Adjustments, OptionalField, ThinkingOff};
use super::effort::{EffortField, NONE};
use super::reply_schema::response_format;
use crate::config::{Format, MaxTokensField};
use crate::transcript::{Effort, ToolSpec};

/// The fields of `model.extra_body`. Each replaces sedulo's own parameter of the same name, except that the effort is
/// merged into an object that does not set it.
#[derive(Debug, Default)]
pub(in crate::model) struct ExtraBody {
    fields: Map<String, Value>,
    /// The fields as JSON, each with a comma before it. They are encoded once, here.
    json: String,
    stops_streaming: bool,
}

impl ExtraBody {
    /// The field `model` is left out, because it is written at the start of the request.
    pub(in crate::model) fn new(fields: &Map<String, Value>) -> Self {
        let mut fields = fields.clone();
        fields.remove("model");
        let stops_streaming = fields.get("stream") == Some(&Value::Bool(false));
        Self { json: encode(&fields), stops_streaming, fields }
    }

    fn has(&self, name: &str) -> bool {
        self.fields.contains_key(name)
    }

    /// Whether the user's field `name` keeps sedulo's own JSON `value` for that field out of the request.
    pub(super) fn replaces(&self, name: &str, value: &str) -> bool {
        self.has(name) && self.merged_with(name, value).is_none()
    }

    /// Encodes the fields with sedulo's own JSON `value` merged into the field `name`. Returns `None` unless both are
    /// objects and the user's lacks a key of sedulo's.
    fn merged_with(&self, name: &str, value: &str) -> Option<String> {
        let users = self.fields.get(name)?.as_object()?;
        let mut merged: Map<String, Value> = serde_json::from_str(value).ok()?;
        merged.extend(users.clone());
        (merged.len() > users.len()).then(|| {
            let mut fields = self.fields.clone();
            fields.insert(name.to_owned(), Value::Object(merged));
            encode(&fields)
        })
    }
}

/// Writes fields as JSON, each with a comma before it.
fn encode(fields: &Map<String, Value>) -> String {
    fields.iter().map(|(name, value)| format!(",{}:{value}", Value::from(name.as_str()))).collect()
}

/// What one call asks for.
#[derive(Clone, Copy, Debug)]
pub(in crate::model) struct Parameters<'a> {
    pub(in crate::model) max_tokens: Option<u32>,
    pub(in crate::model) temperature: Option<f64>,
    pub(in crate::model) effort: Option<Effort>,
    pub(in crate::model) must_call_tool: bool,
    /// If there are any, the reply must be JSON that holds either a call to one of these tools or an answer.
    pub(in crate::model) json_tools: &'a [ToolSpec],
    /// This stays the same for a session, so that the session's requests reach the machine that has its cache.
    pub(in crate::model) cache_key: &'a str,
    pub(in crate::model) extra: &'a ExtraBody,
}

impl Parameters<'_> {
    /// Writes the end of the request's JSON, starting with the comma after its messages.
    pub(in crate::model) fn closing(&self, server: &Adjustments) -> String {
        let mut json = String::with_capacity(160 + self.extra.json.len());
        let mut add = |name: &str, value: &dyn Display| {
            if !self.extra.has(name) {
                let _ = write!(json, r#","{name}":{value}"#);
            }
        };
        add("stream", &true);
        let format = server.encoding.format;
        if format == Format::Responses {
            // By default OpenAI would keep the conversation.
            add("store", &false);
        }
        for field in OptionalField::ALL.into_iter().filter(|field| self.sends(*field, server)) {
            match field {
                OptionalField::StreamOptions => add(field.name(), &r#"{"include_usage":true}"#),
                OptionalField::Include => add(field.name(), &r#"["reasoning.encrypted_content"]"#),
                OptionalField::CacheKey => add(field.name(), &Value::from(self.cache_key)),
                OptionalField::Temperature => add(field.name(), &self.temperature.unwrap_or_default()),
                OptionalField::ToolChoice if format == Format::Messages => {
                    add(field.name(), &r#"{"type":"any"}"#)
                }
                OptionalField::ToolChoice => add(field.name(), &r#""required""#),
                OptionalField::ResponseFormat => {
                    add(field.name(), &response_format(self.json_tools, self.must_call_tool))
                }
            }
        }
        if let Some(tokens) = self.output_limit(server) {
            // If the user set a limit under either name, only that limit is sent.
            if !["max_tokens", "max_completion_tokens"].into_iter().any(|name| self.extra.has(name)) {
                add(max_tokens_name(server), &tokens);
            }
        }
        let mut merged = None;
        if let Some((name, value)) = self.effort_field(server) {
            add(name, &value);
            merged = self.extra.merged_with(name, &value);
        }
        json + merged.as_deref().unwrap_or(&self.extra.json) + "}"
    }

    /// Whether sedulo's own value of the field is in the request.
    pub(super) fn sends(&self, field: OptionalField, server: &Adjustments) -> bool {
        let format = server.encoding.format;
        let is_wanted = match field {
            OptionalField::StreamOptions => format == Format::Chat && !self.extra.stops_streaming,
            OptionalField::Include | OptionalField::CacheKey => format == Format::Responses,
            OptionalField::Temperature => self.temperature.is_some_and(f64::is_finite),
            OptionalField::ToolChoice => {
                self.must_call_tool && !self.sends(OptionalField::ResponseFormat, server)
            }
            OptionalField::ResponseFormat => format == Format::Chat && !self.json_tools.is_empty(),
        };
        is_wanted && !server.refuses(field) && !self.extra.has(field.name())
    }

    /// The output limit that is sent, in tokens.
    pub(super) fn output_limit(&self, server: &Adjustments) -> Option<u32> {
        self.max_tokens.map(|tokens| tokens.min(server.max_output_tokens.unwrap_or(u32::MAX)))
    }

    /// The level of effort that is sent.
    pub(super) fn level(&self, server: &Adjustments) -> Option<&'static str> {
        let needs_none = server.tools_need_no_reasoning.then_some(NONE);
        needs_none.or_else(|| server.levels.nearest(self.effort?))
    }

    /// The name and the JSON value of the field that carries the effort.
    pub(super) fn effort_field(&self, server: &Adjustments) -> Option<(&'static str, String)> {
        let level = self.level(server)?;
        let thinking = |kind: &str| ("thinking", format!(r#"{{"type":"{kind}"}}"#));
        let nested = |name| (name, format!(r#"{{"effort":"{level}"}}"#));
        Some(match (server.encoding.format, server.effort_field, level == NONE, server.thinking_off) {
            (Format::Messages, _, true, ThinkingOff::BetweenTools) => thinking("between_tools"),
            (Format::Messages, _, true, _)
            | (Format::Chat, EffortField::DeepSeek, true, ThinkingOff::Disabled) => thinking("disabled"),
            (Format::Messages, ..) => nested("output_config"),
            (Format::Responses, ..) | (Format::Chat, EffortField::OpenRouter, ..) => nested("reasoning"),
            (Format::Chat, ..) => ("reasoning_effort", format!(r#""{level}""#)),
        })
    }
}

pub(super) fn max_tokens_name(server: &Adjustments) -> &'static str {
    match (server.encoding.format, server.max_tokens_field) {
        (Format::Responses, _) => "max_output_tokens",
        (Format::Chat, MaxTokensField::MaxCompletionTokens) => "max_completion_tokens",
        (Format::Chat | Format::Messages, _) => "max_tokens",
    }
}
