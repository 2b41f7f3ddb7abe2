//! Combines the sources of settings. From weakest to strongest, they are the file's top level, a profile's section in
//! the file, the environment, and the host's overrides.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use config::{Config, ConfigError, Map, Source, Value, ValueKind};

use super::file::SettingsFile;
use super::request_tables::{MODEL_SECTIONS, TableKey};
use super::{McpServers, Settings, mcp};
use crate::base::error::{Error, Result};
use crate::base::text;

/// The keys of a model's section that are written for one server, and must not be used with another. The headers may
/// hold a secret.
const SERVER_KEYS: [&str; 4] = ["headers", "extra_body", "api", "price"];

/// Environment variables by name.
pub(crate) type Environment = HashMap<String, String>;

pub(crate) struct Loaded {
    /// The settings of every profile that has no section of its own.
    pub(crate) base: Arc<Settings>,
    /// The settings of each profile that has a section of its own.
    pub(crate) profiles: HashMap<String, Arc<Settings>>,
    pub(crate) warnings: Vec<String>,
}

/// Reads and checks all the settings. If `serving` is true, `sandbox.isolate` is on unless a source sets it.
pub(crate) fn load(
    home: &Path,
    environment: &Environment,
    overrides: &[(String, String)],
    serving: bool,
) -> Result<Loaded> {
    let file = SettingsFile::find(home)?;
    let mut top = file.as_ref().map(|file| file.values.clone()).unwrap_or_default();
    let place = |key: &str| file.as_ref().map(|file| file.place_of(key)).unwrap_or_default();
    let sections = take_profiles(&mut top).map_err(|key| {
        Error::Settings(format!("{}: `{key}` must be a section, as in [profiles.NAME.model]", place(&key)))
    })?;

    let mut checker = Checker { known: known_keys(), warnings: Vec::new() };
    let servers = mcp::take(&mut top, &McpServers::new(), environment, &place, &mut checker.warnings)?;
    let mut top = checker.check(Layer::nested(top), "", &place)?;
    top.0.entry("sandbox.isolate".to_owned()).or_insert(serving.into());
    let variables = checker.check(Layer::from_environment(environment), "", &|key| {
        format!("the environment variable SEDULO_{}", key.replace('.', "__").to_uppercase())
    })?;
    let overrides = overrides.iter().map(|(key, value)| (key.clone(), Value::from(value.as_str())));
    let overrides = checker.check(Layer(overrides.collect()), "", &|_| "a flag or override".to_owned())?;

    let user = environment.get("HOME").map(PathBuf::from).or_else(std::env::home_dir);
    let merge = |file: &[&Layer], servers| {
        let layers = stack(file, &variables, &overrides);
        merge(&Vec::from_iter(&layers), servers, home, user.as_deref())
    };
    let mut profiles = HashMap::new();
    for (name, mut section) in sections {
        let prefix = format!("profiles.{name}.");
        let own_servers = mcp::take(
            &mut section,
            &servers,
            environment,
            &|key| place(&format!("{prefix}{key}")),
            &mut checker.warnings,
        )?;
        let own = checker.check(Layer::nested(section), &prefix, &place)?;
        profiles.insert(name, merge(&[&top.inherited_by(&own), &own], own_servers)?);
    }
    Ok(Loaded { base: merge(&[&top], servers)?, profiles, warnings: checker.warnings })
}

/// Orders the layers from weakest to strongest. If a stronger layer sends a model's requests to another server than a
/// weaker one names, the weaker one loses its [`SERVER_KEYS`] for that model.
fn stack(file: &[&Layer], variables: &Layer, overrides: &Layer) -> Vec<Layer> {
    let all = [file, &[variables, overrides]].concat();
    // A profile's tables may belong to the address at the file's top level. Tables in environment variables never do.
    let file = (0..file.len()).map(|index| file[index].for_servers_in_use(&file[..=index], &all));
    file.chain([variables.for_servers_in_use(&[variables], &all), overrides.clone()]).collect()
}

/// Whether the dotted `key` is one of the [`SERVER_KEYS`] of `section`, or lies beneath one.
fn is_server_key(key: &str, section: &str) -> bool {
    let within = key.strip_prefix(section).and_then(|rest| rest.strip_prefix('.'));
    within.and_then(|rest| rest.split('.').next()).is_some_and(|name| SERVER_KEYS.contains(&name))
}

