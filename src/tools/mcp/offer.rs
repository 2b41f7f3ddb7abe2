//! Chooses the MCP tools that a new session gets, and says what was left out.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use super::budget::{Candidate, Claim, Room};
use super::catalog::{Catalog, Listed};
use super::server::Server;
use crate::base::text::{self, clip};
use crate::config::{Provider, Settings};
use crate::prompts;
use crate::transcript::ToolSpec;

/// What a request's format adds to each tool.
const FRAME_BYTES: usize = 80;
const MAX_NAMES_IN_A_WARNING: usize = 10;
/// Azure refuses a longer description.
const MAX_AZURE_DESCRIPTION: usize = 1000;

/// An MCP server, and what a new session would get from it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct McpServer {
    /// The server's name in the settings or in the project's file.
    pub name: String,
    /// The project's file that names the server. It is `None` for a server in the settings.
    pub file: Option<PathBuf>,
    /// The version of the protocol that the server speaks, such as `2026-07-28`.
    pub protocol: Option<String>,
    /// Why the server cannot be used.
    pub error: Option<String>,
    /// Its tools, in the server's order.
    pub tools: Vec<McpTool>,
}

/// A tool of an MCP server.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct McpTool {
    /// The server's name for the tool, by which `tools.include` and `tools.exclude` choose it.
    pub name: String,
    /// The name that the model calls, and that `approvals.ask` takes.
    pub full_name: String,
    /// What the tool does.
    pub description: String,
    /// How many bytes it adds to each request.
    pub bytes: usize,
    /// Why a new session does not get the tool. It is `None` if it does.
    pub left_out: Option<McpOmission>,
}

/// Why a session does not get a tool of an MCP server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum McpOmission {
    /// The server's `tools.include` or `tools.exclude` leaves it out.
    NotChosen,
    /// The prompt has no room for it.
    OverBudget,
    /// Its schema is too large, even when shortened.
    TooLarge,
    /// Another tool has the same name.
    NameTaken,
}

/// What a new session gets from the MCP servers.
#[derive(Default)]
pub(crate) struct Offer {
    pub(crate) servers: Vec<McpServer>,
    pub(crate) tools: Vec<ToolSpec>,
    /// A section of the system prompt for each server that has advice for the model.
    pub(crate) instructions: Vec<String>,
    /// The warnings, apart from those about servers that cannot be used.
    pub(crate) warnings: Vec<String>,
}

impl Offer {
    /// `catalogs` has an entry for each of the `servers`, and `others` are the tools that the session has anyway.
    pub(super) fn new(
        servers: &[Arc<Server>],
        catalogs: &[Result<Arc<Catalog>, String>],
        others: &[ToolSpec],
        settings: &Settings,
        window: Option<u32>,
        warnings: Vec<String>,
    ) -> Self {
        let (mut offer, mut claims) = (Self { warnings, ..Self::default() }, Vec::new());
        for (server, catalog) in servers.iter().zip(catalogs) {
            let is_free = |name: &str| {
                others.iter().all(|other| other.name != name)
                    && Server::owner(servers, name).is_some_and(|owner| Arc::ptr_eq(owner, server))
            };
            let (report, claim) = survey(server, catalog, is_free);
            offer.servers.push(report);
            claims.push(claim);
        }
        let room = Room::new(settings, others.len(), window);
        for (at, mut chosen) in room.share(&claims).into_iter().enumerate() {
            let (Ok(catalog), report) = (&catalogs[at], &mut offer.servers[at]) else { continue };
            chosen.sort_by_key(|index| &catalog.tools[*index].spec.name);
            for &index in &chosen {
                report.tools[index].left_out = None;
                offer.tools.push(catalog.tools[index].spec.clone());
            }
            let advice = catalog.instructions.as_deref().filter(|_| !chosen.is_empty());
            offer.instructions.extend(advice.map(|text| prompts::mcp_instructions(&report.name, text)));
            offer.warnings.extend(omissions(report, room));
            offer.warnings.extend(unmatched(&servers[at], catalog));
        }
        if settings.model.provider == Some(Provider::Azure) {
            for tool in &mut offer.tools {
                tool.description = clip(&tool.description, MAX_AZURE_DESCRIPTION).into_owned();
            }
        }
        offer
    }

