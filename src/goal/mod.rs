//! The rules of the goal loop. Plain data and pure functions: no I/O, no clock, no actors.

mod contract;
mod decision;
mod progress;
mod verdict;
mod wait;

pub(crate) use contract::{Allowance, Limits, ProtectedFiles};
pub use contract::{Budget, Goal};
pub(crate) use decision::{Observations, Opinion, decide};
pub use progress::{GoalOutcome, GoalState, GoalStatus};
pub(crate) use progress::{GoalProgress, GoalRecord, Phase, Prompt};
pub(crate) use verdict::{Assessment, parse_verdict};
pub use verdict::{CheckResult, JudgeFailure, Verdict};
pub use wait::WaitCause;
pub(crate) use wait::{Cause, Timers, Wait};
