//! One MCP server, which is connected when it is first needed and again after a crash.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::catalog::Catalog;
use super::connection::Connection;
use super::project::{McpProject, Projects};
use super::{Spawner, on_runtime};
use crate::config::{McpSettings, mcp_prefix};
use crate::tools::built_in;
use crate::workspace::blocking;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// How long to wait before trying an unreachable server again, so that not every new session waits for it.
const RECONNECT_DELAY: Duration = Duration::from_secs(30);

/// A connection, or when and why the attempt to connect failed.
type Attempt = Result<Arc<Connection>, (Instant, String)>;

pub(super) struct Server {
    pub(super) name: String,
    pub(super) toolset: String,
    pub(super) settings: McpSettings,
    /// The working directory of a server that is a program.
    pub(super) folder: PathBuf,
    /// The project whose file names this server. It is `None` for a server in the settings.
    origin: Option<(Arc<Projects>, McpProject)>,
    spawn: Spawner,
    state: Mutex<Option<Attempt>>,
}

impl Server {
    pub(super) fn new(
        name: &str,
        settings: &McpSettings,
        folder: PathBuf,
        origin: Option<(Arc<Projects>, McpProject)>,
        spawn: &Spawner,
    ) -> Arc<Self> {
        // A server called `memory` must not pass every whitelist that allows the built-in toolset.
        let is_taken = built_in().iter().any(|tool| tool.toolset() == name);
        Arc::new(Self {
            name: name.to_owned(),
            toolset: if is_taken { format!("mcp-{name}") } else { name.to_owned() },
            settings: settings.clone(),
            folder,
            origin,
            spawn: spawn.clone(),
            state: Mutex::default(),
        })
    }

    /// Finds the server that gets the calls to a tool. The prefix of a server `a` also fits the tools of `a_`.
    pub(super) fn owner<'a>(servers: &'a [Arc<Self>], tool: &str) -> Option<&'a Arc<Self>> {
        let fitting = servers.iter().filter(|server| tool.starts_with(&mcp_prefix(&server.name)));
        fitting.max_by_key(|server| server.name.len())
    }

    /// The `.mcp.json` that names this server, if the settings do not.
    pub(super) fn project_file(&self) -> Option<&Path> {
        self.origin.as_ref().map(|(_, project)| project.file.as_path())
    }

    pub(super) fn connect_timeout(&self) -> Duration {
        self.settings.connect_timeout.map_or(CONNECT_TIMEOUT, |limit| limit.0)
    }

    /// Returns what the server offers now, or the reason why it cannot be used.
    pub(super) async fn catalog(self: &Arc<Self>) -> Result<Arc<Catalog>, String> {
        let (server, asked) = (self.clone(), Instant::now());
        let reading = async move { Ok::<_, String>(server.connection().await?.catalog_since(asked).await) };
        let catalog = on_runtime(&self.spawn, reading).await.map_err(|cause| cause.to_string())??;
        self.check(&catalog).map(|()| catalog)
    }

    /// Fails if a tool that needs approval is missing, because the one that was meant would run with nobody asked.
    pub(super) fn check(&self, catalog: &Catalog) -> Result<(), String> {
        self.settings.check_offered(catalog.tools.iter().map(|tool| tool.spec.name.as_str()))
    }

    /// Returns the connection, and connects first if there is none. So the next call restarts a server that has
    /// crashed.
    pub(super) async fn connected(self: &Arc<Self>) -> Result<Arc<Connection>, String> {
        let server = self.clone();
        let connecting = on_runtime(&self.spawn, async move { server.connection().await });
        connecting.await.map_err(|cause| cause.to_string())?
    }

    async fn connection(&self) -> Result<Arc<Connection>, String> {
        let mut state = self.state.lock().await;
        let known = state.clone().filter(|known| match known {
            Ok(connection) => connection.is_open(),
            Err((at, _)) => at.elapsed() < RECONNECT_DELAY,
        });
        let found = match known {
            Some(known) => known,
            None => {
                // The agent can change a project's files, and then make its server crash.
                if let Some((projects, project)) = self.origin.clone() {
                    blocking(move || projects.confirm(&project)).await?;
                }
                Connection::open(self).await.map(Arc::new).map_err(|why| (Instant::now(), why))
            }
        };
        state.insert(found).clone().map_err(|(_, why)| why)
    }
}
