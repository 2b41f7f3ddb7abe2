//! What all actors of one runtime share.

use std::path::Path;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::profile_state::{ProfileRegistry, ProfileState};
use super::session_entry::SessionRegistry;
use super::session_limiter::SessionLimiter;
use crate::base::clock::Clock;
use crate::base::id::SessionId;
use crate::base::secrets::Secrets;
use crate::events::Meter;
use crate::library::Writer;
use crate::model::Models;
use crate::storage::Storage;
use crate::storage::folder::Folder;
use crate::tools::{RuntimeApprovals, SessionApprovals, ToolContext, Toolbox};
use crate::transcript::Purpose;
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
    pub(crate) sessions: SessionRegistry,
    pub(crate) profiles: ProfileRegistry,
    pub(crate) runtime_approvals: Arc<RuntimeApprovals>,
    /// Whether it hands its work over at shutdown, and takes up what others have left.
    pub(crate) serving: bool,
    pub(crate) limiter: SessionLimiter,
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
    pub(crate) async fn reread(
        &self,
        profile: &str,
        id: &SessionId,
    ) -> crate::base::error::Result<crate::storage::StoredSession> {
        for _ in 1..self.storage.cluster().map_or(0, |_| READ_ATTEMPTS) {
            match self.storage.read(profile, id).await {
                Err(crate::base::error::Error::Storage(_)) => {
                    tokio::time::sleep(std::time::Duration::from_secs(1)).await
                }
                outcome => return outcome,
            }
        }
        self.storage.read(profile, id).await
    }

    /// The context of work that nobody attends and that can start no sub-agent.
    pub(crate) fn context(
        &self,
        profile: &Arc<ProfileState>,
        session: SessionId,
        workspace: Workspace,
        writer: Writer,
        room: usize,
    ) -> ToolContext {
        ToolContext {
            profile: profile.name.clone(),
            commands: Arc::new(Commands::new(
                profile.skill_folders.clone(),
                profile.settings.clone(),
                workspace.clone(),
            )),
            approvals: SessionApprovals::new(session.clone(), self.runtime_approvals.clone()),
            settings: profile.settings.clone(),
            secrets: self.secrets.clone(),
            stores: profile.clone(),
            writer: Arc::new(writer),
            delegate: None,
            session,
            workspace,
            room,
        }
    }
}
