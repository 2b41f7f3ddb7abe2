//! MemoryStore: one for each profile, shared by its sessions and reviews.
//!
//! It makes their edits one at a time, and reads the files once for all who ask together.

use std::sync::Arc;
use std::time::Instant;

use actix::{Actor, ActorFutureExt, AtomicResponse, Context, Handler, ResponseFuture, WrapFuture, fut};

use super::shared::messages::{
    EditMemory, EditMemoryTogether, FindHints, LookUp, ReadInstructions, ReadMemory, ReadNotes,
    ReadProjectMemory, ReadTidyFiles, Search, SetInstructions,
};
use crate::actors::shared::disk_work::DiskWork;
use crate::base::error::Result;
use crate::learning::changes::ChangeId;
use crate::learning::skills::Hints;
use crate::learning::{Note, SearchHit};
use crate::library::curator::TidyFiles;
use crate::library::{Library, MemoryOutcome, MemorySnapshot};

pub(crate) struct MemoryStore {
    library: Arc<Library>,
    /// The latest reading of the files, which later messages may share.
    latest: Option<Reading>,
}

struct Reading {
    /// When the reading began. It is fresh enough only for callers who asked before then.
    began: Instant,
    thread: Option<Arc<str>>,
    memory: Arc<MemorySnapshot>,
}

impl MemoryStore {
    pub(crate) fn new(library: Arc<Library>) -> Self {
        Self { library, latest: None }
    }
}

impl DiskWork for MemoryStore {
    type Files = Library;

    fn files(&self) -> Arc<Library> {
        self.library.clone()
    }

    fn profile(&self) -> Arc<str> {
        self.library.profile.clone()
    }
}

impl Actor for MemoryStore {
    type Context = Context<Self>;
}

impl Handler<ReadMemory> for MemoryStore {
    type Result = AtomicResponse<Self, Result<Arc<MemorySnapshot>>>;

    fn handle(&mut self, ReadMemory { thread, asked }: ReadMemory, _: &mut Context<Self>) -> Self::Result {
        // People edit the files by hand, so a reading is shared only with callers who asked before it began.
        if let Some(latest) =
            self.latest.as_ref().filter(|latest| latest.began > asked && latest.thread == thread)
        {
            return AtomicResponse::new(Box::pin(fut::ready(Ok(latest.memory.clone()))));
        }
        let (key, began) = (thread.clone(), Instant::now());
        let reading = self.concurrently(move |library| library.recall(key.as_deref()).map(Arc::new));
        AtomicResponse::new(Box::pin(reading.into_actor(self).map(move |memory, store, _| {
            memory.inspect(|memory| store.latest = Some(Reading { began, thread, memory: memory.clone() }))
        })))
    }
}

impl Handler<ReadProjectMemory> for MemoryStore {
    type Result = ResponseFuture<Result<Arc<MemorySnapshot>>>;

    fn handle(
        &mut self,
        ReadProjectMemory { shared, thread, project }: ReadProjectMemory,
        _: &mut Context<Self>,
    ) -> Self::Result {
        self.concurrently(move |library| {
            library.recall_project(Arc::unwrap_or_clone(shared), thread.as_deref(), &project).map(Arc::new)
        })
    }
}

impl Handler<FindHints> for MemoryStore {
    type Result = ResponseFuture<Result<Hints>>;

    fn handle(&mut self, FindHints(request): FindHints, _: &mut Context<Self>) -> Self::Result {
        self.concurrently(move |library| Ok(library.hints(&request)))
    }
}

impl Handler<EditMemory> for MemoryStore {
    type Result = AtomicResponse<Self, Result<MemoryOutcome>>;

    fn handle(
        &mut self,
        EditMemory { writer, target, operations }: EditMemory,
        _: &mut Context<Self>,
    ) -> Self::Result {
        self.exclusively(move |library| library.edit_memory(&writer, target, &operations))
    }
}

impl Handler<EditMemoryTogether> for MemoryStore {
    type Result = AtomicResponse<Self, Result<Vec<Result<MemoryOutcome>>>>;

    fn handle(
        &mut self,
        EditMemoryTogether(edits): EditMemoryTogether,
        _: &mut Context<Self>,
    ) -> Self::Result {
        self.exclusively(move |library| {
            Ok(library
                .edit_memory_together(edits.iter().map(|it| (&*it.writer, it.target, &it.operations[..]))))
        })
    }
}

impl Handler<SetInstructions> for MemoryStore {
    type Result = AtomicResponse<Self, Result<Option<ChangeId>>>;

    fn handle(
        &mut self,
        SetInstructions { writer, text }: SetInstructions,
        _: &mut Context<Self>,
    ) -> Self::Result {
        self.exclusively(move |library| library.set_instructions(&writer, &text))
    }
}

impl Handler<ReadInstructions> for MemoryStore {
    type Result = ResponseFuture<Result<String>>;

    fn handle(&mut self, _: ReadInstructions, _: &mut Context<Self>) -> Self::Result {
        self.concurrently(Library::instructions)
    }
}

impl Handler<ReadNotes> for MemoryStore {
    type Result = ResponseFuture<Result<Vec<Note>>>;

    fn handle(&mut self, ReadNotes { writer, limit }: ReadNotes, _: &mut Context<Self>) -> Self::Result {
        self.concurrently(move |library| library.notes(&writer, limit))
    }
}

impl Handler<Search> for MemoryStore {
    type Result = ResponseFuture<Result<Vec<SearchHit>>>;

    fn handle(&mut self, Search { writer, query, limit }: Search, _: &mut Context<Self>) -> Self::Result {
        self.concurrently(move |library| library.search(&writer, &query, limit))
    }
}

impl Handler<LookUp> for MemoryStore {
    type Result = ResponseFuture<Result<String>>;

    fn handle(&mut self, LookUp { writer, query, max_bytes }: LookUp, _: &mut Context<Self>) -> Self::Result {
        self.concurrently(move |library| library.look_up(&writer, &query, max_bytes))
    }
}

impl Handler<ReadTidyFiles> for MemoryStore {
    type Result = ResponseFuture<Result<TidyFiles>>;

    fn handle(
        &mut self,
        ReadTidyFiles { scope, now, max_bytes }: ReadTidyFiles,
        _: &mut Context<Self>,
    ) -> Self::Result {
        self.concurrently(move |library| library.tidy_files(scope, now, max_bytes))
    }
}
