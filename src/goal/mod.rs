//! What a goal asks for, how far it has come, and how its verdicts are decided.
//!
//! Everything here is pure: it does no I/O and never reads the clock.

pub(crate) mod audit;
mod baseline;
mod budget;
mod contract;
mod decision;
mod files;
mod metric;
mod outcome;
mod plan;
mod progress;
mod reading;
mod record;
mod verdict;
mod wait;

pub use audit::{AuditFinding, FindingKind};
pub(crate) use baseline::{Baseline, FirstRun, UserChanges};
pub use budget::Budget;
pub(crate) use budget::{Allowance, Funds, Limits};
pub use contract::Goal;
pub(crate) use contract::{Addition, ProtectedFiles};
pub(crate) use decision::{Observations, Obstacle, Opinion, decide};
pub(crate) use files::ChangedFiles;
pub use files::{FileChange, FileChangeKind};
pub(crate) use metric::{Measurement, Metric, Ratchet, Standing};
pub use metric::{MetricOutcome, Score};
pub use outcome::{CheckOutcome, GoalOutcome, GoalStatus};
pub(crate) use plan::Plan;
pub use plan::{Todo, TodoStatus};
pub use progress::GoalState;
pub(crate) use progress::{GoalProgress, News, Origin, Phase, Prompt};
pub(crate) use reading::Reading;
pub(crate) use record::GoalRecord;
pub(crate) use verdict::{Assessment, FINAL_ANSWER, PROTECTED_FILES, parse_verdict};
pub use verdict::{CheckResult, JudgeFailure, Verdict};
pub use wait::WaitCause;
pub(crate) use wait::{Cause, Timers, Wait};
