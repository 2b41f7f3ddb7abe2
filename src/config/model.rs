//! The settings of a model. The section `model` and each `auxiliary.*` section have these keys.
//!
//! Every key is optional, because many of the defaults depend on the provider.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Confidential, Seconds};
use crate::transcript::Effort;

section!(#[derive(PartialEq)] ModelSettings {
    /// Who serves the model: `anthropic`, `openai`, `azure`, `openrouter`, `ollama` or `custom`. Unless set, sedulo
    /// [chooses a provider](models.md#providers) from the environment. The flag is `--provider`.
    #[serde(deserialize_with = "provider_or_auto")]
    provider: Option<Provider> = None,
    /// The model's name. Unless set, sedulo uses the provider's default model. The flag is `--model`.
    name: Option<String> = None,
    /// The address of the model's server. Unless set, sedulo uses the provider's address. The flag is `--base-url`.
    base_url: Option<String> = None,
    /// The name of the environment variable that holds the API key. Unless set, sedulo reads the provider's usual
    /// variable. The key goes [only to the server that it was set for](models.md#which-server-gets-a-key).
    api_key_env: Option<String> = None,
    /// The [wire format](models.md#wire-formats) of requests: `chat`, `responses` or `messages`. Unless set, sedulo
    /// chooses it from the provider and the address.
    #[serde(deserialize_with = "choice")]
    api: Option<Format> = None,
    /// How hard the model [reasons](models.md#reasoning-effort): `none`, `low`, `medium`, `high` or `max`. Unless set,
    /// the server decides. The flag is `--effort`.
    #[serde(deserialize_with = "choice")]
    effort: Option<Effort> = None,
    /// A table of [headers](models.md#gateways) that sedulo adds to each request. A value may use an environment
    /// variable, written as `${VARIABLE}`.
    headers: BTreeMap<String, Confidential> = BTreeMap::new(),
    /// A table of [fields](models.md#gateways) that sedulo adds to the top level of each request's body.
    extra_body: serde_json::Map<String, serde_json::Value> = serde_json::Map::new(),
    /// What the model's tokens cost.
    price: PriceSettings = PriceSettings::default(),
    /// The size of the model's [context window](models.md#windows), in tokens. Unless set, sedulo uses the size that
    /// the server reports, or else the size in its catalogue, or else 128,000. If the server later names a limit in an
    /// error, sedulo uses that limit.
    context_length: Option<NonZeroU32> = None,
    /// The most requests that all sessions together send to one server at the same time. The default is 256, or 1 for
    /// `ollama`.
    max_concurrency: Option<NonZeroU32> = None,
    /// The most tokens in one reply. Unless set, the server decides. The `messages` format needs a limit, so there
    /// sedulo sends the model's own limit, or 32,000 if that is unknown, but at most a quarter of the context window.
    max_output_tokens: Option<NonZeroU32> = None,
    /// The sampling temperature. Unless set, the server decides.
    temperature: Option<f64> = None,
    /// How many times sedulo retries a call after a [temporary failure](models.md#failures). The default is 5.
    max_retries: Option<u32> = None,
    /// How many seconds sedulo waits before it first retries a call. The default is 0.5. The wait doubles with each
    /// retry, up to about 30 seconds.
    retry_delay: Option<Seconds> = None,
    /// How many seconds sedulo waits for a connection to the server. The default is 10.
    connect_timeout: Option<Seconds> = None,
    /// How many seconds sedulo waits for a reply to begin. The default is 300, or 900 for a local server. A gateway's
    /// keep-alive comments do not count as a beginning.
    first_output_timeout: Option<Seconds> = None,
    /// How many seconds a reply may pause once it has begun. The default is 180, or 600 for a local server.
    idle_timeout: Option<Seconds> = None,
    /// How many seconds one call may take in all, even if its reply keeps streaming. The default is 7200, which is two
    /// hours. Each retry gets the full time again.
    call_timeout: Option<Seconds> = None,
    /// The field of a `chat` request that carries the output limit: `max_tokens` or `max_completion_tokens`. The
    /// default depends on the provider. If the server refuses one, sedulo tries the other.
    #[serde(deserialize_with = "choice")]
    max_tokens_field: Option<MaxTokensField> = None,
    /// How the model's earlier reasoning is sent back to it: `auto` (the default, in the form in which it came),
    /// `none`, `reasoning_content` or `reasoning`.
    #[serde(deserialize_with = "choice")]
    reasoning_replay: Option<ReasoningReplay> = None,
    /// Whether a `<think>` block at the start of a reply is treated as reasoning. The default is true.
    think_tags: Option<bool> = None,
    /// Whether sedulo accepts complete tool calls from a stream that closes without a finish reason. The default is
    /// false.
    accept_eof: Option<bool> = None,
});

