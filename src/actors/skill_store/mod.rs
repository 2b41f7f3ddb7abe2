//! SkillStore: one per profile. It takes edits to skills in turn, and scans the library once for all who ask
//! together.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use actix::{Actor, ActorFutureExt, AtomicResponse, Context, Handler, WrapFuture, fut};

use crate::actors::shared::worker::off_thread;
use crate::base::error::Result;
use crate::learning::changes::ChangeId;
use crate::library::skills::{Catalog, SkillEdit, SkillStateChange};
use crate::library::{Library, Writer};

/// Asks for the skills outside any workspace, as they stand at `asked` or later.
pub(super) struct Scan {
    pub(super) asked: Instant,
}

impl actix::Message for Scan {
    type Result = Result<Arc<Catalog>>;
}

/// A model's edit. The answer is what to tell it.
pub(super) struct Manage {
    pub(super) writer: Arc<Writer>,
    pub(super) workspace: PathBuf,
    pub(super) name: String,
    pub(super) edit: SkillEdit,
}

impl actix::Message for Manage {
    type Result = Result<String>;
}

/// A person's decision about a skill.
pub(super) struct Shelve {
    pub(super) writer: Writer,
    pub(super) workspace: Option<PathBuf>,
    pub(super) name: String,
    pub(super) action: SkillStateChange,
}

impl actix::Message for Shelve {
    type Result = Result<Option<ChangeId>>;
}

pub(super) struct SkillStore {
    library: Arc<Library>,
    /// The latest scan, with when it began.
    latest: Option<(Instant, Arc<Catalog>)>,
}

impl SkillStore {
    pub(super) fn new(library: Arc<Library>) -> Self {
        Self { library, latest: None }
    }

    fn in_turn<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Library) -> Result<T> + Send + 'static,
    ) -> AtomicResponse<Self, Result<T>> {
        let library = self.library.clone();
        AtomicResponse::new(Box::pin(off_thread(move || work(&library)).into_actor(self)))
    }
}

impl Actor for SkillStore {
    type Context = Context<Self>;
}

impl Handler<Scan> for SkillStore {
    type Result = AtomicResponse<Self, Result<Arc<Catalog>>>;

    fn handle(&mut self, Scan { asked }: Scan, _: &mut Context<Self>) -> Self::Result {
        if let Some((_, catalog)) = self.latest.as_ref().filter(|(began, _)| *began > asked) {
            return AtomicResponse::new(Box::pin(fut::ready(Ok(catalog.clone()))));
        }
        let (library, began) = (self.library.clone(), Instant::now());
        let scanning = off_thread(move || library.catalog().map(Arc::new));
        AtomicResponse::new(Box::pin(scanning.into_actor(self).map(move |catalog, store, _| {
            catalog.inspect(|catalog| store.latest = Some((began, catalog.clone())))
        })))
    }
}

impl Handler<Manage> for SkillStore {
    type Result = AtomicResponse<Self, Result<String>>;

    fn handle(
        &mut self,
        Manage { writer, workspace, name, edit }: Manage,
        _: &mut Context<Self>,
    ) -> Self::Result {
        self.in_turn(move |library| library.manage(&writer, &workspace, &name, &edit))
    }
}

impl Handler<Shelve> for SkillStore {
    type Result = AtomicResponse<Self, Result<Option<ChangeId>>>;

    fn handle(
        &mut self,
        Shelve { writer, workspace, name, action }: Shelve,
        _: &mut Context<Self>,
    ) -> Self::Result {
        self.in_turn(move |library| library.change_state(&writer, workspace.as_deref(), &name, action))
    }
}
