//! What a backend keeps about learning: the ledger of changes, the use of skills, and the reviews that are due.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::Pending;
use crate::base::id::SessionId;
use crate::journal::Focus;
use crate::learning::changes::{Change, ChangeActor, ChangeId, ChangeInfo, Edit};
use crate::learning::reviews::{Cursors, Job};
use crate::learning::skills::SkillUsage;
use crate::learning::trials::StepKey;

pub(crate) trait Ledger {
    /// Stores a change before any file is touched. It is in no list until it is confirmed.
    fn prepare(&self, change: Arc<Change>) -> Pending<ChangeId>;

    fn confirm(&self, step: ChangeId) -> Pending<()>;

    /// The edits of steps that were prepared and not confirmed.
    fn unconfirmed(&self) -> Pending<Vec<Edit>>;

    fn discard_unconfirmed(&self) -> Pending<()>;

    /// Newest first.
    fn changes(&self, profile: &str, before: Option<ChangeId>, limit: usize) -> Pending<Vec<ChangeInfo>>;

    /// A change with all its steps, or with the one that `id` names.
    fn change(&self, profile: &str, id: ChangeId) -> Pending<(ChangeInfo, Vec<Step>)>;

    /// The steps that edited anything in a folder, newest first.
    fn touches(&self, profile: &str, folder: &str) -> Pending<Vec<Touch>>;

    /// The change that a batch has become, with the summary of each step.
    fn batch(&self, batch: &str) -> Pending<Option<(ChangeId, Vec<String>)>>;

    /// By the skill's name in lower case.
    fn usage(&self, profile: &str) -> Pending<HashMap<String, SkillUsage>>;

    fn count(&self, profile: &str, skill: &str, tally: Tally) -> Pending<()>;
}

pub(crate) struct Touch {
    pub(crate) step: StepKey,
    pub(crate) actor: ChangeActor,
    pub(crate) session: Option<SessionId>,
}

pub(crate) struct Step {
    pub(crate) id: ChangeId,
    pub(crate) summary: String,
    pub(crate) undone: bool,
    pub(crate) edits: Vec<Edit>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Tally {
    Used(Timestamp),
    Edited(Timestamp),
    /// Raises each figure to this, so that doing it twice changes nothing.
    AtLeast(SkillUsage),
}

/// A review falls due with a [`Batch`](super::Batch) of the journal, or on request.
pub(crate) trait Reviews {
    /// Sessions whose review is due, not backing off and not running elsewhere, oldest first.
    fn due_reviews(&self, profile: &str, now: Timestamp, limit: usize) -> Pending<Vec<SessionId>>;

    /// The profiles with a review that is due and not backing off.
    fn profiles_with_due_reviews(&self, now: Timestamp) -> Pending<Vec<String>>;

    /// Sessions with a finished turn that no review has covered for `focus`, oldest first.
    fn unreviewed(&self, profile: &str, focus: Focus) -> Pending<Vec<Unreviewed>>;

    /// Moves the session's cursors to `turn` with no review, unless one is due.
    fn pass_over(&self, id: &SessionId, focus: Focus, turn: u32) -> Pending<()>;

    /// Makes all the session's finished turns due.
    fn request_review(&self, profile: &str, id: &SessionId, focus: Focus) -> Pending<()>;

    /// Takes the session's job, if one is due. It is busy while another live runtime has it.
    fn claim_review(&self, id: &SessionId) -> Pending<Option<Job>>;

    fn finish_review(&self, id: &SessionId, ending: ReviewEnding) -> Pending<()>;
}

pub(crate) struct Unreviewed {
    pub(crate) id: SessionId,
    pub(crate) finished: u32,
    pub(crate) new_turns: u32,
    pub(crate) failures: u32,
    pub(crate) updated: Timestamp,
}

/// What becomes of a claimed job.
#[derive(Debug)]
pub(crate) enum ReviewEnding {
    Reviewed { through: Cursors, saved: bool, overlaps: Vec<String> },
    Failed { retry_at: Timestamp },
    Released,
}
