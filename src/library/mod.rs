//! One profile's memory and skills on disk: reading them, and drafting every change to them. All of it blocks.

mod catalog;
mod discover;
mod hermes;
mod manage;
mod memory;
mod shelve;
mod tree;
mod undo;
mod view;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub(crate) use catalog::Catalog;
pub use hermes::Import;
pub(crate) use manage::SkillEdit;
pub(crate) use memory::{MemoryOutcome, Recollection, read_instructions};
pub(crate) use shelve::Shelving;
pub(crate) use view::{Page, Seen};

use crate::clock::Clock;
use crate::config::Settings;
use crate::error::{Error, Result};
use crate::learning::{ChangeActor, ChangeId, Layout, Source};
use crate::storage::Storage;
use crate::storage::folder::{Draft, Folder, Warrant};

pub(crate) struct Library {
    pub(crate) profile: Arc<str>,
    pub(crate) settings: Arc<Settings>,
    layout: Layout,
    folder: Arc<Folder>,
    storage: Arc<dyn Storage>,
    clock: Clock,
    headings: Mutex<discover::Headings>,
}

/// Who is reading and writing. It comes from the host's handle, never from a tool's arguments.
#[derive(Clone, Debug)]
pub(crate) struct Writer {
    pub(crate) source: Source,
    pub(crate) thread: Option<Arc<str>>,
    pub(crate) cancel: CancellationToken,
    pub(crate) seen: Arc<Seen>,
    /// Why a save of theirs failed through no fault of their own, if one did.
    pub(crate) setback: Arc<Mutex<Option<Error>>>,
}

impl Writer {
    pub(crate) fn new(source: Source, thread: Option<Arc<str>>) -> Self {
        Self {
            source,
            thread,
            cancel: CancellationToken::new(),
            seen: Arc::default(),
            setback: Arc::default(),
        }
    }

    fn is_background(&self) -> bool {
        !matches!(self.source.actor, ChangeActor::User | ChangeActor::Import | ChangeActor::Agent)
    }
}

impl Library {
    pub(crate) fn new(
        profile: Arc<str>,
        settings: Arc<Settings>,
        folder: Arc<Folder>,
        storage: Arc<dyn Storage>,
        clock: Clock,
    ) -> Self {
        Self {
            layout: Layout::of(&profile),
            profile,
            settings,
            folder,
            storage,
            clock,
            headings: Mutex::default(),
        }
    }

    /// Returns once any change that was being written has landed or been rolled back.
    pub(crate) fn settle(&self) -> Result<()> {
        self.folder.read(|| ())
    }

    fn change<T>(
        &self,
        writer: &Writer,
        plan: impl FnMut(&mut Draft<'_>) -> Result<T>,
    ) -> Result<(T, Option<ChangeId>)> {
        let warrant = Warrant {
            profile: &self.profile,
            source: &writer.source,
            now: self.clock.now(),
            cancel: &writer.cancel,
        };
        let outcome = self.folder.change(&warrant, plan);
        if let Err(error @ (Error::Storage(_) | Error::Busy(_))) = &outcome {
            *writer.setback.lock() = Some(error.clone());
        }
        outcome.map(|(value, id)| (value, id.map(ChangeId::whole)))
    }
}

fn pretty_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).unwrap_or_default() + "\n"
}
