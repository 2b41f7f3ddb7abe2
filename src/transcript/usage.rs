//! What model calls cost, in tokens and in money.

use std::ops::{AddAssign, Not};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const MICRO_USD_PER_USD: f64 = 1e6;

/// The tokens and the money spent on model calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// All prompt tokens, including those that were read from or written to the provider's cache.
    pub input_tokens: u64,
    /// The prompt tokens that the provider read from its cache.
    pub cached_tokens: u64,
    /// The prompt tokens that the provider wrote to its cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write_tokens: u64,
    /// The tokens that the model generated, including its reasoning.
    pub output_tokens: u64,
    /// Whether any part is an estimate, made because the server gave no count or a call was cut off.
    #[serde(skip_serializing_if = "Not::not")]
    pub estimated: bool,
    /// The cost, in millionths of a US dollar. In JSON it is `cost_usd`, in dollars. It is absent unless the price of
    /// every call is known.
    #[serde(
        rename = "cost_usd",
        skip_serializing_if = "Option::is_none",
        serialize_with = "write_dollars",
        deserialize_with = "read_dollars"
    )]
    #[schemars(
        with = "Option<f64>",
        description = "The cost in US dollars, if the price of every call is known."
    )]
    pub cost_micro_usd: Option<u64>,
}

impl Usage {
    /// Returns the input tokens plus the output tokens. A token budget counts this sum.
    pub fn total(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// Returns the cost in US dollars, or `None` if the price of any call is unknown.
    pub fn cost_usd(&self) -> Option<f64> {
        self.cost_micro_usd.map(|micro| micro as f64 / MICRO_USD_PER_USD)
    }

    /// Converts dollars to millionths of a dollar. It returns `None` for an amount that is negative or not finite.
    pub(crate) fn micro_usd(dollars: f64) -> Option<u64> {
        (dollars.is_finite() && dollars >= 0.0).then(|| (dollars * MICRO_USD_PER_USD).round() as u64)
    }

    /// Whether this usage includes tokens whose price is unknown.
    pub(crate) fn is_unpriced(&self) -> bool {
        self.cost_micro_usd.is_none() && self.total() > 0
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        // If either price is unknown, so is the total. A partial sum would be mistaken for the whole cost.
        self.cost_micro_usd = match self.is_unpriced() || other.is_unpriced() {
            true => None,
            false => {
                [self.cost_micro_usd, other.cost_micro_usd].into_iter().flatten().reduce(u64::saturating_add)
            }
        };
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.estimated = self.estimated || other.estimated;
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

fn write_dollars<S: Serializer>(micro: &Option<u64>, serializer: S) -> Result<S::Ok, S::Error> {
    micro.map(|micro| micro as f64 / MICRO_USD_PER_USD).serialize(serializer)
}

fn read_dollars<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    Ok(Option::<f64>::deserialize(deserializer)?.and_then(Usage::micro_usd))
}
