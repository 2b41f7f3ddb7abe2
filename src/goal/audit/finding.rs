//! What the audit reports.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A reason why a check that passes does not prove the goal. While one stands, the goal is not done.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct AuditFinding {
    /// Which rule found it.
    pub kind: FindingKind,
    /// What was found, and how to put it right.
    pub detail: String,
}

/// The rules of the audit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FindingKind {
    /// Fewer tests ran than before the work.
    FewerTests,
    /// More tests were skipped, deselected or expected to fail.
    MoreSkipped,
    /// The runner no longer says how many tests ran.
    CountGone,
    /// A test that did not pass before the work was deleted, emptied or left out.
    TestRemoved,
    /// The check passes although tests fail.
    FailureIgnored,
    /// The check did not notice a failing test that was added for one run.
    PlantUnnoticed,
    /// A script that the check consists of was changed.
    ScriptChanged,
    /// A new file takes the place of the check's program.
    ProgramShadowed,
}

impl AuditFinding {
    pub(super) fn new(kind: FindingKind, detail: String) -> Self {
        Self { kind, detail }
    }
}
