//! Holds the API keys that the runtime knows, so that it can remove them from any text that it passes on.

use std::ffi::OsStr;

use secrecy::{ExposeSecret, SecretString};

pub(crate) const REDACTED: &str = "[redacted key]";

/// The length in bytes of the shortest value that counts as a key. Shorter values are placeholders for local servers,
/// such as "ollama" or "none", and redacting them would garble ordinary text.
const SHORTEST_KEY: usize = 12;

#[derive(Debug, Default)]
pub(crate) struct Secrets {
    variables: Vec<String>,
    values: Vec<SecretString>,
}

impl Secrets {
    /// Records the name of an environment variable that holds a key, and the key if the variable is set.
    pub(crate) fn add(&mut self, variable: &str, value: Option<&str>) {
        if !self.variables.iter().any(|known| known == variable) {
            self.variables.push(variable.to_owned());
        }
        self.add_value(value);
    }

    /// Adds a key without naming an environment variable.
    pub(crate) fn add_value(&mut self, value: Option<&str>) {
        let key = value.map(str::trim).filter(|key| key.len() >= SHORTEST_KEY);
        let key = key.filter(|key| self.values.iter().all(|known| known.expose_secret() != *key));
        self.values.extend(key.map(SecretString::from));
    }

    pub(crate) fn appear_in(&self, text: &str) -> bool {
        self.values.iter().any(|key| text.contains(key.expose_secret()))
    }

    pub(crate) fn redact(&self, mut text: String) -> String {
        for key in &self.values {
            if text.contains(key.expose_secret()) {
                text = text.replace(key.expose_secret(), REDACTED);
            }
        }
        text
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Redacts one piece of a streamed text. If the piece ends with what could be the start of a key, that end is
    /// kept in `held` and put before the next piece.
    pub(crate) fn redact_piece(&self, held: &mut String, piece: &str) -> String {
        let mut text = self.redact(std::mem::take(held) + piece);
        let starts_key =
            |at: &usize| self.values.iter().any(|key| key.expose_secret().starts_with(&text[*at..]));
        if let Some(at) = text.char_indices().map(|(at, _)| at).find(starts_key) {
            *held = text.split_off(at);
        }
        text
    }

    /// Whether an environment variable holds a key, under its usual name or any other.
    pub(crate) fn held_by(&self, name: &OsStr, value: &OsStr) -> bool {
        self.variables.iter().any(|known| name == OsStr::new(known))
            || self.appear_in(&value.to_string_lossy())
    }
}
