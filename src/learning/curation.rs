//! What the curator reports, and when it and the sweep are due.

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
    /// The change that holds all of it, by which it is rolled back. `None` if nothing changed.
    pub id: Option<ChangeId>,
    /// The time by its clock.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// Whether nothing was written.
    pub dry_run: bool,
    /// Whether it has been rolled back.
    pub rolled_back: bool,
    /// What it did, and what it could not do.
    pub actions: Vec<CuratorAction>,
    /// What it left for approval.
    pub proposals: Vec<ProposalId>,
    /// The tar.gz of the profile as it stood before.
    pub snapshot: Option<PathBuf>,
    /// What it cost.
    pub usage: Usage,
}

/// One line of a [`CuratorRun`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CuratorAction {
    /// What happened.
    pub action: CuratorActionKind,
    /// To which skill or file.
    pub subject: String,
    /// Why.
    pub reason: String,
    /// Whether it waits for approval.
    pub proposed: bool,
}

/// The kinds of [`CuratorAction`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CuratorActionKind {
    /// A skill was marked stale.
    Stale,
    /// A skill was put away.
    Archived,
    /// A skill was merged into another.
    Consolidated,
    /// A fork took its original's update.
    Updated,
    /// A fork kept its own file against its original's.
    Conflict,
    /// Memory, notes or instructions were rewritten.
    Rewritten,
    /// A skill was tried, and stays.
    Tried,
    /// A change to a skill proved harmful, and was taken back.
    Reverted,
    /// Something was left as it is.
    Skipped,
    /// A part of the run failed, and the rest went on.
    Failed,
}

impl CuratorActionKind {
    pub(crate) fn on(self, subject: impl Into<String>, reason: impl Into<String>) -> CuratorAction {
        CuratorAction { action: self, subject: subject.into(), reason: reason.into(), proposed: false }
    }
}

/// How often sessions are swept.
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

/// What is stored about a profile's scheduled work.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Timetable {
    pub(crate) first_check: Option<Timestamp>,
    pub(crate) curated: Option<Timestamp>,
    pub(crate) swept: Option<Timestamp>,
    pub(crate) active: Option<Timestamp>,
    pub(crate) paused: bool,
}

impl Timetable {
    /// `None` before the first check, and while paused.
    pub(crate) fn next_run(&self, interval_hours: u32, idle_hours: u32) -> Option<Timestamp> {
        let due = later(self.curated.or(self.first_check).filter(|_| !self.paused)?, hours(interval_hours));
        Some(due).max(self.active.map(|active| later(active, hours(idle_hours))))
    }

    pub(crate) fn next_sweep(&self, cadence: Cadence) -> Option<Timestamp> {
        Some(later(
            self.swept.or(self.first_check).filter(|_| !self.paused)?,
            hours(24 / cadence.sweeps_a_day()),
        ))
    }
}

fn hours(count: u32) -> Duration {
    Duration::from_secs(u64::from(count) * 3600)
}

/// A kind of background work that costs tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Work {
    /// Reviews, a sweep's included.
    Review,
    /// Sweeps that called for reviews.
    Sweep,
    /// Runs of the curator.
    Curator,
    /// The trials that the curator runs.
    Trial,
}

/// What one kind of background work has cost a profile. Days are UTC.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Spending {
    /// The kind.
    pub work: Work,
    /// How often it has run today.
    pub runs_today: u32,
    /// Its tokens today.
    pub tokens_today: u64,
    /// Its tokens in all.
    pub tokens: u64,
}
