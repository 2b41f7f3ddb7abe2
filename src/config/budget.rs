//! The settings that limit what a profile spends in a day.

use serde::{Deserialize, Serialize};

use crate::transcript::Usage;

section!(#[derive(Copy)] BudgetSettings {
    /// How many tokens each profile may use in a [day](models.md#a-daily-budget), for all purposes together. Unless set,
    /// there is no limit.
    daily_tokens: Option<u64> = None,
    /// How many US dollars each profile may spend in a [day](models.md#a-daily-budget). Unless set, there is no limit.
    #[serde(deserialize_with = "dollars")]
    daily_usd: Option<f64> = None,
});

fn dollars<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    match Option::<f64>::deserialize(deserializer)? {
        Some(amount) if Usage::micro_usd(amount).is_none() => {
            Err(serde::de::Error::custom("expected an amount of dollars that is not negative"))
        }
        amount => Ok(amount),
    }
}