/// Removes the `profiles` table from `top`, and returns each profile's section. The error is the name of a key that
/// should be a section but is not.
fn take_profiles(top: &mut Map<String, Value>) -> Result<BTreeMap<String, Map<String, Value>>, String> {
    let table = |value: Value, key: String| match value.kind {
        ValueKind::Table(table) => Ok(table),
        ValueKind::Nil => Ok(Map::new()),
        _ => Err(key),
    };
    let Some(profiles) = top.remove("profiles") else { return Ok(BTreeMap::new()) };
    let sections = table(profiles, "profiles".to_owned())?.into_iter();
    sections
        .map(|(name, section)| table(section, format!("profiles.{name}")).map(|table| (name, table)))
        .collect()
}

/// The values from one source of settings, by dotted key.
#[derive(Clone, Debug, Default)]
pub(super) struct Layer(pub(super) BTreeMap<String, Value>);

impl Layer {
    /// Flattens nested tables into dotted keys. A null or an empty string counts as not set.
    pub(super) fn nested(table: Map<String, Value>) -> Self {
        let mut layer = Self::default();
        let mut pending: Vec<_> = table.into_iter().collect();
        while let Some((key, value)) = pending.pop() {
            match value.kind {
                ValueKind::Table(_) if TableKey::parse(&key).is_some() => drop(layer.0.insert(key, value)),
                ValueKind::Table(inner) => {
                    pending.extend(inner.into_iter().map(|(name, value)| (format!("{key}.{name}"), value)));
                }
                ValueKind::Nil => {}
                ValueKind::String(ref text) if text.is_empty() => {}
                _ => drop(layer.0.insert(key, value)),
            }
        }
        layer
    }

    /// The part of this top level that a profile inherits. A profile that names another provider or address does not
    /// inherit the keys that belong to the first server, because its headers may hold a secret.
    fn inherited_by(&self, profile: &Self) -> Self {
        let differs = |key: &str| {
            profile.0.get(key).is_some_and(|own| self.0.get(key).map(|top| &top.kind) != Some(&own.kind))
        };
        let mut inherited = self.clone();
        if differs("model.provider") || differs("model.base_url") {
            inherited.0.retain(|key, _| !is_server_key(key, "model"));
        }
        inherited
    }

    /// This layer without the [`SERVER_KEYS`] that were written for another server than the one in use. `own_source`
    /// says which servers this layer was written for, and `all` which servers are used.
    fn for_servers_in_use(&self, own_source: &[&Self], all: &[&Self]) -> Self {
        let mut kept = self.clone();
        let has_server_keys =
            self.0.keys().any(|key| MODEL_SECTIONS.iter().any(|(name, _)| is_server_key(key, name)));
        // If the layers cannot be read, `merge` reports why.
        if has_server_keys
            && let (Ok(mut written), Ok(mut used)) = (deserialize(own_source), deserialize(all))
        {
            for (name, section) in MODEL_SECTIONS {
                let completed = |settings: &mut Settings| {
                    let own = section(settings).clone();
                    own.inheriting(&settings.model)
                };
                if completed(&mut written).names_another_server_than(&completed(&mut used)) {
                    kept.0.retain(|key, _| !is_server_key(key, name));
                }
            }
        }
        kept
    }

    fn from_environment(environment: &Environment) -> Self {
        // Without a `__`, a variable such as SEDULO_HOME is not a setting.
        let settings = environment.iter().filter(|(name, _)| name.contains("__"));
        let source = config::Environment::with_prefix("SEDULO")
            .prefix_separator("_")
            .separator("__")
            .source(Some(settings.map(|(name, value)| (name.clone(), value.clone())).collect()));
        Self::nested(source.collect().unwrap_or_default())
    }
}

impl Source for Layer {
    fn clone_into_box(&self) -> Box<dyn Source + Send + Sync> {
        Box::new(self.clone())
    }

    fn collect(&self) -> Result<Map<String, Value>, ConfigError> {
        Ok(self.0.clone().into_iter().filter(|(key, _)| TableKey::parse(key).is_none()).collect())
    }
}

fn deserialize(layers: &[&Layer]) -> Result<Settings, ConfigError> {
    let builder =
        layers.iter().fold(Config::builder(), |builder, layer| builder.add_source(Layer::clone(layer)));
    let mut settings = builder.build()?.try_deserialize()?;
    for (key, value) in layers.iter().flat_map(|layer| &layer.0) {
        let applied = TableKey::parse(key).map(|table| table.apply(value, &mut settings));
        applied.transpose().map_err(ConfigError::Message)?;
    }
    Ok(settings)
}

