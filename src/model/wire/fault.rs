//! Classifies what a server sent instead of an answer.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::{overflow, pattern, reset_time};
use crate::base::model_error::ModelErrorKind;
use crate::base::text::one_line;

const MAX_DETAIL_CHARACTERS: usize = 500;
/// The longest wait that a server can ask for. A monthly limit resets within this time, and a goal waits no longer.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(31 * 24 * 3600);

/// A failed request, before the server's address and the advice for the user are added.
#[derive(Debug, PartialEq)]
pub(in crate::model) struct Fault {
    pub(in crate::model) kind: ModelErrorKind,
    pub(in crate::model) detail: String,
    pub(in crate::model) retry_after: Option<Duration>,
    /// The context window, when an overflow error gives it.
    pub(in crate::model) window: Option<u32>,
    /// The HTTP status of an error response. It is `None` if the fault came within a successful response.
    pub(super) status: Option<u16>,
    /// The error's type, code, parameter and message, in lower case. Empty if the server said nothing.
    pub(super) said: String,
}

impl Fault {
    pub(in crate::model) fn new(kind: ModelErrorKind, detail: impl Into<String>) -> Self {
        Self {
            kind,
            detail: detail.into(),
            retry_after: None,
            window: None,
            status: None,
            said: String::new(),
        }
    }

    pub(super) fn malformed(cause: &str, raw: &[u8]) -> Self {
        let detail = format!("the response cannot be read ({}): {}", one_line(cause, 200), excerpt(raw));
        Self::new(ModelErrorKind::Malformed, detail)
    }

    pub(super) fn too_large(what: &str, limit: usize) -> Self {
        Self::new(ModelErrorKind::TooLarge, format!("{what} is larger than the limit of {} MiB", limit >> 20))
    }

    pub(super) fn too_many(what: &str, limit: usize) -> Self {
        Self::new(ModelErrorKind::TooLarge, format!("the response has more than {limit} {what}"))
    }

    pub(in crate::model) fn from_response(status: u16, headers: &HeaderMap, body: &[u8]) -> Self {
        Self::classify(Some(status), headers, body)
    }

    /// Classifies an error object that came within a successful response.
    pub(super) fn from_stream(payload: &[u8]) -> Self {
        Self::classify(None, &HeaderMap::new(), payload)
    }

    fn classify(status: Option<u16>, headers: &HeaderMap, body: &[u8]) -> Self {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let (error, mut message, mut said) = describe(&json, body);
        // OpenRouter's own message is only "Provider returned error".
        let raw = error["metadata"]["raw"].as_str().map(str::as_bytes);
        let inner: Value = raw.and_then(|raw| serde_json::from_slice(raw).ok()).unwrap_or_default();
        let (cause, cause_message, cause_said) = describe(&inner, raw.unwrap_or_default());
        if raw.is_some() {
            let provider =
                one_line(error["metadata"]["provider_name"].as_str().unwrap_or("the provider"), 60);
            (message, said) =
                (format!("{message} ({provider}: {cause_message})"), format!("{said} {cause_said}"));
        }

        let inner_code = error["code"].as_u64().or_else(|| error["code"].as_str()?.parse().ok());
        let code = status.map(u64::from).or(inner_code.filter(|code| (400..600).contains(code)));
        let limited = code == Some(429)
            || pattern!(
                r"rate[ _]?limit|resource_exhausted|throttl|usage_limit|too many requests|tokens, please wait"
            )
            .is_match(&said);
        let retry_after = reset_time::stated(headers, &[error, cause, &json], &said, limited);
        let kind = kind_of(code, &said, limited, retry_after.is_some());
        let message = message.trim_end_matches('.');
        let detail = match status {
            Some(status) if message.is_empty() => format!("HTTP {status}"),
            Some(status) => format!("HTTP {status}: {message}"),
            None => format!("the server reported: {message}"),
        };
        let window =
            (kind == ModelErrorKind::ContextOverflow).then(|| overflow::limit_in(error, &said)).flatten();
        Self {
            kind,
            detail,
            retry_after: retry_after.map(|wait| wait.min(LONGEST_RETRY_AFTER)),
            window,
            status,
            said,
        }
    }
}

/// Finds the error object in a body. Returns the object, its message, and its labels and message together in lower
/// case.
fn describe<'a>(json: &'a Value, body: &[u8]) -> (&'a Value, String, String) {
    let outer = json.get(0).unwrap_or(json);
    let error = outer.get("error").filter(|error| !error.is_null()).unwrap_or(outer);
    let message = error.as_str().or(error["message"].as_str()).or(error["detail"].as_str());
    let message = message.map_or_else(|| excerpt(body), |message| one_line(message, MAX_DETAIL_CHARACTERS));
    let labels =
        [&error["type"], &error["code"], &error["status"], &error["param"], &error["details"]["error_code"]];
    let labels = labels.into_iter().filter_map(Value::as_str).map(|label| one_line(label, 100) + "; ");
    let said = (labels.collect::<String>() + &message).to_lowercase();
    (error, message, said)
}

/// `limited` says that the error looks like a rate limit, and `says_when` that it gives a time to try again.
fn kind_of(code: Option<u64>, said: &str, limited: bool, says_when: bool) -> ModelErrorKind {
    let is_spent = pattern!(
        r"insufficient[ _](quota|balance|credits?|funds)|credit[ _]balance|organization_usage_limit|spend(ing)?[ _]limit|billing_hard_limit|specified (\w+ )?api usage limits"
    );
    match code {
        _ if is_spent.is_match(said) => ModelErrorKind::QuotaExceeded,
        Some(402) => ModelErrorKind::QuotaExceeded,
        _ if overflow::exceeds_an_allowance_alone(said) => ModelErrorKind::ContextOverflow,
        // A short rate limit may also be called a quota, but then the error says when to try again.
        _ if limited && said.contains("quota") && !says_when && !said.contains("minute") => {
            ModelErrorKind::QuotaExceeded
        }
        _ if limited => ModelErrorKind::RateLimited,
        Some(401 | 403) => ModelErrorKind::Unauthorized,
        Some(413) => ModelErrorKind::ContextOverflow,
        _ if overflow::is_reported_in(said) => ModelErrorKind::ContextOverflow,
        _ if pattern!(r"authentication_error|permission_error|api[ _]key").is_match(said) => {
            ModelErrorKind::Unauthorized
        }
        Some(408 | 409 | 425 | 500..) => ModelErrorKind::Unavailable,
        Some(_) => ModelErrorKind::Rejected,
        None if pattern!(r"invalid_|not_found|content_policy").is_match(said) => ModelErrorKind::Rejected,
        None => ModelErrorKind::Unavailable,
    }
}

fn excerpt(raw: &[u8]) -> String {
    one_line(
        &String::from_utf8_lossy(&raw[..raw.len().min(8 * MAX_DETAIL_CHARACTERS)]),
        MAX_DETAIL_CHARACTERS,
    )
}
