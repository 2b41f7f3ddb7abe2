//! The actors, the threads that they run on, and their supervision. No actix type leaves this module.

mod goal_judge;
mod live_session;
mod main_agent;
mod slot;
mod supervisor;
mod threads;
mod tool_loop;

use std::path::Path;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

pub(crate) use main_agent::{Receipt, Request};
pub(crate) use slot::{Directory, Slot};
pub(crate) use supervisor::{open, submit};
pub(crate) use threads::Threads;

use crate::clock::Clock;
use crate::model::Models;
use crate::secrets::Secrets;
use crate::storage::Storage;
use crate::tools::Toolbox;

/// What all actors of one runtime share.
pub(crate) struct Services {
    pub(crate) home: Arc<Path>,
    pub(crate) storage: Box<dyn Storage>,
    pub(crate) models: Models,
    pub(crate) tools: Toolbox,
    pub(crate) secrets: Arc<Secrets>,
    pub(crate) clock: Clock,
    pub(crate) sessions: Directory,
    /// Cancelled when shutdown begins.
    pub(crate) closing: CancellationToken,
}
