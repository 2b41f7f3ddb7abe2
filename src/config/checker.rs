//! Checks each key of each source on its own, so that an error can say where the key was written.

use std::collections::BTreeSet;

use config::{ConfigError, Value, ValueKind};

use super::layers::{Layer, deserialize};
use super::request_tables::TableKey;
use super::spelling::{FILE_TABLES, Keys, is_hermes_key};
use super::variables::{expand, has_placeholder, variable};
use super::{Environment, Settings};
use crate::base::error::{Error, Result};
use crate::base::text::CURLY_QUOTES;

/// After this many warnings about unrelated keys, the rest are only counted.
const MAX_WARNINGS: usize = 20;
/// Each unrelated key is compared with every setting, so their number is limited.
const MAX_UNRELATED_KEYS: usize = 2000;

/// Where a set of keys was written.
pub(super) struct Origin<'a> {
    /// What comes before each key in the file, such as `profiles.work.`.
    pub(super) prefix: &'a str,
    /// Describes the place of a key that includes the prefix.
    pub(super) place: &'a dyn Fn(&str) -> String,
    /// Whether the keys may have been copied from Hermes Agent's settings.
    pub(super) may_be_hermes: bool,
}

impl Origin<'_> {
    /// The start of a message about a key.
    pub(super) fn at(&self, key: &str) -> String {
        let key = format!("{}{key}", self.prefix);
        format!("{}: `{key}`", (self.place)(&key))
    }

    pub(super) fn error(&self, key: &str, fault: impl std::fmt::Display) -> Error {
        Error::Settings(format!("{} {fault}", self.at(key)))
    }

    pub(super) fn near_miss(&self, key: &str, meant: &str) -> Error {
        self.error(key, format_args!("is not a setting; did you mean `{meant}`? Correct it or remove it"))
    }
}

pub(super) struct Checker<'a> {
    pub(super) keys: Keys,
    pub(super) environment: &'a Environment,
    pub(super) warnings: Vec<String>,
    /// The values, as they were written, whose variables hold secrets.
    pub(super) secret_templates: Vec<String>,
    /// The name of every MCP server in the file, whether or not it is used.
    pub(super) mcp_names: BTreeSet<String>,
    unrelated_keys: usize,
}

impl<'a> Checker<'a> {
    pub(super) fn new(environment: &'a Environment) -> Self {
        let (warnings, secret_templates, mcp_names) = Default::default();
        Self { keys: Keys::all(), environment, warnings, secret_templates, mcp_names, unrelated_keys: 0 }
    }

    /// Returns the layer with its variables filled in, and without the keys that are ignored.
    pub(super) fn check(&mut self, layer: Layer, origin: &Origin<'_>) -> Result<Layer> {
        let mut accepted = Layer::default();
        for (key, value) in layer.0 {
            let section = key.split('.').next().unwrap_or_default();
            if let Some(example) = self.keys.example_in(&key) {
                return Err(
                    origin.error(&key, format!("is a section; set one of its keys, such as `{example}`"))
                );
            } else if FILE_TABLES.contains(&section) {
                return Err(origin.error(&key, "cannot be set here; give it a section in the settings file"));
            } else if !self.keys.contains(&key) && TableKey::parse(&key).is_none() {
                match self.keys.meant_by(&key).filter(|_| !(origin.may_be_hermes && is_hermes_key(&key))) {
                    Some(meant) => return Err(origin.near_miss(&key, &meant)),
                    None => self.ignore(&key, origin, |keys| keys.nearest(&key).to_owned())?,
                }
            } else if !origin.prefix.is_empty()
                && (Settings::RUNTIME_WIDE.contains(&section) || key == "checkpoints.dir")
            {
                return Err(origin.error(&key, "applies to all profiles; move it to the top level"));
            } else {
                let value = self.filled(&key, value).map_err(|fault| origin.error(&key, fault))?;
                let value =
                    valid(&key, value).map_err(|cause| origin.error(&key, format!("is invalid: {cause}")))?;
                accepted.0.insert(key, value);
            }
        }
        Ok(accepted)
    }

    /// Warns about a key that is unrelated to any setting.
    pub(super) fn ignore(
        &mut self,
        key: &str,
        origin: &Origin<'_>,
        nearest: impl FnOnce(&Keys) -> String,
    ) -> Result<()> {
        self.unrelated_keys += 1;
        if self.unrelated_keys > MAX_UNRELATED_KEYS {
            let fault =
                format!("is one of over {MAX_UNRELATED_KEYS} keys that are not settings; remove them");
            return Err(origin.error(key, fault));
        } else if self.unrelated_keys <= MAX_WARNINGS {
            let (at, nearest) = (origin.at(key), nearest(&self.keys));
            self.warnings.push(format!("{at} is not a setting and is ignored; the nearest is `{nearest}`"));
        }
        Ok(())
    }

