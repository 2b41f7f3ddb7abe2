//! Turns the `model.*` settings and each provider's defaults into the address and headers of a server.

use reqwest::Url;
use reqwest::header::HeaderMap;

use super::headers::{self, Credentials};
use crate::base::error::{Error, Result};
use crate::base::loopback::is_loopback;
use crate::config::{Environment, Format, ModelSettings, Provider, variable};

struct Defaults {
    provider: Provider,
    base_url: Option<&'static str>,
    /// The variable in which the provider's own SDK looks for another address.
    url_variable: Option<&'static str>,
    key_variable: Option<&'static str>,
    model: Option<&'static str>,
}

/// The name that is sent to a `custom` server when the user names no model.
pub(super) const PLACEHOLDER_NAME: &str = "default";
const OLLAMA_URL: &str = "http://127.0.0.1:11434/v1";

/// If no provider is configured, sedulo takes the first of these whose key variable is set, or else the first whose
/// address variable is set.
const PROVIDERS: [Defaults; 5] = [
    Defaults {
        provider: Provider::Anthropic,
        base_url: Some("https://api.anthropic.com/v1"),
        url_variable: Some("ANTHROPIC_BASE_URL"),
        key_variable: Some("ANTHROPIC_API_KEY"),
        model: Some("claude-sonnet-5-5"),
    },
    Defaults {
        provider: Provider::OpenAi,
        base_url: Some("https://api.openai.com/v1"),
        url_variable: Some("OPENAI_BASE_URL"),
        key_variable: Some("OPENAI_API_KEY"),
        model: Some("gpt-5.5"),
    },
    Defaults {
        provider: Provider::OpenRouter,
        base_url: Some("https://openrouter.ai/api/v1"),
        url_variable: Some("OPENROUTER_BASE_URL"),
        key_variable: Some("OPENROUTER_API_KEY"),
        model: Some("openai/gpt-5.5"),
    },
    Defaults {
        provider: Provider::Azure,
        base_url: None,
        url_variable: Some("AZURE_OPENAI_ENDPOINT"),
        key_variable: Some("AZURE_OPENAI_API_KEY"),
        model: None,
    },
    Defaults {
        provider: Provider::Ollama,
        base_url: Some(OLLAMA_URL),
        url_variable: Some("OLLAMA_BASE_URL"),
        key_variable: None,
        model: None,
    },
];

/// The defaults for any other server. A server with a single model, such as llama.cpp, accepts any name.
const CUSTOM: Defaults = Defaults {
    provider: Provider::Custom,
    base_url: None,
    url_variable: None,
    key_variable: None,
    model: Some(PLACEHOLDER_NAME),
};

const AZURE_HOSTS: [&str; 3] =
    [".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com"];

pub(crate) fn usual_key_variables() -> impl Iterator<Item = &'static str> {
    PROVIDERS.iter().filter_map(|defaults| defaults.key_variable)
}

/// A model on a server, with every default filled in.
#[derive(Debug)]
pub(super) struct Server {
    pub(super) provider: Provider,
    /// The wire format of the first request. A refusal may change the format of later ones.
    pub(super) format: Format,
    /// The address without any route. It keeps its query, which Azure and some gateways need.
    base: Url,
    pub(super) model: String,
    /// The headers of every request. Those that hold a key are marked as sensitive.
    pub(super) headers: HeaderMap,
    /// The name of the variable that the key came from, if a key is sent.
    pub(super) key_variable: Option<String>,
}

impl Server {
    /// Fills in the provider's defaults. `section` is the name of the settings' section, for error messages.
    pub(super) fn resolve(
        settings: &ModelSettings,
        section: &str,
        environment: &Environment,
    ) -> Result<Self> {
        let value_of =
            |name: &str| environment.get(name).map(|value| value.trim()).filter(|value| !value.is_empty());
        let defaults = choose(settings, &|name| name.and_then(value_of).is_some())?;
        let missing = |key: &str, flag: &str| {
            Error::Settings(format!(
                "this provider has no default for `{section}.{key}`; set it, or pass {flag}"
            ))
        };

        if let Some(name) = defaults.url_variable.filter(|_| settings.base_url.is_none()) {
            variable(environment, name).map_err(Error::Settings)?;
        }
        let from_variable = defaults.url_variable.and_then(|name| Some((value_of(name)?, name.to_owned())));
        let chosen =
            settings.base_url.as_deref().map(|url| (url, format!("`{section}.base_url`"))).or(from_variable);
        let is_default_address = chosen.is_none();
        let (address, origin) = (chosen.or(defaults.base_url.map(|url| (url, String::new()))))
            .ok_or_else(|| missing("base_url", "--base-url"))?;
        let (base, named_format) = split_route(address, section)
            .map_err(|problem| Error::Settings(format!("{origin} {problem}")))?;
        let host = base.host_str().unwrap_or_default();
        let is_azure =
            defaults.provider == Provider::Azure || AZURE_HOSTS.iter().any(|end| host.ends_with(end));
        let format = settings.api.or(named_format).unwrap_or(match defaults.provider {
            Provider::Anthropic => Format::Messages,
            _ if host == "api.openai.com" || host.ends_with(".api.openai.com") => Format::Responses,
            _ => Format::Chat,
        });

        let in_body = settings.extra_body.get("model").and_then(|name| name.as_str());
        let deployment = base.path().split_once("/openai/deployments/").map(|(_, name)| name);
        let model = in_body.or(settings.name.as_deref()).or(deployment).or(defaults.model);
        let model = model.ok_or_else(|| missing("name", "--model"))?.to_owned();

        let key_variable = settings.api_key_env.as_deref().or(defaults.key_variable);
        let key_variable = key_variable.filter(|name| *name != ModelSettings::NO_KEY);
        if let Some(name) = key_variable {
            variable(environment, name).map_err(Error::Settings)?;
        }
        let key = key_variable.and_then(|variable| Some((variable, value_of(variable)?)));
        let key_needed = settings.api_key_env.is_some()
            || ((is_default_address || defaults.provider == Provider::Azure)
                && !headers::sets_a_key(settings));
        if let Some(variable) = key_variable.filter(|_| key_needed && key.is_none()) {
            return Err(missing_key(variable, section));
        }
        let credentials =
            Credentials { key, is_azure, is_anthropic: defaults.provider == Provider::Anthropic };
        let headers = headers::build(format, &credentials, settings, section, environment)?;
        let key_variable = key.map(|(variable, _)| variable.to_owned());
        let mut server = Self { provider: defaults.provider, format, base, model, headers, key_variable };
        if is_azure && format != Format::Messages && matches!(server.path(), "" | "/openai") {
            server.base.set_path("/openai/v1");
        }
        Ok(server)
    }

