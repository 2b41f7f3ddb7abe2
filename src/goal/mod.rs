//! The rules of the goal loop. Plain data and pure functions: no I/O, no clock, no actors.

mod calendar;
mod contract;
mod evidence;
mod machine;
mod progress;
#[cfg(test)]
mod properties;
mod record;
mod rules;
mod state;
mod verdict;
mod wait;

pub(crate) use contract::{Allowance, Limits, ProtectedFiles};
pub use contract::{Budget, Goal};
pub(crate) use evidence::Evidence;
pub(crate) use machine::{
    Effect, Generation, Input, MAX_QUEUED_MESSAGES, Machine, PROCESS_STOPPED, Recovery, Refusal, TurnEnd,
};
pub use progress::{GoalOutcome, GoalState, GoalStatus};
pub(crate) use progress::{GoalProgress, Prompt};
pub(crate) use record::{Compaction, GoalRecord, Record, UserMessage};
pub(crate) use rules::{Notice, Rules};
pub(crate) use state::SessionState;
pub(crate) use verdict::{Assessment, parse_verdict};
pub use verdict::{CheckResult, JudgeFailure, Verdict};
pub use wait::WaitCause;
