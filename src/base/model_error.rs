//! Describes why a model call failed. The journal stores this with the turn.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A model call that gave no usable answer. The message names the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error, JsonSchema)]
#[error("{message}")]
pub struct ModelError {
    pub(crate) kind: ModelErrorKind,
    pub(crate) message: String,
    /// How long the server asked the caller to wait, counted from its response.
    #[serde(skip)]
    pub(crate) retry_after: Option<Duration>,
    #[serde(skip)]
    pub(crate) repair: Option<Repair>,
}

/// A change to the conversation that may let a failed request succeed when it is sent again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Repair {
    /// Encode the same messages again, because the runtime has since learned what this server needs.
    EncodeAgain,
    /// Leave this part out of the messages so far, because the server refuses it.
    LeaveOut(Omission),
}

/// A part of the messages that a server has refused, and that is therefore no longer sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Omission {
    Reasoning,
    Images,
}

impl ModelError {
    /// Creates an error. Its kind decides whether the runtime tries the call again.
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None, repair: None }
    }

    /// Records how long the server asked the caller to wait before trying again.
    #[must_use]
    pub fn retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = Some(wait);
        self
    }

    /// Creates the error for a request that was not sent because its conversation must be encoded again first.
    pub(crate) fn outdated() -> Self {
        let message = "the conversation was encoded before the server's needs were known; try again";
        Self { repair: Some(Repair::EncodeAgain), ..Self::new(ModelErrorKind::Unavailable, message) }
    }

    /// Returns the kind of failure.
    pub fn kind(&self) -> ModelErrorKind {
        self.kind
    }
}

/// The kinds of [`ModelError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// The key is missing, wrong or not allowed to use the model.
    Unauthorized,
    /// The account's credit or quota is spent.
    QuotaExceeded,
    /// The server refused the request itself.
    Rejected,
    /// The conversation does not fit the model's window.
    ContextOverflow,
    /// The response exceeded a size limit.
    TooLarge,
    /// The host's hook refused the call or its reply.
    Refused,
    /// The profile has spent its daily budget.
    OverBudget,
    /// The server is getting too many requests. The runtime retries the call.
    RateLimited,
    /// The server reported a fault of its own. The runtime retries the call.
    Unavailable,
    /// No connection could be made. The runtime retries the call.
    Unreachable,
    /// The server sent nothing for too long. The runtime retries the call.
    TimedOut,
    /// The response ended before it was complete. The runtime retries the call.
    Truncated,
    /// The response could not be parsed. The runtime retries the call.
    Malformed,
    /// The model gave no text and called no tool. The runtime retries the call.
    EmptyAnswer,
}

impl ModelErrorKind {
    /// Whether the same call may succeed if it is retried.
    pub(crate) fn is_transient(self) -> bool {
        !matches!(
            self,
            Self::Unauthorized
                | Self::QuotaExceeded
                | Self::Rejected
                | Self::ContextOverflow
                | Self::TooLarge
                | Self::Refused
                | Self::OverBudget
        )
    }
}
