//! A turn is one message in the user's role and everything that the agent does in response.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Usage;
use crate::base::model_error::ModelError;

/// A turn that has ended.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Turn {
    /// The turn's number in its session, from 1.
    #[serde(rename = "turn")]
    pub number: u32,
    /// The last thing that the model said.
    pub text: String,
    /// The answer as JSON, if the message had a schema and the answer matches it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<serde_json::Value>,
    /// Why the turn ended.
    pub ending: TurnEnding,
    /// The cause, when the ending is [`TurnEnding::Failed`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<ModelError>,
    /// What the turn cost.
    pub usage: Usage,
    /// What the turn cost in US dollars, if the price is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// How many replies the model gave.
    pub model_calls: u32,
    /// How many tool results there were.
    pub tool_calls: u32,
    /// How long the turn waited for the model, including retries.
    #[serde(rename = "model_seconds", serialize_with = "seconds")]
    #[schemars(with = "f64")]
    pub model_time: Duration,
}

/// Serialises a duration as a number of seconds, to the millisecond.
pub(crate) fn seconds<S: serde::Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_millis() as f64 / 1000.0)
}

/// Why a turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TurnEnding {
    /// The model answered without calling a tool.
    Answered,
    /// The model's output limit cut its answer short.
    CutOff,
    /// The turn used all of `agent.max_iterations`.
    IterationLimit,
    /// The goal's or the session's budget of tokens or money ran out.
    TokenBudget,
    /// The model kept making calls that could not be run.
    InvalidCalls,
    /// The model's answer still did not match the message's schema after it was asked to correct it.
    InvalidAnswer,
    /// The model kept making the same calls and getting the same results.
    RepeatedCalls,
    /// The agent called `give_up`.
    GaveUp,
    /// The host cancelled the turn, or its goal was paused, cleared or ran out of time.
    Cancelled,
    /// A crash or a restart interrupted the turn.
    Interrupted,
    /// The model could not be used.
    Failed,
}

/// What a session has cost, and how full its context window is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionUsage {
    /// The cost of all the session's turns, including the judge, summaries and sub-agents.
    pub spent: Usage,
    /// The estimated size of the session's next request, in tokens.
    pub context_tokens: u64,
    /// The size of the model's context window, in tokens.
    pub window_tokens: u64,
}
