//! The storage trait for the curator: its timetable, its runs, what learning has cost, and proposals.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Pending;
use crate::events::{DailyUsage, Spent};
use crate::learning::changes::{ChangeActor, Citation, Edit, ProposalId};
use crate::learning::{CuratorRun, Spending, Timetable, Work};

pub(crate) trait Upkeep {
    fn timetable(&self, profile: &str) -> Pending<Timetable>;

    /// Updates one field of the profile's timetable.
    fn mark(&self, profile: &str, mark: Mark) -> Pending<()>;

    /// Records that the profile was in use. Only the first use of each day is kept.
    fn note_use(&self, profile: &str, at: Timestamp) -> Pending<()>;

    /// The first use of the profile on each day on which it was used, oldest first.
    fn days_of_use(&self, profile: &str) -> Pending<Vec<Timestamp>>;

    /// Makes this runtime the only one that curates or sweeps the profile. Fails as busy while another running runtime
    /// does.
    fn claim_upkeep(&self, profile: &str) -> Pending<()>;

    fn release_upkeep(&self, profile: &str) -> Pending<()>;

    /// Records one run of background work, and the tokens that it used.
    fn spend(&self, profile: &str, work: Work, tokens: u64, now: Timestamp) -> Pending<()>;

    fn spending(&self, profile: &str, now: Timestamp) -> Pending<Vec<Spending>>;

    fn add_usage(&self, spent: Vec<Spent>) -> Pending<()>;

    /// The profile's usage for each day from the day of `since`, oldest first.
    fn daily_usage(&self, profile: &str, since: Timestamp) -> Pending<Vec<DailyUsage>>;

    /// Stores or replaces the report of a curator's run. If the run makes a change, that change has the same `batch`.
    fn record_run(&self, profile: &str, batch: &str, run: &CuratorRun) -> Pending<()>;

    /// The curator's latest runs, newest first.
    fn runs(&self, profile: &str) -> Pending<Vec<CuratorRun>>;

    /// The notes that reviews have left about skills that overlap, newest first.
    fn overlaps(&self, profile: &str) -> Pending<Vec<String>>;

    fn clear_overlaps(&self, profile: &str, notes: Vec<String>) -> Pending<()>;

    /// Stores a proposal. `replaces` is the proposal that is already waiting with the same key. Returns `None` if
    /// another node has changed that proposal in the meantime.
    fn propose(
        &self,
        profile: &str,
        replaces: Option<ProposalId>,
        about: About,
        edits: Vec<Edit>,
    ) -> Pending<Option<ProposalId>>;

    /// The proposals that are waiting for approval, oldest first.
    fn proposals(&self, profile: &str) -> Pending<Vec<(ProposalId, About)>>;

    fn proposed_edits(&self, id: ProposalId) -> Pending<Vec<Edit>>;

    fn withdraw(&self, id: ProposalId) -> Pending<()>;
}

/// An update to a profile's timetable. `Active` and `Swept` also record the time of the first check, if there has been
/// none.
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
    /// The batch name of the review that made the proposal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) review: Option<String>,
}

impl About {
    /// The text that no two waiting proposals of a profile may share.
    pub(crate) fn key(&self) -> String {
        self.review
            .as_ref()
            .map_or_else(|| self.target.clone(), |review| format!("{} of {review}", self.target))
    }
}
