//! MemoryStore: one per profile, shared by its sessions and reviews. It takes their edits in turn, and reads
//! the files once for all who ask together.

use std::sync::Arc;
use std::time::Instant;

use actix::{Actor, ActorFutureExt, AtomicResponse, Context, Handler, WrapFuture, fut};

use super::shared::worker::off_thread;
use crate::base::error::Result;
use crate::learning::{MemoryTarget, Operation};
use crate::library::{Library, MemoryOutcome, MemorySnapshot, Writer};

/// Asks for the memory as it stands at `asked` or later.
pub(super) struct Recall {
    pub(super) thread: Option<Arc<str>>,
    pub(super) asked: Instant,
}

impl actix::Message for Recall {
    type Result = Result<Arc<MemorySnapshot>>;
}

pub(super) struct Edit {
    pub(super) writer: Arc<Writer>,
    pub(super) target: MemoryTarget,
    pub(super) operations: Vec<Operation>,
}

impl actix::Message for Edit {
    type Result = Result<MemoryOutcome>;
}

pub(super) struct MemoryStore {
    library: Arc<Library>,
    /// The latest reading, with when it began and for which thread.
    latest: Option<(Instant, Option<Arc<str>>, Arc<MemorySnapshot>)>,
}

impl MemoryStore {
    pub(super) fn new(library: Arc<Library>) -> Self {
        Self { library, latest: None }
    }
}

impl Actor for MemoryStore {
    type Context = Context<Self>;
}

impl Handler<Recall> for MemoryStore {
    type Result = AtomicResponse<Self, Result<Arc<MemorySnapshot>>>;

    fn handle(&mut self, Recall { thread, asked }: Recall, _: &mut Context<Self>) -> Self::Result {
        // People edit the files by hand, so a reading serves only those who asked before it began.
        if let Some((.., found)) =
            self.latest.as_ref().filter(|(began, key, _)| *began > asked && *key == thread)
        {
            return AtomicResponse::new(Box::pin(fut::ready(Ok(found.clone()))));
        }
        let (library, key, began) = (self.library.clone(), thread.clone(), Instant::now());
        let reading = off_thread(move || library.recall(key.as_deref()).map(Arc::new));
        AtomicResponse::new(Box::pin(reading.into_actor(self).map(move |found, store, _| {
            found.inspect(|found| store.latest = Some((began, thread, found.clone())))
        })))
    }
}

impl Handler<Edit> for MemoryStore {
    type Result = AtomicResponse<Self, Result<MemoryOutcome>>;

    fn handle(&mut self, Edit { writer, target, operations }: Edit, _: &mut Context<Self>) -> Self::Result {
        let library = self.library.clone();
        let editing = off_thread(move || library.edit_memory(&writer, target, &operations));
        AtomicResponse::new(Box::pin(editing.into_actor(self)))
    }
}
