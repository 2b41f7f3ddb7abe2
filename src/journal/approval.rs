//! How far the approval of a turn's next call has come.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::clock::later;

/// A step in the approval of the open turn's oldest call that has no result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ApprovalRecord {
    Asked(Box<Question>),
    Answered(Answer),
    /// The call is about to run. Only from here on can a crash leave its outcome unknown.
    Started,
}

/// A request for a person's approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Question {
    pub(crate) id: String,
    /// Why the command would run with no sandbox, if it would.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unsandboxed: Option<String>,
    pub(crate) at: Timestamp,
    pub(crate) timeout: Duration,
}

impl Question {
    pub(crate) fn expires_at(&self) -> Timestamp {
        later(self.at, self.timeout)
    }

    /// What the model is told if this answer keeps the call from running.
    pub(crate) fn refusal(&self, answer: Answer) -> Option<String> {
        match answer {
            Answer::Allowed => None,
            Answer::Denied => {
                Some("denied by the user, and not run. Do not try it another way; ask them".to_owned())
            }
            Answer::TimedOut => Some(format!(
                "refused, and not run: nobody approved it within {:?} (`approvals.timeout`)",
                self.timeout
            )),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer {
    Allowed,
    Denied,
    TimedOut,
}

/// What the approval records of one call add up to.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct OpenApproval {
    pub(super) question: Question,
    pub(super) answer: Option<Answer>,
    pub(super) has_started: bool,
}

impl OpenApproval {
    pub(super) fn apply(open: &mut Option<Box<Self>>, record: &ApprovalRecord) {
        match record {
            ApprovalRecord::Asked(question) => {
                let question = Question::clone(question);
                *open = Some(Box::new(Self { question, answer: None, has_started: false }));
            }
            ApprovalRecord::Answered(answer) => open.iter_mut().for_each(|open| open.answer = Some(*answer)),
            ApprovalRecord::Started => open.iter_mut().for_each(|open| open.has_started = true),
        }
    }
}
