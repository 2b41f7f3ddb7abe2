//! The keys of `model.*`, which `auxiliary.*` shares.

use std::num::NonZeroU32;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

use super::Seconds;

/// Every key is optional: the defaults depend on the provider.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, expecting = "a section with keys such as `provider` and `name`")]
pub(crate) struct ModelSettings {
    /// See the table above. Also `--provider`.
    #[serde(deserialize_with = "choice")]
    pub(crate) provider: Option<Provider>,
    /// The provider's default model unless set. Also `--model`.
    pub(crate) name: Option<String>,
    /// The provider's address unless set. Also `--base-url`.
    pub(crate) base_url: Option<String>,
    /// The name of the variable that holds the key: the provider's unless set.
    pub(crate) api_key_env: Option<String>,
    /// The window in tokens: the default model's, else 128,000. An overflow error corrects it.
    pub(crate) context_length: Option<NonZeroU32>,
    /// Requests at once to one server, from all sessions: 256, and for `ollama` 1.
    pub(crate) max_concurrency: Option<NonZeroU32>,
    /// The server's unless set. Anthropic needs a limit, and gets up to 32,000.
    pub(crate) max_output_tokens: Option<NonZeroU32>,
    /// The server's unless set.
    pub(crate) temperature: Option<f64>,
    /// 5. A `Retry-After` over two minutes parks the goal instead.
    pub(crate) max_retries: Option<u32>,
    /// 0.5 seconds before the first retry; it doubles.
    pub(crate) retry_delay: Option<Seconds>,
    /// 10 seconds.
    pub(crate) connect_timeout: Option<Seconds>,
    /// 300 seconds, and for a local server 900. Heartbeats do not count as output.
    pub(crate) first_output_timeout: Option<Seconds>,
    /// The longest silence after that: 180 seconds, and for a local server 600.
    pub(crate) idle_timeout: Option<Seconds>,
    /// `max_tokens` or `max_completion_tokens`, by provider; switched when the server objects.
    #[serde(deserialize_with = "choice")]
    pub(crate) max_tokens_field: Option<MaxTokensField>,
    /// How reasoning is sent back: `auto` (as it came), `none`, `reasoning_content` or `reasoning`.
    #[serde(deserialize_with = "choice")]
    pub(crate) reasoning_replay: Option<ReasoningReplay>,
    /// Treat a leading `<think>` block as reasoning: true.
    pub(crate) think_tags: Option<bool>,
    /// Accept whole tool calls from a stream that closes with no finish reason: false.
    pub(crate) accept_eof: Option<bool>,
}

impl ModelSettings {
    /// An auxiliary model's settings, completed from the main model's.
    ///
    /// One that names another server inherits nothing, least of all the key.
    pub(crate) fn inheriting(&self, main: &Self) -> Self {
        let other_provider = self.provider.is_some() && self.provider != main.provider;
        let other_address = self.base_url.is_some() && self.base_url != main.base_url;
        if other_provider || other_address {
            return self.clone();
        }
        let same_model = self.name.is_none() || self.name == main.name;
        Self {
            provider: main.provider,
            name: self.name.clone().or_else(|| main.name.clone()),
            base_url: main.base_url.clone(),
            api_key_env: self.api_key_env.clone().or_else(|| main.api_key_env.clone()),
            context_length: self.context_length.or(main.context_length.filter(|_| same_model)),
            max_concurrency: self.max_concurrency.or(main.max_concurrency),
            max_output_tokens: self.max_output_tokens.or(main.max_output_tokens.filter(|_| same_model)),
            temperature: self.temperature.or(main.temperature),
            max_retries: self.max_retries.or(main.max_retries),
            retry_delay: self.retry_delay.or(main.retry_delay),
            connect_timeout: self.connect_timeout.or(main.connect_timeout),
            first_output_timeout: self.first_output_timeout.or(main.first_output_timeout),
            idle_timeout: self.idle_timeout.or(main.idle_timeout),
            max_tokens_field: self.max_tokens_field.or(main.max_tokens_field),
            reasoning_replay: self.reasoning_replay.or(main.reasoning_replay),
            think_tags: self.think_tags.or(main.think_tags),
            accept_eof: self.accept_eof.or(main.accept_eof),
        }
    }
}

/// Reads one of an enum's words in any letter case. `config`'s own error would not list the choices.
pub(super) fn word<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<T, D::Error> {
    let word = String::deserialize(deserializer)?.trim().to_lowercase();
    T::deserialize(serde::de::value::StringDeserializer::new(word))
}

fn choice<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<Option<T>, D::Error> {
    word(deserializer).map(Some)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum Provider {
    OpenAi,
    Anthropic,
    OpenRouter,
    Ollama,
    Custom,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum MaxTokensField {
    MaxTokens,
    MaxCompletionTokens,
}

/// Whether a model's reasoning is sent back to it, and in which field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum ReasoningReplay {
    /// The way it came.
    #[default]
    Auto,
    None,
    ReasoningContent,
    Reasoning,
}
