//! The texts in a system prompt that people go on editing after the session has opened.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// One of the texts. They are declared in the order in which the system prompt has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StandingText {
    /// The entries of `USER.md`.
    User,
    /// The entries of `MEMORY.md`.
    Memory,
    /// The entries of the project's `PROJECT.md`.
    ProjectMemory,
    /// The profile's `AGENT.md`.
    Instructions,
    /// The workspace's `AGENTS.md`.
    Project,
}

/// What some or all of the texts say. The text of a missing file is empty.
pub(crate) type StandingTexts = BTreeMap<StandingText, String>;

/// The texts that have changed since the model last saw them, and the message that says so.
#[derive(Debug)]
pub(crate) struct StandingUpdate {
    pub(crate) texts: StandingTexts,
    pub(crate) message: String,
}
