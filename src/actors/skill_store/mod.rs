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
use crate::actors::shared::messages::{EditSkill, ScanSkills, SetSkillState};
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
        let scanning = self.concurrently(|library| library.catalog().map(Arc::new));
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