    /// Adds a warning for the unrelated keys that got none of their own.
    pub(super) fn warn_of_the_rest(&mut self) {
        if let more @ 1.. = self.unrelated_keys.saturating_sub(MAX_WARNINGS) {
            self.warnings.push(format!("{more} more keys are not settings, and are ignored"));
        }
    }

    /// Checks the names and the encoding of the `SEDULO_*` variables. `is_used` says whether the settings file refers
    /// to a variable, which makes it the user's own.
    pub(super) fn check_variables(&self, is_used: impl Fn(&str) -> bool) -> Result<()> {
        for name in self.environment.keys() {
            let Some(rest) = name.strip_prefix("SEDULO_") else { continue };
            if rest.contains("__") {
                variable(self.environment, name).map_err(Error::Settings)?;
            } else if let Some(key) = self.keys.run_together(rest).filter(|_| !is_used(name)) {
                return Err(Error::Settings(format!(
                    "the environment variable {name} is not a setting; did you mean {}? Rename it or unset it",
                    variable_for(key)
                )));
            }
        }
        Ok(())
    }

    /// Fills in the variables of a value, and trims it. The error is a clause that follows the key.
    fn filled(&mut self, key: &str, mut value: Value) -> Result<Value, String> {
        match &mut value.kind {
            ValueKind::String(text) if text.starts_with(CURLY_QUOTES) => {
                return Err("begins with a curly quote; use straight quotes".to_owned());
            }
            // A header is filled in when its server is first used, so that an unused model needs no token.
            _ if TableKey::parse(key).is_some() => {}
            ValueKind::Array(items) => {
                *items = items.drain(..).map(|item| self.filled(key, item)).collect::<Result<_, _>>()?;
            }
            ValueKind::String(text) if key.ends_with("_env") && has_placeholder(text) => {
                return Err("takes a variable's name; write the name alone, with no `$` or braces".to_owned());
            }
            ValueKind::String(text) => {
                let secret_part = match key {
                    "server.token" | "storage.url" => Some(text.as_str()),
                    _ if key.ends_with(".base_url") => text.split_once('?').map(|(_, query)| query),
                    _ => None,
                };
                self.secret_templates
                    .extend(secret_part.filter(|part| part.contains("${")).map(str::to_owned));
                *text = expand(text, self.environment)?.trim().to_owned();
            }
            _ => {}
        }
        Ok(value)
    }
}

/// The environment variable that sets a dotted key.
pub(super) fn variable_for(key: &str) -> String {
    format!("SEDULO_{}", key.replace('.', "__").to_uppercase())
}

/// Returns the value in a form that `key` takes. The error says what was expected.
pub(super) fn valid(key: &str, value: Value) -> Result<Value, String> {
    let Err(cause) = check(key, &value) else { return Ok(value) };
    // Text such as `1e5` or `200_000` is a whole number too.
    let ValueKind::String(text) = &value.kind else { return Err(cause) };
    let number = text.replace('_', "").parse::<f64>().ok().filter(|number| (0.0..1e15).contains(number));
    number.map(Value::from).filter(|number| check(key, number).is_ok()).ok_or(cause)
}

fn check(key: &str, value: &Value) -> Result<(), String> {
    let settings = deserialize(&[Layer([(key.to_owned(), value.clone())].into())]).map_err(cause_of)?;
    // Where a whole number is expected, the `config` crate would round 2.5 and read `true` or `yes` as 1.
    let stored = serde_json::to_value(settings).unwrap_or_default();
    let wants_whole =
        stored.pointer(&format!("/{}", key.replace('.', "/"))).is_some_and(serde_json::Value::is_u64);
    let is_whole = match &value.kind {
        ValueKind::Float(number) => number.fract() == 0.0,
        ValueKind::String(text) => text.trim().parse::<u64>().is_ok(),
        kind => !matches!(kind, ValueKind::Boolean(_)),
    };
    if wants_whole && !is_whole { Err("expected a whole number".into()) } else { Ok(()) }
}

fn cause_of(error: ConfigError) -> String {
    match error {
        ConfigError::At { error, .. } => cause_of(*error),
        ConfigError::Type { unexpected, expected, .. } => format!("found {unexpected}, expected {expected}"),
        other => other.to_string(),
    }
}
