//! What a goal asks for, how far it has come, and how its verdicts are decided.
//!
//! Everything here is pure: it does no I/O and never reads the clock.

pub(crate) mod audit;
mod contract;
mod decision;
mod files;
mod progress;
mod verdict;
mod wait;

pub use audit::{AuditFinding, FindingKind};
pub(crate) use contract::{Allowance, Limits, ProtectedFiles};
pub use contract::{Budget, Goal};
pub(crate) use decision::{Observations, Opinion, decide};
pub use files::{FileChange, FileChangeKind};
pub use progress::{GoalOutcome, GoalState, GoalStatus};
pub(crate) use progress::{GoalProgress, GoalRecord, Phase, Prompt};
pub(crate) use verdict::{Assessment, parse_verdict};
pub use verdict::{CheckResult, JudgeFailure, Verdict};
pub use wait::WaitCause;
pub(crate) use wait::{Cause, Timers, Wait};
