//! The events that subscribers receive. The command line prints these types as JSON.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::base::id::{Cursor, GoalId, SessionId};
use crate::base::metadata::Metadata;
use crate::goal::{AuditFinding, CheckResult, GoalOutcome, JudgeFailure, Score, Todo, Verdict, WaitCause};
use crate::learning::reviews::Review;
use crate::transcript::{Author, Image, ToolCall, ToolResult, Turn, Usage, seconds};

/// Something that happened in a session.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Event {
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
    /// The session in which it happened.
    pub session: SessionId,
    /// The metadata that the host gave the session.
    #[serde(default, skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    /// The event's cursor, if the event is stored. [`Profile::follow`](crate::Profile::follow) can resume after it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<Cursor>,
}

/// The kinds of [`Event`]. Those that report a change to the session are sent only once it is stored.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// The first event of every subscription.
    #[non_exhaustive]
    SessionStarted {
        /// The session's profile.
        profile: String,
        /// The session's workspace.
        workspace: String,
        /// The name of the main model.
        model: String,
    },
    /// A turn has begun.
    #[non_exhaustive]
    TurnStarted {
        /// The turn's number in the session.
        turn: u32,
        /// Who wrote the message that opened the turn.
        author: Author,
        /// The turn's number in the goal's current run, if the turn counts towards a goal.
        #[serde(skip_serializing_if = "Option::is_none")]
        goal_turn: Option<u32>,
        /// The turn budget of the goal's current run.
        #[serde(skip_serializing_if = "Option::is_none")]
        max_turns: Option<u32>,
    },
    /// The message that opens or steers a turn, or a note from the runtime.
    #[non_exhaustive]
    UserMessage {
        /// The message's text.
        text: String,
        /// Who wrote the message.
        author: Author,
        /// The pictures that came with the message, without their bytes.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
    },
    /// A message is stored, and waits for its turn or steers the running one.
    #[non_exhaustive]
    MessageQueued {
        /// The message's text.
        text: String,
        /// Whether the model gets it at its next call, within the running turn.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        steers: bool,
    },
    /// A piece of the answer, as the model writes it.
    #[non_exhaustive]
    Text {
        /// The text that has just arrived.
        text: String,
    },
    /// A model call has been answered.
    #[non_exhaustive]
    Replied {
        /// The whole text of the reply.
        text: String,
        /// The tools that the reply calls.
        calls: Vec<ToolCall>,
        /// What the model call cost.
        usage: Usage,
    },
    /// A tool call is about to run, or to wait for approval.
    ToolStarted(ToolCall),
    /// A tool or a check of the host's has said how it is getting on. This event is not stored.
    #[non_exhaustive]
    ToolProgress {
        /// The id of the call. It is empty for a check.
        call_id: String,
        /// The name of the tool or the check.
        name: String,
        /// What it said.
        text: String,
    },
    /// A tool call has its result.
    ToolFinished(ToolResult),
    /// A model call failed and will be made again. Discard any text that the failed call had streamed.
    #[non_exhaustive]
    Retrying {
        /// How many attempts have failed.
        attempt: u32,
        /// How long the runtime waits before the next attempt.
        #[serde(rename = "delay_seconds", serialize_with = "seconds")]
        #[schemars(with = "f64")]
        delay: Duration,
        /// What went wrong.
        reason: String,
    },
    /// The model now sees less of the conversation. The journal keeps all of it.
    #[non_exhaustive]
    Compacted {
        /// The estimated size of a request before the compaction, in tokens.
        tokens_before: u64,
        /// The estimated size of a request after the compaction, in tokens.
        tokens_after: u64,
        /// Whether messages were summarised. If not, only old tool output was cut.
        summarised: bool,
    },
    /// The conversation could not be compacted, and is unchanged.
    #[non_exhaustive]
    CompactionFailed {
        /// The cause and the remedy.
        reason: String,
    },
    /// A rewind of the workspace's files has ended.
    #[non_exhaustive]
    RewindFinished {
        /// Why it stopped short, if it did.
        error: Option<String>,
        /// What it left as it was.
        warnings: Vec<String>,
        /// How many states the session's rewinds have saved so far. They are numbered from 1.
        saves: u32,
    },
    /// A turn has ended.
    TurnFinished(Turn),
    /// A run of a goal has begun.
    #[non_exhaustive]
    GoalStarted {
        /// The goal's id.
        goal: GoalId,
        /// The goal's text.
        text: String,
        /// The run's turn budget.
        max_turns: u32,
        /// Whether the goal has run before.
        resumed: bool,
    },
    /// A criterion was added to the goal.
    #[non_exhaustive]
    CriterionAdded {
        /// The criterion.
        text: String,
    },
    /// A check has run before the work, for the audit.
    BaselineCheck(CheckResult),
    /// A check has run after a turn.
    Check(CheckResult),
    /// The checks pass, but the audit has found a reason not to believe them.
    Finding(AuditFinding),
    /// The metric of a goal has been measured before a run's first turn.
    #[non_exhaustive]
    BaselineScore {
        /// The score to beat.
        score: f64,
    },
    /// A turn of a goal with a metric has been kept, or is about to be taken back.
    Score(Score),
    /// The agent has changed its plan.
    #[non_exhaustive]
    Plan {
        /// The whole plan.
        todos: Vec<Todo>,
    },
    /// The judge gave no verdict, so the goal goes on.
    #[non_exhaustive]
    JudgeFailed {
        /// The kind of failure.
        cause: JudgeFailure,
        /// The cause and the remedy.
        reason: String,
    },
    /// A turn of the goal has been judged.
    #[non_exhaustive]
    Verdict {
        /// The verdict on the turn.
        verdict: Verdict,
        /// The reason for the verdict.
        reason: String,
        /// What the judge cost.
        usage: Usage,
    },
    /// The goal is waiting, and makes no model call until the wait ends.
    #[non_exhaustive]
    GoalWaiting {
        /// The latest time at which the goal continues.
        #[schemars(with = "String")]
        until: Timestamp,
        /// What the goal is waiting for.
        cause: WaitCause,
        /// The judge's reason for the wait, or the model's error.
        reason: String,
    },
    /// A run of the goal has ended.
    GoalFinished(GoalOutcome),
    /// The goal was cleared or replaced.
    #[non_exhaustive]
    GoalCleared {
        /// The goal's id.
        goal: GoalId,
    },
    /// A background review of the session has ended.
    ReviewFinished(Review),
    /// Something went wrong, but the work continues.
    #[non_exhaustive]
    Warning {
        /// The cause and the remedy.
        message: String,
    },
    /// The session has stopped, because its storage failed or it could not be reloaded.
    #[non_exhaustive]
    Error {
        /// The cause and the remedy.
        message: String,
    },
    /// This subscriber read too slowly, and the oldest events that it had not read were dropped.
    #[non_exhaustive]
    Lagged {
        /// How many events were dropped.
        missed: u64,
    },
}
