//! Builds the headers of a model's requests, from the API key and the user's own headers.

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};

use crate::base::error::{Error, Result};
use crate::base::secrets::Secrets;
use crate::config::{Environment, Format, ModelSettings, expand, variables_in};

/// These variables are not treated as secrets even when a header uses them, because commands need them.
const ORDINARY_VARIABLES: [&str; 7] = ["HOME", "USER", "LOGNAME", "HOSTNAME", "PWD", "PATH", "LANG"];

pub(super) struct Credentials<'a> {
    /// The name of the variable that holds the key, and the key itself.
    pub(super) key: Option<(&'a str, &'a str)>,
    pub(super) is_azure: bool,
    pub(super) is_anthropic: bool,
}

/// Builds the headers. The user's headers are added last, so each replaces a header of the same name.
pub(super) fn build(
    format: Format,
    credentials: &Credentials<'_>,
    settings: &ModelSettings,
    section: &str,
    environment: &Environment,
) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if format == Format::Messages {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    if let Some((variable, key)) = credentials.key {
        let secret = |value: &str| {
            value_of(value, true).ok_or_else(|| {
                Error::Settings(format!(
                    "{variable} holds characters that cannot be part of an API key; copy the key again"
                ))
            })
        };
        if format == Format::Messages {
            headers.insert("x-api-key", secret(key)?);
        }
        if credentials.is_azure {
            headers.insert("api-key", secret(key)?);
        } else if format != Format::Messages || !credentials.is_anthropic {
            // A gateway that serves Anthropic's format may look for the key in either header.
            headers.insert(AUTHORIZATION, secret(&format!("Bearer {key}"))?);
        }
    }
    for (name, template) in &settings.headers {
        let invalid =
            |why: &str| Error::Settings(format!("the header `{name}` in `{section}.headers` {why}"));
        let text = expand(&template.0, environment).map_err(|fault| invalid(&fault))?;
        let is_secret = carries_a_key(name) || secret_variables(&template.0).next().is_some();
        let header = HeaderName::try_from(name).ok().zip(value_of(text.trim(), is_secret));
        let (name, value) = header.ok_or_else(|| {
            invalid("holds a line break, a control character or one that is not ASCII; remove it")
        })?;
        headers.insert(name, value);
    }
    Ok(headers)
}

/// Whether one of the user's own headers carries a key, so that the provider's usual key is not needed.
pub(super) fn sets_a_key(settings: &ModelSettings) -> bool {
    settings.headers.keys().any(|name| carries_a_key(name))
}

/// Adds the secrets in the user's headers to `secrets`, so that they are hidden like an API key.
pub(crate) fn add_header_secrets(settings: &ModelSettings, environment: &Environment, secrets: &mut Secrets) {
    for (name, template) in &settings.headers {
        add_variable_secrets(&template.0, environment, secrets);
        if carries_a_key(name) && !template.0.contains("${") {
            // A scheme such as `Bearer` is not part of the key.
            secrets.add_value(template.0.split_whitespace().last());
        }
    }
}

/// Adds the variables that a secret setting uses to `secrets`.
pub(crate) fn add_variable_secrets(template: &str, environment: &Environment, secrets: &mut Secrets) {
    for variable in secret_variables(template) {
        secrets.add(variable, environment.get(variable).map(String::as_str));
    }
}

fn secret_variables(template: &str) -> impl Iterator<Item = &str> {
    variables_in(template).filter(|variable| !ORDINARY_VARIABLES.contains(variable))
}

fn carries_a_key(name: &str) -> bool {
    ["auth", "key", "token", "secret", "cookie"].into_iter().any(|word| name.contains(word))
}

fn value_of(text: &str, is_secret: bool) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text).ok()?;
    value.set_sensitive(is_secret);
    Some(value)
}
