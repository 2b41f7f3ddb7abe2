//! The purposes for which a model is called.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Why a model is being called. Over HTTP this is the `x-sedulo-purpose` header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Purpose {
    /// A session's own turn.
    Main,
    /// Judging a goal.
    Judge,
    /// A background review, which learns from a session.
    Review,
    /// The curator. Its requests belong to no session, and give `curator` in place of a session id.
    Curator,
    /// Summarising a conversation so that it fits the context window.
    Compression,
    /// A session of a trial. Its requests go to the main model.
    Trial,
}

impl Purpose {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Main => "main",
            Self::Judge => "judge",
            Self::Review => "review",
            Self::Curator => "curator",
            Self::Compression => "compression",
            Self::Trial => "trial",
        }
    }

    /// Whether the call is background work. Nobody is waiting for such a call, so other calls go first.
    pub(crate) fn is_background(self) -> bool {
        !matches!(self, Self::Main | Self::Judge | Self::Compression)
    }
}
