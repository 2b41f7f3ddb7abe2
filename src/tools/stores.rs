//! The trait through which tools reach their profile's memory, skills and earlier sessions, without depending on the
//! actors that keep them.

use std::path::PathBuf;
use std::sync::Arc;

use crate::learning::{MemoryTarget, Operation};
use crate::library::changes::FileEdits;
use crate::library::skills::{Catalog, Page, SkillEdit};
use crate::library::{MemoryOutcome, Saved, SearchQuery, Writer};
use crate::storage::Pending;

pub(crate) trait Stores: Send + Sync + std::fmt::Debug {
    fn edit_memory(
        &self,
        writer: Arc<Writer>,
        target: MemoryTarget,
        operations: Vec<Operation>,
    ) -> Pending<MemoryOutcome>;

    /// Searches or reads earlier sessions and notes, and returns up to about `max_bytes` of text for the model.
    fn look_up(&self, writer: Arc<Writer>, query: SearchQuery, max_bytes: usize) -> Pending<String>;

    fn catalog(&self, workspace: Option<PathBuf>) -> Pending<Arc<Catalog>>;

    fn view_skill(&self, writer: Arc<Writer>, workspace: PathBuf, page: Page) -> Pending<String>;

    fn edit_skill(
        &self,
        writer: Arc<Writer>,
        workspace: PathBuf,
        name: String,
        edit: SkillEdit,
    ) -> Pending<String>;

    /// Saves what a review's file tool would write.
    fn edit_files(&self, writer: Arc<Writer>, edits: FileEdits) -> Pending<Saved>;
}
