//! `Profile`, the handle to one user's sessions, memory and skills.

mod approvals;
mod changes;
mod curator;
mod damage;
mod deletion;
mod doctor;
mod eval;
mod import;
mod mcp;
mod memory;
mod proposals;
mod reviews;
mod session_names;
mod skills;
mod trial;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::SignedDuration;

use super::checkpoints::Diff;
use super::core::{Core, store_usage};
use super::session::{Session, require_price};
use crate::actors::shared::feed::Feed;
use crate::actors::shared::messages::{CurationOptions, Search};
use crate::actors::shared::opening::SessionOptions;
use crate::actors::shared::profile_state::ProfileState;
use crate::actors::shared::session_entry::SessionEntry;
use crate::actors::shared::{delivery, opening};
use crate::base::error::{Error, Result};
use crate::base::id::{Cursor, SessionId};
use crate::base::metadata::Metadata;
use crate::base::text::one_line;
use crate::events::DailyUsage;
use crate::goal::{Budget, GoalState, GoalStatus};
use crate::journal::{GoalBookmarks, PROCESS_STOPPED, Record, SessionState};
use crate::learning::SearchHit;
use crate::learning::changes::{ChangeActor, Source};
use crate::library::Writer;
use crate::storage::{GoalSummary, Listing, MemoryScope, SessionInfo};
use crate::tools::ToolChoice;
use crate::transcript::{Message, ModelChoice, Purpose, ToolSpec};
use crate::workspace::Confinement;

pub use changes::Changes;
pub use curator::{Curator, CuratorStatus};
pub use doctor::Finding;
pub use eval::Eval;
pub use mcp::McpListing;
pub use memory::Memory;
pub use proposals::Proposals;
pub use skills::Skills;
pub use trial::Trial;

/// One user's sessions, memory, skills and settings. Nothing of another profile can be reached through it.
#[derive(Clone)]
pub struct Profile {
    core: Arc<Core>,
    state: Arc<ProfileState>,
    mcp_servers: Vec<crate::config::McpServerSpec>,
    scope: MemoryScope,
    options: SessionOptions,
    model: Option<ModelChoice>,
}

impl Profile {
    /// The name of the profile that is used when none is given.
    pub const DEFAULT: &str = "default";

    pub(crate) fn is_name(name: &str) -> bool {
        ToolSpec::is_valid_name(name)
    }

    pub(crate) fn new(core: Arc<Core>, name: &str) -> Result<Self> {
        if !Self::is_name(name) {
            let name = one_line(name, 80);
            return Err(Error::InvalidInput(format!(
                "`{name}` is not a profile name; use 1 to 64 letters, digits, `_` and `-`"
            )));
        }
        let settings = core.settings.profiles.get(name).unwrap_or(&core.settings.base);
        let state =
            core.services.profiles.get_or_start(&core.services, name, settings, core.threads.next_worker());
        Ok(Self {
            core,
            state,
            mcp_servers: Vec::new(),
            scope: MemoryScope::default(),
            options: SessionOptions::default(),
            model: None,
        })
    }

    /// Returns the profile's name.
    pub fn name(&self) -> &str {
        &self.state.name
    }

    /// Limits this handle to one thread of conversation, such as a chat channel.
    ///
    /// The sessions that it opens read the profile's shared memory, but only the same thread sees what they remember.
    /// Skills stay shared.
    #[must_use]
    pub fn in_thread(mut self, key: &str) -> Self {
        self.scope.thread = Some(key.into());
        self
    }

    /// Tells the sessions opened through this handle, and their reviews, what is worth remembering.
    #[must_use]
    pub fn with_memory_instruction(mut self, text: &str) -> Self {
        self.scope.instruction = Some(self.core.services.secrets.redact(text.to_owned()).into());
        self
    }

    /// Adds `text` to the system prompt of the sessions opened through this handle.
    #[must_use]
    pub fn with_instructions(mut self, text: &str) -> Self {
        self.options.instructions = Some(text.into());
        self
    }

    /// Gives the sessions opened through this handle further folders, which their file tools and commands may read and
    /// write. A session keeps the folders that it was opened with.
    #[must_use]
    pub fn with_folders(mut self, folders: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.options.folders.extend(folders.into_iter().map(Into::into));
        self
    }

