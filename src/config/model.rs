//! The keys of `model.*`, which `auxiliary.*` shares.

use std::num::NonZeroU32;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

use super::Seconds;

/// Every key is optional: the defaults depend on the provider.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, expecting = "a section with keys such as `provider` and `name`")]
pub(crate) struct ModelSettings {
    #[serde(deserialize_with = "choice")]
    pub(crate) provider: Option<Provider>,
    pub(crate) name: Option<String>,
    pub(crate) base_url: Option<String>,
    pub(crate) api_key_env: Option<String>,
    pub(crate) context_length: Option<NonZeroU32>,
    pub(crate) max_concurrency: Option<NonZeroU32>,
    pub(crate) max_output_tokens: Option<NonZeroU32>,
    pub(crate) temperature: Option<f64>,
    pub(crate) max_retries: Option<u32>,
    pub(crate) retry_delay: Option<Seconds>,
    pub(crate) connect_timeout: Option<Seconds>,
    pub(crate) first_output_timeout: Option<Seconds>,
    pub(crate) idle_timeout: Option<Seconds>,
    #[serde(deserialize_with = "choice")]
    pub(crate) max_tokens_field: Option<MaxTokensField>,
    #[serde(deserialize_with = "choice")]
    pub(crate) reasoning_replay: Option<ReasoningReplay>,
    pub(crate) think_tags: Option<bool>,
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
#[serde(rename_all = "lowercase")]
pub(crate) enum Provider {
    OpenAi,
    Anthropic,
    OpenRouter,
    Ollama,
    Custom,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MaxTokensField {
    MaxTokens,
    MaxCompletionTokens,
}

/// Whether a model's reasoning is sent back to it, and in which field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ReasoningReplay {
    /// The way it came.
    #[default]
    Auto,
    None,
    ReasoningContent,
    Reasoning,
}
