//! How things stood before a run of a goal began.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::audit::CheckBaseline;
use super::files::FileChange;
use super::metric::Measurement;
use super::verdict::CheckResult;
use crate::base::id::CheckpointId;
use crate::base::text::one_line;

/// What was found before one run. Its JSON is part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Baseline {
    /// The files when the agent takes over, if they could be saved.
    pub(crate) files: Option<CheckpointId>,
    /// The first run of each check that no earlier baseline has.
    pub(crate) checks: Vec<FirstRun>,
    pub(crate) user_changes: Option<UserChanges>,
    /// The new fingerprint of each protected file that someone other than the agent has changed. A file without one is
    /// no longer protected.
    pub(crate) protected: BTreeMap<String, Option<String>>,
    /// The metric's run, if the goal has one and its best score is not known.
    pub(crate) measurement: Option<Measurement>,
    /// The results of all checks, if the goal has a metric and the user has changed its best version.
    pub(crate) checks_of_user_changes: Option<Vec<CheckResult>>,
    /// `goals.min_gain`, which holds for the whole run.
    pub(crate) min_gain: f64,
    pub(crate) warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FirstRun {
    pub(crate) result: CheckResult,
    pub(crate) audit: CheckBaseline,
}

/// What was changed while the goal did not run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UserChanges {
    pub(crate) from: CheckpointId,
    pub(crate) to: CheckpointId,
    /// The first few of the files.
    pub(crate) files: Vec<FileChange>,
    pub(crate) count: usize,
}

impl FirstRun {
    /// Says that the check's program is missing, if it is.
    pub(crate) fn warning(&self) -> Option<String> {
        let missing = self.audit.run.missing_program.as_ref()?;
        let (name, check) = (one_line(&missing.name, 80), one_line(&self.result.check, 80));
        let advice = if missing.is_in_project {
            "unless the agent is to write it, stop the goal and start a new one with the right check"
        } else {
            "unless the agent is to install it, stop the goal and start a new one with the right check"
        };
        Some(format!("`{name}` is not found, so the check `{check}` cannot run; {advice}"))
    }
}
