//! The actors, the threads that they run on, and their supervision. No actix type leaves this module.

mod background;
mod compaction;
mod consolidation;
mod curator;
mod curator_run;
mod deadline;
mod delegation;
mod drafting;
mod feed;
mod forwarding;
mod goal_judge;
mod history;
mod learner;
mod letter;
mod live_session;
mod main_agent;
mod memory_store;
mod opening;
mod passes;
mod repeats;
mod review_agent;
mod review_run;
mod review_supervisor;
mod review_trigger;
mod seats;
mod skill_store;
mod skill_watch;
mod slot;
mod stage;
mod stranded;
mod supervisor;
mod sweep;
mod threads;
mod tool_loop;
mod trial;
mod trial_pass;
mod written_calls;

use std::path::Path;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

pub(crate) use curator::Order;
pub(crate) use drafting::draft_goal;
pub use feed::Feed;
pub(crate) use forwarding::{answer, load, submit};
pub(crate) use learner::{Learner, Learners};
pub(crate) use main_agent::{Receipt, Request};
pub(crate) use opening::header;
pub(crate) use review_supervisor::{catch_up, review_now, start_due_reviews};
pub(crate) use seats::Seats;
pub(crate) use slot::{Directory, Slot};
pub(crate) use supervisor::open;
pub(crate) use threads::Threads;
pub(crate) use trial::{Ration, TrialOrder};

use crate::clock::Clock;
use crate::id::SessionId;
use crate::library::Writer;
use crate::model::{Models, Purpose};
use crate::secrets::Secrets;
use crate::stats::Meter;
use crate::storage::Storage;
use crate::storage::folder::Folder;
use crate::tools::{Desk, Office, ToolContext, Toolbox};
use crate::workspace::{Commands, Workspace};

/// What all actors of one runtime share.
pub(crate) struct Services {
    pub(crate) home: Arc<Path>,
    pub(crate) storage: Arc<dyn Storage>,
    pub(crate) folder: Arc<Folder>,
    pub(crate) models: Arc<Models>,
    /// What its sessions' own turns are: `Main`, or on a trial's stage `Trial`.
    pub(crate) purpose: Purpose,
    pub(crate) tools: Toolbox,
    pub(crate) secrets: Arc<Secrets>,
    pub(crate) clock: Clock,
    pub(crate) sessions: Directory,
    pub(crate) learners: Learners,
    pub(crate) office: Arc<Office>,
    /// Whether it hands its work over at shutdown, and takes up what others have left.
    pub(crate) serving: bool,
    pub(crate) seats: Seats,
    pub(crate) meter: Arc<Meter>,
    /// Held for reading by each request that waits for another node, so that shutdown can wait for them all.
    pub(crate) exchanges: Arc<tokio::sync::RwLock<()>>,
    /// Cancelled when shutdown begins.
    pub(crate) closing: CancellationToken,
}

/// A second apart.
const READ_ATTEMPTS: u32 = 900;

impl Services {
    /// The model that a profile's trials run on, if one is set.
    pub(crate) fn trial_model(&self, settings: &crate::config::Settings) -> Option<String> {
        self.models.endpoint(settings, Purpose::Trial, None).ok().map(|endpoint| endpoint.name().to_owned())
    }

    /// For a session at work, which would rather wait for a cluster's database than fail.
    async fn reread(
        &self,
        profile: &str,
        id: &SessionId,
    ) -> crate::error::Result<crate::storage::StoredSession> {
        for _ in 1..self.storage.cluster().map_or(0, |_| READ_ATTEMPTS) {
            match self.storage.read(profile, id).await {
                Err(crate::error::Error::Storage(_)) => {
                    tokio::time::sleep(std::time::Duration::from_secs(1)).await
                }
                outcome => return outcome,
            }
        }
        self.storage.read(profile, id).await
    }

    /// The context of work that nobody attends and that can start no sub-agent.
    fn context(
        &self,
        learner: &Arc<Learner>,
        session: SessionId,
        workspace: Workspace,
        writer: Writer,
        room: usize,
    ) -> ToolContext {
        ToolContext {
            profile: learner.name.clone(),
            commands: Arc::new(Commands::new(
                learner.skill_folders.clone(),
                learner.settings.clone(),
                workspace.clone(),
            )),
            desk: Desk::new(session.clone(), self.office.clone()),
            settings: learner.settings.clone(),
            secrets: self.secrets.clone(),
            stores: learner.clone(),
            writer: Arc::new(writer),
            delegate: None,
            session,
            workspace,
            room,
        }
    }
}
