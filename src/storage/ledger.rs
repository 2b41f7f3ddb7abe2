//! The storage traits for learning: the ledger of changes, the counts of how skills are used, and the reviews that are
//! due.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::Pending;
use crate::base::id::SessionId;
use crate::journal::Focus;
use crate::learning::changes::{Change, ChangeActor, ChangeId, ChangeInfo, Edit};
use crate::learning::reviews::{Cursors, DueReview};
use crate::learning::skills::SkillUsage;
use crate::learning::trials::StepKey;

/// The history of changes to memory and skills, and the counts of how skills are used.
pub(crate) trait Ledger {
    /// Stores changes before any file is written, all or none. A change appears in no list until it is confirmed.
    fn prepare(&self, changes: Vec<Arc<Change>>) -> Pending<Vec<ChangeId>>;

    /// Marks prepared steps as written, all or none.
    fn confirm(&self, steps: Vec<ChangeId>) -> Pending<()>;

    /// Whether any step is prepared but not confirmed.
    fn has_unconfirmed(&self) -> Pending<bool>;

    /// The edits of the steps that were prepared but not confirmed, in one profile or in all.
    fn unconfirmed(&self, profile: Option<&str>) -> Pending<Vec<Edit>>;

    fn discard_unconfirmed(&self, profile: Option<&str>) -> Pending<()>;

    /// Lists up to `limit` of the profile's changes that are older than `before`, newest first.
    fn changes(&self, profile: &str, before: Option<ChangeId>, limit: usize) -> Pending<Vec<ChangeInfo>>;

    /// Reads a change with all its steps, or with only one step if `id` names a step.
    fn change(&self, profile: &str, id: ChangeId) -> Pending<(ChangeInfo, Vec<Step>)>;

    /// Lists the steps that edited anything in a folder, newest first.
    fn touches(&self, profile: &str, folder: &str) -> Pending<Vec<Touch>>;

    /// Finds the change that was made under a batch's name, with the summary of each of its steps.
    fn batch(&self, batch: &str) -> Pending<Option<(ChangeId, Vec<String>)>>;

    /// How often each skill has been used and edited, by the skill's name in lower case.
    fn usage(&self, profile: &str) -> Pending<HashMap<String, SkillUsage>>;

    /// Updates the counts of one skill.
    fn count(&self, profile: &str, skill: &str, tally: Tally) -> Pending<()>;
}

/// A step that edited a folder, and who made it.
pub(crate) struct Touch {
    pub(crate) step: StepKey,
    pub(crate) actor: ChangeActor,
    pub(crate) session: Option<SessionId>,
}

/// One commit within a change.
pub(crate) struct Step {
    pub(crate) id: ChangeId,
    pub(crate) summary: String,
    pub(crate) undone: bool,
    pub(crate) edits: Vec<Edit>,
}

/// An update to the counts of a skill.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Tally {
    Used(Timestamp),
    Edited(Timestamp),
    /// Raises each count and time to at least this value, so applying it twice is the same as applying it once.
    AtLeast(SkillUsage),
}

/// The queue of reviews. A review becomes due when a [`Batch`](super::Batch) of the journal says so, or on request.
pub(crate) trait Reviews {
    /// Lists the sessions whose review can start now, oldest first. It leaves out reviews that wait for a retry or that
    /// another runtime is running.
    fn due_reviews(&self, profile: &str, now: Timestamp, limit: usize) -> Pending<Vec<SessionId>>;

    /// Lists the profiles that have a review that is due and is not waiting for a retry.
    fn profiles_with_due_reviews(&self, now: Timestamp) -> Pending<Vec<String>>;

    /// Lists the sessions with a finished turn that no review has covered for `focus`, oldest first.
    fn unreviewed(&self, profile: &str, focus: Focus) -> Pending<Vec<Unreviewed>>;

    /// Keeps sweeps from counting the session's turns up to `turn`, which stay unreviewed. It does nothing if a review
    /// is due.
    fn pass_over(&self, id: &SessionId, turn: u32) -> Pending<()>;

    /// Makes a review of all the session's finished turns due, unless one has already covered `turn` or is due to.
    fn request_review_of_turn(&self, id: &SessionId, focus: Focus, turn: u32) -> Pending<()>;

    /// Makes a review of all the session's finished turns due.
    fn request_review(&self, profile: &str, id: &SessionId, focus: Focus) -> Pending<()>;

    /// Claims the session's review, if one is due. Fails as busy while another running runtime has claimed it.
    fn claim_review(&self, id: &SessionId) -> Pending<Option<DueReview>>;

    /// Reads the bookmark that the session's reviews have stored, if there is one.
    fn review_bookmark(&self, id: &SessionId) -> Pending<Option<String>>;

    /// Gives up the claim on a review, and records how the review ended.
    fn finish_review(&self, id: &SessionId, ending: ReviewEnding) -> Pending<()>;
}

/// A session with turns that no review has covered.
pub(crate) struct Unreviewed {
    pub(crate) id: SessionId,
    /// How many turns the session has finished.
    pub(crate) finished: u32,
    /// How many of the finished turns have been neither reviewed nor passed over.
    pub(crate) new_turns: u32,
    /// How many of its reviews in a row have failed.
    pub(crate) failures: u32,
    pub(crate) updated: Timestamp,
}

/// How a claimed review ended. A `Released` review stays due, and does not count as a failure.
#[derive(Debug)]
pub(crate) enum ReviewEnding {
    Reviewed { through: Cursors, saved: bool, overlaps: Vec<String>, bookmark: Option<String> },
    Failed { retry_at: Timestamp },
    Released,
}
