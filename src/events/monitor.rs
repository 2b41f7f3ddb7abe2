//! The trait through which a host times the work of all sessions, without subscribing to any.

use std::fmt;
use std::time::Duration;

use super::event::EventKind;
use crate::base::id::SessionId;
use crate::base::model_error::ModelErrorKind;
use crate::transcript::{Purpose, Usage};

/// Is told how long each model call took and when each turn ends, for a host's own metrics.
/// [`RuntimeBuilder::monitor`](crate::RuntimeBuilder::monitor) sets one.
///
/// The methods run on the threads that run sessions, so they must neither block nor panic.
pub trait Monitor: Send + Sync + 'static {
    /// A model call has been answered.
    fn model_call(&self, _call: &CallTiming<'_>) {}

    /// A request to a model has failed. The runtime may yet make it again.
    fn model_error(&self, _purpose: Purpose, _kind: ModelErrorKind) {}

    /// A session has stored a `TurnFinished`, a `JudgeFailed`, a `Verdict` or a `GoalFinished`. This is called before
    /// anyone who awaits that turn or goal gets it.
    fn milestone(&self, _session: &SessionId, _event: &EventKind) {}
}

impl fmt::Debug for dyn Monitor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Monitor")
    }
}

/// How long one answered model call took. Times count from when the call was asked for, so they include its retries and
/// its wait for `model.max_concurrency`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CallTiming<'a> {
    /// The session that the call was made for.
    pub session: &'a SessionId,
    /// Why the call was made.
    pub purpose: Purpose,
    /// The time until the reply's first piece of text, reasoning or tool call came.
    pub first_token: Duration,
    /// The mean time between the reply's later tokens. It is `None` for a reply of one token.
    pub between_tokens: Option<Duration>,
    /// The time until the reply was complete.
    pub total: Duration,
    /// What the reply used.
    pub usage: Usage,
}