    /// Gives the sessions opened through this handle only these tools and toolsets, among those of the runtime. The name
    /// `mcp` stands for all the tools of MCP servers.
    #[must_use]
    pub fn with_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.tools = ToolChoice::of(names);
        self
    }

    /// Stores this metadata with the sessions opened through this handle. It reaches their events, the host's tools and
    /// checks, and their sub-agents. It is stored as it is, so keep secrets out of it.
    #[must_use]
    pub fn with_metadata(mut self, metadata: Metadata) -> Self {
        self.options.metadata = metadata;
        self
    }

    /// Limits the tokens or the money that each session opened through this handle may spend in all, with its judge,
    /// its summaries and its sub-agents. A session that has spent it takes no further message or goal.
    #[must_use]
    pub fn with_budget(mut self, budget: Budget) -> Self {
        self.options.budget = budget;
        self
    }

    /// Gives this model to the sessions that are opened or resumed through this handle, as [`Session::set_model`] does.
    /// It has no effect if the runtime uses the host's own model.
    #[must_use]
    pub fn with_model(mut self, choice: ModelChoice) -> Self {
        let is_hosted = self.core.services.models.is_hosted();
        self.model = Some(choice).filter(|choice| *choice != ModelChoice::new() && !is_hosted);
        self
    }

    /// Returns whether `sandbox.isolate` is in force, so that a session's commands can read no private files outside
    /// its workspace.
    pub fn is_isolated(&self) -> bool {
        Confinement::isolates(&self.state.settings.sandbox)
    }

    /// Opens a new session whose tools work in the folder `workspace`. It sees memory and skills as they are now.
    pub async fn open_session(&self, workspace: impl AsRef<Path>) -> Result<Session> {
        self.open(Some(workspace.as_ref())).await
    }

    /// Opens a new session that has no folder, and so none of the tools for files and commands.
    pub async fn open_session_without_workspace(&self) -> Result<Session> {
        self.open(None).await
    }

    async fn open(&self, workspace: Option<&Path>) -> Result<Session> {
        let services = &self.core.services;
        self.options.budget.validate_for_session().map_err(Error::InvalidInput)?;
        // The model is checked before anything is stored, so that a missing model leaves no empty session behind.
        let entry = self.entry(SessionId::random());
        let endpoint = match &self.model {
            Some(choice) => {
                let (_, endpoint) = entry.resolve_model(services, choice)?;
                entry.expect_model(Some(choice.clone()));
                endpoint
            }
            None => services.models.endpoint(&self.state.settings, Purpose::Main, None)?,
        };
        if self.options.budget.limits_cost() {
            require_price(&endpoint, "model")?;
        }
        let (header, warnings) =
            opening::header(services, &entry, workspace, &self.scope, &self.options).await?;
        entry.warnings.get_or_init(|| warnings);
        delivery::open(services, &entry, header).await?;
        let session = Session::new(self.core.clone(), entry);
        if let Some(choice) = &self.model {
            session.set_model(choice.clone()).await?;
        }
        Ok(session)
    }

    /// Loads a stored session. Loading starts no work: a goal that was running when its process stopped is now paused.
    /// Only a turn that waited for approval goes on, as soon as it has its answer.
    pub async fn resume_session(&self, id: impl Into<SessionId>) -> Result<Session> {
        let entry = self.entry(id.into());
        let session = Session::new(self.core.clone(), entry.clone());
        if let Some(choice) = &self.model {
            match session.set_model(choice.clone()).await {
                // In a cluster, a session that another node runs goes on with the model that it has there.
                Ok(()) | Err(Error::SessionInUse(_)) => {}
                Err(error) => return Err(error),
            }
        }
        session.goal().await?;
        entry.learn_metadata(&*self.core.services.storage).await?;
        Ok(session)
    }

    /// Returns up to `limit` stored sessions, newest first. For the next page, pass the id of the last one as `before`.
    pub async fn sessions(&self, before: Option<SessionId>, limit: usize) -> Result<Vec<SessionInfo>> {
        self.core.services.storage.list(self.name(), Listing::Page { before, limit }).await
    }

    /// Returns the sessions that are in a turn or have an active goal in this runtime, in no particular order.
    /// Sub-agents are among them.
    pub fn running_sessions(&self) -> Vec<SessionId> {
        self.state.running_sessions()
    }

    /// Returns up to `limit` stored sessions, in the order of their last use, latest first.
    pub async fn sessions_by_last_use(&self, limit: usize) -> Result<Vec<SessionInfo>> {
        self.core.services.storage.list(self.name(), Listing::ByLastUse(limit)).await
    }

    /// Describes one stored session, without loading it.
    pub async fn session_info(&self, id: impl Into<SessionId>) -> Result<SessionInfo> {
        let id = id.into();
        let found = self.core.services.storage.list(self.name(), Listing::One(id.clone())).await?;
        found.into_iter().next().ok_or(Error::SessionNotFound(id))
    }

    /// Returns a stored session's messages, oldest first. It works even while another process runs the session.
    pub async fn transcript(&self, id: impl Into<SessionId>) -> Result<Vec<Message>> {
        let stored = self.core.services.storage.read(self.name(), &id.into()).await?;
        Ok(stored.records.into_iter().filter_map(Record::into_message).collect())
    }

    /// Counts a stored session's messages, at far less cost than [`Profile::transcript`]. Messages in the user's role
    /// that follow each other, such as the runtime's note of the date and the user's own words, count once.
    #[doc(hidden)]
    pub async fn message_count(&self, id: impl Into<SessionId>) -> Result<u64> {
        self.core.services.storage.count_messages(self.name(), &id.into()).await
    }

    /// Works like [`Session::diff`], without loading the session. It works even while another process runs it.
    pub async fn diff(&self, id: impl Into<SessionId>, turn: Option<u32>) -> Result<Diff> {
        Session::new(self.core.clone(), self.entry(id.into())).diff(turn).await
    }

    /// Returns the files that [`Session::rewind`] would change if it ran now, whoever wrote them. It changes none.
    pub async fn preview_rewind(
        &self,
        id: impl Into<SessionId>,
        to: crate::journal::RewindTo,
    ) -> Result<Vec<crate::goal::FileChange>> {
        Session::new(self.core.clone(), self.entry(id.into())).files().preview_rewind(to).await
    }

    /// Returns one page on what a session was asked, did, proved and spent. It works even while another process runs it.
    pub async fn report(&self, id: impl Into<SessionId>) -> Result<super::Report> {
        Session::new(self.core.clone(), self.entry(id.into())).files().report().await
    }

    /// Returns a stored session's goal, without loading the session.
    pub async fn goal(&self, id: impl Into<SessionId>) -> Result<Option<GoalState>> {
        let listed = self.session_info(id).await?;
        let storage = &self.core.services.storage;
        // A goal whose process died is still active in its journal. Loading would pause it, so it is reported as
        // paused.
        let is_abandoned = !listed.live && listed.goal == Some(GoalSummary::Ended(GoalStatus::Paused));
        if listed.goal.is_none() {
            return Ok(None);
        }
        let mut whole = None;
        // Most commits that matter end with a bookmark, so the last few records are tried first.
        for count in [4, GoalBookmarks::INTERVAL] {
            let (records, is_whole) = storage.last_records(self.name(), &listed.id, count).await?;
            match GoalBookmarks::goal_in(&records) {
                Some(goal) if goal.outcome.is_some() || !is_abandoned => return Ok(Some(goal.clone())),
                _ if is_whole => {
                    whole = Some(records);
                    break;
                }
                _ => {}
            }
        }
        let state = SessionState::of(&match whole {
            Some(records) => records,
            None => storage.read(self.name(), &listed.id).await?.records,
        });
        let is_abandoned = is_abandoned && !state.is_resumable();
        Ok(state.goal.map(|goal| {
            let paused =
                is_abandoned.then(|| goal.outcome_as(GoalStatus::Paused, PROCESS_STOPPED.to_owned()));
            GoalState { outcome: goal.outcome().cloned().or(paused), ..goal.snapshot() }
        }))
    }

    /// Returns a feed of a session's stored events, followed by new ones as they come. It starts at the beginning, or
    /// after the cursor `after`. It does not load the session.
    pub async fn follow(&self, id: impl Into<SessionId>, after: Option<Cursor>) -> Result<Feed> {
        Feed::start(self.core.services.clone(), self.entry(id.into()), after).await
    }

    /// Returns the token usage of the last `days` days, today included, oldest first. It includes sub-agents, and
    /// estimates for the calls that were cut off.
    pub async fn usage(&self, days: u32) -> Result<Vec<DailyUsage>> {
        let services = &self.core.services;
        store_usage(services, |call| call.profile == self.state.name).await?;
        let earlier = SignedDuration::from_hours(24 * i64::from(days.clamp(1, 36_500) - 1));
        services
            .storage
            .daily_usage(self.name(), services.clock.now().checked_sub(earlier).unwrap_or_default())
            .await
    }

    /// Searches past messages and notes, and returns up to `limit` matches, best first. Any text is a valid query.
    pub async fn search(&self, query: &str, limit: usize) -> Result<Vec<SearchHit>> {
        let (writer, query) = (self.writer(ChangeActor::User), query.to_owned());
        self.state.ask(Search { writer, query, limit }).await
    }

    /// Returns the handle to the profile's memory and instructions.
    pub fn memory(&self) -> Memory {
        Memory(self.clone(), None)
    }

    /// Returns the handle to the profile's skills.
    pub fn skills(&self) -> Skills {
        Skills { profile: self.clone(), workspace: None }
    }

    /// Returns the handle that lists and undoes the changes to memory and skills.
    pub fn changes(&self) -> Changes {
        Changes(self.clone())
    }

    /// Returns the handle to the curator, which keeps memory and skills small and current.
    pub fn curator(&self) -> Curator {
        Curator { profile: self.clone(), options: CurationOptions::default() }
    }

    /// Returns the handle to the proposed changes that wait for approval.
    pub fn proposals(&self) -> Proposals {
        Proposals(self.clone())
    }

    fn writer(&self, actor: ChangeActor) -> Writer {
        Writer::new(Source::of(actor), self.scope.thread.clone())
    }

    pub(crate) fn entry(&self, id: SessionId) -> Arc<SessionEntry> {
        let entry = self.core.services.sessions.entry(&self.state, id, self.core.threads.next_worker());
        entry.tree.mcp_servers.set(&self.mcp_servers, &self.state.mcp);
        entry
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Profile").field(&self.name()).finish()
    }
}
