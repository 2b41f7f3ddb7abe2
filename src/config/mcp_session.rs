//! An MCP server that a host gives to single sessions.

use std::collections::BTreeMap;

use super::Settings;
use super::mcp::{McpSettings, mcp_name};
use super::tool_names::mcp_prefix;

/// How to reach an MCP server, for [`Profile::with_mcp_servers`](crate::Profile::with_mcp_servers).
///
/// All texts are used as they are: `${NAME}` is not filled in. Characters that a tool's name cannot have become `_` in
/// the server's name.
#[derive(Clone, Debug)]
pub struct McpServerSpec {
    name: String,
    settings: McpSettings,
}

impl McpServerSpec {
    /// A program that speaks MCP on its standard streams. It runs outside the sandbox.
    pub fn command(
        name: &str,
        program: impl Into<String>,
        args: impl IntoIterator<Item = String>,
        env: impl IntoIterator<Item = (String, String)>,
    ) -> Self {
        let mut settings = McpSettings { command: Some(program.into()), ..McpSettings::default() };
        (settings.args, settings.env) = (Vec::from_iter(args), BTreeMap::from_iter(env));
        Self { name: mcp_name(name), settings }
    }

    /// A server that speaks streamable HTTP.
    pub fn url(
        name: &str,
        url: impl Into<String>,
        headers: impl IntoIterator<Item = (String, String)>,
    ) -> Self {
        let (url, headers) = (Some(url.into()), BTreeMap::from_iter(headers));
        Self { name: mcp_name(name), settings: McpSettings { url, headers, ..McpSettings::default() } }
    }

    /// Returns the server's name and settings, or `None` if the user's settings replace it or switch it off.
    pub(crate) fn under(&self, settings: &Settings) -> Option<(&str, McpSettings)> {
        let mut server = match settings.mcp_servers.get(&self.name) {
            Some(own) if !own.only_adjusts() => return None,
            Some(own) => self.settings.clone().adjusted_by(own),
            None => self.settings.clone(),
        };
        server.need_approval = settings.approvals.ask.clone();
        server.need_approval.retain(|tool| tool.starts_with(&mcp_prefix(&self.name)));
        Some((&self.name, server))
    }
}
