//! `Profile`'s methods for listing MCP servers, and for agreeing to those of a project.

use std::path::Path;

use serde::Serialize;

use super::Profile;
use crate::base::error::Result;
use crate::config::McpServerSpec;
use crate::tools::{McpProject, McpServer, SessionServers};

/// What a new session would get from the MCP servers.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct McpListing {
    /// The servers in the settings, and then those of the project if the user has agreed to them.
    pub servers: Vec<McpServer>,
    /// What is left out and why, apart from the servers' own errors.
    pub warnings: Vec<String>,
}

impl Profile {
    /// Gives further MCP servers to the sessions that are opened or resumed through this handle. Each session has its
    /// own connections, which it shares with its sub-agents. A server of the same name in the settings comes first.
    ///
    /// A session stores the tools that it opened with, but never how to reach these servers. So give them again to
    /// resume it, before it is loaded in any other way.
    #[must_use]
    pub fn with_mcp_servers(mut self, servers: impl IntoIterator<Item = McpServerSpec>) -> Self {
        self.mcp_servers.extend(servers);
        self
    }

    /// Connects to the MCP servers that a session in `workspace` would use, and lists their tools.
    pub async fn mcp_servers(&self, workspace: impl AsRef<Path>) -> McpListing {
        let added = SessionServers::default();
        added.set(&self.mcp_servers, &self.state.mcp);
        let offer = self.state.mcp_offer(&self.core.services, workspace.as_ref(), &added).await;
        let redact = |text: &mut String| *text = self.core.services.secrets.redact(std::mem::take(text));
        let mut listing = McpListing { servers: offer.servers, warnings: offer.warnings };
        listing.servers.iter_mut().flat_map(|server| &mut server.error).for_each(redact);
        listing
    }

    /// Reads the `.mcp.json` in `workspace`, or the nearest one above it in the same repository. This starts nothing.
    ///
    /// It returns `None` if no such file adds a server, and always in a [serving](crate::RuntimeBuilder::serving)
    /// runtime.
    pub async fn mcp_project(&self, workspace: impl AsRef<Path>) -> Result<Option<McpProject>> {
        self.state.mcp.project(workspace.as_ref()).await
    }

    /// Lets this profile's sessions use a project's servers, which run outside the sandbox. Call it only when the user
    /// has agreed. The agreement covers the file as `project` shows it, and ends when the file changes.
    pub async fn allow_mcp_project(&self, project: &McpProject) -> Result<()> {
        self.state.mcp.answer(project, true).await
    }

    /// Keeps a project's servers from new sessions, with no warning, until its file changes.
    pub async fn deny_mcp_project(&self, project: &McpProject) -> Result<()> {
        self.state.mcp.answer(project, false).await
    }
}
