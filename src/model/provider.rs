//! The providers' defaults, and turning `model.*` settings into a server to talk to.

use std::num::NonZeroU32;

use reqwest::Url;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};

use super::wire::Format;
use crate::config::{Environment, ModelSettings, Provider};
use crate::error::{Error, Result};

/// Assumed for a model that is not in the table, until an overflow error says otherwise.
pub(super) const UNKNOWN_WINDOW: u32 = 128_000;

struct Hosted {
    provider: Provider,
    base_url: &'static str,
    key_variable: &'static str,
    model: &'static str,
    window: u32,
}

/// With nothing configured, the first of these whose key is set is chosen.
const HOSTED: [Hosted; 3] = [
    Hosted {
        provider: Provider::Anthropic,
        base_url: "https://api.anthropic.com/v1",
        key_variable: "ANTHROPIC_API_KEY",
        model: "claude-sonnet-5-5",
        window: 1_000_000,
    },
    // Later GPT models accept tools on chat completions only with their reasoning switched off.
    Hosted {
        provider: Provider::OpenAi,
        base_url: "https://api.openai.com/v1",
        key_variable: "OPENAI_API_KEY",
        model: "gpt-5.5",
        window: 922_000,
    },
    Hosted {
        provider: Provider::OpenRouter,
        base_url: "https://openrouter.ai/api/v1",
        key_variable: "OPENROUTER_API_KEY",
        model: "openai/gpt-5.5",
        window: 922_000,
    },
];

const OLLAMA_URL: &str = "http://127.0.0.1:11434/v1";

pub(crate) fn usual_key_variables() -> impl Iterator<Item = &'static str> {
    HOSTED.iter().map(|hosted| hosted.key_variable)
}

/// A model on a server, with every default filled in.
#[derive(Debug)]
pub(super) struct Server {
    pub(super) provider: Provider,
    pub(super) format: Format,
    pub(super) url: Url,
    pub(super) model: String,
    pub(super) window: u32,
    /// Holds the key, marked as sensitive.
    pub(super) headers: HeaderMap,
    pub(super) key_variable: Option<String>,
}

impl Server {
    /// `section` is where the settings stand, for error messages.
    pub(super) fn resolve(
        settings: &ModelSettings,
        section: &str,
        environment: &Environment,
    ) -> Result<Self> {
        let key_in =
            |variable: &str| environment.get(variable).map(|key| key.trim()).filter(|key| !key.is_empty());
        let provider = settings
            .provider
            .or(settings.base_url.as_ref().map(|_| Provider::Custom))
            .or_else(|| {
                HOSTED
                    .iter()
                    .find(|hosted| key_in(hosted.key_variable).is_some())
                    .map(|hosted| hosted.provider)
            })
            .ok_or_else(no_model)?;
        let hosted = HOSTED.iter().find(|hosted| hosted.provider == provider);
        let missing = |key: &str, flag: &str| {
            Error::Settings(format!(
                "this provider has no default for `{section}.{key}`; set it, or pass {flag}"
            ))
        };

        let format = if provider == Provider::Anthropic { Format::Anthropic } else { Format::OpenAi };
        let default_url =
            hosted.map(|hosted| hosted.base_url).or((provider == Provider::Ollama).then_some(OLLAMA_URL));
        let base_url =
            settings.base_url.as_deref().or(default_url).ok_or_else(|| missing("base_url", "--base-url"))?;
        let url = route(base_url, format).ok_or_else(|| {
            Error::Settings(format!(
                "`{section}.base_url` is not an http or https address without a password; write it like {OLLAMA_URL}"
            ))
        })?;

        // A server with a single model, such as llama.cpp, accepts any name.
        let default_model =
            hosted.map(|hosted| hosted.model).or((provider == Provider::Custom).then_some("default"));
        let model = settings.name.as_deref().or(default_model).ok_or_else(|| missing("name", "--model"))?;
        let known_window = hosted.filter(|hosted| hosted.model == model).map(|hosted| hosted.window);
        let window = settings.context_length.map(NonZeroU32::get).or(known_window).unwrap_or(UNKNOWN_WINDOW);

        let key_variable = settings.api_key_env.as_deref().or(hosted.map(|hosted| hosted.key_variable));
        let key = key_variable.and_then(key_in);
        let key_needed = settings.api_key_env.is_some() || (hosted.is_some() && settings.base_url.is_none());
        if let Some(variable) = key_variable.filter(|_| key_needed && key.is_none()) {
            return Err(missing_key(variable, section));
        }
        let headers = headers(format, key).ok_or_else(|| {
            let variable = key_variable.unwrap_or_default();
            Error::Settings(format!("{variable} holds characters that no key has; copy the key again"))
        })?;
        let key_variable = key.and(key_variable).map(str::to_owned);
        Ok(Self { provider, format, url, model: model.to_owned(), window, headers, key_variable })
    }

    /// The address without its query, which some gateways use for a key.
    pub(super) fn address(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }

    pub(super) fn is_loopback(&self) -> bool {
        let host = self.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
    }
}

fn no_model() -> Error {
    let variables = usual_key_variables().collect::<Vec<_>>().join(", ");
    Error::Settings(format!(
        "no model is configured; set one of {variables}, or name a server with --base-url and --model \
         (`model.base_url` and `model.name` in config.toml)"
    ))
}

fn missing_key(variable: &str, section: &str) -> Error {
    // Someone who pasted the key itself here must not see it echoed into a log.
    let is_name = variable.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    Error::Settings(if is_name {
        format!("the environment variable {variable} is not set; put the model's key in it")
    } else {
        format!(
            "no environment variable has the name given in `{section}.api_key_env`; it takes a name, not the key"
        )
    })
}

/// The route to post to. People give the base with or without `/v1`, or the whole route.
fn route(base_url: &str, format: Format) -> Option<Url> {
    let mut url = Url::parse(base_url.trim()).ok()?;
    if !matches!(url.scheme(), "http" | "https") || url.password().is_some() || !url.username().is_empty() {
        return None;
    }
    let base = url.path().trim_end_matches('/');
    let path = match format {
        Format::OpenAi if base.is_empty() => "/v1/chat/completions".to_owned(),
        Format::OpenAi => format!("{}/chat/completions", base.trim_end_matches("/chat/completions")),
        Format::Anthropic => {
            format!("{}/v1/messages", base.trim_end_matches("/messages").trim_end_matches("/v1"))
        }
    };
    url.set_path(&path);
    Some(url)
}

fn headers(format: Format, key: Option<&str>) -> Option<HeaderMap> {
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if format == Format::Anthropic {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    if let Some(key) = key {
        let (name, value) = match format {
            Format::OpenAi => (AUTHORIZATION, format!("Bearer {key}")),
            Format::Anthropic => (reqwest::header::HeaderName::from_static("x-api-key"), key.to_owned()),
        };
        let mut value = HeaderValue::try_from(value).ok()?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Some(headers)
}
