//! One profile's memory and skills on disk: reading them, and drafting every change to them. All of it blocks.

pub(crate) mod changes;
pub(crate) mod curator;
mod hermes;
mod memory;
mod search;
pub(crate) mod skills;
pub(crate) mod trials;

pub use hermes::Import;
pub(crate) use memory::{MemoryOutcome, MemorySnapshot, read_instructions};
pub(crate) use search::SearchQuery;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::base::clock::Clock;
use crate::base::error::{Error, Result};
use crate::config::Settings;
use crate::learning::changes::{ChangeActor, ChangeId, Layout, ProposalId, Source};
use crate::storage::Storage;
use crate::storage::folder::{ChangeContext, Draft, Folder};
use skills::{Headings, Seen};

pub(crate) struct Library {
    pub(crate) profile: Arc<str>,
    pub(crate) settings: Arc<Settings>,
    layout: Layout,
    folder: Arc<Folder>,
    storage: Arc<dyn Storage>,
    clock: Clock,
    headings: Mutex<Headings>,
}

/// Who is reading and writing. It comes from the host's handle, never from a tool's arguments.
#[derive(Clone, Debug)]
pub(crate) struct Writer {
    pub(crate) source: Source,
    pub(crate) thread: Option<Arc<str>>,
    pub(crate) cancel: CancellationToken,
    pub(crate) seen: Arc<Seen>,
    /// Whether the owner allows them to change the instructions.
    pub(crate) approved: bool,
    pub(crate) trace: Arc<Mutex<Trace>>,
}

/// What became of a writer's saves, beyond the ledger.
#[derive(Debug, Default)]
pub(crate) struct Trace {
    /// Why one failed through no fault of theirs.
    pub(crate) setback: Option<Error>,
    pub(crate) proposed: Vec<ProposalId>,
}

/// What became of one save.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Saved {
    Nothing,
    Change(ChangeId),
    Proposal,
}

impl Saved {
    pub(crate) const WAITS: &str = "Proposed. It takes effect once the user approves it.";
}

impl Writer {
    pub(crate) fn new(source: Source, thread: Option<Arc<str>>) -> Self {
        Self {
            source,
            thread,
            cancel: CancellationToken::new(),
            seen: Arc::default(),
            approved: false,
            trace: Arc::default(),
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

    /// The home's folders of skills: the profile's own, and the shared one.
    pub(crate) fn skill_folders(&self) -> [std::path::PathBuf; 2] {
        [&self.layout.learned(), crate::learning::changes::SHARED_SKILLS]
            .map(|folder| self.folder.home().join(folder))
    }

    /// Returns once any change that was being written has landed or been rolled back.
    pub(crate) fn wait_for_writes(&self) -> Result<()> {
        self.folder.read(|| ())
    }

    /// A change, or under `learning.approval` a background writer's proposal about `target`.
    fn save<T>(
        &self,
        writer: &Writer,
        target: &str,
        plan: impl FnMut(&mut Draft) -> Result<T>,
    ) -> Result<(T, Saved)> {
        if writer.is_background() && self.settings.learning.approval {
            self.propose(writer, target, Vec::new(), plan)
                .map(|(value, id)| (value, id.map_or(Saved::Nothing, |_| Saved::Proposal)))
        } else {
            self.change(writer, plan).map(|(value, id)| (value, id.map_or(Saved::Nothing, Saved::Change)))
        }
    }

    fn change<T>(
        &self,
        writer: &Writer,
        plan: impl FnMut(&mut Draft) -> Result<T>,
    ) -> Result<(T, Option<ChangeId>)> {
        let warrant = ChangeContext {
            profile: &self.profile,
            source: &writer.source,
            approved: writer.approved,
            now: self.clock.now(),
            cancel: &writer.cancel,
        };
        let outcome = self.folder.change(&warrant, plan);
        if let Err(error @ (Error::Storage(_) | Error::Busy(_))) = &outcome {
            writer.trace.lock().setback = Some(error.clone());
        }
        outcome.map(|(value, id)| (value, id.map(ChangeId::whole)))
    }
}

fn pretty_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).unwrap_or_default() + "\n"
}
