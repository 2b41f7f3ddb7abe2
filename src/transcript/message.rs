//! Messages, as the journal stores them and models receive them.

use std::ops::Not;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::reasoning::any_text_in;
use super::{Image, OutputItem, Reasoning, Unseen, Usage};

/// The number of bytes that is assumed to make one token when no server has given a count.
pub(crate) const BYTES_PER_TOKEN: usize = 4;

/// One message of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "role", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Message {
    /// Text sent in the user's role.
    #[non_exhaustive]
    User {
        /// The message's text.
        text: String,
        /// Who wrote the message.
        author: Author,
        /// The pictures that came with the message.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
    },
    /// What the model said and which tools it called.
    Assistant(Reply),
    /// The outcome of one tool call. Results follow their calls, in the same order.
    Tool(ToolResult),
}

impl Message {
    /// Returns the message's text, whatever its role.
    pub fn text(&self) -> &str {
        match self {
            Self::User { text, .. } => text,
            Self::Assistant(reply) => &reply.text,
            Self::Tool(result) => &result.text,
        }
    }

    /// Returns the pictures in a user's message or a tool's result.
    pub fn images(&self) -> &[Image] {
        match self {
            Self::User { images, .. } | Self::Tool(ToolResult { images, .. }) => images,
            Self::Assistant(_) => &[],
        }
    }

    /// Returns the message without what is kept only for the model's provider: the reasoning, its signatures, and the
    /// name of the model that wrote it. What is left is what the message's JSON Schema describes.
    #[must_use]
    pub fn without_provider_data(mut self) -> Self {
        if let Self::Assistant(reply) = &mut self {
            (reply.source, reply.reasoning) = Default::default();
            reply.calls.iter_mut().for_each(|call| call.extra = None);
        }
        self
    }

    pub(crate) fn images_mut(&mut self) -> &mut [Image] {
        match self {
            Self::User { images, .. } | Self::Tool(ToolResult { images, .. }) => images,
            Self::Assistant(_) => &mut [],
        }
    }

    pub(crate) fn from_runtime(text: String) -> Self {
        Self::User { text, author: Author::Runtime, images: Vec::new() }
    }

    /// Removes the pictures, and appends a note to the text for each one that says why it is not shown.
    pub(crate) fn replace_images(&mut self, why: Unseen) {
        if let Self::User { text, images, .. } | Self::Tool(ToolResult { text, images, .. }) = self {
            images.drain(..).for_each(|image| text.extend(["\n", &why.note(&image)]));
        }
    }

    /// Estimates how much of the context window the message takes, in bytes of text.
    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::Assistant(reply) => reply.output_bytes(),
            _ => self.text().len() + self.images().iter().map(Image::tokens).sum::<usize>() * BYTES_PER_TOKEN,
        }
    }
}

/// Who wrote a message in the user's role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Author {
    /// The person or the host program.
    User,
    /// The runtime itself, for example when it prompts the model to continue a goal.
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
    /// The provider and model that wrote the reply. Its reasoning and call ids are sent back only to the same ones.
    #[serde(skip_serializing_if = "str::is_empty")]
    #[schemars(skip)]
    pub(crate) source: Arc<str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    pub(crate) reasoning: Vec<Reasoning>,
}

impl Reply {
    /// Creates a reply that has only text.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Creates a reply that calls one tool. `arguments` is JSON text or a `serde_json::Value`.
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

    /// Whether `test` holds for any text that the model wrote, its reasoning included.
    pub(crate) fn any_text(&self, test: impl Fn(&str) -> bool) -> bool {
        let in_call = |call: &ToolCall| {
            test(&call.name)
                || test(&call.arguments)
                || call.extra.iter().any(|extra| any_text_in(extra, &test))
        };
        test(&self.text)
            || self.calls.iter().any(in_call)
            || self.reasoning.iter().any(|reasoning| reasoning.any_text(&test))
    }

    /// Applies `rewrite` to the reply's text and tool calls. It removes all reasoning, because signed reasoning
    /// cannot be edited.
    pub(crate) fn rewrite(&mut self, rewrite: impl Fn(String) -> String) {
        self.forget_reasoning();
        let items = self.reasoning.iter_mut().flat_map(|reasoning| match reasoning {
            Reasoning::Items { items } => items.as_mut_slice(),
            _ => &mut [],
        });
        let said = items
            .filter_map(|item| if let OutputItem::Message { text, .. } = item { Some(text) } else { None });
        for text in said.chain([&mut self.text]) {
            *text = rewrite(std::mem::take(text));
        }
        for call in &mut self.calls {
            call.name = rewrite(std::mem::take(&mut call.name));
            call.arguments = rewrite(std::mem::take(&mut call.arguments));
            call.extra.take_if(|extra| any_text_in(extra, &|text| rewrite(text.to_owned()) != text));
        }
    }

    /// Replaces the reply's text with `calls`. This is for a model that wrote its tool calls as text.
    pub(crate) fn replace_text_with(&mut self, calls: Vec<ToolCall>) {
        // These two forms of reasoning hold a copy of the text, so they are removed with it.
        self.reasoning
            .retain(|reasoning| !matches!(reasoning, Reasoning::Blocks { .. } | Reasoning::Items { .. }));
        (self.text, self.calls) = (String::new(), calls);
    }

    /// Removes the reasoning. The other items of the Responses format stay, because the server needs their phases
    /// back.
    pub(crate) fn forget_reasoning(&mut self) {
        self.reasoning.retain_mut(|reasoning| {
            let Reasoning::Items { items } = reasoning else { return false };
            items.retain(|item| !matches!(item, OutputItem::Reasoning(_)));
            true
        });
    }

    /// Estimates how many bytes the model produced.
    pub(crate) fn output_bytes(&self) -> usize {
        let calls = self.calls.iter().map(|call| call.name.len() + call.arguments.len());
        let thoughts = self.reasoning.iter().map(|reasoning| match reasoning {
            Reasoning::Text { text, .. } => text.len(),
            Reasoning::Details { .. } | Reasoning::Blocks { .. } | Reasoning::Items { .. } => 0,
        });
        self.text.len() + calls.chain(thoughts).sum::<usize>()
    }
}

/// A model's request to run a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolCall {
    /// The call's id, which is unique within the session. The runtime replaces an empty or repeated id.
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
    /// Whether the call was not run because it was not approved. Such a call has also `failed`.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub denied: bool,
    /// The pictures that the tool returned.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

impl ToolResult {
    /// Creates the result of `call`, with no pictures.
    pub(crate) fn of(call: &ToolCall, text: String, failed: bool) -> Self {
        Self {
            call_id: call.id.clone(),
            name: call.name.clone(),
            text,
            failed,
            denied: false,
            images: Vec::new(),
        }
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

/// The system prompt and the tools, which start every request of a session. They are fixed when the session opens.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Prefix {
    pub(crate) system: String,
    pub(crate) tools: Arc<[ToolSpec]>,
}
