//! What a run of a goal may spend.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::transcript::Usage;

/// What one run of a goal may spend.
///
/// A limit that is not set here comes from the settings for a new goal, and from the previous run for a resumed goal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Budget(pub(crate) Allowance);

/// The fields of a [`Budget`]. They are a type of their own so that they can be serialised without the public type
/// promising that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Allowance {
    turns: Option<u32>,
    tokens: Option<u64>,
    time: Option<Duration>,
    /// In millionths of a US dollar.
    #[serde(default)]
    cost: Option<u64>,
}

impl Budget {
    /// Makes a budget that sets no limit of its own.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits the number of turns.
    pub fn turns(self, turns: u32) -> Self {
        Self(Allowance { turns: Some(turns), ..self.0 })
    }

    /// Limits the sum of input and output tokens, including the judge's.
    pub fn tokens(self, tokens: u64) -> Self {
        Self(Allowance { tokens: Some(tokens), ..self.0 })
    }

    /// Limits the cost in US dollars of the agent, the judge and sub-agents. It needs the price of each of their models.
    pub fn cost(self, dollars: f64) -> Self {
        Self(Allowance { cost: Some(Usage::micro_usd(dollars).unwrap_or(0)), ..self.0 })
    }

    pub(crate) fn limits_cost(&self) -> bool {
        self.0.cost.is_some()
    }

    /// Limits the elapsed time, including the time that the goal spends waiting.
    pub fn time(self, time: Duration) -> Self {
        Self(Allowance { time: Some(time), ..self.0 })
    }

    pub(crate) fn validate(&self) -> Result<(), String> {
        if self.0.turns == Some(0) || self.0.tokens == Some(0) || self.0.time == Some(Duration::ZERO) {
            return Err("a budget of zero allows no work; give at least one turn, token and second".into());
        } else if self.0.cost == Some(0) {
            return Err("the cost budget allows no work; give an amount of dollars above zero".into());
        }
        Ok(())
    }

    /// Takes each limit that this budget does not set from `fallback`.
    pub(crate) fn or(self, fallback: Limits) -> Limits {
        Limits {
            turns: self.0.turns.unwrap_or(fallback.turns),
            tokens: self.0.tokens.or(fallback.tokens),
            time: self.0.time.or(fallback.time),
            cost: self.0.cost.or(fallback.cost),
        }
    }
}

/// A [`Budget`] with its defaults filled in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub(crate) turns: u32,
    pub(crate) tokens: Option<u64>,
    pub(crate) time: Option<Duration>,
    /// In millionths of a US dollar.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cost: Option<u64>,
}

impl Limits {
    pub(crate) fn of_turns(turns: u32) -> Self {
        Self { turns, tokens: None, time: None, cost: None }
    }

    pub(crate) fn left_after(&self, usage: Usage) -> Funds {
        // A call of unknown price could have cost anything.
        let cost = if usage.is_unpriced() { u64::MAX } else { usage.cost_micro_usd.unwrap_or(0) };
        Funds {
            tokens: self.tokens.map(|limit| limit.saturating_sub(usage.total())),
            cost: self.cost.map(|limit| limit.saturating_sub(cost)),
        }
    }
}

/// The tokens and the money that are left to spend. `None` means no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Funds {
    pub(crate) tokens: Option<u64>,
    pub(crate) cost: Option<u64>,
}

impl Funds {
    /// The one test of a budget, for turns, the judge and sub-agents.
    pub(crate) fn are_used_up_by(self, usage: Usage) -> bool {
        let left = Limits { tokens: self.tokens, cost: self.cost, ..Limits::of_turns(0) }.left_after(usage);
        left.tokens == Some(0) || left.cost == Some(0)
    }
}
