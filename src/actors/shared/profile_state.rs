//! The state of a loaded profile: its settings, its tools, and the recipients that reach its stores and its Curator.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::sync::{Arc, Weak};
use std::time::Instant;

use actix::{Message, Recipient};
use dashmap::DashMap;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::messages::{
    CatchUp, CheckSchedule, EditFiles, EditMemory, EditMemoryTogether, EditSkill, EditSkillsTogether, LookUp,
    ReadCatalog, ReadLessons, ReadMemory, ReadProjectMemory, ReviewDue, ViewSkill,
};
use super::recipients::ProfileRecipients;
use super::rounds::{Rounds, SharedReads};
use super::services::{Services, StartedProfile};
use super::standing_sources::Sources;
use super::surroundings::{Location, Surroundings};
use super::worker::Worker;
use crate::base::error::{Error, Result};
use crate::base::id::SessionId;
use crate::config::Settings;
use crate::journal::Focus;
use crate::learning::changes::ChangeInfo;
use crate::learning::reviews::Review;
use crate::learning::{MemoryTarget, Operation, ProjectId};
use crate::library::changes::FileEdits;
use crate::library::skills::{Catalog, Page, SkillEdit};
use crate::library::{MemoryOutcome, MemorySnapshot, Saved, SearchQuery, Writer};
use crate::storage::{Header, Pending};
use crate::tools::{Mcp, Offer, SessionServers, Stores, Toolbox};
use crate::transcript::Purpose;

/// The value of `active_minute` before the profile's first turn has finished.
const NEVER: i64 = i64::MIN;

/// How many edits of background work are committed together. A session's own request waits for at most one such group.
const EDITS_PER_GROUP: usize = 64;
/// How many of the profile's latest changes are searched for undone ones, which a review is told not to repeat.
const RECENT_CHANGES: usize = 20;

/// What a review must not repeat: the lessons of trials, and the latest changes that a person has undone.
pub(crate) type Mistakes = Arc<(Vec<String>, Vec<ChangeInfo>)>;

type Profiles = DashMap<Arc<str>, Weak<ProfileState>>;

/// The profiles that have a handle or a session. A profile's actors stop when it has neither.
#[derive(Default)]
pub(crate) struct ProfileRegistry(Arc<Profiles>);

impl ProfileRegistry {
    /// Finds a profile's state, or starts its actors on `worker`.
    pub(crate) fn get_or_start(
        &self,
        services: &Services,
        name: &str,
        settings: &Arc<Settings>,
        worker: &Arc<Worker>,
    ) -> Arc<ProfileState> {
        let name = Arc::<str>::from(name);
        let mut known = self.0.entry(name.clone()).or_default();
        known.upgrade().unwrap_or_else(|| {
            let StartedProfile { recipients, skill_folders } =
                services.launcher.start_profile(services, &name, settings, worker);
            let (tools, mcp) = (&services.tools, Mcp::new(settings, &services.home, &name, worker.spawner()));
            let profile = Arc::new(ProfileState {
                name,
                settings: settings.clone(),
                tools: if settings.memory.is_on() { tools.clone() } else { tools.without("memory") },
                mcp,
                skill_folders,
                worker: worker.clone(),
                dropped: CancellationToken::new(),
                active_minute: AtomicI64::new(NEVER),
                is_erased: AtomicBool::new(false),
                running: Mutex::default(),
                surroundings: Rounds::default(),
                stamps: Rounds::default(),
                mistakes: Rounds::default(),
                memory_edits: Rounds::default(),
                skill_edits: Rounds::default(),
                recipients,
                registry: self.0.clone(),
            });
            *known = Arc::downgrade(&profile);
            profile
        })
    }
}

/// What a profile's handles, sessions and background work share.
pub(crate) struct ProfileState {
    pub(crate) name: Arc<str>,
    pub(crate) settings: Arc<Settings>,
    /// The tools that new sessions are offered, besides those of MCP servers.
    pub(crate) tools: Toolbox,
    pub(crate) mcp: Mcp,
    /// The home's folders that hold the profile's skills.
    pub(crate) skill_folders: Arc<[PathBuf]>,
    /// The thread on which the profile's Curator, MemoryStore and SkillStore run.
    pub(crate) worker: Arc<Worker>,
    /// Cancelled when this state is dropped.
    pub(crate) dropped: CancellationToken,
    /// The minute, counted from 1970, in which the Curator was last told of activity.
    active_minute: AtomicI64,
    /// Whether the profile has been erased, and has had no turn since.
    is_erased: AtomicBool,
    /// The loaded sessions that are in a turn or have an active goal.
    running: Mutex<HashSet<SessionId>>,
    pub(super) surroundings: SharedReads<Location, Arc<Surroundings>>,
    pub(super) stamps: SharedReads<Sources, u64>,
    mistakes: SharedReads<(), Mistakes>,
    /// The edits of background work.
    memory_edits: Rounds<(), EditMemory, MemoryOutcome>,
    skill_edits: Rounds<(), EditSkill, String>,
    recipients: ProfileRecipients,
    registry: Arc<Profiles>,
}

