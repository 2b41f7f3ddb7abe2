//! The curator's reports, the schedule of its runs and sweeps, and what background work has cost.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::changes::{ChangeId, ProposalId};
use crate::base::clock::later;
use crate::transcript::Usage;

/// What one run of the curator did, or in a dry run would do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CuratorRun {
    /// The change that holds all the run's edits. Undoing it rolls the run back. It is `None` if nothing changed.
    pub id: Option<ChangeId>,
    /// When the run took place, by the runtime's clock.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// Whether this was a dry run, which writes nothing.
    pub dry_run: bool,
    /// Whether the run has been rolled back.
    pub rolled_back: bool,
    /// What the run did, and what it could not do.
    pub actions: Vec<CuratorAction>,
    /// The proposals that the run left for approval.
    pub proposals: Vec<ProposalId>,
    /// The tar.gz file that holds the profile as it was before the run.
    pub snapshot: Option<PathBuf>,
    /// What the run's model calls cost.
    pub usage: Usage,
}

/// One line of a [`CuratorRun`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CuratorAction {
    /// What happened.
    pub action: CuratorActionKind,
    /// The skill or file that the action concerns.
    pub subject: String,
    /// The reason for the action.
    pub reason: String,
    /// Whether the action waits for approval.
    pub proposed: bool,
}

/// The kinds of [`CuratorAction`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CuratorActionKind {
    /// A skill was marked stale.
    Stale,
    /// A skill was moved to the archive.
    Archived,
    /// A skill was merged into another.
    Consolidated,
    /// An update to a fork's original was merged into the fork.
    Updated,
    /// A fork's file conflicted with an update to its original, and the fork's version was kept.
    Conflict,
    /// Memory, notes or instructions were rewritten.
    Rewritten,
    /// A skill was given a trial, and was kept.
    Tried,
    /// A trial showed that a change to a skill was harmful, and the change was reverted.
    Reverted,
    /// Something was left as it is.
    Skipped,
    /// One part of the run failed, and the other parts continued.
    Failed,
}

impl CuratorActionKind {
    /// Creates an action of this kind.
    pub(crate) fn on(self, subject: impl Into<String>, reason: impl Into<String>) -> CuratorAction {
        CuratorAction { action: self, subject: subject.into(), reason: reason.into(), proposed: false }
    }
}

/// How often a sweep runs. A sweep looks for turns that no review has covered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cadence {
    Relaxed,
    Balanced,
    Aggressive,
}

impl Cadence {
    pub(crate) fn sweeps_a_day(self) -> u32 {
        match self {
            Self::Relaxed => 6,
            Self::Balanced => 12,
            Self::Aggressive => 24,
        }
    }
}

/// The stored times from which a profile's next curator run and next sweep are worked out.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Timetable {
    /// When the schedule was first checked. The first run and the first sweep are timed from then.
    pub(crate) first_check: Option<Timestamp>,
    pub(crate) curated: Option<Timestamp>,
    pub(crate) swept: Option<Timestamp>,
    /// When the profile was last in use.
    pub(crate) active: Option<Timestamp>,
    pub(crate) paused: bool,
}

impl Timetable {
    /// Returns when the next run is due: `interval_hours` after the last run, and at least `idle_hours` after the
    /// profile was last in use. It returns `None` before the first check and while the curator is paused.
    pub(crate) fn next_run(&self, interval_hours: u32, idle_hours: u32, now: Timestamp) -> Option<Timestamp> {
        let last = self.curated.or(self.first_check).filter(|_| !self.paused)?;
        let idle = self.active.map(|active| due_after(active, hours(idle_hours), now));
        Some(due_after(last, hours(interval_hours), now)).max(idle)
    }

    pub(crate) fn next_sweep(&self, cadence: Cadence, now: Timestamp) -> Option<Timestamp> {
        let last = self.swept.or(self.first_check).filter(|_| !self.paused)?;
        Some(due_after(last, hours(24 / cadence.sweeps_a_day()), now))
    }
}

/// Returns when `interval` has passed since a stored time. A time that lies further ahead than clocks usually differ
/// was stored by a wrong clock, and is no reason to wait.
pub(crate) fn due_after(stored: Timestamp, interval: Duration, now: Timestamp) -> Timestamp {
    if stored > later(now, hours(1)) { now } else { later(stored, interval) }
}

fn hours(count: u32) -> Duration {
    Duration::from_secs(u64::from(count) * 3600)
}

/// A kind of background work that costs tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Work {
    /// Reviews, including those that a sweep started.
    Review,
    /// Sweeps that started reviews.
    Sweep,
    /// Runs of the curator.
    Curator,
    /// The trials that the curator runs.
    Trial,
}

/// What one kind of background work has cost a profile. Days are counted in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Spending {
    /// The kind of work.
    pub work: Work,
    /// How often the work has run today.
    pub runs_today: u32,
    /// The tokens that the work has used today.
    pub tokens_today: u64,
    /// The tokens that the work has used in total.
    pub tokens: u64,
}
