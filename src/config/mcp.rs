//! Reads the settings `mcp_servers.NAME.*`. The user chooses the names, so these keys are read apart from the others.

use std::collections::BTreeMap;
use std::fmt;

use config::{Map, Value, ValueKind};
use serde::Deserialize;

use super::Environment;
use super::Seconds;
use super::checker::{Checker, Origin};
use super::layers::Layer;
use super::mcp_tools::ToolChoice;
use super::spelling::near_miss;
use super::variables::{expand, expand_argument, variables_in};
use crate::base::error::Result;
use crate::base::secrets::Secrets;
use crate::base::text;
use crate::transcript::ToolSpec;

const KEYS: [&str; 9] =
    ["command", "args", "env", "url", "headers", "enabled", "timeout", "connect_timeout", "tools"];
const MAX_NAME_BYTES: usize = 32;

pub(crate) type McpServers = BTreeMap<String, McpSettings>;

/// The settings of one MCP server. With neither `command` nor `url`, they adjust or switch off a project's server of the
/// same name.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct McpSettings {
    pub(crate) command: Option<String>,
    pub(crate) args: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) url: Option<String>,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) enabled: Option<bool>,
    pub(crate) timeout: Option<Seconds>,
    pub(crate) connect_timeout: Option<Seconds>,
    pub(crate) tools: ToolChoice,
    /// The environment variables that these settings use, which are kept from commands.
    #[serde(skip)]
    pub(crate) variables: Vec<String>,
    /// This server's tools among those in `approvals.ask`.
    #[serde(skip)]
    pub(super) need_approval: Vec<String>,
}

impl McpSettings {
    /// Whether these settings say how to reach a server.
    pub(crate) fn is_defined(&self) -> bool {
        self.command.is_some() || self.url.is_some()
    }

    /// Whether these settings only choose tools or set timeouts, for a server that is defined elsewhere.
    pub(crate) fn only_adjusts(&self) -> bool {
        let adjusts = self.tools.is_given() || self.timeout.or(self.connect_timeout).is_some();
        let starts = !self.args.is_empty() || !self.env.is_empty() || !self.headers.is_empty();
        adjusts && !starts && !self.is_defined() && self.enabled != Some(false)
    }

    pub(super) fn adjusted_by(self, other: &Self) -> Self {
        Self {
            tools: if other.tools.is_given() { other.tools.clone() } else { self.tools },
            timeout: other.timeout.or(self.timeout),
            connect_timeout: other.connect_timeout.or(self.connect_timeout),
            ..self
        }
    }

    /// Adds the secrets that the server is given, and keeps the variables that it uses from commands.
    pub(crate) fn add_secrets<'a>(
        &self,
        environments: impl IntoIterator<Item = &'a Environment>,
        secrets: &mut Secrets,
    ) {
        for (name, value) in self.env.iter().chain(&self.headers) {
            secrets.add_if_secret(name, value);
        }
        for environment in environments {
            for (name, value) in self.variables.iter().filter_map(|name| environment.get_key_value(name)) {
                secrets.withhold(name, value);
            }
        }
    }

    /// Fills in every text with `expand`, which also returns the variables that it used.
    pub(super) fn fill_with(
        &mut self,
        expand: impl Fn(&str) -> Result<(String, Vec<String>), String>,
    ) -> Result<(), String> {
        let values = self.env.values_mut().chain(self.headers.values_mut()).chain(&mut self.args);
        for text in values.chain(&mut self.url).chain(&mut self.command) {
            let (filled, used) = expand(text)?;
            self.variables.extend(used);
            *text = filled;
        }
        Ok(())
    }

    /// Fills in the variables. The error is a clause that follows the server's name.
    fn fill(&mut self, environment: &Environment) -> Result<(), String> {
        let values = self.env.values_mut().chain(self.headers.values_mut());
        for text in values.chain(&mut self.url).chain(&mut self.command) {
            self.variables.extend(variables_in(text).map(str::to_owned));
            *text = expand(text, environment)?;
        }
        for text in &mut self.args {
            self.variables.extend(variables_in(text).map(str::to_owned));
            *text = expand_argument(text, environment)?;
        }
        Ok(())
    }
}