impl ProfileState {
    /// Sends a message to the profile's Curator, MemoryStore or SkillStore, and returns the answer.
    ///
    /// A mailbox holds at most one message for each caller, since each waits for its answer.
    pub(crate) fn ask<M, T>(&self, message: M) -> Pending<T>
    where
        M: Message<Result = Result<T>> + Send + 'static,
        T: Send + 'static,
        ProfileRecipients: AsRef<Recipient<M>>,
    {
        let answer = self.recipients.as_ref().send(message);
        Box::pin(async { answer.await.unwrap_or(Err(Error::ShutDown)) })
    }

    /// Adds an edit to the next group, which `together` makes into one message.
    fn edit_in_group<E: Send + 'static, M, T: Send + 'static>(
        &self,
        rounds: &Rounds<(), E, T>,
        edit: E,
        together: fn(Vec<E>) -> M,
    ) -> Pending<T>
    where
        M: Message<Result = Result<Vec<Result<T>>>> + Send + 'static,
        ProfileRecipients: AsRef<Recipient<M>>,
    {
        let store: Recipient<M> = self.recipients.as_ref().clone();
        rounds.join(&self.worker, ((), edit), EDITS_PER_GROUP, move |edits| {
            let answer = store.send(together(edits));
            async { answer.await.unwrap_or(Err(Error::ShutDown)) }
        })
    }

    pub(crate) fn read_mistakes(self: &Arc<Self>, services: &Services) -> Pending<Mistakes> {
        let (profile, storage) = (self.clone(), services.storage.clone());
        self.mistakes.read(&self.worker, (), move || {
            let (lessons, changes) =
                (profile.ask(ReadLessons), storage.changes(&profile.name, None, RECENT_CHANGES));
            async {
                let undone = changes.await?.into_iter().filter(|change| change.undone).collect();
                Ok(Arc::new((lessons.await?, undone)))
            }
        })
    }

    pub(crate) fn note_running(&self, session: &SessionId, is_running: bool) {
        let mut running = self.running.lock();
        if !is_running {
            running.remove(session);
        } else if !running.contains(session) {
            running.insert(session.clone());
        }
    }

    pub(crate) fn running_sessions(&self) -> Vec<SessionId> {
        self.running.lock().iter().cloned().collect()
    }

    /// Reads the shared memory, and the memory of `thread` if one is given.
    pub(crate) fn read_memory(&self, thread: Option<Arc<str>>) -> Pending<Arc<MemorySnapshot>> {
        self.ask(ReadMemory { thread, asked: Instant::now() })
    }

    /// Like [`Self::read_memory`], and also reads the memory of `project` if one is given.
    pub(crate) fn read_memory_in(
        self: &Arc<Self>,
        thread: Option<Arc<str>>,
        project: Option<ProjectId>,
    ) -> Pending<Arc<MemorySnapshot>> {
        // Sessions in different projects share the first reading.
        let (profile, shared) = (self.clone(), self.read_memory(thread.clone()));
        Box::pin(async move {
            let shared = shared.await?;
            match project.filter(|_| shared.has_projects) {
                Some(project) => profile.ask(ReadProjectMemory { shared, thread, project }).await,
                None => Ok(shared),
            }
        })
    }

    /// Rebuilds a session's toolbox from the tools that it was offered when it opened.
    pub(crate) async fn tools_for(&self, header: &Header, added: &SessionServers) -> Result<Toolbox> {
        let (offered, workspace) = (&header.prefix.tools, Path::new(&header.workspace));
        self.tools
            .offered_in(offered)
            .with(self.mcp.tools(workspace, added, offered, self.tools.specs()).await)
    }

    /// Returns what a new session in `workspace` gets from the MCP servers.
    pub(crate) async fn mcp_offer(
        &self,
        services: &Services,
        workspace: &Path,
        added: &SessionServers,
    ) -> Offer {
        let model = services.models.endpoint(&self.settings, services.purpose, None);
        let window = model.ok().map(|model| model.window());
        added.mask(self.mcp.offer(workspace, added, self.tools.specs(), window).await, &services.secrets)
    }

