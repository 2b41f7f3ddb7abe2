//! A profile at run time: its settings, its tools, and the way to its two stores.

use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};
use std::time::Instant;

use actix::{Addr, Handler};
use dashmap::DashMap;

use super::Services;
use super::memory_store::{Edit, MemoryStore, Recall};
use super::skill_store::{Manage, Scan, Shelve, SkillStore};
use super::threads::Lane;
use crate::config::Settings;
use crate::error::{Error, Result};
use crate::learning::memory::Operation;
use crate::learning::{ChangeId, MemoryTarget};
use crate::library::{Catalog, Library, MemoryOutcome, Page, Recollection, Shelving, SkillEdit, Writer};
use crate::storage::Pending;
use crate::tools::{Stores, Toolbox};

type Known = DashMap<Arc<str>, Weak<Learner>>;

/// The profiles that have a handle or a session. A profile's stores stop when it has neither.
#[derive(Default)]
pub(crate) struct Learners(Arc<Known>);

pub(crate) struct Learner {
    pub(crate) name: Arc<str>,
    pub(crate) settings: Arc<Settings>,
    /// What its new sessions are offered.
    pub(crate) tools: Toolbox,
    pub(crate) lane: Lane,
    pub(super) library: Arc<Library>,
    /// Whether the work that earlier runtimes left has been looked for.
    pub(super) caught_up: AtomicBool,
    memory: Addr<MemoryStore>,
    skills: Addr<SkillStore>,
    known: Arc<Known>,
}

impl Learner {
    pub(crate) fn of(services: &Services, name: &str, settings: &Arc<Settings>, lane: &Lane) -> Arc<Self> {
        let (known, name) = (&services.learners.0, Arc::<str>::from(name));
        let mut entry = known.entry(name.clone()).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let Services { folder, storage, clock, tools, .. } = services;
            let library = Arc::new(Library::new(
                name.clone(),
                settings.clone(),
                folder.clone(),
                storage.clone(),
                clock.clone(),
            ));
            let learner = Arc::new(Self {
                name,
                settings: settings.clone(),
                tools: if settings.memory.is_on() { tools.clone() } else { tools.without("memory") },
                lane: lane.clone(),
                memory: lane.start(MemoryStore::new(library.clone())),
                skills: lane.start(SkillStore::new(library.clone())),
                library,
                caught_up: AtomicBool::new(false),
                known: known.clone(),
            });
            *entry = Arc::downgrade(&learner);
            learner
        })
    }

    pub(crate) fn recall(&self, thread: Option<Arc<str>>) -> Pending<Arc<Recollection>> {
        ask(&self.memory, Recall { thread, asked: Instant::now() })
    }

    pub(crate) fn shelve(
        &self,
        writer: Writer,
        workspace: Option<PathBuf>,
        name: String,
        action: Shelving,
    ) -> Pending<Option<ChangeId>> {
        ask(&self.skills, Shelve { writer, workspace, name, action })
    }

    /// For work that needs no store's turn, since it reads or spans both. The home's lock keeps it whole.
    pub(crate) fn with_library<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Library) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        let (lane, library) = (self.lane.clone(), self.library.clone());
        Box::pin(async move { lane.blocking(move || work(&library)).await? })
    }

    /// Runs `work` on the skills as they stand now, the workspace's included.
    pub(crate) fn with_catalog<T: Send + 'static>(
        &self,
        workspace: Option<PathBuf>,
        work: impl FnOnce(&Library, Arc<Catalog>) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        let (lane, library) = (self.lane.clone(), self.library.clone());
        let scanning = ask(&self.skills, Scan { asked: Instant::now() });
        Box::pin(async move {
            let catalog = scanning.await?;
            let extended = move || {
                let workspace = workspace.and_then(|folder| folder.canonicalize().ok());
                work(&library, library.with_workspace(catalog, workspace.as_deref())?)
            };
            lane.blocking(extended).await?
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

impl Stores for Learner {
    fn edit_memory(
        &self,
        writer: Arc<Writer>,
        target: MemoryTarget,
        operations: Vec<Operation>,
    ) -> Pending<MemoryOutcome> {
        ask(&self.memory, Edit { writer, target, operations })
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

impl fmt::Debug for Learner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Learner").field(&self.name).finish()
    }
}

impl Drop for Learner {
    fn drop(&mut self) {
        self.known.remove_if(&self.name, |_, learner| learner.strong_count() == 0);
    }
}
