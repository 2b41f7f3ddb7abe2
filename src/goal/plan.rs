//! The steps that the agent has planned.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One step of the agent's plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "the fields' descriptions would be sent to the model in every request")]
#[non_exhaustive]
pub struct Todo {
    #[serde(default)]
    pub id: String,
    pub content: String,
    pub status: TodoStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "a description would be sent to the model in every request")]
pub enum TodoStatus {
    Pending,
    #[serde(alias = "in-progress", alias = "in progress")]
    InProgress,
    #[serde(alias = "done")]
    Completed,
    #[serde(alias = "canceled")]
    Cancelled,
}

/// The arguments of the tool `todo`.
#[derive(Default, Deserialize, JsonSchema)]
pub(crate) struct Plan {
    pub(crate) todos: Vec<Todo>,
}

impl Todo {
    /// Whether the step is still to be done, or is under way.
    pub fn is_open(&self) -> bool {
        matches!(self.status, TodoStatus::Pending | TodoStatus::InProgress)
    }
}
