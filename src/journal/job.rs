//! The asynchronous work that a session does. One job runs at a time.

use super::approval::Question;
use super::timeline::RewindEnd;
use crate::base::id::CheckpointId;
use crate::base::model_error::ModelError;
use crate::goal::{Baseline, ChangedFiles, Observations};
use crate::transcript::TurnEnding;

/// The number of a job that the machine has started. The result of any job but the latest is ignored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Generation(pub(super) u64);

/// How a turn stopped.
#[derive(Debug)]
pub(crate) enum TurnEnd {
    Ended(TurnEnding),
    Failed(ModelError),
    /// The turn stays open, and goes on when this question about its next call is answered.
    Asking(Box<Question>),
}

/// The work that the journal's state calls for. All that it needs is in that state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Job {
    /// Saves the workspace, and runs the checks, before a run's first turn. It is safe to run again.
    Baseline,
    /// Runs the tool loop from wherever the open turn stands.
    Turn,
    /// Has GoalJudge observe the turn that has just ended. It is safe to run again, so a reload does that.
    Assess,
    /// Saves the workspace, and then makes it equal this checkpoint. It is safe to run again, and is never cancelled.
    Restore(CheckpointId),
    /// Lists the files that a goal has changed, once its run is over. It is brief, and safe to run again.
    Conclude,
}

/// The result of a [`Job`].
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "a result is moved once and never stored")]
pub(crate) enum JobResult {
    Baseline(Box<Baseline>),
    Turn(TurnEnd),
    Assess(Observations),
    Restore(RewindEnd),
    Conclude(Option<ChangedFiles>),
}
