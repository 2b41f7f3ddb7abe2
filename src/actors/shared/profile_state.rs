//! A profile at run time: its settings, its tools, and the way to its stores and its curator.

use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Instant;

use actix::{Addr, Handler};
use dashmap::DashMap;
use tokio_util::sync::CancellationToken;

use super::services::Services;
use super::worker::Worker;
use crate::actors::curator::{Check, CurationOptions, Curator, Run, Settled};
use crate::actors::memory_store::{Edit, MemoryStore, Recall};
use crate::actors::review_agent::supervisor::start_due_reviews;
use crate::actors::skill_store::{Manage, Scan, Shelve, SkillStore};
use crate::base::error::{Error, Result};
use crate::config::Settings;
use crate::learning::changes::ChangeId;
use crate::learning::reviews::Review;
use crate::learning::{CuratorRun, MemoryTarget, Operation};
use crate::library::skills::{Catalog, Page, SkillEdit, SkillStateChange};
use crate::library::{Library, MemoryOutcome, MemorySnapshot, SearchQuery, Writer};
use crate::storage::Pending;
use crate::tools::{Mcp, Stores, Toolbox};
use crate::transcript::ToolSpec;

const NEVER: i64 = i64::MIN;

type Known = DashMap<Arc<str>, Weak<ProfileState>>;

/// The profiles that have a handle or a session. A profile's stores stop when it has neither.
#[derive(Default)]
pub(crate) struct ProfileRegistry(Arc<Known>);

pub(crate) struct ProfileState {
    pub(crate) name: Arc<str>,
    pub(crate) settings: Arc<Settings>,
    /// What its new sessions are offered, besides the tools of MCP servers.
    pub(crate) tools: Toolbox,
    pub(crate) mcp: Mcp,
    pub(crate) skill_folders: Arc<[PathBuf]>,
    pub(crate) worker: Worker,
    pub(crate) library: Arc<Library>,
    pub(crate) curator: Addr<Curator>,
    /// Cancelled when this is dropped.
    pub(crate) gone: CancellationToken,
    /// The minute in which the curator was last told of activity.
    noted: AtomicI64,
    memory: Addr<MemoryStore>,
    skills: Addr<SkillStore>,
    known: Arc<Known>,
}

