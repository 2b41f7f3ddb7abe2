//! The entries of a session's journal. Their JSON is the stored format: change it only with a migration.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Assessment, Goal, GoalStatus, Limits, ProtectedFiles};
use crate::id::GoalId;
use crate::learning::Focus;
use crate::transcript::{Author, Message, ModelError, TurnEnding};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Record {
    /// A user's message that must wait for its turn.
    Queued {
        text: String,
    },
    /// Followed by the opening message. A turn by the user takes the oldest queued message, if there is one.
    TurnStarted {
        author: Author,
        at: Timestamp,
    },
    Message(Message),
    TurnFinished {
        ending: TurnEnding,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<ModelError>,
    },
    Goal(GoalRecord),
    /// Counters fired after the turn that has just finished.
    ReviewDue(Focus),
}

impl Record {
    pub(crate) fn into_message(self) -> Option<Message> {
        if let Self::Message(message) = self { Some(message) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum GoalRecord {
    Started { id: GoalId, goal: Arc<Goal>, limits: Limits, protected: Arc<ProtectedFiles>, at: Timestamp },
    Resumed { limits: Limits, at: Timestamp },
    CriterionAdded { text: String },
    Judged(Assessment),
    Waiting { until: Timestamp, reason: String },
    Finished { status: GoalStatus, reason: String },
    Cleared { id: GoalId },
}
