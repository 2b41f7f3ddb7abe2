//! Reads the usage that servers report in OpenAI's two formats, which give the same counts different names.

use serde::Deserialize;
use serde_json::Value;

use crate::transcript::Usage;

#[derive(Deserialize)]
pub(in crate::model::wire) struct ReportedUsage {
    prompt_tokens: Option<u64>,
    input_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    output_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<Details>,
    input_tokens_details: Option<Details>,
    completion_tokens_details: Option<Details>,
    output_tokens_details: Option<Details>,
    /// DeepSeek's name for the cached tokens.
    prompt_cache_hit_tokens: Option<u64>,
    /// OpenRouter's charge in dollars. Other servers put an object here.
    cost: Option<Value>,
    /// With the user's own key at OpenRouter, `cost` is only its fee, and the provider's charge is in the details.
    is_byok: Option<bool>,
    cost_details: Option<Value>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Details {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
}

impl ReportedUsage {
    /// Updates `usage`. The counts are running totals, so each replaces the earlier one.
    pub(in crate::model::wire) fn update(&self, usage: &mut Usage) {
        let input = self.prompt_tokens_details.or(self.input_tokens_details).unwrap_or_default();
        usage.input_tokens = self.prompt_tokens.or(self.input_tokens).unwrap_or(usage.input_tokens);
        usage.cached_tokens =
            input.cached_tokens.or(self.prompt_cache_hit_tokens).unwrap_or(usage.cached_tokens);
        usage.cache_write_tokens = input.cache_write_tokens.unwrap_or(usage.cache_write_tokens);
        if let Some(output) = self.completion_tokens.or(self.output_tokens) {
            // xAI counts reasoning beside the output and not within it, which shows in the total.
            let details = self.completion_tokens_details.or(self.output_tokens_details).unwrap_or_default();
            let with_reasoning = output.saturating_add(details.reasoning_tokens.unwrap_or(0));
            let is_beside = self.total_tokens >= Some(usage.input_tokens.saturating_add(with_reasoning));
            usage.output_tokens = if is_beside { with_reasoning } else { output };
        }
        if let Some(cost) = self.cost.as_ref().and_then(Value::as_f64) {
            let details = self.cost_details.as_ref().filter(|_| self.is_byok == Some(true));
            let upstream = details.and_then(|details| details["upstream_inference_cost"].as_f64());
            usage.cost_micro_usd = Usage::micro_usd(cost + upstream.unwrap_or(0.0));
        }
    }
}