impl ProfileState {
    pub(crate) fn of(
        services: &Services,
        name: &str,
        settings: &Arc<Settings>,
        worker: &Worker,
    ) -> Arc<Self> {
        let (known, name) = (&services.profiles.0, Arc::<str>::from(name));
        let mut entry = known.entry(name.clone()).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let Services { folder, storage, clock, tools, .. } = services;
            let library = Arc::new(Library::new(
                name.clone(),
                settings.clone(),
                Arc::new(folder.for_profile(&name)),
                storage.clone(),
                clock.clone(),
            ));
            let profile = Arc::new(Self {
                skill_folders: library.skill_folders().into(),
                name,
                settings: settings.clone(),
                tools: if settings.memory.is_on() { tools.clone() } else { tools.without("memory") },
                mcp: Mcp::new(&settings.mcp_servers, &worker.spawner()),
                worker: worker.clone(),
                memory: worker.start(MemoryStore::new(library.clone())),
                skills: worker.start(SkillStore::new(library.clone())),
                library,
                curator: worker.start(Curator::default()),
                gone: CancellationToken::new(),
                noted: AtomicI64::new(NEVER),
                known: known.clone(),
            });
            *entry = Arc::downgrade(&profile);
            profile
        })
    }

    /// The tools of a session that was offered these.
    pub(crate) fn tools_for(&self, offered: &[ToolSpec]) -> Result<Toolbox> {
        self.tools.offered_in(offered).with(self.mcp.tools(offered))
    }

    /// A turn has finished. The first also starts what earlier runtimes left.
    pub(crate) fn note_activity(self: &Arc<Self>, services: &Arc<Services>) {
        let minute = services.clock.now().as_second() / 60;
        let before = self.noted.swap(minute, Relaxed);
        if before == minute || !self.settings.is_automatic() {
            return;
        } else if before == NEVER {
            start_due_reviews(services, self);
        }
        self.curator.do_send(Check { services: services.clone(), profile: self.clone(), active: true });
    }

    pub(crate) fn curate(
        self: &Arc<Self>,
        services: &Arc<Services>,
        options: CurationOptions,
    ) -> Pending<CuratorRun> {
        ask(&self.curator, Run { services: services.clone(), profile: self.clone(), options })
    }

    /// Waits for the curator's present job, and gives the reviews that its sweeps have run.
    pub(crate) async fn wait_until_idle(&self) -> Result<Vec<Review>> {
        self.curator.send(Settled).await.map_err(|_| Error::ShutDown)
    }

    pub(crate) fn recall(&self, thread: Option<Arc<str>>) -> Pending<Arc<MemorySnapshot>> {
        ask(&self.memory, Recall { thread, asked: Instant::now() })
    }

    pub(crate) fn change_state(
        &self,
        writer: Writer,
        workspace: Option<PathBuf>,
        name: String,
        action: SkillStateChange,
    ) -> Pending<Option<ChangeId>> {
        ask(&self.skills, Shelve { writer, workspace, name, action })
    }

    /// For work that needs no store's turn, since it reads or spans both. The home's lock keeps it whole.
    pub(crate) fn with_library<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Library) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        let (worker, library) = (self.worker.clone(), self.library.clone());
        Box::pin(async move { worker.blocking(move || work(&library)).await? })
    }

    /// Runs `work` on the skills as they stand now, the workspace's included.
    pub(crate) fn with_catalog<T: Send + 'static>(
        &self,
        workspace: Option<PathBuf>,
        work: impl FnOnce(&Library, Arc<Catalog>) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        let (worker, library) = (self.worker.clone(), self.library.clone());
        let scanning = ask(&self.skills, Scan { asked: Instant::now() });
        Box::pin(async move {
            let catalog = scanning.await?;
            let extended = move || {
                let workspace = workspace.and_then(|folder| folder.canonicalize().ok());
                work(&library, library.with_workspace(catalog, workspace.as_deref())?)
            };
            worker.blocking(extended).await?
        })
    }
}

/// A mailbox holds one message for each caller, since each waits for its answer.
fn ask<A, M, T>(store: &Addr<A>, message: M) -> Pending<T>
where
    A: actix::Actor<Context = actix::Context<A>> + Handler<M>,
    M: actix::Message<Result = Result<T>> + Send + 'static,
    T: Send + 'static,
{
    let answer = store.send(message);
    Box::pin(async { answer.await.unwrap_or(Err(Error::ShutDown)) })
}

impl Stores for ProfileState {
    fn edit_memory(
        &self,
        writer: Arc<Writer>,
        target: MemoryTarget,
        operations: Vec<Operation>,
    ) -> Pending<MemoryOutcome> {
        ask(&self.memory, Edit { writer, target, operations })
    }

    fn look_up(&self, writer: Arc<Writer>, query: SearchQuery, room: usize) -> Pending<String> {
        self.with_library(move |library| library.look_up(&writer, &query, room))
    }

    fn catalog(&self, workspace: Option<PathBuf>) -> Pending<Arc<Catalog>> {
        self.with_catalog(workspace, |_, catalog| Ok(catalog))
    }

    fn view_skill(&self, writer: Arc<Writer>, workspace: PathBuf, page: Page) -> Pending<String> {
        self.with_catalog(Some(workspace), move |library, catalog| library.view(&catalog, &writer, &page))
    }

    fn edit_skill(
        &self,
        writer: Arc<Writer>,
        workspace: PathBuf,
        name: String,
        edit: SkillEdit,
    ) -> Pending<String> {
        ask(&self.skills, Manage { writer, workspace, name, edit })
    }
}

impl fmt::Debug for ProfileState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Learner").field(&self.name).finish()
    }
}

impl Drop for ProfileState {
    fn drop(&mut self) {
        self.gone.cancel();
        self.known.remove_if(&self.name, |_, profile| profile.strong_count() == 0);
    }
}
