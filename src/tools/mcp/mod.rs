//! The tools of MCP servers. Each server is one toolset. If a server fails, only its own tools are affected.

mod budget;
#[cfg_attr(not(feature = "mcp"), allow(dead_code))]
mod catalog;
#[cfg(feature = "mcp")]
mod command;
#[cfg(feature = "mcp")]
mod connection;
#[cfg(not(feature = "mcp"))]
#[path = "absent.rs"]
mod connection;
mod offer;
mod project;
mod remote;
#[cfg(feature = "mcp")]
mod result;
#[cfg_attr(not(feature = "mcp"), allow(dead_code))]
mod schema;
#[cfg_attr(not(feature = "mcp"), allow(dead_code))]
mod server;
mod session;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::toolbox::ErasedTool;
use crate::base::error::{Error, Result};
use crate::base::secrets::Secrets;
use crate::config::Settings;
use crate::transcript::ToolSpec;
use crate::workspace::{NO_WORKSPACE, blocking};
pub(crate) use offer::Offer;
pub use offer::{McpOmission, McpServer, McpTool};
use project::Projects;
pub use project::{McpConsent, McpProject};
use remote::Remote;
use server::Server;
pub(crate) use session::SessionServers;

/// How many projects' servers are kept running for later sessions. An open session keeps its own in any case.
const MAX_PROJECTS: usize = 16;

