//! Reads the settings `mcp_servers.NAME.*`. The user chooses the names, so these keys are read apart from the others.

use std::collections::BTreeMap;
use std::fmt;

use config::{Map, Value, ValueKind};
use serde::Deserialize;

use super::{Environment, Seconds, expand, variables_in};
use crate::base::error::{Error, Result};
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
    environment: &Environment,
    place: &dyn Fn(&str) -> String,
    warnings: &mut Vec<String>,
) -> Result<McpServers> {
    let invalid = |key: &str, why: &dyn fmt::Display| {
        Error::Settings(format!("{}: `{key}` is invalid: {why}", place(key)))
    };
    let section =
        table.remove("mcp_servers").filter(|section| section.kind != ValueKind::Nil).map(Value::into_table);
    let mut servers = inherited.clone();
    for (name, value) in section.transpose().map_err(|why| invalid("mcp_servers", &why))?.unwrap_or_default()
    {
        let key = format!("mcp_servers.{name}");
        for unknown in
            value.clone().into_table().unwrap_or_default().keys().filter(|own| !KEYS.contains(&own.as_str()))
        {
            let (own, nearest) =
                (format!("{key}.{unknown}"), text::nearest(unknown, KEYS).unwrap_or_default());
            warnings.push(format!(
                "{}: `{own}` is not a setting and is ignored; the nearest is `{nearest}`",
                place(&own)
            ));
        }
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
        for text in server.env.values_mut().chain(server.headers.values_mut()).chain(&mut server.args) {
            server.variables.extend(variables_in(text).map(str::to_owned));
            *text = expand(text, environment).unwrap_or_else(|variable| {
                warnings
                    .push(format!("{}: `{key}` uses the variable {variable}, which is not set", place(&key)));
                text.clone()
            });
        }
        servers.insert(name, server);
    }
    Ok(servers)
}
