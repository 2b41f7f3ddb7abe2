//! A model's reasoning. It is kept in the form in which it arrived, because some servers require it back unchanged.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Reasoning {
    Text {
        field: ReasoningField,
        text: String,
    },
    /// OpenRouter's `reasoning_details`.
    Details {
        details: Vec<Value>,
    },
    /// All the content blocks of an Anthropic answer that includes thinking. All are kept, because the signature
    /// covers their order.
    Blocks {
        blocks: Vec<Value>,
    },
    /// All the items of an answer in the Responses format. All are kept, because they must be sent back in order.
    Items {
        items: Vec<OutputItem>,
    },
}

/// Where the server put reasoning that arrived as plain text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ReasoningField {
    ReasoningContent,
    Reasoning,
    ThinkTags,
}

/// One item of an answer in the Responses format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OutputItem {
    Reasoning(Value),
    Message {
        id: Option<String>,
        phase: Option<String>,
        text: String,
    },
    /// Marks the position of the reply's next tool call among the items.
    Call {
        id: Option<String>,
    },
}

impl Reasoning {
    /// Whether the reasoning has a signature that covers the conversation before it, as Claude's does. Any change to
    /// that conversation makes the signature invalid.
    pub(super) fn is_bound_to_prefix(&self) -> bool {
        let is_claudes = |detail: &Value| {
            detail["signature"].is_string()
                || detail["format"].as_str().is_some_and(|format| format.starts_with("anthropic"))
        };
        match self {
            Self::Blocks { .. } => true,
            Self::Details { details } => details.iter().any(is_claudes),
            Self::Text { .. } | Self::Items { .. } => false,
        }
    }

    /// Whether this holds any reasoning. Responses items that are kept only for their phases hold none.
    pub(super) fn holds_thoughts(&self) -> bool {
        match self {
            Self::Items { items } => items.iter().any(|item| matches!(item, OutputItem::Reasoning(_))),
            _ => true,
        }
    }

    /// Whether `test` is true of any text in the reasoning.
    pub(super) fn any_text(&self, test: &impl Fn(&str) -> bool) -> bool {
        match self {
            Self::Text { text, .. } => test(text),
            Self::Details { details: values } | Self::Blocks { blocks: values } => {
                values.iter().any(|value| any_text_in(value, test))
            }
            Self::Items { items } => items.iter().any(|item| match item {
                OutputItem::Reasoning(value) => any_text_in(value, test),
                OutputItem::Message { text, .. } => test(text),
                OutputItem::Call { .. } => false,
            }),
        }
    }
}

pub(super) fn any_text_in(value: &Value, test: &impl Fn(&str) -> bool) -> bool {
    match value {
        Value::String(text) => test(text),
        Value::Array(values) => values.iter().any(|value| any_text_in(value, test)),
        Value::Object(fields) => fields.values().any(|value| any_text_in(value, test)),
        _ => false,
    }
}
