//! The journal's records about a goal.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::baseline::Baseline;
use super::budget::Limits;
use super::contract::{Addition, Goal, ProtectedFiles};
use super::files::ChangedFiles;
use super::outcome::GoalStatus;
use super::verdict::Assessment;
use super::wait::Cause;
use crate::base::id::GoalId;

/// A journal record about the goal. Its JSON is part of the stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum GoalRecord {
    Started {
        id: GoalId,
        goal: Arc<Goal>,
        limits: Limits,
        protected: Arc<ProtectedFiles>,
        at: Timestamp,
    },
    Resumed {
        limits: Limits,
        at: Timestamp,
    },
    CriterionAdded {
        text: String,
    },
    /// The user added this when resuming the goal.
    Added(Box<Addition>),
    Baseline(Box<Baseline>),
    Judged(Assessment),
    /// The goal waits. If the cause is an outage, the turn that has just failed is not counted. Format 1 stored neither
    /// a cause nor a length.
    Waiting {
        until: Timestamp,
        reason: String,
        #[serde(default)]
        cause: Option<Cause>,
        #[serde(default)]
        length: Option<Duration>,
    },
    /// The process that the goal waited for is gone, and nothing is known of its end.
    Woken,
    /// The process that the goal waited for has ended.
    ProcessEnded {
        report: String,
    },
    /// A restart cut the latest turn off, and the next runtime goes on with the goal.
    HandedOver,
    /// The run is over. `Finished` follows once its changes to files are listed.
    Ending {
        status: GoalStatus,
        reason: String,
        took: Option<Duration>,
    },
    Finished {
        status: GoalStatus,
        reason: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        took: Option<Duration>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        files: Option<ChangedFiles>,
    },
    Cleared {
        id: GoalId,
    },
}
