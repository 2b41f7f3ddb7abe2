//! The errors that the library returns.

use super::id::{GoalId, SessionId};
use super::model_error::ModelError;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error from the library. Each message names the cause and the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings are broken or incomplete.
    #[error("{0}")]
    Settings(String),
    /// An argument was refused, and nothing changed.
    #[error("{0}")]
    InvalidInput(String),
    /// The profile has no session with this id.
    #[error("this profile has no session `{0}`; `sedulo sessions list` shows the ones it has")]
    SessionNotFound(SessionId),
    /// The profile has no such skill or change.
    #[error("{0}")]
    NotFound(String),
    /// The request would overwrite something that has changed in the meantime, so nothing was changed.
    #[error("{0}")]
    Conflict(String),
    /// Another runtime has the session loaded.
    #[error(
        "session {0} is in use by another process; wait for that one to finish, stop it, or if it is a server use its API"
    )]
    SessionInUse(SessionId),
    /// The session has no goal to act on.
    #[error("the session has no goal; start one first")]
    NoGoal,
    /// The session has an active or paused goal, which only a call that names it may replace.
    #[error("the session already has goal {0}, which is unfinished; resume, clear or replace it")]
    GoalExists(GoalId),
    /// The goal that was awaited was cleared or replaced.
    #[error("the goal was cleared before it ended")]
    GoalCleared,
    /// The session was closed while a message still waited for its turn.
    #[error(
        "the session was closed before the message had its turn; the message is stored, and runs before the next one that is sent"
    )]
    Closed,
    /// Too much work is already waiting. The request may succeed later.
    #[error("{0}")]
    Busy(String),
    /// The model could not be used.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// A structured answer was asked for, and the model gave none that can be used.
    #[error("{0}")]
    InvalidAnswer(String),
    /// Code that the turn ran, such as the host's [`Model`](crate::Model), panicked with this message.
    #[error(
        "the turn was interrupted by a panic: {0}; the session reloads, and takes the next message as usual"
    )]
    Panicked(String),
    /// The storage could not be read or written. Everything that it confirmed earlier is intact.
    #[error("{0}")]
    Storage(String),
    /// The session's actor panicked during this request.
    #[error("the session crashed and reloads from its journal; read its history before trying again")]
    Crashed,
    /// The runtime has shut down.
    #[error("the runtime has shut down; build a new one and resume the session")]
    ShutDown,
    /// Work was still running at the shutdown deadline, and was abandoned.
    #[error("the runtime did not stop within its deadline; a tool may be blocking its thread")]
    ShutdownTimedOut,
    /// The operating system refused something that the runtime needs.
    #[error("{0}")]
    System(String),
}

impl Error {
    pub(crate) fn no_thread(cause: std::io::Error) -> Self {
        Self::System(format!("cannot start a thread: {cause}; raise the limits on threads and open files"))
    }
}
