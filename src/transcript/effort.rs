//! The setting for how much a model reasons before it answers.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::error::Error;

/// How much a model reasons before it answers. A model that lacks a level gets the nearest one that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Effort {
    /// No reasoning.
    None,
    /// A little reasoning.
    Low,
    /// A moderate amount of reasoning.
    Medium,
    /// A lot of reasoning.
    High,
    /// As much reasoning as the model can do.
    Max,
}

impl Effort {
    /// Returns the name of this level in settings, flags and JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::Max => "max",
        }
    }
}

impl FromStr for Effort {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self, Error> {
        let levels = [Self::None, Self::Low, Self::Medium, Self::High, Self::Max];
        levels.into_iter().find(|level| level.as_str().eq_ignore_ascii_case(word.trim())).ok_or_else(|| {
            Error::InvalidInput(format!("`{word}` is not an effort; use none, low, medium, high or max"))
        })
    }
}
