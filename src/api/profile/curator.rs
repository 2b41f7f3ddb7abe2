//! A profile's curator, for its owner.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::Profile;
use crate::actors::shared::messages::{CurationOptions, RestoreSnapshot, RunCuration};
use crate::base::error::{Error, Result};
use crate::learning::changes::{ChangeActor, ChangeId};
use crate::learning::{CuratorRun, Spending};
use crate::storage::Mark;

/// Keeps a profile's library small and current. Made by [`Profile::curator`].
#[derive(Clone, Debug)]
pub struct Curator {
    pub(super) profile: Profile,
    pub(super) options: CurationOptions,
}

/// What is switched on, when it next runs, and what learning has cost.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct CuratorStatus {
    /// Whether scheduled runs and sweeps are held back.
    pub paused: bool,
    /// Whether each behaviour runs unasked.
    pub switches: BTreeMap<&'static str, bool>,
    /// When the curator last ran.
    #[schemars(with = "Option<String>")]
    pub last_run: Option<Timestamp>,
    /// The earliest that it runs again. `None` if it is off, or until the first session has started its clock.
    #[schemars(with = "Option<String>")]
    pub next_run: Option<Timestamp>,
    /// When sessions were last swept.
    #[schemars(with = "Option<String>")]
    pub last_sweep: Option<Timestamp>,
    /// As `next_run`, for the sweep.
    #[schemars(with = "Option<String>")]
    pub next_sweep: Option<Timestamp>,
    /// How many sessions have a review due.
    pub reviews_due: usize,
    /// How many proposals wait.
    pub proposals: usize,
    /// The cost of each kind of work that has run.
    pub spending: Vec<Spending>,
    /// The latest runs, newest first.
    pub runs: Vec<CuratorRun>,
}

impl Curator {
    /// Makes [`Curator::run`] report what it would do, and write nothing.
    #[must_use]
    pub fn dry_run(mut self) -> Self {
        self.options.dry_run = true;
        self
    }

    /// Makes [`Curator::run`] merge near-duplicate skills, whatever `curator.consolidate` says.
    #[must_use]
    pub fn consolidating(mut self) -> Self {
        self.options.consolidate = true;
        self
    }

    /// Makes [`Curator::run`] age skills as if it were this time.
    #[must_use]
    pub fn at(mut self, now: Timestamp) -> Self {
        self.options.now = Some(now);
        self
    }

    /// Runs at once, whatever the timetable says. While another process is curating this is [`Error::Busy`].
    pub async fn run(&self) -> Result<CuratorRun> {
        let (services, profile) = (self.profile.core.services.clone(), self.profile.state.clone());
        self.profile.state.ask(RunCuration { services, profile, options: self.options }).await
    }

    /// What is switched on, when it next runs, and what learning has cost.
    pub async fn status(&self) -> Result<CuratorStatus> {
        let (services, settings, name) =
            (&self.profile.core.services, &self.profile.state.settings, self.profile.name());
        let timetable = services.storage.timetable(name).await?;
        let [next_run, next_sweep] = settings.next_jobs(&timetable);
        Ok(CuratorStatus {
            paused: timetable.paused,
            switches: settings.switches().into(),
            last_run: timetable.curated,
            next_run,
            last_sweep: timetable.swept,
            next_sweep,
            reviews_due: services.storage.due_reviews(name, Timestamp::MAX, usize::MAX).await?.len(),
            proposals: services.storage.proposals(name).await?.len(),
            spending: services.storage.spending(name, services.clock.now()).await?,
            runs: services.storage.runs(name).await?,
        })
    }

    /// Holds back scheduled runs and sweeps, in every process.
    pub async fn pause(&self) -> Result<()> {
        self.profile.core.services.storage.mark(self.profile.name(), Mark::Paused(true)).await
    }

    /// Lets them run again.
    pub async fn resume(&self) -> Result<()> {
        self.profile.core.services.storage.mark(self.profile.name(), Mark::Paused(false)).await
    }

    /// Undoes a run whole, or the latest that still stands, and keeps what was learned since. Gives the undo's id.
    pub async fn rollback(&self, run: Option<ChangeId>) -> Result<ChangeId> {
        let (id, CuratorRun { rolled_back, .. }) = self.find(run).await?;
        self.profile.changes().undo(id).await.map_err(|error| match error {
            Error::Conflict(cause) if !rolled_back => Error::Conflict(format!(
                "{cause}. `sedulo curator rollback {id} --force` restores its snapshot, and drops all later edits"
            )),
            other => other,
        })
    }

    /// Makes memory, instructions and learned skills as they were before a run, from its snapshot. That drops every
    /// later edit, and is a change that can be undone.
    pub async fn restore_snapshot(&self, run: Option<ChangeId>) -> Result<Option<ChangeId>> {
        let ((id, run), writer) = (self.find(run).await?, self.profile.writer(ChangeActor::User));
        let snapshot = run.snapshot.unwrap_or_default();
        self.profile.state.ask(RestoreSnapshot { writer, run: id, snapshot }).await
    }

    async fn find(&self, wanted: Option<ChangeId>) -> Result<(ChangeId, CuratorRun)> {
        let runs = self.profile.core.services.storage.runs(self.profile.name()).await?;
        let mut runs = runs.into_iter().filter_map(|run| Some((run.id?, run)));
        runs.find(|(id, run)| wanted.map_or(!run.rolled_back, |wanted| wanted.whole() == *id)).ok_or_else(
            || {
                Error::NotFound(
                    "there is no such run to roll back; `sedulo curator status` lists the runs".to_owned(),
                )
            },
        )
    }
}