    /// The path of the base address, with no slash at its end.
    pub(super) fn path(&self) -> &str {
        self.base.path().trim_end_matches('/')
    }

    /// The URL of another path on the same server.
    pub(super) fn url_of(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(path);
        url
    }

    /// The path that the API's routes start with. People give the address with or without `/v1`.
    pub(super) fn api_path(&self, format: Format) -> String {
        match (format, self.path()) {
            (Format::Messages, path) | (_, path @ "") => format!("{}/v1", path.trim_end_matches("/v1")),
            // Azure serves this format beside its deployments, and takes the deployment from the body.
            (Format::Responses, path) if let Some((start, _)) = path.split_once("/openai/deployments/") => {
                format!("{start}/openai")
            }
            (_, path) => path.to_owned(),
        }
    }

    /// The URL to which a request in this format is posted.
    pub(super) fn route(&self, format: Format) -> Url {
        self.url_of(&(self.api_path(format) + route_of(format)))
    }

    pub(super) fn host(&self) -> &str {
        self.base.host_str().unwrap_or_default()
    }

    pub(super) fn origin(&self) -> String {
        self.base.origin().ascii_serialization()
    }

    /// The URL for error messages. It leaves out the query, in which some gateways take a key.
    pub(super) fn address(&self, format: Format) -> String {
        format!("{}{}", self.origin(), self.route(format).path())
    }

    /// Everything by which the server can identify the caller. A rate limit applies to one caller, and not to everyone
    /// who uses the host.
    pub(super) fn caller(&self) -> impl std::hash::Hash {
        let secret = self.headers.values().filter(|value| value.is_sensitive());
        (
            self.origin(),
            self.base.query(),
            std::collections::BTreeSet::from_iter(secret.map(|value| value.as_bytes())),
        )
    }

    pub(super) fn is_loopback(&self) -> bool {
        is_loopback(self.host())
    }

    pub(super) fn is_encrypted(&self) -> bool {
        self.base.scheme() == "https"
    }
}

fn choose(settings: &ModelSettings, is_set: &dyn Fn(Option<&str>) -> bool) -> Result<&'static Defaults> {
    match settings.provider.or(settings.base_url.as_ref().map(|_| Provider::Custom)) {
        Some(provider) => {
            Ok(PROVIDERS.iter().find(|defaults| defaults.provider == provider).unwrap_or(&CUSTOM))
        }
        None => (PROVIDERS.iter().find(|defaults| is_set(defaults.key_variable)))
            .or_else(|| PROVIDERS.iter().find(|defaults| is_set(defaults.url_variable)))
            .ok_or_else(no_model),
    }
}

fn no_model() -> Error {
    let variables = usual_key_variables().collect::<Vec<_>>().join(", ");
    Error::Settings(format!(
        "no model is configured: neither the settings nor --base-url name one, and none of {variables} is set; run \
         `sedulo init` to choose one"
    ))
}

fn missing_key(variable: &str, section: &str) -> Error {
    // A user may have put the key itself in this setting, and a key must not be echoed into a log.
    let is_name = variable.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    Error::Settings(if is_name {
        format!("the environment variable {variable} is not set; put the model's key in it")
    } else {
        format!(
            "no environment variable has the name given in `{section}.api_key_env`; it takes a name, not the key"
        )
    })
}

fn route_of(format: Format) -> &'static str {
    match format {
        Format::Chat => "/chat/completions",
        Format::Responses => "/responses",
        Format::Messages => "/messages",
    }
}

/// Parses an address, which may end in a whole route such as `/responses`. Returns the address without the route, and
/// the format that the route belongs to. The error says what is wrong, without quoting the address.
fn split_route(address: &str, section: &str) -> Result<(Url, Option<Format>), String> {
    let parsed = Url::parse(address.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = parsed.ok_or_else(|| {
        let why = if address.contains("://") {
            ""
        } else {
            ", because its scheme (http:// or https://) is missing"
        };
        format!("is not an http or https address{why}; write it like {OLLAMA_URL}")
    })?;
    if url.password().is_some() || !url.username().is_empty() {
        return Err(format!(
            "holds a user name or a password; remove that, and set an `Authorization` header in `{section}.headers`"
        ));
    }
    let path = url.path().trim_end_matches('/').to_owned();
    let format = [Format::Chat, Format::Responses, Format::Messages]
        .into_iter()
        .find(|format| path.ends_with(route_of(*format)));
    url.set_path(format.and_then(|format| path.strip_suffix(route_of(format))).unwrap_or(&path));
    Ok((url, format))
}
