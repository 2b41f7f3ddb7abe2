//! SkillStore: one for each profile. It edits skills one at a time, and scans them once for all callers who ask
//! together.
//!
//! The other files here handle the messages that run concurrently, so that a slow `git clone` delays no session. The
//! home's lock keeps their changes from overlapping.

mod changes;
mod curation;
mod reading;
mod trials;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use actix::{
    Actor, ActorFutureExt, AsyncContext, AtomicResponse, Context, Handler, ResponseFuture, WrapFuture, fut,
};

use crate::actors::shared::disk_work::DiskWork;
use crate::actors::shared::messages::{EditSkill, EditSkillsTogether, ScanSkills, SetSkillState};
use crate::actors::shared::worker::off_thread;
use crate::base::disk_threads::for_profile;
use crate::base::error::{Error, Result};
use crate::learning::changes::ChangeId;
use crate::library::Library;
use crate::library::skills::Catalog;

pub(crate) struct SkillStore {
    library: Arc<Library>,
    /// The latest scan, with the moment at which it began.
    latest: Option<(Instant, Arc<Catalog>)>,
}

impl SkillStore {
    pub(crate) fn new(library: Arc<Library>) -> Self {
        Self { library, latest: None }
    }

    /// Starts concurrent disk work on the skills as they stand now, the workspace's included.
    fn after_scan<T: Send + 'static>(
        &self,
        workspace: Option<PathBuf>,
        ctx: &Context<Self>,
        work: impl FnOnce(&Library, Arc<Catalog>) -> Result<T> + Send + 'static,
    ) -> ResponseFuture<Result<T>> {
        let library = self.library.clone();
        let scanning = ctx.address().send(ScanSkills { asked: Instant::now() });
        Box::pin(for_profile(self.profile(), async move {
            let catalog = scanning.await.unwrap_or(Err(Error::ShutDown))?;
            off_thread(move || {
                let workspace = workspace.and_then(|folder| folder.canonicalize().ok());
                work(&library, library.with_workspace(catalog, workspace.as_deref())?)
            })
            .await
        }))
    }

    /// Works like [`Self::after_scan`], for the work of sessions. A large library is not scanned each time, unless the work
    /// does not find what it looks for.
    fn after_recent_scan<T: Send + 'static>(
        &self,
        workspace: Option<PathBuf>,
        ctx: &Context<Self>,
        work: impl Fn(&Library, Arc<Catalog>) -> Result<T> + Send + Sync + 'static,
    ) -> ResponseFuture<Result<T>> {
        let (library, store, asked) = (self.library.clone(), ctx.address(), Instant::now());
        let work = Arc::new(move |library: &Library, own: Arc<Catalog>, is_retry: bool| {
            let workspace = workspace.as_ref().and_then(|folder| folder.canonicalize().ok());
            match is_retry {
                true => work(library, library.with_workspace(own, workspace.as_deref())?),
                false => work(library, library.with_recent_workspace(own, workspace.as_deref())?),
            }
        });
        Box::pin(for_profile(self.profile(), async move {
            let mut is_retry = false;
            if library.is_large() {
                let (own, work) = (library.clone(), work.clone());
                let tried = off_thread(move || {
                    Ok(own.recent_catalog().map(|(catalog, is_old)| (work(&own, catalog, false), is_old)))
                });
                if let Some((outcome, is_old)) = tried.await? {
                    if is_old {
                        let library = library.clone();
                        actix::spawn(off_thread(move || library.catalog()));
                    }
                    is_retry = matches!(outcome, Err(Error::NotFound(_)));
                    if !is_retry {
                        return outcome;
                    }
                }
            }
            let catalog = store.send(ScanSkills { asked }).await.unwrap_or(Err(Error::ShutDown))?;
            off_thread(move || work(&library, catalog, is_retry)).await
        }))
    }
}

impl DiskWork for SkillStore {
    type Files = Library;

    fn files(&self) -> Arc<Library> {
        self.library.clone()
    }

    fn profile(&self) -> Arc<str> {
        self.library.profile.clone()
    }
}

impl Actor for SkillStore {
    type Context = Context<Self>;
}

impl Handler<ScanSkills> for SkillStore {
    type Result = AtomicResponse<Self, Result<Arc<Catalog>>>;

    fn handle(&mut self, ScanSkills { asked }: ScanSkills, _: &mut Context<Self>) -> Self::Result {
        // People edit the files by hand, so a scan is shared only with callers who asked before it began.
        if let Some((_, catalog)) = self.latest.as_ref().filter(|(began, _)| *began > asked) {
            return AtomicResponse::new(Box::pin(fut::ready(Ok(catalog.clone()))));
        }
        let began = Instant::now();
        let scanning = self.concurrently(Library::catalog);
        AtomicResponse::new(Box::pin(scanning.into_actor(self).map(move |catalog, store, _| {
            catalog.inspect(|catalog| store.latest = Some((began, catalog.clone())))
        })))
    }
}

impl Handler<EditSkill> for SkillStore {
    type Result = AtomicResponse<Self, Result<String>>;

    fn handle(
        &mut self,
        EditSkill { writer, workspace, name, edit }: EditSkill,
        _: &mut Context<Self>,
    ) -> Self::Result {
        self.exclusively(move |library| library.manage(&writer, &workspace, &name, &edit))
    }
}

impl Handler<EditSkillsTogether> for SkillStore {
    type Result = AtomicResponse<Self, Result<Vec<Result<String>>>>;

    fn handle(
        &mut self,
        EditSkillsTogether(edits): EditSkillsTogether,
        _: &mut Context<Self>,
    ) -> Self::Result {
        self.exclusively(move |library| {
            let edits = edits.iter().map(|it| (&*it.writer, &*it.workspace, &*it.name, &it.edit));
            Ok(library.manage_together(&Vec::from_iter(edits)))
        })
    }
}

impl Handler<SetSkillState> for SkillStore {
    type Result = AtomicResponse<Self, Result<Option<ChangeId>>>;

    fn handle(
        &mut self,
        SetSkillState { writer, workspace, name, action }: SetSkillState,
        _: &mut Context<Self>,
    ) -> Self::Result {
        self.exclusively(move |library| library.change_state(&writer, workspace.as_deref(), &name, action))
    }
}
