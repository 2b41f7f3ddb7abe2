//! A model's reasoning, kept in the form it arrived in, because some servers demand it back unchanged.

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
    /// Every content block of an Anthropic answer that holds thinking, since their order is signed too.
    Blocks {
        blocks: Vec<Value>,
    },
    /// Every item of an answer in the Responses format, since they must go back in their order.
    Items {
        items: Vec<OutputItem>,
    },
}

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
    /// Stands for the next of the reply's calls.
    Call {
        id: Option<String>,
    },
}

impl Reasoning {
    /// Whether its signature covers the conversation before it, so that any change there spoils it. Claude's does.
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

    /// False for Responses items that are kept only for their phases.
    pub(super) fn holds_thoughts(&self) -> bool {
        match self {
            Self::Items { items } => items.iter().any(|item| matches!(item, OutputItem::Reasoning(_))),
            _ => true,
        }
    }

    /// Whether `test` holds for any text in it.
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
