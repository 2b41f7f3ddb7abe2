//! Messages, as the journal stores them and models receive them.

use std::ops::{AddAssign, Not};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One message of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "role", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Message {
    /// Text sent in the user's role.
    #[non_exhaustive]
    User {
        /// What was said.
        text: String,
        /// Who wrote it.
        author: Author,
    },
    /// What the model said and which tools it called.
    Assistant(Reply),
    /// The outcome of one tool call. Results follow their calls, in the same order.
    Tool(ToolResult),
}

impl Message {
    /// The message's text, whatever its role.
    pub fn text(&self) -> &str {
        match self {
            Self::User { text, .. } => text,
            Self::Assistant(reply) => &reply.text,
            Self::Tool(result) => &result.text,
        }
    }

    pub(crate) fn from_runtime(text: String) -> Self {
        Self::User { text, author: Author::Runtime }
    }
}

/// Who wrote a message in the user's role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Author {
    /// The person or the host program.
    User,
    /// Sedulo, as with a goal's continue prompt.
    Runtime,
}

/// A model's whole answer to one request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Reply {
    /// The visible text.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// The tools to run, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// What the request cost. The runtime estimates it when a model leaves it at zero.
    pub usage: Usage,
    /// Whether the output limit cut the answer short. A call that was cut is never run.
    #[serde(skip_serializing_if = "Not::not")]
    pub cut_off: bool,
    /// The provider and model that wrote this: only they get its reasoning and call ids back.
    #[schemars(skip)]
    pub(crate) source: Arc<str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    pub(crate) reasoning: Vec<Reasoning>,
}

impl Reply {
    /// An answer in words.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// An answer that calls one tool. `arguments` is JSON text or a `serde_json::Value`.
    pub fn call(name: impl Into<String>, arguments: impl ToString) -> Self {
        Self::default().and_call(name, arguments)
    }

    /// Adds a tool call.
    #[must_use]
    pub fn and_call(mut self, name: impl Into<String>, arguments: impl ToString) -> Self {
        self.calls.push(ToolCall {
            name: name.into(),
            arguments: arguments.to_string(),
            ..ToolCall::default()
        });
        self
    }

    /// Every text that the model wrote, apart from signed reasoning, which must stay as it is.
    pub(crate) fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let calls = self.calls.iter_mut().flat_map(|call| [&mut call.name, &mut call.arguments]);
        let thoughts = self.reasoning.iter_mut().filter_map(|reasoning| match reasoning {
            Reasoning::Text { text, .. } => Some(text),
            Reasoning::Details { .. } | Reasoning::Blocks { .. } => None,
        });
        std::iter::once(&mut self.text).chain(calls).chain(thoughts)
    }

    /// Roughly how many bytes the model produced.
    pub(crate) fn output_bytes(&self) -> usize {
        let calls = self.calls.iter().map(|call| call.name.len() + call.arguments.len());
        let thoughts = self.reasoning.iter().map(|reasoning| match reasoning {
            Reasoning::Text { text, .. } => text.len(),
            Reasoning::Details { .. } | Reasoning::Blocks { .. } => 0,
        });
        self.text.len() + calls.chain(thoughts).sum::<usize>()
    }
}

/// Reasoning in the form it arrived in, because some servers demand it back unchanged.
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ReasoningField {
    ReasoningContent,
    Reasoning,
    ThinkTags,
}

/// A model's request to run a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolCall {
    /// Unique within the session. The runtime replaces an empty or repeated id.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments as the model wrote them, which may not be valid JSON.
    pub arguments: String,
    /// Opaque provider data, such as Gemini's thought signature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub(crate) extra: Option<Value>,
}

/// What the model is told about one tool call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolResult {
    /// The id of the call that this answers.
    pub call_id: String,
    /// The tool's name.
    pub name: String,
    /// The tool's output, or what went wrong.
    pub text: String,
    /// Whether the call failed, or its outcome is unknown.
    #[serde(default)]
    pub failed: bool,
}

/// Tokens spent on model calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// All prompt tokens, cached ones included.
    pub input_tokens: u64,
    /// The prompt tokens that the provider read from its cache.
    pub cached_tokens: u64,
    /// Generated tokens.
    pub output_tokens: u64,
    /// Whether any part is an estimate, made because the server gave no count.
    #[serde(skip_serializing_if = "Not::not")]
    pub estimated: bool,
}

impl Usage {
    /// Input plus output: what a token budget counts.
    pub fn total(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.estimated = self.estimated || other.estimated;
    }
}

/// A tool as a model sees it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// The name that the model calls.
    pub name: String,
    /// What the tool does.
    pub description: String,
    /// The JSON Schema of its arguments, as canonical JSON text.
    pub parameters: String,
}

impl ToolSpec {
    /// Whether every provider accepts `name` for a tool or a call.
    pub(crate) fn is_valid_name(name: &str) -> bool {
        (1..=64).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'))
    }
}

/// The start of every request of a session, frozen when the session opens.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Prefix {
    pub(crate) system: String,
    pub(crate) tools: Arc<[ToolSpec]>,
}
