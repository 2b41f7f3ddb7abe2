//! Refuses the model calls of a profile that has spent its budget for the day.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::base::model_error::{ModelError, ModelErrorKind};
use crate::config::{BudgetSettings, Loaded};
use crate::events::Meter;
use crate::storage::Storage;
use crate::transcript::Usage;

pub(crate) struct DailyBudgets {
    storage: Arc<dyn Storage>,
    /// The budget of each profile that has no settings of its own.
    usual: BudgetSettings,
    own: HashMap<String, BudgetSettings>,
}

impl DailyBudgets {
    pub(crate) fn new(settings: &Loaded, storage: Arc<dyn Storage>) -> Self {
        let own = settings.profiles.iter().map(|(name, settings)| (name.to_string(), settings.budget));
        Self { storage, usual: settings.base.budget, own: own.collect() }
    }

    /// Fails unless the profile may make another call. The stored usage counts, so all processes share one budget.
    pub(super) async fn admit(&self, profile: &str, meter: &Meter, now: Timestamp) -> Result<(), ModelError> {
        let BudgetSettings { daily_tokens, daily_usd } = *self.own.get(profile).unwrap_or(&self.usual);
        if daily_tokens.is_none() && daily_usd.is_none() {
            return Ok(());
        }
        let mut spent = meter.unstored_today(profile, now);
        let days = self.storage.daily_usage(profile, now).await.map_err(|error| {
            ModelError::new(ModelErrorKind::Unavailable, format!("the daily budget cannot be read: {error}"))
        })?;
        days.iter().filter(|day| day.day <= now).for_each(|day| spent += day.usage);
        let (cause, remedy) = if let Some(most) = daily_tokens.filter(|most| spent.total() >= *most) {
            (
                format!("has used {} of its {most} tokens for today", spent.total()),
                "raise `budget.daily_tokens`",
            )
        } else if daily_usd.is_some() && spent.is_unpriced() {
            (
                "made a call today whose price is unknown, so `budget.daily_usd` cannot be kept".to_owned(),
                "use `budget.daily_tokens` for today, and set `model.price`",
            )
        } else if let Some(most) =
            daily_usd.filter(|most| Some(spent.cost_micro_usd.unwrap_or(0)) >= Usage::micro_usd(*most))
        {
            let cost = spent.cost_usd().unwrap_or_default();
            (format!("has spent ${cost:.4} of its ${most} for today"), "raise `budget.daily_usd`")
        } else {
            return Ok(());
        };
        let message = format!("the profile `{profile}` {cause}; wait until midnight UTC, or {remedy}");
        Err(ModelError::new(ModelErrorKind::OverBudget, message))
    }
}