/// Turns the name that another program has for a server into a valid one.
pub(crate) fn mcp_name(theirs: &str) -> String {
    let words = theirs.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').filter(|it| !it.is_empty());
    let mut name = Vec::from_iter(words).join("_");
    name.truncate(MAX_NAME_BYTES);
    if name.is_empty() { "server".to_owned() } else { name }
}

/// Prints no field, because the variables and headers may hold secrets.
impl fmt::Debug for McpSettings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("McpSettings").finish_non_exhaustive()
    }
}

/// Removes the `mcp_servers` section from `table`, and returns its servers together with the `inherited` ones. A server
/// replaces an inherited server of the same name, or switches it off if `enabled` is false.
pub(super) fn take(
    table: &mut Map<String, Value>,
    inherited: &McpServers,
    origin: &Origin<'_>,
    checker: &mut Checker<'_>,
) -> Result<McpServers> {
    let invalid = |key: &str, why: &dyn fmt::Display| origin.error(key, format_args!("is invalid: {why}"));
    let section =
        table.remove("mcp_servers").filter(|section| section.kind != ValueKind::Nil).map(Value::into_table);
    let mut servers = inherited.clone();
    for (name, value) in section.transpose().map_err(|why| invalid("mcp_servers", &why))?.unwrap_or_default()
    {
        let key = format!("mcp_servers.{name}");
        check_keys(&key, &value, origin, checker)?;
        checker.mcp_names.insert(name.clone());
        let mut server: McpSettings = value.try_deserialize().map_err(|why| invalid(&key, &why))?;
        if server.enabled == Some(false) {
            servers.insert(name, McpSettings { enabled: Some(false), ..McpSettings::default() });
            continue;
        } else if name.len() > MAX_NAME_BYTES || name.contains("__") || !ToolSpec::is_valid_name(&name) {
            return Err(invalid(
                &key,
                &"a server's name may have up to 32 letters, digits, `-` and `_`, but no `__`",
            ));
        } else if server.only_adjusts() {
            let adjusted = servers.remove(&name).unwrap_or_default().adjusted_by(&server);
            servers.insert(name, adjusted);
            continue;
        } else if server.command.is_some() == server.url.is_some() {
            return Err(invalid(&key, &"give it either `command` or `url`"));
        }
        let templates = Vec::from_iter(server.env.values().chain(server.headers.values()).cloned());
        // A server must not get a placeholder for its token, but sedulo can work without that server.
        if let Err(fault) = server.fill(checker.environment) {
            checker.secret_templates.extend(templates);
            checker.warnings.push(format!("{} is left out, because it {fault}", origin.at(&key)));
            servers.remove(&name);
            continue;
        }
        servers.insert(name, server);
    }
    Ok(servers)
}

/// Refuses a near miss among the keys of one server's section, and warns about an unrelated key.
fn check_keys(section: &str, server: &Value, origin: &Origin<'_>, checker: &mut Checker<'_>) -> Result<()> {
    let mut unknown = server.clone().into_table().unwrap_or_default();
    unknown.retain(|name, _| !KEYS.contains(&name.as_str()));
    for own in Layer::nested(unknown).0.into_keys() {
        let (key, name) = (format!("{section}.{own}"), own.split('.').next().unwrap_or_default());
        // Other programs switch a server off with `disabled`.
        let meant = near_miss(name, KEYS).or((name == "disabled").then_some("enabled"));
        if let Some(meant) = meant.or_else(|| checker.keys.under_another_table(&key)) {
            return Err(origin.near_miss(&key, meant));
        }
        checker.ignore(&key, origin, |_| text::nearest(name, KEYS).unwrap_or_default().to_owned())?;
    }
    Ok(())
}
