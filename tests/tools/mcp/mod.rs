//! Tests the tools of MCP servers. Every server is a real process.

mod budget;
mod hermes;
mod projects;
mod protocol;
mod schemas;
mod servers;

use sedulo::Purpose;
use serde_json::{Value, json};

use crate::support::{Agent, World};

const LISTED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/listed_server.py");

/// Writes what the server `name` offers, and gives its section of the settings.
fn listed(world: &World, name: &str, offer: Value) -> String {
    let file = world.root.join(format!("{name}.json"));
    std::fs::write(&file, offer.to_string()).unwrap();
    format!("[mcp_servers.{name}]\ncommand = 'python3'\nargs = ['{LISTED}', {file:?}]\n")
}

fn tool(name: &str) -> Value {
    json!({"name": name, "description": "Does a thing.", "inputSchema": {"type": "object"}})
}

/// Runs a turn, and gives the names of the MCP tools that the model was offered.
async fn offered(agent: &Agent) -> Vec<String> {
    agent.prompt().await;
    let tools = agent.model.requests(Purpose::Main).pop().unwrap().tools;
    tools.into_iter().map(|tool| tool.name).filter(|name| name.starts_with("mcp__")).collect()
}

/// Calls a tool of the listed server, and gives what that server says it received.
async fn received(agent: &Agent, tool: &str, arguments: Value) -> Value {
    serde_json::from_str(&agent.ok(tool, arguments).await).unwrap()
}
