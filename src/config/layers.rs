//! Combines the sources of settings. From weakest to strongest, they are the file's top level, a profile's section in
//! the file, the environment, and the host's overrides.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use config::{Config, ConfigError, Map, Source, Value, ValueKind};

use super::checker::{Checker, Origin, variable_for};
use super::chosen_model::Sources;
use super::file::SettingsFile;
use super::request_tables::TableKey;
use super::servers::{self, Stack};
use super::tool_names::mcp_prefix;
use super::variables::variable;
use super::{McpServers, ProjectVariables, Settings, mcp};
use crate::base::error::{Error, Result};
use crate::transcript::ToolSpec;

/// Environment variables by name.
pub(crate) type Environment = HashMap<String, String>;

pub(crate) struct Loaded {
    /// The settings of every profile that has no section of its own.
    pub(crate) base: Arc<Settings>,
    /// The settings of each profile that has a section of its own.
    pub(crate) profiles: HashMap<String, Arc<Settings>>,
    pub(crate) warnings: Vec<String>,
    /// Values such as `server.token` as they were written. The variables that they use hold secrets.
    pub(crate) secret_templates: Vec<String>,
    /// The name of every MCP server in the file, whether or not it is used.
    pub(super) mcp_names: BTreeSet<String>,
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

    let mut checker = Checker::new(environment);
    let may_be_hermes = file.as_ref().is_some_and(SettingsFile::is_yaml);
    let origin = Origin { prefix: "", place: &place, may_be_hermes };
    let servers = mcp::take(&mut top, &McpServers::new(), &origin, &mut checker)?;
    let mut top = checker.check(Layer::nested(top), &origin)?;
    top.0.entry("sandbox.isolate".to_owned()).or_insert(serving.into());

    checker.check_variables(|name| file.as_ref().is_some_and(|file| file.mentions(name)))?;
    let in_variable = |key: &str| format!("the environment variable {}", variable_for(key));
    let origin = Origin { prefix: "", place: &in_variable, may_be_hermes: false };
    let variables = checker.check(Layer::from_environment(environment), &origin)?;
    let in_override = |_: &str| "a flag or override".to_owned();
    let overrides = overrides.iter().map(|(key, value)| (key.clone(), Value::from(value.as_str())));
    let overrides = checker.check(Layer(overrides.collect()), &Origin { place: &in_override, ..origin })?;

    // If HOME is not UTF-8, `home_dir` still has its bytes.
    let user = variable(environment, "HOME").ok().flatten().map(PathBuf::from).or_else(std::env::home_dir);
    // A server's users choose the files in their workspaces, and must not start programs outside the sandbox.
    let project_variables = (!serving).then(|| ProjectVariables(Arc::new(environment.clone())));
    let merge = |file, servers| {
        let sources = Sources { file, variables: variables.clone(), overrides: overrides.clone() };
        let settings = merge(sources, servers, home, user.as_deref())?;
        Ok::<_, Error>(Arc::new(Settings { project_variables: project_variables.clone(), ..settings }))
    };
    let mut profiles = HashMap::new();
    for (name, mut section) in sections {
        let prefix = format!("profiles.{name}.");
        if !ToolSpec::is_valid_name(&name) {
            return Err(Error::Settings(format!(
                "{}: no profile can be called `{name}`; use 1 to 64 letters, digits, `_` and `-`",
                place(prefix.trim_end_matches('.'))
            )));
        }
        let origin = Origin { prefix: &prefix, place: &place, may_be_hermes: false };
        let own_servers = mcp::take(&mut section, &servers, &origin, &mut checker)?;
        let own = checker.check(Layer::nested(section), &origin)?;
        profiles.insert(name, merge(vec![servers::inherited(&top, &own), own], own_servers)?);
    }
    checker.warn_of_the_rest();
    let Checker { warnings, secret_templates, mcp_names, .. } = checker;
    Ok(Loaded { base: merge(vec![top], servers)?, profiles, warnings, secret_templates, mcp_names })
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

pub(super) fn deserialize(layers: &[Layer]) -> Result<Settings, ConfigError> {
    let builder = layers.iter().fold(Config::builder(), |builder, layer| builder.add_source(layer.clone()));
    let mut settings = builder.build()?.try_deserialize()?;
    for (key, value) in layers.iter().flat_map(|layer| &layer.0) {
        let applied = TableKey::parse(key).map(|table| table.apply(value, &mut settings));
        applied.transpose().map_err(ConfigError::Message)?;
    }
    Ok(settings)
}

fn merge(sources: Sources, servers: McpServers, home: &Path, user: Option<&Path>) -> Result<Settings> {
    let stack = Stack::new(sources.file.clone(), &[sources.variables.clone(), sources.overrides.clone()]);
    let invalid = |cause: ConfigError| Error::Settings(format!("the settings are invalid: {cause}"));
    let mut settings = deserialize(&stack.layers).map_err(invalid)?;
    for keys in stack.left_out.chunks(1) {
        settings.unused_models.extend(deserialize(keys).map_err(invalid)?.models().cloned());
    }
    settings.mcp_servers = servers;
    settings.sources = Arc::new(sources);
    let user = user.map(|folder| folder.canonicalize().unwrap_or_else(|_| folder.to_owned()));
    let user = user.as_deref();
    for (name, server) in &mut settings.mcp_servers {
        let own = settings.approvals.ask.iter().filter(|tool| tool.starts_with(&mcp_prefix(name)));
        server.need_approval = own.cloned().collect();
    }
    settings.paths_mut().for_each(|path| super::lists::anchor(path, home, user));
    if settings.server.workspace_roots.is_empty() {
        let mut beside_home = home.as_os_str().to_owned();
        beside_home.push("-workspaces");
        settings.server.workspace_roots.push(beside_home.into());
    }
    if settings.sandbox.isolate {
        settings.sandbox.hidden.clone_from(&settings.server.workspace_roots);
    }
    super::lists::anchor(&mut settings.checkpoints.dir, home, user);
    settings.sandbox.checkpoints =
        Some(super::lists::real(&settings.checkpoints.dir)).filter(|dir| !dir.starts_with(home));
    settings.sandbox.user_folder = user.map(Path::to_owned);
    settings.sandbox.readable.extend(settings.skills.external_dirs.clone());
    Ok(settings)
}
