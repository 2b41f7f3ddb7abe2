//! How a run of a goal ended.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::audit::AuditFinding;
use super::files::FileChange;
use super::metric::MetricOutcome;
use crate::transcript::Usage;

/// How a run of a goal ended. A goal can be resumed after any ending but `Done`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GoalStatus {
    /// Every check passed, and the judge, if there is one, agreed.
    Done,
    /// The turns, tokens, money or time ran out.
    OutOfBudget,
    /// The goal cannot be met without help, or a stop condition holds.
    Blocked,
    /// The agent repeated the same turn several times in a row, or the score stopped improving too soon.
    Stalled,
    /// The host paused the goal, or the process that ran it stopped.
    Paused,
    /// The model or the storage could not be used.
    Failed,
}

/// The result of one run of a goal. A run begins when the goal is started or resumed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct GoalOutcome {
    /// How the run ended.
    pub status: GoalStatus,
    /// How many turns this run took.
    pub turns: u32,
    /// Why the run ended that way.
    pub reason: String,
    /// The final answer as JSON, if the goal has a schema and is done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<serde_json::Value>,
    /// How many turns all runs of this goal have taken together.
    pub total_turns: u32,
    /// The tokens that this run used, including the judge's.
    pub usage: Usage,
    /// What this run cost in US dollars, including the judge. It is absent unless the price of every call is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// How many seconds this run took. It is absent unless one process saw the run from start to end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    /// The first 1,000 files that the session has changed since the goal began. It is absent if that is not known, as
    /// when checkpoints are off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<Vec<FileChange>>,
    /// How many files have changed in all, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file_count: Option<usize>,
    /// The first few files that git ignores and that the work deleted, or changed if they are `.env` files. No diff shows
    /// them, and a rewind brings them back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored_files: Vec<FileChange>,
    /// How each check stood before the work and after it.
    #[serde(default)]
    pub checks: Vec<CheckOutcome>,
    /// The audit's findings that still stand.
    #[serde(default)]
    pub findings: Vec<AuditFinding>,
    /// The scores, if the goal has a metric that could be measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metric: Option<MetricOutcome>,
    /// How many turns the session had before the goal. A rewind to that turn takes back all of the goal's work.
    #[serde(default)]
    pub turns_before: u32,
}

/// How one check stood before the work and after it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CheckOutcome {
    /// The command, the name of a host's check, `protected files` or `final answer`.
    pub check: String,
    /// Whether it is a hidden check.
    pub hidden: bool,
    /// Whether it passed before the work. It is null if it did not run then.
    pub before: Option<bool>,
    /// Whether it passed after the latest turn that was judged. It is null if it did not run then.
    pub after: Option<bool>,
}
