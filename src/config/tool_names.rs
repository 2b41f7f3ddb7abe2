//! Checks the settings that name tools and toolsets. A name that matches nothing would protect nothing.

use super::spelling::near_miss;
use super::{Loaded, McpSettings, Settings};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::transcript::ToolSpec;

/// The name that stands for a goal's checks in `approvals.ask`.
const CHECK: &str = "check";

/// How the names of an MCP server's tools begin.
pub(crate) fn mcp_prefix(server: &str) -> String {
    format!("mcp__{server}__")
}

impl Loaded {
    /// Checks every profile's settings against the built-in tools and the host's. Of an MCP tool, only the server's
    /// name can be checked here, and [`McpSettings::check_offered`] does the rest.
    pub(crate) fn check_tool_names(&self, tools: &[ToolSpec], toolsets: &[&str]) -> Result<()> {
        let tools = Vec::from_iter(tools.iter().map(|tool| tool.name.as_str()).chain([CHECK]));
        let toolsets =
            Vec::from_iter(toolsets.iter().copied().chain(self.mcp_names.iter().map(String::as_str)));
        self.check_profile(&self.base, &tools, &toolsets).map_err(Error::Settings)?;
        self.profiles.iter().try_for_each(|(name, settings)| {
            let checked = self.check_profile(settings, &tools, &toolsets);
            checked.map_err(|fault| Error::Settings(format!("in the profile `{name}`, {fault}")))
        })
    }

    fn check_profile(&self, settings: &Settings, tools: &[&str], toolsets: &[&str]) -> Result<(), String> {
        let is_mcp_tool = |name: &str| {
            let mut own_names =
                self.mcp_names.iter().filter_map(|server| name.strip_prefix(&mcp_prefix(server)));
            ToolSpec::is_valid_name(name) && own_names.any(|own| !own.is_empty())
        };
        let mut asked = settings.approvals.ask.iter().map(String::as_str);
        if let Some(name) = asked.find(|name| !tools.contains(name) && !is_mcp_tool(name)) {
            let advice = match near_miss(name, tools.iter().copied()) {
                _ if toolsets.contains(&name) => "it is a toolset, so name each of its tools.".to_owned(),
                Some(meant) => format!("did you mean `{meant}`?"),
                None => "if only one program has that tool, set this in that program.".to_owned(),
            };
            let remote = self.mcp_names.iter().map(|server| format!(", {}TOOL", mcp_prefix(server)));
            return Err(format!(
                "`approvals.ask` names `{name}`, which is not a tool; {advice} The tools are: {}{}",
                tools.join(", "),
                String::from_iter(remote)
            ));
        }
        // An unknown toolset allows nothing, and may be another program's. So the review only warns about it.
        let allowed = settings.review.allowed_toolsets.iter().map(String::as_str);
        for name in allowed.filter(|name| !toolsets.contains(name)) {
            if let Some(meant) = near_miss(name, toolsets.iter().copied()) {
                return Err(format!(
                    "`review.allowed_toolsets` names `{name}`, which is not a toolset; did you mean `{meant}`?"
                ));
            }
        }
        Ok(())
    }
}

impl McpSettings {
    /// Checks that the server offers each of its tools that `approvals.ask` names. If it does not, the server must not
    /// be used, because the tool that was meant would run with nobody asked.
    pub(crate) fn check_offered<'a>(
        &self,
        offered: impl Iterator<Item = &'a str> + Clone,
    ) -> Result<(), String> {
        let missing = self.need_approval.iter().find(|name| offered.clone().all(|own| own != name.as_str()));
        let Some(name) = missing else { return Ok(()) };
        let advice = text::nearest(name, offered).map(|nearest| format!("; did you mean `{nearest}`?"));
        Err(format!("`approvals.ask` names `{name}`, which it does not offer{}", advice.unwrap_or_default()))
    }
}
