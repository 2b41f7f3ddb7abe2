//! The storage trait for the list of calls that wait for approval.
//!
//! Any runtime can read this list and answer a call in it, without the session's claim. The first answer stands.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::Pending;
use crate::base::id::SessionId;
use crate::journal::Answer;

/// A call that waits for approval.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct WaitingCall {
    /// The id by which the call is allowed or denied.
    pub id: String,
    /// The session's profile.
    pub profile: String,
    /// The session that makes the call. For a sub-agent's call, this is the session that the host opened.
    pub session: SessionId,
    /// The session's title.
    pub title: String,
    /// The path of the session's workspace.
    pub workspace: String,
    /// The tool's name, or `check` for a goal's check.
    pub tool: String,
    /// The arguments, as JSON.
    pub arguments: String,
    /// Why the command would run with no sandbox. It is null for any other call.
    pub unsandboxed: Option<String>,
    /// When the call began to wait.
    #[schemars(with = "String")]
    pub asked_at: Timestamp,
    /// When the call is refused, unless it has been answered.
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
}

pub(crate) trait WaitingCalls: Send + Sync {
    /// Lists a call as one that this runtime attends to, and keeps any answer that it has. The title and the workspace
    /// are not stored, but read from the session. A call that is not durable stops waiting when this runtime stops.
    fn list_call(&self, call: WaitingCall, is_durable: bool) -> Pending<()>;

    fn unlist_call(&self, id: &str) -> Pending<()>;

    /// The unanswered calls of one profile or of all, oldest first.
    fn waiting_calls(&self, profile: Option<&str>, now: Timestamp) -> Pending<Vec<WaitingCall>>;

    /// Answers one of a profile's calls, and returns whether it was still waiting.
    fn answer_call(&self, profile: &str, id: &str, answer: Answer, now: Timestamp) -> Pending<bool>;

    /// Stores the answer that the attending runtime has, unless another came first. Returns the one that stands.
    fn propose_answer(&self, id: &str, answer: Answer) -> Pending<Option<Answer>>;

    fn answer_of(&self, id: &str) -> Pending<Option<Answer>>;

    /// The id of each call that this runtime attends to, with its answer if it has one.
    fn attended_calls(&self) -> Pending<Vec<(String, Option<Answer>)>>;
}
