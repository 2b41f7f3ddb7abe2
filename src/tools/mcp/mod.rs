//! The tools of MCP servers. Each server is one toolset. If a server fails, only its own tools are affected.

#[cfg(feature = "mcp")]
mod command;
#[cfg(feature = "mcp")]
mod connection;
#[cfg(not(feature = "mcp"))]
#[path = "absent.rs"]
mod connection;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, join_all};
use serde_json::{Map, Value};
use tokio::sync::{Mutex, oneshot};

use super::toolbox::{ErasedTool, Running};
use super::{ToolContext, built_in};
use crate::base::error::Result;
use crate::base::timeout::within;
use crate::config::{McpServers, McpSettings};
use crate::transcript::ToolSpec;
use connection::Connection;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const CALL_TIMEOUT: Duration = Duration::from_secs(300);
/// How long to wait before trying an unreachable server again, so that not every new session waits for it.
const RECONNECT_DELAY: Duration = Duration::from_secs(30);

/// Starts a task on the runtime's own threads, which drive the connections.
pub(crate) type Spawner = Arc<dyn Fn(BoxFuture<'static, ()>) + Send + Sync>;

/// The MCP servers of one profile. Each profile has its own connections, so that no server carries state from one
/// profile to another.
pub(crate) struct Mcp(Vec<Arc<Server>>);

/// A connection, or when and why the attempt to connect failed.
type Attempt = Result<Arc<Connection>, (Instant, String)>;

struct Server {
    name: String,
    toolset: String,
    settings: McpSettings,
    /// The working directory of a server that is a program.
    folder: PathBuf,
    spawn: Spawner,
    state: Mutex<Option<Attempt>>,
}

impl Mcp {
    /// Each server that is a program starts in a folder of its own in `folder`.
    pub(crate) fn new(servers: &McpServers, folder: &Path, spawn: &Spawner) -> Self {
        let server = |(name, settings): (&String, &McpSettings)| {
            // A server called `memory` must not pass every whitelist that allows the built-in toolset.
            let is_taken = built_in().iter().any(|tool| tool.toolset() == name);
            let toolset = if is_taken { format!("mcp-{name}") } else { name.clone() };
            Arc::new(Server {
                name: name.clone(),
                toolset,
                settings: settings.clone(),
                folder: folder.join(name),
                spawn: spawn.clone(),
                state: Mutex::default(),
            })
        };
        Self(servers.iter().map(server).collect())
    }

    pub(crate) fn toolsets(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|server| server.toolset.as_str())
    }

    /// Lists each server's name, with its tools or the reason why they are unavailable.
    pub(crate) async fn list(&self) -> Vec<(&str, Result<Vec<ToolSpec>, String>)> {
        let listing = self.0.iter().map(async |server| {
            let specs = server.connected().await.map(|connection| connection.specs().cloned().collect());
            (server.name.as_str(), specs)
        });
        join_all(listing).await
    }

    /// The MCP tools among those that a session was offered. No server is contacted until one of its tools is called.
    pub(crate) fn tools(&self, offered: &[ToolSpec]) -> Vec<Arc<dyn ErasedTool>> {
        let tool = |spec: &ToolSpec| -> Option<Arc<dyn ErasedTool>> {
            let server =
                self.0.iter().find(|server| spec.name.starts_with(&format!("mcp__{}__", server.name)))?;
            Some(Arc::new(Remote { server: server.clone(), spec: spec.clone() }))
        };
        offered.iter().filter_map(tool).collect()
    }
}

impl Server {
    /// Returns the connection, and connects first if there is none. So the next call restarts a server that has
    /// crashed.
    async fn connected(self: &Arc<Self>) -> Result<Arc<Connection>, String> {
        let (server, (done, outcome)) = (self.clone(), oneshot::channel());
        (self.spawn)(Box::pin(async move {
            let mut state = server.state.lock().await;
            let known = state.clone().filter(|known| match known {
                Ok(connection) => connection.is_open(),
                Err((at, _)) => at.elapsed() < RECONNECT_DELAY,
            });
            let limit = server.settings.connect_timeout.map_or(CONNECT_TIMEOUT, |limit| limit.0);
            let found = match known {
                Some(known) => known,
                None => Connection::open(&server.name, &server.settings, &server.folder, limit)
                    .await
                    .map(Arc::new)
                    .map_err(|why| (Instant::now(), why)),
            };
            let _ = done.send(state.insert(found).clone().map_err(|(_, why)| why));
        }));
        outcome.await.unwrap_or_else(|_| Err("the runtime has shut down".to_owned()))
    }
}

/// One tool of an MCP server.
struct Remote {
    server: Arc<Server>,
    spec: ToolSpec,
}

impl ErasedTool for Remote {
    fn spec(&self) -> Result<ToolSpec> {
        Ok(self.spec.clone())
    }

    fn toolset(&self) -> &str {
        &self.server.toolset
    }

    /// A server's own claim that a tool is read-only is not trusted.
    fn read_only(&self) -> bool {
        false
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn accepts(&self, arguments: &str) -> bool {
        serde_json::from_str::<Map<String, Value>>(arguments).is_ok()
    }

    fn start<'a>(&'a self, arguments: &str, _: &'a ToolContext) -> serde_json::Result<Running<'a>> {
        let (arguments, Server { name, settings, .. }): (Map<String, Value>, _) =
            (serde_json::from_str(arguments)?, &*self.server);
        Ok(Box::pin(async move {
            let connection = self
                .server
                .connected()
                .await
                .map_err(|why| format!("the MCP server `{name}` is unavailable: {why}"))?;
            let limit = settings.timeout.map_or(CALL_TIMEOUT, |limit| limit.0);
            let outcome = within(limit, connection.call(&self.spec.name, arguments)).await.ok_or_else(|| {
                format!("no answer came within {limit:?} (`mcp_servers.{name}.timeout`), so the outcome is unknown")
            })?;
            Ok(outcome?.into())
        }))
    }
}
