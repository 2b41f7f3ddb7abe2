//! A request in the form in which it travels to the node that has its session, and the reply.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::messages::{Receipt, Request};
use crate::base::error::{Error, Result};
use crate::base::id::GoalId;
use crate::goal::{Allowance, Goal, GoalState, Limits, ProtectedFiles};
use crate::journal::{Input, UserMessage};
use crate::transcript::SessionUsage;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ForwardedRequest {
    Message(UserMessage),
    Start { goal: Box<Goal>, limits: Limits, protected: ProtectedFiles, replaces: Option<GoalId> },
    Resume(Allowance),
    AddCriterion(String),
    Pause,
    Clear,
    Cancel,
    Look,
    Close,
}

impl ForwardedRequest {
    /// `None` for what only the node that has the session can be asked.
    pub(crate) fn of(request: &Request) -> Option<Self> {
        Some(match request {
            Request::UserMessage(message, _) => Self::Message(message.clone()),
            Request::Close => Self::Close,
            Request::RunGoal(input, _) | Request::ControlGoal(input) => match &**input {
                Input::Start { goal, limits, protected, replaces } => Self::Start {
                    goal: goal.clone().into(),
                    limits: *limits,
                    protected: protected.clone(),
                    replaces: *replaces,
                },
                Input::Resume(budget) => Self::Resume(budget.0),
                Input::AddCriterion(text) => Self::AddCriterion(text.clone()),
                Input::Pause => Self::Pause,
                Input::Clear => Self::Clear,
                Input::Cancel => Self::Cancel,
                Input::Tick => Self::Look,
                _ => return None,
            },
            _ => return None,
        })
    }

    /// Its sender learns the outcome from the journal, so nobody waits for it here.
    pub(crate) fn into_request(self, row: i64) -> Request {
        let (run, steer) = (
            |input| Request::RunGoal(Box::new(input), oneshot::channel().0),
            |input| Request::ControlGoal(Box::new(input)),
        );
        let request = match self {
            Self::Message(message) => Request::UserMessage(message, oneshot::channel().0),
            Self::Start { goal, limits, protected, replaces } => {
                run(Input::Start { goal: *goal, limits, protected, replaces })
            }
            Self::Resume(allowance) => run(Input::Resume(crate::goal::Budget(allowance))),
            Self::AddCriterion(text) => steer(Input::AddCriterion(text)),
            Self::Pause => steer(Input::Pause),
            Self::Clear => steer(Input::Clear),
            Self::Cancel => steer(Input::Cancel),
            Self::Look => steer(Input::Tick),
            Self::Close => return Request::Close,
        };
        Request::Forwarded(row, Box::new(request))
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ForwardedReply {
    Done {
        goal: Option<Box<GoalState>>,
        usage: SessionUsage,
        turn: u32,
        from: u64,
        facts: Option<(PathBuf, String)>,
    },
    NoGoal,
    GoalExists(GoalId),
    Busy(String),
    Invalid(String),
    Settings(String),
    Failed(String),
}

impl ForwardedReply {
    pub(crate) fn json(outcome: Result<&Receipt, &Error>, facts: Option<&(PathBuf, String)>) -> String {
        let reply = match outcome {
            Ok(&Receipt { ref goal, usage, turn, from }) => {
                Self::Done { goal: goal.clone().map(Box::new), usage, turn, from, facts: facts.cloned() }
            }
            Err(Error::NoGoal) => Self::NoGoal,
            Err(Error::GoalExists(id)) => Self::GoalExists(*id),
            Err(Error::Busy(cause)) => Self::Busy(cause.clone()),
            Err(Error::InvalidInput(cause)) => Self::Invalid(cause.clone()),
            Err(Error::Settings(cause)) => Self::Settings(cause.clone()),
            Err(other) => Self::Failed(other.to_string()),
        };
        serde_json::to_string(&reply).unwrap_or_default()
    }

    /// The receipt, and the session's workspace and model.
    pub(crate) fn read(json: &str) -> Result<(Receipt, Option<(PathBuf, String)>)> {
        let unreadable = |cause| {
            Self::Failed(format!("its reply cannot be read ({cause}); upgrade all nodes to one version"))
        };
        Err(match serde_json::from_str(json).unwrap_or_else(unreadable) {
            Self::Done { goal, usage, turn, from, facts } => {
                return Ok((Receipt { goal: goal.map(|goal| *goal), usage, turn, from }, facts));
            }
            Self::NoGoal => Error::NoGoal,
            Self::GoalExists(id) => Error::GoalExists(id),
            Self::Busy(cause) => Error::Busy(cause),
            Self::Invalid(cause) => Error::InvalidInput(cause),
            Self::Settings(cause) => Error::Settings(cause),
            Self::Failed(cause) => Error::System(format!("the node that has the session failed: {cause}")),
        })
    }
}
