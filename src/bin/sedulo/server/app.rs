//! The server's settings, and the state that all requests share.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use sedulo::Runtime;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::approvals::PendingApprovals;
use super::limits::Limits;
use super::metrics::Metrics;
use super::tokens::{Tokens, owner_token};
use super::workspaces::Roots;
use crate::common::exit::Failure;

/// The `server` section of the settings.
#[derive(Deserialize)]
pub struct Settings {
    pub token: Option<String>,
    pub workspace_roots: Vec<PathBuf>,
    pub allowed_hosts: Vec<String>,
    pub allowed_origins: Vec<String>,
    pub max_body_bytes: usize,
    pub max_connections: usize,
    pub max_connections_per_profile: usize,
    pub max_running_sessions_per_profile: usize,
    /// In requests for each second.
    pub max_request_rate_per_profile: u32,
    /// How long a client may take to send a request or to accept more of a response, in seconds.
    pub client_timeout: f64,
    /// How long the server waits for running work when it shuts down, in seconds.
    pub drain_timeout: f64,
}

impl Settings {
    pub fn client_timeout(&self) -> Duration {
        Duration::from_secs_f64(self.client_timeout)
    }
}

/// The state that every request shares.
pub struct App {
    pub runtime: Runtime,
    pub settings: Settings,
    pub tokens: Tokens,
    pub owner_token: String,
    pub roots: Roots,
    pub approvals: Arc<PendingApprovals>,
    pub limits: Limits,
    pub metrics: Metrics,
    /// Cancelled when the server begins to shut down.
    pub draining: CancellationToken,
}

impl App {
    /// Reads the server's settings, prepares the owner's token and the workspace roots, and starts to listen for
    /// calls that need approval.
    pub async fn start(runtime: Runtime) -> Result<Self, Failure> {
        let settings: Settings = runtime.setting("server")?;
        Ok(Self {
            approvals: PendingApprovals::start(&runtime),
            owner_token: owner_token(&runtime, settings.token.clone()).await?,
            roots: Roots::open(&settings.workspace_roots, runtime.home())?,
            limits: Limits::new(&settings),
            metrics: Metrics::new(&runtime),
            draining: CancellationToken::new(),
            tokens: Tokens::of(&runtime),
            settings,
            runtime,
        })
    }
}
