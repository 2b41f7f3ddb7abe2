//! What a goal asks for, how far it has come, and how its verdicts are decided.
//!
//! Everything here is pure: it does no I/O and never reads the clock.

pub(crate) mod audit;
mod baseline;
mod contract;
mod decision;
mod files;
mod outcome;
mod progress;
mod verdict;
mod wait;

pub use audit::{AuditFinding, FindingKind};
pub(crate) use baseline::{Baseline, FirstRun, UserChanges};
pub(crate) use contract::{Addition, Allowance, Limits, ProtectedFiles};
pub use contract::{Budget, Goal};
pub(crate) use decision::{Observations, Obstacle, Opinion, decide};
pub(crate) use files::ChangedFiles;
pub use files::{FileChange, FileChangeKind};
pub use outcome::{CheckOutcome, GoalOutcome, GoalStatus};
pub use progress::GoalState;
pub(crate) use progress::{GoalProgress, GoalRecord, News, Origin, Phase, Prompt};
pub(crate) use verdict::{Assessment, PROTECTED_FILES, parse_verdict};
pub use verdict::{CheckResult, JudgeFailure, Verdict};
pub use wait::WaitCause;
pub(crate) use wait::{Cause, Timers, Wait};
