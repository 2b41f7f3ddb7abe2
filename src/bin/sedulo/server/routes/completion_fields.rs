//! Decides about the fields of a chat completion request that sedulo does not act on. A client that asks for an answer
//! of a certain form must not get another in silence, so a field is refused unless it is known to be harmless.

use serde_json::{Map, Value, json};

use crate::common::output::brief;
use crate::server::problem::{Answer, Problem};

/// Most clients always send these. The profile's own settings and tools apply in their place.
const UNUSED: [&str; 5] = ["temperature", "top_p", "max_tokens", "max_completion_tokens", "tools"];

/// These concern a provider's records, caches and speed, and not what the answer says.
const HARMLESS: [&str; 8] = [
    "metadata",
    "store",
    "service_tier",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "prediction",
    "parallel_tool_calls",
];

/// Returns the names of the fields that are accepted but not used. It fails if a field cannot be honoured.
pub fn unused(fields: &Map<String, Value>) -> Answer<Vec<&'static str>> {
    let is_accepted = |name: &str| UNUSED.contains(&name) || HARMLESS.contains(&name);
    match fields.iter().find(|(name, value)| !is_accepted(name) && !asks_for_nothing(name, value)) {
        Some((name, _)) => {
            Err(Problem::invalid(format!("sedulo cannot honour `{}`; {}", brief(name, 64), remedy(name))))
        }
        None => {
            let is_given = |name: &&str| fields.get(*name).is_some_and(|value| !value.is_null());
            Ok(UNUSED.into_iter().filter(is_given).collect())
        }
    }
}

/// Whether the value means the same as leaving the field out.
fn asks_for_nothing(name: &str, value: &Value) -> bool {
    value.is_null()
        || match name {
            "tool_choice" | "function_call" => value == "auto",
            "frequency_penalty" | "presence_penalty" | "top_logprobs" => value.as_f64() == Some(0.0),
            "logprobs" => value == false,
            "stop" | "functions" => value == "" || *value == json!([]),
            "logit_bias" => *value == json!({}),
            "response_format" => *value == json!({"type": "text"}),
            "modalities" => *value == json!(["text"]),
            "verbosity" => value == "medium",
            _ => false,
        }
}

fn remedy(name: &str) -> &'static str {
    match name {
        "tool_choice" | "function_call" | "functions" => {
            "the agent chooses among its own tools and calls none of the client's, so leave it out"
        }
        "reasoning_effort" => "leave it out, and set the profile's `model.effort`",
        "response_format" | "modalities" | "audio" => "the agent answers in free text, so leave it out",
        _ => "leave it out. The profile's `model.extra_body` can pass such a field to the model",
    }
}
