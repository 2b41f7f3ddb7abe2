//! Reads one profile's memory and skills on disk, and drafts every change to them. All of this code blocks.
//!
//! Each subfolder adds methods to [`Library`]. `skills` uses no other subfolder, `changes`, `trials` and `hermes`
//! build on it, and `curator` builds on `skills` and `trials`. `project` reads the workspace's own files instead.

pub(crate) mod changes;
pub(crate) mod curator;
mod hermes;
mod hints;
mod memory;
mod notes;
pub(crate) mod project;
mod review_reach;
mod search;
pub(crate) mod skills;
pub(crate) mod trials;

pub(crate) use hermes::{HermesProfile, hermes_profiles};
pub use hermes::{Import, ProfileImport};
pub(crate) use hints::HintRequest;
pub(crate) use memory::{MemoryOutcome, MemorySnapshot};
pub(crate) use review_reach::ReviewReach;
pub(crate) use search::SearchQuery;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::base::clock::Clock;
use crate::base::error::{Error, Result};
use crate::config::Settings;
use crate::learning::ProjectId;
use crate::learning::changes::{
    ChangeActor, ChangeId, Layout, ProposalId, SHARED_SKILLS, Source, is_outside,
};
use crate::storage::folder::{ChangeContext, Draft, Folder};
use crate::storage::{MemoryScope, Storage};
use skills::{Headings, RecentScans, Seen};

/// One profile's memory and skills.
pub(crate) struct Library {
    pub(crate) profile: Arc<str>,
    pub(crate) settings: Arc<Settings>,
    layout: Layout,
    folder: Arc<Folder>,
    storage: Arc<dyn Storage>,
    clock: Clock,
    headings: Mutex<Headings>,
    recent_scans: RecentScans,
}

/// Identifies who is reading and writing. It comes from the host's handle and never from a tool's arguments, so a
/// model cannot forge it.
#[derive(Clone, Debug)]
pub(crate) struct Writer {
    pub(crate) source: Source,
    pub(crate) thread: Option<Arc<str>>,
    pub(crate) project: Option<ProjectId>,
    /// What the writer may change, if it is a review.
    pub(crate) reach: Option<Arc<ReviewReach>>,
    pub(crate) cancel: CancellationToken,
    /// The files that this writer has read. It may overwrite only those.
    pub(crate) seen: Arc<Seen>,
    /// Whether the owner allows this writer to change the profile's instructions.
    pub(crate) approved: bool,
    /// Whether the change may cover files outside the home. Only a review's file tools, an approval and an undo may.
    pub(crate) may_leave_home: bool,
    pub(crate) trace: Arc<Mutex<Trace>>,
}

/// The results of a writer's saves that the ledger does not record.
#[derive(Debug, Default)]
pub(crate) struct Trace {
    /// The error of the latest save that failed because the storage was broken or busy, and not because the edit was
    /// wrong.
    pub(crate) storage_error: Option<Error>,
    pub(crate) proposed: Vec<ProposalId>,
}

/// The result of one save.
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
            project: None,
            reach: None,
            cancel: CancellationToken::new(),
            seen: Arc::default(),
            approved: false,
            may_leave_home: false,
            trace: Arc::default(),
        }
    }

    /// Makes a writer that has the memories of a session with this scope.
    pub(crate) fn within(source: Source, scope: &MemoryScope) -> Self {
        Self { project: scope.project.clone(), ..Self::new(source, scope.thread.clone()) }
    }

    pub(crate) fn is_background(&self) -> bool {
        !matches!(self.source.actor, ChangeActor::User | ChangeActor::Import | ChangeActor::Agent)
    }

    /// Fails if the draft leaves the home, and this writer may not.
    fn require_reach(&self, draft: &Draft) -> Result<()> {
        let outside = draft.changed().find(|edit| is_outside(&edit.path) && !self.may_leave_home);
        outside.map_or(Ok(()), |edit| {
            Err(Error::InvalidInput(format!("{} is outside sedulo's home", edit.path)))
        })
    }

    /// Notes a failure of the storage, and otherwise names the whole change that the step belongs to.
    fn trace_outcome<T>(&self, outcome: Result<(T, Option<ChangeId>)>) -> Result<(T, Option<ChangeId>)> {
        if let Err(error @ (Error::Storage(_) | Error::Busy(_))) = &outcome {
            self.trace.lock().storage_error = Some(error.clone());
        }
        outcome.map(|(value, id)| (value, id.map(ChangeId::whole)))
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
            recent_scans: RecentScans::default(),
        }
    }

    /// Returns the home's folders of skills: the profile's own two, and then the shared one.
    pub(crate) fn skill_folders(&self) -> [std::path::PathBuf; 3] {
        [&self.layout.learned(), &self.layout.installed(), SHARED_SKILLS]
            .map(|folder| self.folder.home().join(folder))
    }

    /// Waits until any change that is being written has been completed or rolled back.
    pub(crate) fn wait_for_writes(&self) -> Result<()> {
        self.folder.read(|| ())
    }

    /// Writes what `plan` drafts as a change. If `learning.approval` is on and the writer is background work, it
    /// queues a proposal for `target` instead.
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

    /// Runs `plan` on a draft and writes the result as one change. The id is `None` if nothing changed.
    fn change<T>(
        &self,
        writer: &Writer,
        mut plan: impl FnMut(&mut Draft) -> Result<T>,
    ) -> Result<(T, Option<ChangeId>)> {
        let outcome = self.folder.change(&self.context_of(writer), |draft| {
            plan(draft).and_then(|value| writer.require_reach(draft).map(|()| value))
        });
        writer.trace_outcome(outcome)
    }

    /// Works like [`Self::save`] for each writer in turn, with fewer syncs. `plan` gets the writer's number, and a value
    /// in which it may keep what it has read of the disk, for as long as that holds.
    fn save_together<T, Kept: Default>(
        &self,
        writers: &[(&Writer, String)],
        mut plan: impl FnMut(usize, &mut Draft, &mut Kept) -> Result<T>,
    ) -> Vec<Result<(T, Saved)>> {
        let mut saved = Vec::new();
        while let rest @ [(writer, target), ..] = &writers[saved.len()..] {
            let (first, mut kept, mut group) = (saved.len(), Kept::default(), Vec::new());
            if rest.len() > 1 && !self.settings.learning.approval {
                let contexts = Vec::from_iter(rest.iter().map(|(writer, _)| self.context_of(writer)));
                group = self.folder.change_together(&contexts, |number, draft| {
                    let value = plan(first + number, draft, &mut kept)?;
                    rest[number].0.require_reach(draft).map(|()| value)
                });
            }
            if group.is_empty() {
                saved.push(self.save(writer, target, |draft| plan(first, draft, &mut Kept::default())));
            }
            saved.extend(group.into_iter().zip(rest).map(|(outcome, (writer, _))| {
                writer
                    .trace_outcome(outcome)
                    .map(|(value, id)| (value, id.map_or(Saved::Nothing, Saved::Change)))
            }));
        }
        saved
    }

    fn context_of<'a>(&'a self, writer: &'a Writer) -> ChangeContext<'a> {
        ChangeContext {
            profile: &self.profile,
            source: &writer.source,
            approved: writer.approved,
            now: self.clock.now(),
            cancel: &writer.cancel,
        }
    }
}

fn pretty_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).unwrap_or_default() + "\n"
}
