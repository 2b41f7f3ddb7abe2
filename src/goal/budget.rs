//! What a run of a goal may spend.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::transcript::Usage;

/// What one run of a goal, or a whole session, may spend.
///
/// A limit that is not set here comes from the settings for a new goal, and from the previous run for a resumed goal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "WrittenBudget", into = "WrittenBudget")]
#[must_use]
pub struct Budget(pub(crate) Allowance);

/// What one run of a goal may spend.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename = "Budget")]
pub(super) struct WrittenBudget {
    #[serde(skip_serializing_if = "Option::is_none")]
    max_turns: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_seconds: Option<f64>,
    /// In US dollars.
    #[serde(skip_serializing_if = "Option::is_none")]
    max_cost: Option<f64>,
}

impl From<Budget> for WrittenBudget {
    fn from(Budget(Allowance { turns, tokens, time, cost }): Budget) -> Self {
        Self {
            max_turns: turns,
            max_tokens: tokens,
            max_seconds: time.map(|time| time.as_secs_f64()),
            max_cost: Usage { cost_micro_usd: cost, ..Usage::default() }.cost_usd(),
        }
    }
}

impl From<WrittenBudget> for Budget {
    /// A negative limit becomes zero, which is refused when the budget is used.
    fn from(WrittenBudget { max_turns, max_tokens, max_seconds, max_cost }: WrittenBudget) -> Self {
        let time = |seconds: f64| Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX);
        let cost = max_cost.map(|dollars| Usage::micro_usd(dollars).unwrap_or(0));
        Self(Allowance { turns: max_turns, tokens: max_tokens, time: max_seconds.map(time), cost })
    }
}

/// The fields of a [`Budget`], in their exact units.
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

    pub(crate) fn is_unset(&self) -> bool {
        *self == Self::default()
    }

    /// Fails unless this can be the budget of a whole session.
    pub(crate) fn validate_for_session(&self) -> Result<(), String> {
        if self.0.turns.is_some() || self.0.time.is_some() {
            return Err(
                "a session's budget limits only tokens and cost; limit turns and time in a goal's".into()
            );
        }
        self.validate()
    }

    /// Returns the tokens and the money that this budget allows.
    pub(crate) fn funds(&self) -> Funds {
        Funds { tokens: self.0.tokens, cost: self.0.cost }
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
        let left = self.after(usage);
        left.tokens == Some(0) || left.cost == Some(0)
    }

    pub(crate) fn after(self, usage: Usage) -> Self {
        Limits { tokens: self.tokens, cost: self.cost, ..Limits::of_turns(0) }.left_after(usage)
    }

    /// Returns what may be spent while keeping to both.
    pub(crate) fn within(self, other: Self) -> Self {
        let lower = |one: Option<u64>, other: Option<u64>| one.into_iter().chain(other).min();
        Self { tokens: lower(self.tokens, other.tokens), cost: lower(self.cost, other.cost) }
    }
}
