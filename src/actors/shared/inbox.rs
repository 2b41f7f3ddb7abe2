//! The JSON forms of a request and its reply, as they pass between the nodes of a cluster through the inbox.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::messages::{Receipt, Request};
use crate::base::error::{Error, Result};
use crate::base::id::GoalId;
use crate::goal::{Addition, Allowance, Budget, Goal, GoalState, Limits, ProtectedFiles};
use crate::journal::{Input, RewindTo, UserMessage};
use crate::transcript::SessionUsage;

/// A request without its channels, so that it can be stored in the inbox.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ForwardedRequest {
    Message(UserMessage),
    Steer(UserMessage),
    Start {
        goal: Box<Goal>,
        limits: Limits,
        protected: ProtectedFiles,
        replaces: Option<GoalId>,
    },
    Resume(Allowance),
    ResumeWith(Box<Addition>, Allowance),
    AddCriterion(String),
    Pause,
    Clear,
    Cancel,
    CancelAll,
    Rewind(RewindTo),
    /// Changes nothing, and only asks for a receipt.
    Look,
    Close,
}

impl ForwardedRequest {
    /// Returns `None` for a request that cannot be forwarded, such as one to compact the conversation.
    pub(crate) fn of(request: &Request) -> Option<Self> {
        Some(match request {
            Request::UserMessage(message, _) => Self::Message(message.clone()),
            Request::Steer(message, _) => Self::Steer(message.clone()),
            Request::Close => Self::Close,
            Request::RunGoal(input, _) | Request::ControlGoal(input) => match &**input {
                Input::Start { goal, limits, protected, replaces } => Self::Start {
                    goal: goal.clone().into(),
                    limits: *limits,
                    protected: protected.clone(),
                    replaces: *replaces,
                },
                Input::Resume(budget) => Self::Resume(budget.0),
                Input::ResumeWith(addition, budget) => Self::ResumeWith(addition.clone(), budget.0),
                Input::AddCriterion(text) => Self::AddCriterion(text.clone()),
                Input::Pause => Self::Pause,
                Input::Clear => Self::Clear,
                Input::Cancel => Self::Cancel,
                Input::CancelAll => Self::CancelAll,
                Input::Rewind(to) => Self::Rewind(*to),
                Input::Tick => Self::Look,
                _ => return None,
            },
            _ => return None,
        })
    }

    /// Rebuilds the request on the node that has the session. Nobody waits for its outcome here, since the sender reads
    /// that from the journal.
    pub(crate) fn into_request(self, inbox_key: i64) -> Request {
        let run = |input| Request::RunGoal(Box::new(input), oneshot::channel().0);
        let control = |input| Request::ControlGoal(Box::new(input));
        let request = match self {
            Self::Message(message) => Request::UserMessage(message, oneshot::channel().0),
            Self::Start { goal, limits, protected, replaces } => {
                run(Input::Start { goal: *goal, limits, protected, replaces })
            }
            Self::Resume(allowance) => run(Input::Resume(Budget(allowance))),
            Self::ResumeWith(addition, allowance) => run(Input::ResumeWith(addition, Budget(allowance))),
            Self::Steer(message) => Request::Steer(message, oneshot::channel().0),
            Self::AddCriterion(text) => control(Input::AddCriterion(text)),
            Self::Pause => control(Input::Pause),
            Self::Clear => control(Input::Clear),
            Self::Cancel => control(Input::Cancel),
            Self::CancelAll => control(Input::CancelAll),
            Self::Rewind(to) => control(Input::Rewind(to)),
            Self::Look => control(Input::Tick),
            Self::Close => return Request::Close,
        };
        Request::Forwarded(inbox_key, Box::new(request))
    }
}

/// A receipt or an error, as it is stored in the inbox.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ForwardedReply {
    Done {
        goal: Option<Box<GoalState>>,
        usage: SessionUsage,
        turn: u32,
        from: u64,
        #[serde(rename = "facts")]
        workspace_and_model: Option<(PathBuf, String)>,
    },
    NoGoal,
    GoalExists(GoalId),
    Busy(String),
    Conflict(String),
    Invalid(String),
    Settings(String),
    Failed(String),
}

impl ForwardedReply {
    /// Writes the outcome of a request as a reply.
    pub(crate) fn json(
        outcome: Result<&Receipt, &Error>,
        workspace_and_model: Option<&(PathBuf, String)>,
    ) -> String {
        let reply = match outcome {
            Ok(&Receipt { ref goal, usage, turn, from }) => Self::Done {
                goal: goal.clone().map(Box::new),
                usage,
                turn,
                from,
                workspace_and_model: workspace_and_model.cloned(),
            },
            Err(Error::NoGoal) => Self::NoGoal,
            Err(Error::GoalExists(id)) => Self::GoalExists(*id),
            Err(Error::Busy(cause)) => Self::Busy(cause.clone()),
            Err(Error::Conflict(cause)) => Self::Conflict(cause.clone()),
            Err(Error::InvalidInput(cause)) => Self::Invalid(cause.clone()),
            Err(Error::Settings(cause)) => Self::Settings(cause.clone()),
            Err(other) => Self::Failed(other.to_string()),
        };
        serde_json::to_string(&reply).unwrap_or_default()
    }

    /// Reads a reply. Returns the receipt, and the session's workspace and the name of its model.
    pub(crate) fn read(json: &str) -> Result<(Receipt, Option<(PathBuf, String)>)> {
        let unreadable = |cause| {
            Self::Failed(format!("its reply cannot be read ({cause}); upgrade all nodes to one version"))
        };
        Err(match serde_json::from_str(json).unwrap_or_else(unreadable) {
            Self::Done { goal, usage, turn, from, workspace_and_model } => {
                return Ok((
                    Receipt { goal: goal.map(|goal| *goal), usage, turn, from },
                    workspace_and_model,
                ));
            }
            Self::NoGoal => Error::NoGoal,
            Self::GoalExists(id) => Error::GoalExists(id),
            Self::Busy(cause) => Error::Busy(cause),
            Self::Conflict(cause) => Error::Conflict(cause),
            Self::Invalid(cause) => Error::InvalidInput(cause),
            Self::Settings(cause) => Error::Settings(cause),
            Self::Failed(cause) => Error::System(format!("the node that has the session failed: {cause}")),
        })
    }
}