    /// All that the user of a new session should be told.
    pub(crate) fn all_warnings(&self) -> impl Iterator<Item = String> {
        let failure = |server: &McpServer| {
            Some(format!("the MCP server `{}` is left out: {}", server.name, server.error.as_ref()?))
        };
        self.servers.iter().filter_map(failure).chain(self.warnings.iter().cloned())
    }
}

/// Describes a server before the room is shared, when every tool that could be offered still counts as over budget.
fn survey(
    server: &Server,
    catalog: &Result<Arc<Catalog>, String>,
    is_free: impl Fn(&str) -> bool,
) -> (McpServer, Claim) {
    let mut report = McpServer {
        name: server.name.clone(),
        file: server.project_file().map(PathBuf::from),
        protocol: catalog.as_ref().ok().map(|catalog| catalog.protocol.clone()),
        error: catalog.as_ref().err().cloned(),
        tools: Vec::new(),
    };
    let Ok(catalog) = catalog else { return (report, Claim::default()) };
    let instruction_bytes = catalog.instructions.as_ref().map_or(0, String::len);
    let (mut claim, choice) = (Claim { instruction_bytes, tools: Vec::new() }, &server.settings.tools);
    for (index, tool) in catalog.tools.iter().enumerate() {
        let ToolSpec { name, description, parameters } = &tool.spec;
        let bytes = name.len() + description.len() + parameters.len() + FRAME_BYTES;
        let left_out = if !choice.allows(tool.names()) {
            McpOmission::NotChosen
        } else if !tool.is_usable {
            McpOmission::TooLarge
        } else if !is_free(name) {
            McpOmission::NameTaken
        } else {
            claim.tools.push(Candidate { index, bytes, is_named: choice.names(tool.names()) });
            McpOmission::OverBudget
        };
        report.tools.push(McpTool {
            name: tool.shown_name(),
            full_name: name.clone(),
            description: description.clone(),
            bytes,
            left_out: Some(left_out),
        });
    }
    (report, claim)
}

/// A warning for each reason why tools that the user wants are left out.
fn omissions(McpServer { name, tools, .. }: &McpServer, room: Room) -> Vec<String> {
    let budget = format!(
        "the prompt has room for {} MCP tools and {} bytes (`agent.max_mcp_tools`, `agent.max_mcp_bytes`). \
         `sedulo mcp list {name}` shows them all; choose among them with `mcp_servers.{name}.tools.include`",
        room.tools, room.bytes
    );
    let reasons = [
        (McpOmission::OverBudget, budget.as_str()),
        (McpOmission::TooLarge, "their schemas are too large"),
        (McpOmission::NameTaken, "other tools have the same names; rename the server"),
    ];
    let warning = |(reason, why)| {
        let left_out = tools.iter().filter(|tool| tool.left_out == Some(reason));
        let names = Vec::from_iter(left_out.map(|tool| tool.name.as_str()));
        let shown = &names[..names.len().min(MAX_NAMES_IN_A_WARNING)];
        let more = if shown.len() < names.len() { " and more" } else { "" };
        (!names.is_empty()).then(|| {
            let (count, all, shown) = (names.len(), tools.len(), shown.join(", "));
            format!("{count} of the {all} tools of the MCP server `{name}` are left out ({shown}{more}), because {why}")
        })
    };
    reasons.into_iter().filter_map(warning).collect()
}

/// A warning for each entry of the user's choice that matches no tool, since it is probably mistyped.
fn unmatched(server: &Server, catalog: &Catalog) -> Vec<String> {
    let patterns = server.settings.tools.unmatched(catalog.tools.iter().flat_map(Listed::names));
    let warning = |pattern: &str| {
        let nearest = text::nearest(pattern, catalog.tools.iter().map(|tool| tool.own_name.as_str()));
        let advice = nearest.map(|name| format!("; did you mean `{}`?", text::one_line(name, 128)));
        let (name, advice) = (&server.name, advice.unwrap_or_default());
        format!("`mcp_servers.{name}.tools` names `{pattern}`, which the server does not offer{advice}")
    };
    patterns.into_iter().map(warning).collect()
}