    /// Tells the Curator that a turn has finished, at most once a minute. The first call also starts the reviews that
    /// earlier runtimes left due.
    ///
    /// If nothing runs by itself, the Curator needs to know only on which days the profile is used, for ageing.
    pub(crate) fn note_activity(self: &Arc<Self>, services: &Arc<Services>) {
        let (now, is_automatic) = (services.clock.now(), self.settings.is_automatic());
        let minute = now.as_second() / 60;
        let before = self.active_minute.swap(minute, Relaxed);
        let period = if is_automatic { 1 } else { 24 * 60 };
        if before / period == minute / period || services.purpose == Purpose::Trial {
            return;
        }
        if before == NEVER && is_automatic {
            self.start_due_reviews(services);
        }
        self.check_schedule(services.clone(), Some(now));
    }

    /// Keeps the Curator's timer from storing anything about the profile, until it is used again.
    pub(crate) fn note_erasure(&self) {
        self.is_erased.store(true, Relaxed);
        self.active_minute.store(NEVER, Relaxed);
    }

    /// Has the Curator do whatever is due. `turn_ended` is set if a turn has just finished.
    pub(crate) fn check_schedule(self: &Arc<Self>, services: Arc<Services>, turn_ended: Option<Timestamp>) {
        if turn_ended.is_some() {
            self.is_erased.store(false, Relaxed);
        } else if self.is_erased.load(Relaxed) {
            return;
        }
        self.recipients.check_schedule.do_send(CheckSchedule { services, profile: self.clone(), turn_ended });
    }

    /// Reviews one session now, even if an earlier failure has put its review off.
    pub(crate) async fn review_now(
        self: &Arc<Self>,
        services: &Arc<Services>,
        session: SessionId,
        focus: Focus,
        digest_only: bool,
    ) -> Result<Option<Review>> {
        let (services, entry) = (services.clone(), services.sessions.entry(self, session, &self.worker));
        let due = |waiter| ReviewDue {
            services,
            entry,
            snapshot: None,
            digest_only,
            asked: Some(focus),
            waiters: vec![waiter],
        };
        self.worker.ask(due).await
    }

    /// Waits until no review of the profile is due, waiting or running. Returns the reviews that ended meanwhile.
    pub(crate) async fn catch_up(self: &Arc<Self>, services: &Arc<Services>) -> Result<Vec<Review>> {
        let (watcher, ended) = oneshot::channel();
        self.worker.tell(CatchUp {
            services: services.clone(),
            profile: self.clone(),
            watcher: Some(watcher),
        });
        ended.await.map_err(|_| Error::ShutDown)
    }

    /// Starts the profile's reviews that are due, and does not wait for them.
    pub(crate) fn start_due_reviews(self: &Arc<Self>, services: &Arc<Services>) {
        self.worker.tell(CatchUp { services: services.clone(), profile: self.clone(), watcher: None });
    }
}

impl Stores for ProfileState {
    fn edit_memory(
        &self,
        writer: Arc<Writer>,
        target: MemoryTarget,
        operations: Vec<Operation>,
    ) -> Pending<MemoryOutcome> {
        let edit = EditMemory { writer, target, operations };
        match edit.writer.is_background() {
            true => self.edit_in_group(&self.memory_edits, edit, EditMemoryTogether),
            false => self.ask(edit),
        }
    }

    fn look_up(&self, writer: Arc<Writer>, query: SearchQuery, max_bytes: usize) -> Pending<String> {
        self.ask(LookUp { writer, query, max_bytes })
    }

    fn catalog(&self, workspace: Option<PathBuf>) -> Pending<Arc<Catalog>> {
        self.ask(ReadCatalog { workspace })
    }

    fn view_skill(&self, writer: Arc<Writer>, workspace: PathBuf, page: Page) -> Pending<String> {
        self.ask(ViewSkill { writer, workspace, page })
    }

    fn edit_skill(
        &self,
        writer: Arc<Writer>,
        workspace: PathBuf,
        name: String,
        edit: SkillEdit,
    ) -> Pending<String> {
        let edit = EditSkill { writer, workspace, name, edit };
        match edit.writer.is_background() {
            true => self.edit_in_group(&self.skill_edits, edit, EditSkillsTogether),
            false => self.ask(edit),
        }
    }

    fn edit_files(&self, writer: Arc<Writer>, edits: FileEdits) -> Pending<Saved> {
        self.ask(EditFiles { writer, edits })
    }
}

impl fmt::Debug for ProfileState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("ProfileState").field(&self.name).finish()
    }
}

impl Drop for ProfileState {
    fn drop(&mut self) {
        self.dropped.cancel();
        self.registry.remove_if(&self.name, |_, profile| profile.strong_count() == 0);
    }
}
