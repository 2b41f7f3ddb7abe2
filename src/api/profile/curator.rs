//! `Curator`, the handle through which a host runs, pauses and rolls back a profile's curation.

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

/// Keeps a profile's memory and skills small and current. [`Profile::curator`] returns it.
#[derive(Clone, Debug)]
pub struct Curator {
    pub(super) profile: Profile,
    pub(super) options: CurationOptions,
}

/// Which kinds of background learning are on, when they next run, and what they have cost.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct CuratorStatus {
    /// Whether scheduled runs and sweeps are paused.
    pub paused: bool,
    /// Whether each kind of learning runs by itself, by its name.
    pub switches: BTreeMap<&'static str, bool>,
    /// When the curator last ran.
    #[schemars(with = "Option<String>")]
    pub last_run: Option<Timestamp>,
    /// The earliest time at which the curator runs again. It is absent if the curator is off, or if no session has
    /// started its schedule yet.
    #[schemars(with = "Option<String>")]
    pub next_run: Option<Timestamp>,
    /// When the last sweep reviewed the sessions' remaining turns.
    #[schemars(with = "Option<String>")]
    pub last_sweep: Option<Timestamp>,
    /// The earliest time of the next sweep. It is absent if sweeps are off, or if no session has started their schedule
    /// yet.
    #[schemars(with = "Option<String>")]
    pub next_sweep: Option<Timestamp>,
    /// How many sessions have a review due.
    pub reviews_due: usize,
    /// How many proposals wait for approval.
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

    /// Curates now, whatever the schedule says. It fails with [`Error::Busy`] while another process is curating the
    /// profile.
    pub async fn run(&self) -> Result<CuratorRun> {
        let (services, profile) = (self.profile.core.services.clone(), self.profile.state.clone());
        self.profile.state.ask(RunCuration { services, profile, options: self.options }).await
    }

    /// Returns which kinds of background learning are on, when they next run, and what they have cost.
    pub async fn status(&self) -> Result<CuratorStatus> {
        let services = &self.profile.core.services;
        let (settings, name) = (&self.profile.state.settings, self.profile.name());
        let timetable = services.storage.timetable(name).await?;
        let [next_run, next_sweep] = settings.next_jobs(&timetable, services.clock.now());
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

    /// Pauses scheduled runs and sweeps, in every process that uses this profile.
    pub async fn pause(&self) -> Result<()> {
        self.profile.core.services.storage.mark(self.profile.name(), Mark::Paused(true)).await
    }

    /// Lets scheduled runs and sweeps go on after [`Curator::pause`].
    pub async fn resume(&self) -> Result<()> {
        self.profile.core.services.storage.mark(self.profile.name(), Mark::Paused(false)).await
    }

    /// Undoes a whole run, and keeps what was learned since. With `None`, it undoes the latest run that has not been
    /// rolled back. Returns the id of the undo.
    pub async fn rollback(&self, run: Option<ChangeId>) -> Result<ChangeId> {
        let (id, CuratorRun { rolled_back, .. }) = self.find(run).await?;
        self.profile.changes().undo(id).await.map_err(|error| match error {
            Error::Conflict(cause) if !rolled_back => Error::Conflict(format!(
                "{cause}. `sedulo curator rollback {id} --force` restores its snapshot, and drops all later edits"
            )),
            other => other,
        })
    }

    /// Restores memory, instructions and learned skills from the snapshot that was taken before a run. With `None`,
    /// that is the latest run that has not been rolled back.
    ///
    /// This drops every later edit. It is itself a change, so it can be undone.
    pub async fn restore_snapshot(&self, run: Option<ChangeId>) -> Result<Option<ChangeId>> {
        let (id, run) = self.find(run).await?;
        let writer = self.profile.writer(ChangeActor::User);
        let snapshot = run.snapshot.unwrap_or_default();
        self.profile.state.ask(RestoreSnapshot { writer, run: id, snapshot }).await
    }

    /// Finds the run with this id, or else the latest run that has not been rolled back.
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