section!(#[derive(Copy, PartialEq)] PriceSettings {
    /// The [price](models.md#cost) of a million prompt tokens, in US dollars. Unless set, it comes from the catalogue.
    #[serde(deserialize_with = "dollars")]
    input: Option<f64> = None,
    /// The price of a million generated tokens, in US dollars. Unless set, it comes from the catalogue.
    #[serde(deserialize_with = "dollars")]
    output: Option<f64> = None,
    /// The price of a million prompt tokens that are read from the cache, in US dollars. Unless set, it is
    /// `model.price.input` if you set that, and otherwise comes from the catalogue.
    #[serde(deserialize_with = "dollars")]
    cached_input: Option<f64> = None,
    /// The price of a million prompt tokens that are written to the cache, in US dollars. Unless set, it is
    /// `model.price.input` if you set that, and otherwise comes from the catalogue.
    #[serde(deserialize_with = "dollars")]
    cache_write: Option<f64> = None,
});

impl PriceSettings {
    /// Returns these prices, with the price from `fallback` in place of each one that is not set.
    pub(crate) fn or(self, fallback: Self) -> Self {
        Self {
            input: self.input.or(fallback.input),
            output: self.output.or(fallback.output),
            cached_input: self.cached_input.or(fallback.cached_input),
            cache_write: self.cache_write.or(fallback.cache_write),
        }
    }
}

fn dollars<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    let price = Some(f64::deserialize(deserializer)?).filter(|price| price.is_finite() && *price >= 0.0);
    price
        .map(Some)
        .ok_or_else(|| serde::de::Error::custom("expected dollars for a million tokens, such as 2.5"))
}

impl ModelSettings {
    /// The value of `api_key_env` with which no key is sent, not even the provider's usual one.
    pub(crate) const NO_KEY: &str = "";

    /// Completes an auxiliary model's settings from those of the main model.
    ///
    /// Settings that name another provider or address inherit nothing, so that the main model's key is not sent there.
    pub(crate) fn inheriting(&self, main: &Self) -> Self {
        let other_provider = self.provider.is_some() && self.provider != main.provider;
        let other_address = self.base_url.is_some() && self.base_url != main.base_url;
        if other_provider || other_address {
            return self.clone();
        }
        let same_model = self.name.is_none() || self.name == main.name;
        // Extra fields and prices belong to one model, but headers belong to the whole server.
        let of_model = if same_model { main } else { &Self::default() };
        Self {
            provider: main.provider,
            api: self.api.or(main.api),
            effort: self.effort.or(of_model.effort),
            headers: main.headers.clone().into_iter().chain(self.headers.clone()).collect(),
            extra_body: of_model.extra_body.clone().into_iter().chain(self.extra_body.clone()).collect(),
            price: self.price.or(of_model.price),
            call_timeout: self.call_timeout.or(main.call_timeout),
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

/// Reads the name of an enum's variant in any letter case. The `config` crate's own error would not list the choices.
pub(super) fn word<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<T, D::Error> {
    let word = String::deserialize(deserializer)?.trim().to_lowercase();
    T::deserialize(serde::de::value::StringDeserializer::new(word))
}

/// Reads a provider's name. With `auto`, sedulo chooses one, as it does if none is set.
pub(super) fn provider_or_auto<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Provider>, D::Error> {
    match String::deserialize(deserializer)? {
        name if name == "auto" => Ok(None),
        name => choice(serde::de::value::StringDeserializer::new(name)),
    }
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
    Azure,
    OpenRouter,
    Ollama,
    Custom,
}

/// A wire format: how requests and replies are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Format {
    /// OpenAI's Chat Completions format, which most servers accept.
    Chat,
    /// OpenAI's Responses format.
    Responses,
    /// Anthropic's Messages format.
    Messages,
}

/// The name of the field that carries the output limit in the chat format.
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
    /// Reasoning is sent back in the form in which it came.
    #[default]
    Auto,
    None,
    ReasoningContent,
    Reasoning,
}
