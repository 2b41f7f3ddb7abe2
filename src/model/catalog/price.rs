//! Computes the cost of a call from its tokens.

use super::Entry;
use crate::config::PriceSettings;
use crate::transcript::Usage;

/// One model's prices: those that the user set, and those in the catalogue.
#[derive(Clone, Copy, Debug)]
pub(in crate::model) struct Prices {
    set: PriceSettings,
    listed: Entry,
}

impl Prices {
    pub(in crate::model) fn new(set: PriceSettings, listed: Entry) -> Self {
        Self { set, listed }
    }

    /// Whether the user set a price, but the input or output price is still unknown.
    pub(in crate::model) fn is_incomplete(&self) -> bool {
        let known = self.set.or(self.listed.prices);
        self.set != PriceSettings::default() && (known.input.is_none() || known.output.is_none())
    }

    /// The cost of one call, in millionths of a dollar. The user's prices come first, then the charge that the server
    /// stated, and then the catalogue.
    pub(in crate::model) fn cost(&self, usage: &Usage) -> Option<u64> {
        let stated = usage.cost_micro_usd;
        if stated.is_some() && self.set == PriceSettings::default() {
            stated
        } else {
            self.work_out(usage).or(stated)
        }
    }

    fn work_out(&self, usage: &Usage) -> Option<u64> {
        let long = self.listed.long_prompt.filter(|(from, _)| usage.input_tokens > *from);
        let mut listed = long.map_or(self.listed.prices, |(_, prices)| prices.or(self.listed.prices));
        if self.set.input.is_some() {
            // The catalogue's cache prices go with its own input price, and not with the user's.
            (listed.cached_input, listed.cache_write) = (None, None);
        }
        let prices = self.set.or(listed);
        let (input, output) = prices.input.zip(prices.output)?;
        let read = usage.cached_tokens.min(usage.input_tokens);
        let written = usage.cache_write_tokens.min(usage.input_tokens - read);
        let charges = [
            (usage.input_tokens - read - written, input),
            (read, prices.cached_input.unwrap_or(input)),
            (written, prices.cache_write.unwrap_or(input)),
            (usage.output_tokens, output),
        ];
        // A price in dollars for a million tokens is also the price of one token in millionths of a dollar.
        Some(charges.into_iter().map(|(tokens, price)| tokens as f64 * price).sum::<f64>().round() as u64)
    }
}
