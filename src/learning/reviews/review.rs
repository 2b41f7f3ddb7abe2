//! The stored job of a review, and the report of a review that has ended.

use schemars::JsonSchema;
use serde::Serialize;

use crate::base::id::SessionId;
use crate::journal::Focus;
use crate::learning::changes::{ChangeId, ProposalId};
use crate::transcript::Usage;

/// One turn number for memory and one for skills. Zero stands for the time before the first turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cursors {
    pub(crate) memory: u32,
    pub(crate) skills: u32,
}

impl Cursors {
    #[cfg(feature = "postgres")]
    pub(crate) fn furthest(self, other: Self) -> Self {
        Self { memory: self.memory.max(other.memory), skills: self.skills.max(other.skills) }
    }

    pub(crate) fn advance(&mut self, focus: Focus, turn: u32) {
        self.memory = if focus.on_memory() { turn } else { self.memory };
        self.skills = if focus.on_skills() { turn } else { self.skills };
    }
}

/// A session's review job. The turns after `reviewed`, up to and including `due`, are waiting for a review.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DueReview {
    pub(crate) reviewed: Cursors,
    pub(crate) due: Cursors,
    /// How many runs of this job have failed.
    pub(crate) failures: u32,
}

impl DueReview {
    pub(crate) fn focus(&self) -> Option<Focus> {
        Focus::of(self.due.memory > self.reviewed.memory, self.due.skills > self.reviewed.skills)
    }

    /// Returns the first and the last turn to review.
    pub(crate) fn turns(&self) -> (u32, u32) {
        let both = [(self.reviewed.memory, self.due.memory), (self.reviewed.skills, self.due.skills)];
        let open = both.into_iter().filter(|(reviewed, due)| due > reviewed);
        open.fold((u32::MAX, 0), |(first, last), (reviewed, due)| (first.min(reviewed + 1), last.max(due)))
    }

    /// Returns the batch name for the job's changes. It is the same for every run of the job, so one undo reverts all
    /// that they saved.
    pub(crate) fn batch(&self, session: &SessionId) -> String {
        format!("review {session} {} {}", self.reviewed.memory, self.reviewed.skills)
    }
}

/// A review that has ended.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Review {
    /// The session that was reviewed.
    #[serde(skip)]
    pub session: SessionId,
    /// How the review ended. Unless it finished, its turns stay due for review.
    pub outcome: ReviewOutcome,
    /// What the review saved, such as "Memory updated · skill x patched".
    pub summary: String,
    /// The change that holds everything that the review saved.
    pub change: Option<ChangeId>,
    /// The proposals that the review left for approval.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub proposals: Vec<ProposalId>,
    /// Why the review did not finish.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// A problem that did not stop the review.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// The first and the last turn that the review covered.
    pub turns: (u32, u32),
    /// What the review's model calls cost.
    pub usage: Usage,
}

/// How a [`Review`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReviewOutcome {
    /// The review answered or used all its model calls. A review that saved nothing also counts as finished.
    Finished,
    /// The review's model or the storage failed.
    Failed,
    /// The review panicked.
    Panicked,
    /// The review took longer than `review.timeout`.
    TimedOut,
}
