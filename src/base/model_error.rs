//! Why a model call failed. The journal keeps this with the turn.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A model call that gave no usable answer. The message names the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error, JsonSchema)]
#[error("{message}")]
pub struct ModelError {
    pub(crate) kind: ModelErrorKind,
    pub(crate) message: String,
    /// How long the server said to wait, counted from when it said so.
    #[serde(skip)]
    pub(crate) retry_after: Option<Duration>,
    #[serde(skip)]
    pub(crate) repair: Option<Repair>,
}

/// What to do to a conversation so that the request may succeed when it is made again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Repair {
    /// The messages are right, but they were encoded before something was learned about the server.
    EncodeAgain,
    /// The server refuses this part of the messages so far.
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
    /// An error of the given kind, which decides whether the runtime tries again.
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None, repair: None }
    }

    /// Says how long the server asked to be left alone.
    #[must_use]
    pub fn retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = Some(wait);
        self
    }

    /// Nothing was sent, because the conversation must first be encoded again.
    pub(crate) fn outdated() -> Self {
        let message = "the conversation was encoded before the server's needs were known; try again";
        Self { repair: Some(Repair::EncodeAgain), ..Self::new(ModelErrorKind::Unavailable, message) }
    }

    /// What kind of failure this is.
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
    /// The response passed a size limit.
    TooLarge,
    /// Too many requests. Retried.
    RateLimited,
    /// The server reported a fault of its own. Retried.
    Unavailable,
    /// No connection could be made. Retried.
    Unreachable,
    /// The server fell silent. Retried.
    TimedOut,
    /// The response broke off. Retried.
    Truncated,
    /// The response could not be understood. Retried.
    Malformed,
    /// The model said nothing and called nothing. Retried.
    EmptyAnswer,
}

impl ModelErrorKind {
    pub(crate) fn is_transient(self) -> bool {
        !matches!(
            self,
            Self::Unauthorized
                | Self::QuotaExceeded
                | Self::Rejected
                | Self::ContextOverflow
                | Self::TooLarge
        )
    }
}
