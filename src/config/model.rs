//! The keys of `model.*`, which `auxiliary.*` shares.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Confidential, Seconds};
use crate::transcript::Effort;

/// Every key is optional: the defaults depend on the provider.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, expecting = "a section with keys such as `provider` and `name`")]
pub(crate) struct ModelSettings {
    /// Who serves the model: `anthropic`, `openai`, `azure`, `openrouter`, `ollama` or `custom`. Also `--provider`.
    #[serde(deserialize_with = "choice")]
    pub(crate) provider: Option<Provider>,
    /// The model's name; the provider's default model unless set. Also `--model`.
    pub(crate) name: Option<String>,
    /// The server's address; the provider's unless set. Also `--base-url`.
    pub(crate) base_url: Option<String>,
    /// The name of the variable that holds the key; the provider's usual one unless set.
    pub(crate) api_key_env: Option<String>,
    /// The [wire format](models.md#wire-formats): `chat`, `responses` or `messages`. It follows the provider unless set.
    #[serde(deserialize_with = "choice")]
    pub(crate) api: Option<Format>,
    /// How hard the model [reasons](models.md#reasoning-effort): `none`, `low`, `medium`, `high` or `max`. The server
    /// decides unless set. Also `--effort`.
    #[serde(deserialize_with = "choice")]
    pub(crate) effort: Option<Effort>,
    /// A table of [headers](models.md#gateways) that are added to each request. A value may hold `${VARIABLE}`.
    pub(crate) headers: BTreeMap<String, Confidential>,
    /// A table of [fields](models.md#gateways) that are added to the top level of each request's body.
    pub(crate) extra_body: serde_json::Map<String, serde_json::Value>,
    /// What the model's tokens cost.
    pub(crate) price: PriceSettings,
    /// The [window](models.md#windows) in tokens. Unless set, the server is asked, then the catalogue, and 128,000 is
    /// the last resort. An overflow error corrects it.
    pub(crate) context_length: Option<NonZeroU32>,
    /// Requests at once to one server, from all sessions: 256, and for `ollama` 1.
    pub(crate) max_concurrency: Option<NonZeroU32>,
    /// The most tokens in one reply. The server decides unless set; the `messages` format needs a limit, and gets the
    /// model's own, or 32,000 if that is not known.
    pub(crate) max_output_tokens: Option<NonZeroU32>,
    /// The sampling temperature. The server decides unless set.
    pub(crate) temperature: Option<f64>,
    /// How often a call that failed for a passing reason is made again: 5. After that a goal waits for the model.
    pub(crate) max_retries: Option<u32>,
    /// The wait before the first retry: 0.5 seconds. It doubles each time.
    pub(crate) retry_delay: Option<Seconds>,
    /// The longest wait for a connection: 10 seconds.
    pub(crate) connect_timeout: Option<Seconds>,
    /// The longest wait for a reply to begin: 300 seconds, and for a local server 900. Heartbeats do not count.
    pub(crate) first_output_timeout: Option<Seconds>,
    /// The longest silence within a reply: 180 seconds, and for a local server 600.
    pub(crate) idle_timeout: Option<Seconds>,
    /// The longest that one call may take in all, however steadily it streams: 2 hours. Each retry has as long.
    pub(crate) call_timeout: Option<Seconds>,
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

/// US dollars for a million tokens. Each price that is not set comes from the catalogue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, expecting = "a section with the keys `input` and `output`")]
pub(crate) struct PriceSettings {
    /// US dollars for a million prompt tokens; from the [catalogue](models.md#cost) unless set.
    #[serde(deserialize_with = "dollars")]
    pub(crate) input: Option<f64>,
    /// US dollars for a million generated tokens; from the catalogue unless set.
    #[serde(deserialize_with = "dollars")]
    pub(crate) output: Option<f64>,
    /// US dollars for a million prompt tokens read from the cache; from the catalogue, else the input price.
    #[serde(deserialize_with = "dollars")]
    pub(crate) cached_input: Option<f64>,
    /// US dollars for a million prompt tokens written to the cache; from the catalogue, else the input price.
    #[serde(deserialize_with = "dollars")]
    pub(crate) cache_write: Option<f64>,
}

impl PriceSettings {
    /// These prices, with those of `fallback` where one is not set.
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
        // Fields in the body and prices belong to one model, and headers to the server.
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
    /// OpenAI's chat completions, which most servers speak.
    Chat,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Messages,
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