/// Starts a task on the runtime's own threads, which drive the connections.
pub(crate) type Spawner = Arc<dyn Fn(BoxFuture<'static, ()>) + Send + Sync>;

/// The MCP servers of one profile. Each profile has its own connections, so that no server carries state from one
/// profile to another.
pub(crate) struct Mcp {
    settings: Arc<Settings>,
    /// The servers in the profile's settings.
    own: Vec<Arc<Server>>,
    /// `None` where a project's file is never read, as in a serving runtime.
    projects: Option<Arc<Projects>>,
    /// The projects that were used last, the latest at the end.
    recent: Mutex<Vec<ProjectServers>>,
    /// Each server that is a program starts in a folder of its own in this one.
    folder: PathBuf,
    spawn: Spawner,
}

#[derive(Clone)]
struct ProjectServers {
    project: McpProject,
    servers: Vec<Arc<Server>>,
}

impl Mcp {
    pub(crate) fn new(settings: &Arc<Settings>, home: &Path, profile: &str, spawn: Spawner) -> Self {
        let folder = home.join("mcp").join(profile);
        let defined = settings.mcp_servers.iter().filter(|(_, server)| server.is_defined());
        let own = defined.map(|(name, server)| Server::new(name, server, folder.join(name), None, &spawn));
        Self {
            own: own.collect(),
            projects: Projects::new(settings, home.join("mcp-projects").join(profile)).map(Arc::new),
            settings: settings.clone(),
            recent: Mutex::default(),
            folder,
            spawn,
        }
    }

    /// The toolsets of the servers that the settings name.
    pub(crate) fn toolsets(&self) -> impl Iterator<Item = &str> {
        let of_projects = self.settings.mcp_servers.iter().filter(|(_, server)| server.only_adjusts());
        let own = self.own.iter().map(|server| server.toolset.as_str());
        own.chain(of_projects.map(|(name, _)| name.as_str()))
    }

    /// Reads the `.mcp.json` that applies to `workspace`. This starts nothing.
    pub(crate) async fn project(&self, workspace: &Path) -> Result<Option<McpProject>> {
        let has_workspace = workspace != Path::new(NO_WORKSPACE);
        let Some(projects) = self.projects.clone().filter(|_| has_workspace) else { return Ok(None) };
        let workspace = workspace.to_owned();
        on_runtime(&self.spawn, blocking(move || projects.find(&workspace))).await?
    }

    /// Stores the user's answer for a project's file, as it was when it was read.
    pub(crate) async fn answer(&self, project: &McpProject, is_allowed: bool) -> Result<()> {
        let never = || Error::InvalidInput("a serving runtime never uses a project's MCP servers".to_owned());
        let (projects, project) = (self.projects.clone().ok_or_else(never)?, project.clone());
        on_runtime(&self.spawn, blocking(move || projects.answer(&project, is_allowed))).await?
    }

    /// Asks the servers for their tools, and chooses those that a new session in `workspace` gets beside the tools in
    /// `others`. `window` is the model's context window in tokens.
    pub(crate) async fn offer(
        &self,
        workspace: &Path,
        added: &SessionServers,
        others: &[ToolSpec],
        window: Option<u32>,
    ) -> Offer {
        let (mut servers, mut warnings) = (self.own.clone(), Vec::new());
        match self.project(workspace).await {
            Ok(Some(project)) => {
                warnings = project.warnings();
                if project.consent == McpConsent::Allowed {
                    servers.extend(self.servers_of(project));
                }
            }
            Ok(None) => {}
            Err(fault) => warnings.push(fault.to_string()),
        }
        servers.extend_from_slice(added.all());
        let catalogs = join_all(servers.iter().map(Server::catalog)).await;
        Offer::new(&servers, &catalogs, others, &self.settings, window, warnings)
    }

    /// The MCP tools among those that a session in `workspace` was offered beside `others`. No server is contacted
    /// until one of its tools is called.
    pub(crate) async fn tools(
        &self,
        workspace: &Path,
        added: &SessionServers,
        offered: &[ToolSpec],
        others: &[ToolSpec],
    ) -> Vec<Arc<dyn ErasedTool>> {
        let is_remote = |spec: &&ToolSpec| {
            spec.name.starts_with("mcp__") && others.iter().all(|other| other.name != spec.name)
        };
        let (remote, mut servers) = (Vec::from_iter(offered.iter().filter(is_remote)), self.own.clone());
        // The file may have changed since. Its servers then refuse to start, and tell the model why.
        if !remote.is_empty()
            && let Ok(Some(project)) = self.project(workspace).await
        {
            servers.extend(self.servers_of(project));
        }
        servers.extend_from_slice(added.all());
        let tool = |spec: &ToolSpec| -> Option<Arc<dyn ErasedTool>> {
            let server = Server::owner(&servers, &spec.name)?.clone();
            Some(Arc::new(Remote { server, spec: spec.clone() }))
        };
        remote.into_iter().filter_map(tool).collect()
    }

    /// Returns the secrets for a new session in `workspace`, with those that the project's servers are given.
    pub(crate) fn secrets_in(&self, workspace: &Path, runtime: &Secrets) -> Secrets {
        let mut secrets = runtime.for_session();
        let (recent, environment) = (self.recent.lock(), self.settings.project_variables.as_ref());
        let around = recent.iter().filter(|known| workspace.starts_with(known.project.folder()));
        for server in around.flat_map(|known| &known.servers) {
            server.settings.add_secrets(environment.map(|variables| &*variables.0), &mut secrets);
        }
        secrets
    }

    /// Returns a project's servers, which are those already running if nothing has changed.
    fn servers_of(&self, project: McpProject) -> Vec<Arc<Server>> {
        let mut recent = self.recent.lock();
        let at = recent.iter().position(|known| known.project.file == project.file);
        let known = at.map(|at| recent.remove(at)).filter(|known| known.project == project);
        let known = known.unwrap_or_else(|| {
            let server = |(name, settings)| {
                let folder = self.folder.join(format!("{name}.{}", project.key()));
                let origin = self.projects.clone().map(|projects| (projects, project.clone()));
                Server::new(name, settings, folder, origin, &self.spawn)
            };
            ProjectServers { servers: project.usable().map(server).collect(), project: project.clone() }
        });
        if recent.len() == MAX_PROJECTS {
            recent.remove(0);
        }
        recent.push(known.clone());
        known.servers
    }
}

/// Runs `work` on the runtime's own threads, because the host's executor may be unable to.
async fn on_runtime<T: Send + 'static>(
    spawn: &Spawner,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T> {
    let (done, outcome) = oneshot::channel();
    spawn(Box::pin(async move { drop(done.send(work.await)) }));
    outcome.await.map_err(|_| Error::ShutDown)
}