fn merge(layers: &[&Layer], servers: McpServers, home: &Path, user: Option<&Path>) -> Result<Arc<Settings>> {
    let mut settings =
        deserialize(layers).map_err(|cause| Error::Settings(format!("the settings are invalid: {cause}")))?;
    settings.mcp_servers = servers;
    let user = user.map(|folder| folder.canonicalize().unwrap_or_else(|_| folder.to_owned()));
    let user = user.as_deref();
    settings.paths_mut().for_each(|path| super::lists::anchor(path, home, user));
    if settings.server.workspace_roots.is_empty() {
        let mut beside_home = home.as_os_str().to_owned();
        beside_home.push("-workspaces");
        settings.server.workspace_roots.push(beside_home.into());
    }
    if settings.sandbox.isolate {
        settings.sandbox.hidden.clone_from(&settings.server.workspace_roots);
    }
    settings.sandbox.user_folder = user.map(Path::to_owned);
    settings.sandbox.readable.extend(settings.skills.external_dirs.clone());
    Ok(Arc::new(settings))
}

/// Returns every setting's dotted key, with its default value.
pub(super) fn known_keys() -> BTreeMap<String, serde_json::Value> {
    let mut keys = BTreeMap::new();
    let mut pending = vec![(String::new(), serde_json::to_value(Settings::default()).unwrap_or_default())];
    while let Some((key, value)) = pending.pop() {
        match value {
            serde_json::Value::Object(section) if !section.is_empty() => {
                pending.extend(section.into_iter().map(|(name, value)| (format!("{key}.{name}"), value)));
            }
            default => drop(keys.insert(key.trim_start_matches('.').to_owned(), default)),
        }
    }
    keys
}

/// Checks the keys of each source, and collects the warnings about keys that are ignored.
struct Checker {
    known: BTreeMap<String, serde_json::Value>,
    warnings: Vec<String>,
}

impl Checker {
    /// Checks each key on its own, so that an error can say where the key was written. Returns the layer without the
    /// keys that are ignored.
    fn check(&mut self, layer: Layer, prefix: &str, place: &dyn Fn(&str) -> String) -> Result<Layer> {
        let mut accepted = Layer::default();
        for (key, value) in layer.0 {
            let at = || format!("{}: `{prefix}{key}`", place(&format!("{prefix}{key}")));
            let section = format!("{key}.");
            if let Some(example) = self.known.keys().find(|known| known.starts_with(&section)) {
                return Err(Error::Settings(format!(
                    "{} is a section; set one of its keys, such as `{example}`",
                    at()
                )));
            } else if !self.known.contains_key(&key) && TableKey::parse(&key).is_none() {
                self.warnings.push(format!(
                    "{} is not a setting and is ignored; the nearest is `{}`",
                    at(),
                    self.nearest(&key)
                ));
            } else if !prefix.is_empty()
                && Settings::RUNTIME_WIDE.iter().any(|wide| key.split('.').next() == Some(wide))
            {
                self.warnings.push(format!(
                    "{} applies to all profiles, so it is ignored here; move it to the top level",
                    at()
                ));
            } else {
                if let Err(cause) = check_value(&key, &value) {
                    return Err(Error::Settings(format!("{} is invalid: {cause}", at())));
                }
                accepted.0.insert(key, value);
            }
        }
        Ok(accepted)
    }

    /// The known key to suggest for an unknown one. A key of the same name in another section is preferred to a key
    /// that only looks similar.
    fn nearest(&self, key: &str) -> &str {
        let known = || self.known.keys().map(String::as_str);
        let same_name = known().filter(|candidate| candidate.rsplit('.').next() == key.rsplit('.').next());
        text::nearest(key, same_name).or_else(|| text::nearest(key, known())).unwrap_or_default()
    }
}

/// Checks that `value` is valid for `key`. The error says what was expected.
pub(super) fn check_value(key: &str, value: &Value) -> Result<(), String> {
    let settings = deserialize(&[&Layer([(key.to_owned(), value.clone())].into())]).map_err(cause_of)?;
    // Where a whole number is expected, the `config` crate would round 2.5 and read `true` as 1.
    let stored = serde_json::to_value(settings).unwrap_or_default();
    let wants_whole =
        stored.pointer(&format!("/{}", key.replace('.', "/"))).is_some_and(serde_json::Value::is_u64);
    match value.kind {
        ValueKind::Float(number) if wants_whole && number.fract() != 0.0 => {
            Err("expected a whole number".into())
        }
        ValueKind::Boolean(_) if wants_whole => Err("expected a whole number".into()),
        _ => Ok(()),
    }
}

fn cause_of(error: ConfigError) -> String {
    match error {
        ConfigError::At { error, .. } => cause_of(*error),
        ConfigError::Type { unexpected, expected, .. } => format!("found {unexpected}, expected {expected}"),
        other => other.to_string(),
    }
}
