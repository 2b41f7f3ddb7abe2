//! Reads the settings `mcp_servers.NAME.*`. The user chooses the names, so these keys are read apart from the others.

use std::collections::BTreeMap;
use std::fmt;

use config::{Map, Value, ValueKind};
use serde::Deserialize;

use super::Environment;
use super::Seconds;
use super::checker::{Checker, Origin};
use super::layers::Layer;
use super::spelling::near_miss;
use super::variables::{expand, expand_argument, variables_in};
use crate::base::error::Result;
use crate::base::text;
use crate::transcript::ToolSpec;

const KEYS: [&str; 8] = ["command", "args", "env", "url", "headers", "enabled", "timeout", "connect_timeout"];

pub(crate) type McpServers = BTreeMap<String, McpSettings>;

/// The settings of one MCP server.
#[derive(Clone, Default, Deserialize)]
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
    /// The environment variables that these settings use, which are kept from commands.
    #[serde(skip)]
    pub(crate) variables: Vec<String>,
    /// This server's tools among those in `approvals.ask`.
    #[serde(skip)]
    pub(super) need_approval: Vec<String>,
}

impl McpSettings {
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

/// Prints no field, because the variables and headers may hold secrets.
impl fmt::Debug for McpSettings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("McpSettings").finish_non_exhaustive()
    }
}

/// Removes the `mcp_servers` section from `table`, and returns its servers together with the `inherited` ones. A server
/// replaces an inherited server of the same name, or removes it if `enabled` is false.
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
            servers.remove(&name);
            continue;
        } else if name.len() > 32 || name.contains("__") || !ToolSpec::is_valid_name(&name) {
            return Err(invalid(
                &key,
                &"a server's name may have up to 32 letters, digits, `-` and `_`, but no `__`",
            ));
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
