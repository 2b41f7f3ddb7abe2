//! Tells the user what to do about a model call that has failed.

use std::time::Duration;

use super::provider::Server;
use super::wire::Fault;
use crate::base::model_error::ModelErrorKind;
use crate::config::{Format, ModelSettings};

/// The advice that ends the error's message, or `None` if it would only repeat what the server said.
pub(super) fn for_fault(
    fault: &Fault,
    format: Format,
    server: &Server,
    settings: &ModelSettings,
) -> Option<String> {
    let detail = fault.detail.to_lowercase();
    let says_to_retry = detail.contains("try again") || detail.contains("retry");
    let advice = match (fault.kind, &server.key_variable) {
        (ModelErrorKind::Unauthorized, Some(variable)) => &format!("check the key in {variable}"),
        (ModelErrorKind::Unauthorized, None) if !settings.headers.is_empty() => {
            "check the key in `model.headers`, or name its variable in `model.api_key_env`"
        }
        (ModelErrorKind::Unauthorized, None) => {
            "no key was sent; name its variable in `model.api_key_env` beside this server's address, or in \
             SEDULO_MODEL__API_KEY_ENV"
        }
        (ModelErrorKind::QuotaExceeded, _) => {
            "the quota is spent, so trying again will not help: add credit, raise the limit or wait for it to renew"
        }
        (ModelErrorKind::ContextOverflow, _) => "start a new session, or use a model with a larger window",
        (ModelErrorKind::RateLimited, _) if let Some(wait) = fault.retry_after => {
            &format!("the limit resets in {}", in_words(wait))
        }
        (ModelErrorKind::RateLimited, _) if says_to_retry => "if this goes on, lower `model.max_concurrency`",
        (ModelErrorKind::RateLimited, _) => "try again later, or lower `model.max_concurrency`",
        (ModelErrorKind::Unreachable, _) => {
            "check that the server is running and that `model.base_url` is right"
        }
        (ModelErrorKind::TimedOut, _) => "raise that timeout if the model is slow",
        (ModelErrorKind::TooLarge, _) => "ask for less at once, or set `model.max_output_tokens`",
        (ModelErrorKind::Rejected, _) if format == Format::Chat && fault.detail.contains("/responses") => {
            "set `model.api` to `responses`"
        }
        (ModelErrorKind::Rejected, _) if fault.detail.contains("reasoning") => {
            "if it objects to reasoning being sent back, or to its absence, set `model.reasoning_replay`"
        }
        (ModelErrorKind::Rejected | ModelErrorKind::Malformed, _) => {
            "unless it objects to what was said, check `model.provider`, `model.base_url` and `model.name`"
        }
        _ if let Some(wait) = fault.retry_after => {
            &format!("the server asks for a wait of {}", in_words(wait))
        }
        _ if says_to_retry => return None,
        _ => "try again later",
    };
    Some(advice.to_owned())
}

/// Writes a wait as in "2 hours 30 minutes", rounded up to a whole second.
fn in_words(wait: Duration) -> String {
    let mut seconds = wait.as_secs() + u64::from(wait.subsec_nanos() > 0);
    let mut parts = Vec::new();
    for (unit, unit_seconds) in [("day", 24 * 3600), ("hour", 3600), ("minute", 60), ("second", 1)] {
        match seconds / unit_seconds {
            0 => {}
            1 => parts.push(format!("1 {unit}")),
            count => parts.push(format!("{count} {unit}s")),
        }
        seconds %= unit_seconds;
    }
    parts.join(" ")
}
