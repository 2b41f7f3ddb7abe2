//! The services that all actors of one runtime share, and the trait through which shared code starts actors.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::messages::Command;
use super::profile_state::{ProfileRegistry, ProfileState};
use super::recipients::ProfileRecipients;
use super::session_entry::{SessionEntry, SessionRegistry};
use super::session_limiter::SessionLimiter;
use super::worker::Worker;
use crate::base::clock::Clock;
use crate::base::error::{Error, Result};
use crate::base::id::SessionId;
use crate::base::secrets::Secrets;
use crate::config::Settings;
use crate::events::Meter;
use crate::library::Writer;
use crate::model::Models;
use crate::storage::folder::Folder;
use crate::storage::sync::FileSystems;
use crate::storage::{Header, Pending, Storage};
use crate::tools::{HostChecks, HostContext, RuntimeApprovals, SessionApprovals, ToolContext, Toolbox};
use crate::transcript::Purpose;
use crate::workspace::checkpoint::{CheckpointStores, Checkpoints};
use crate::workspace::{Commands, GitStatus, Workspace};

/// The storage, models, tools and registries of one runtime. Each side of a trial has its own.
pub(crate) struct Services {
    pub(crate) home: Arc<Path>,
    pub(crate) storage: Arc<dyn Storage>,
    pub(crate) folder: Arc<Folder>,
    pub(crate) models: Arc<Models>,
    /// The purpose of the model calls in its sessions' turns: `Main`, or `Trial` inside a trial.
    pub(crate) purpose: Purpose,
    pub(crate) tools: Toolbox,
    pub(crate) host_checks: HostChecks,
    pub(crate) secrets: Arc<Secrets>,
    pub(crate) clock: Clock,
    pub(crate) sessions: SessionRegistry,
    pub(crate) profiles: ProfileRegistry,
    pub(crate) runtime_approvals: Arc<RuntimeApprovals>,
    /// Whether the runtime leaves its goals active at shutdown, and adopts the work that other runtimes have left.
    pub(crate) serving: bool,
    pub(crate) limiter: SessionLimiter,
    pub(crate) git_status: Arc<GitStatus>,
    pub(crate) file_systems: Arc<FileSystems>,
    pub(crate) checkpoint_stores: Arc<CheckpointStores>,
    pub(crate) meter: Arc<Meter>,
    /// Counts the requests that wait for another node, so that shutdown can wait for them all.
    pub(crate) forwarded_requests: TaskTracker,
    pub(crate) launcher: &'static dyn Launcher,
    /// Cancelled when shutdown begins.
    pub(crate) closing: CancellationToken,
}

/// Starts actors for shared code, which may not name them. It is called only when something is not loaded.
pub(crate) trait Launcher: Sync {
    /// Starts a profile's MemoryStore, SkillStore and Curator.
    fn start_profile(
        &self,
        services: &Services,
        name: &Arc<str>,
        settings: &Arc<Settings>,
        worker: &Worker,
    ) -> StartedProfile;

    /// Starts a session's MainAgent and hands it `first`. With a header, the session is new and is stored first.
    fn load_session(
        &self,
        services: Arc<Services>,
        entry: Arc<SessionEntry>,
        first: Command,
        new: Option<Header>,
    );
}

pub(crate) struct StartedProfile {
    pub(crate) recipients: ProfileRecipients,
    /// The home's folders that hold the profile's skills.
    pub(crate) skill_folders: Arc<[PathBuf]>,
}

/// How often to retry reading a session while the database is down. Retries are one second apart, so this is about
/// 15 minutes.
const READ_RETRIES: usize = 900;

impl Services {
    /// Returns the name of the model that a profile's trials run on, if one is set.
    pub(crate) fn trial_model(&self, settings: &Settings) -> Option<String> {
        self.models.endpoint(settings, Purpose::Trial, None).ok().map(|endpoint| endpoint.name().to_owned())
    }

    /// Reads about a session that is running. In a cluster this waits out a database outage, which is better than failing
    /// the goal.
    pub(crate) async fn reread<T>(&self, read: impl Fn(&dyn Storage) -> Pending<T>) -> Result<T> {
        let retries = self.storage.cluster().map_or(0, |_| READ_RETRIES);
        (|| read(&*self.storage))
            .retry(ConstantBuilder::new().with_delay(Duration::from_secs(1)).with_max_times(retries))
            .sleep(tokio::time::sleep)
            .when(|error| matches!(error, Error::Storage(_)))
            .await
    }

    /// Returns the checkpoints of the session that a context belongs to. They work even if `checkpoints.enabled` is off.
    pub(crate) fn checkpoints_of(&self, context: &ToolContext) -> Checkpoints {
        let ToolContext { profile, session, workspace, settings, .. } = context;
        let (stores, clock) = (self.checkpoint_stores.clone(), self.clock.clone());
        Checkpoints::new(stores, profile, session.clone(), workspace.clone(), settings.clone(), clock)
    }

    /// Makes the context for tool calls that have no approval listener of their own and cannot start sub-agents.
    pub(crate) fn context(
        &self,
        profile: &Arc<ProfileState>,
        session: SessionId,
        workspace: Workspace,
        writer: Writer,
        max_output_bytes: usize,
    ) -> ToolContext {
        let workspace = workspace.without_user_files(&profile.settings.sandbox);
        ToolContext {
            profile: profile.name.clone(),
            commands: Arc::new(Commands::new(
                profile.name.clone(),
                profile.skill_folders.clone(),
                workspace.settings_for_commands(&profile.settings),
                workspace.clone(),
            )),
            approvals: SessionApprovals::new(session.clone(), self.runtime_approvals.clone()),
            writes: Default::default(),
            settings: profile.settings.clone(),
            secrets: Arc::new(profile.mcp.secrets_in(workspace.root(), &self.secrets)),
            env_files: Arc::default(),
            known_files: Arc::default(),
            large_search: Arc::default(),
            stores: profile.clone(),
            writer: Arc::new(writer),
            delegate: None,
            host: HostContext::default(),
            works_on_goal: false,
            session,
            workspace: workspace.with_fsync(profile.settings.storage.fsync),
            max_output_bytes,
        }
    }
}
