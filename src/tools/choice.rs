//! Turns the names of tools and toolsets that a host has chosen into the tools of a runtime or a session.

use super::{Toolbox, built_in};
use crate::base::error::{Error, Result};
use crate::base::text::{nearest, one_line};
use crate::transcript::ToolSpec;

/// The toolsets whose tools work in a workspace.
const WORKSPACE_TOOLSETS: [&str; 2] = ["file", "terminal"];
/// The name that stands for all the tools of MCP servers.
const ALL_MCP_TOOLS: &str = "mcp";

/// Names of tools and toolsets. The default chooses every tool.
#[derive(Clone, Debug, Default)]
pub(crate) struct ToolChoice(Option<Vec<String>>);

impl ToolChoice {
    pub(crate) fn of(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(Some(names.into_iter().map(Into::into).collect()))
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flatten().map(String::as_str)
    }

    fn includes(&self, tool: &str, toolset: &str) -> bool {
        self.0.is_none() || self.names().any(|name| name == tool || name == toolset)
    }

    /// Removes the built-in tools that are not chosen, and keeps the host's.
    pub(crate) fn for_runtime(&self, all: Toolbox) -> Result<Toolbox> {
        if self.0.is_none() {
            return Ok(all);
        }
        require(self.names(), &Toolbox::new(built_in())?, "built-in tool")?;
        Ok(all.filtered(|spec, tool| tool.is_the_hosts() || self.includes(&spec.name, tool.toolset())))
    }

    /// Returns a new session's tools, apart from those of MCP servers. With no workspace, a tool that needs one is left
    /// out, or refused if it was asked for.
    pub(crate) fn for_session(&self, available: &Toolbox, has_workspace: bool) -> Result<Toolbox> {
        if self.0.is_none() && has_workspace {
            return Ok(available.clone());
        }
        require(self.names().filter(|name| !is_mcp(name)), available, "tool")?;
        let chosen = available.filtered(|spec, tool| self.includes(&spec.name, tool.toolset()));
        match chosen.in_workspace().specs().first().filter(|_| !has_workspace) {
            None => Ok(chosen),
            Some(tool) if self.0.is_some() => Err(Error::InvalidInput(format!(
                "the tool `{}` needs a workspace; leave it out, or open the session on a folder",
                tool.name
            ))),
            Some(_) => Ok(chosen.filtered(|_, tool| !WORKSPACE_TOOLSETS.contains(&tool.toolset()))),
        }
    }

    /// Whether any tool of an MCP server may be chosen, so that the servers must be asked for theirs.
    pub(crate) fn may_include_mcp(&self) -> bool {
        self.0.is_none() || self.names().any(is_mcp)
    }

    /// Keeps the chosen ones among the tools that MCP servers offer. A server may be down, so a name that is missing
    /// gives only a warning.
    pub(crate) fn narrow_mcp(&self, offered: &mut Vec<ToolSpec>, own: &Toolbox) -> Vec<String> {
        offered.retain(|spec| self.includes(&spec.name, ALL_MCP_TOOLS));
        let is_missing = |name: &&str| {
            *name != ALL_MCP_TOOLS
                && is_mcp(name)
                && !own.has(name)
                && offered.iter().all(|it| it.name != *name)
        };
        let warning = |name| format!("no MCP server offers the chosen tool `{}`", one_line(name, 80));
        self.names().filter(is_missing).map(warning).collect()
    }
}

impl Toolbox {
    pub(crate) fn has(&self, name: &str) -> bool {
        self.specs().iter().any(|spec| spec.name == name)
    }

    fn in_workspace(&self) -> Self {
        self.filtered(|_, tool| WORKSPACE_TOOLSETS.contains(&tool.toolset()))
    }

    /// Whether any of the tools reads or changes a workspace.
    pub(crate) fn needs_workspace(&self) -> bool {
        self.toolsets().iter().any(|toolset| WORKSPACE_TOOLSETS.contains(toolset))
    }
}

fn is_mcp(name: &str) -> bool {
    name == ALL_MCP_TOOLS || name.starts_with("mcp__")
}

/// Fails unless each name is that of one of the tools or of their toolsets.
fn require<'a>(mut names: impl Iterator<Item = &'a str>, tools: &Toolbox, what: &str) -> Result<()> {
    let (own, toolsets) =
        (Vec::from_iter(tools.specs().iter().map(|spec| spec.name.as_str())), tools.toolsets());
    let Some(name) = names.find(|name| !own.contains(name) && !toolsets.contains(name)) else {
        return Ok(());
    };
    let name = one_line(name, 80);
    let advice = nearest(&name, own.iter().chain(&toolsets).copied());
    Err(Error::InvalidInput(format!(
        "no {what} or toolset is called `{name}`{} The tools are [{}], and the toolsets are [{}]",
        advice.map_or_else(|| ".".to_owned(), |meant| format!("; did you mean `{meant}`?")),
        own.join(", "),
        toolsets.join(", ")
    )))
}
