//! What a backend keeps for the curator: its timetable, its runs, what learning costs, and proposals.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Pending;
use crate::events::{DailyUsage, Unstored};
use crate::learning::changes::{ChangeActor, Citation, Edit, ProposalId};
use crate::learning::{CuratorRun, Spending, Timetable, Work};

pub(crate) trait Upkeep {
    fn timetable(&self, profile: &str) -> Pending<Timetable>;

    fn mark(&self, profile: &str, mark: Mark) -> Pending<()>;

    /// Makes this runtime the only one to curate or sweep the profile. It is busy while another live one is.
    fn claim_upkeep(&self, profile: &str) -> Pending<()>;

    fn release_upkeep(&self, profile: &str) -> Pending<()>;

    /// Counts one run.
    fn spend(&self, profile: &str, work: Work, tokens: u64, now: Timestamp) -> Pending<()>;

    fn spending(&self, profile: &str, now: Timestamp) -> Pending<Vec<Spending>>;

    fn add_usage(&self, usage: Unstored, now: Timestamp) -> Pending<()>;

    /// From the day of `since` on, oldest first.
    fn daily_usage(&self, profile: &str, since: Timestamp) -> Pending<Vec<DailyUsage>>;

    /// Stores or replaces a run's report. `batch` is that of its change, if it comes to make one.
    fn record_run(&self, profile: &str, batch: &str, run: &CuratorRun) -> Pending<()>;

    /// The latest runs, newest first.
    fn runs(&self, profile: &str) -> Pending<Vec<CuratorRun>>;

    fn overlaps(&self, profile: &str) -> Pending<Vec<String>>;

    fn clear_overlaps(&self, profile: &str, notes: Vec<String>) -> Pending<()>;

    /// `replaces` is the target's waiting proposal. `None` if another node has changed that meanwhile.
    fn propose(
        &self,
        profile: &str,
        replaces: Option<ProposalId>,
        about: About,
        edits: Vec<Edit>,
    ) -> Pending<Option<ProposalId>>;

    /// Oldest first.
    fn proposals(&self, profile: &str) -> Pending<Vec<(ProposalId, About)>>;

    fn proposed_edits(&self, id: ProposalId) -> Pending<Vec<Edit>>;

    fn withdraw(&self, id: ProposalId) -> Pending<()>;
}

/// Each also records the first check, if there has been none.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Mark {
    Active(Timestamp),
    Curated(Timestamp),
    Swept(Timestamp),
    Paused(bool),
}

/// A proposal without its edits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct About {
    pub(crate) target: String,
    pub(crate) actor: ChangeActor,
    pub(crate) summary: String,
    pub(crate) citations: Vec<Citation>,
    pub(crate) at: Timestamp,
}
