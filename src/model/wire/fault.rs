//! Classifies what a server sent instead of an answer.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::clock::between;
use crate::config::parse_duration;
use crate::text::one_line;
use crate::transcript::ModelErrorKind;

const MAX_DETAIL_CHARACTERS: usize = 500;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

const OVERFLOW_SIGNS: [&str; 8] = [
    "exceed_context_size",
    "context_length_exceeded",
    "maximum context length",
    "prompt is too long",
    "context window",
    "exceed context limit",
    "exceeds the maximum number of tokens",
    "available context size",
];

/// A failed exchange, before the endpoint adds its address and the remedy.
#[derive(Debug, PartialEq)]
pub(in crate::model) struct Fault {
    pub(in crate::model) kind: ModelErrorKind,
    pub(in crate::model) detail: String,
    pub(in crate::model) retry_after: Option<Duration>,
    /// The context window, when an overflow error gives it.
    pub(in crate::model) window: Option<u32>,
}

impl Fault {
    pub(in crate::model) fn new(kind: ModelErrorKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into(), retry_after: None, window: None }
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
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
        let in_milliseconds =
            header("retry-after-ms").and_then(|text| parse_duration(&format!("{text}ms")).ok());
        let in_seconds = header("retry-after").and_then(|text| {
            let date = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
            parse_duration(text).ok().or_else(|| date().map(|date| between(Timestamp::now(), date)))
        });
        Self::classify(Some(status), in_milliseconds.or(in_seconds), body)
    }

    /// An error object inside a response that began well.
    pub(super) fn from_stream(payload: &[u8]) -> Self {
        Self::classify(None, None, payload)
    }

    fn classify(status: Option<u16>, retry_after: Option<Duration>, body: &[u8]) -> Self {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let outer = json.get(0).unwrap_or(&json);
        let error = outer.get("error").unwrap_or(outer);
        let message = error.as_str().or(error["message"].as_str());
        let message =
            message.map_or_else(|| excerpt(body), |message| one_line(message, MAX_DETAIL_CHARACTERS));
        let label =
            format!("{} {} {} {message}", error["type"], error["code"], error["status"]).to_lowercase();
        let says = |words: &str| label.contains(words);

        let retry_after = retry_after.or_else(|| delay_in_body(error, &label));
        let inner_code = error["code"].as_u64().or_else(|| error["code"].as_str()?.parse().ok());
        let code = status.map(u64::from).or(inner_code.filter(|code| (400..600).contains(code)));
        let limited = code == Some(429) || says("rate_limit") || says("resource_exhausted");
        let kind = match code {
            _ if !limited && OVERFLOW_SIGNS.into_iter().any(says) => ModelErrorKind::ContextOverflow,
            _ if says("insufficient_quota") || says("credit balance") => ModelErrorKind::QuotaExceeded,
            // A short limit may be worded as quota, but then it says when to come back.
            _ if limited && says("quota") && retry_after.is_none() => ModelErrorKind::QuotaExceeded,
            _ if limited => ModelErrorKind::RateLimited,
            Some(401 | 403) => ModelErrorKind::Unauthorized,
            _ if says("authentication_error") || says("permission_error") || says("api key") => {
                ModelErrorKind::Unauthorized
            }
            Some(402) => ModelErrorKind::QuotaExceeded,
            Some(408 | 409 | 425 | 500..) => ModelErrorKind::Unavailable,
            Some(_) => ModelErrorKind::Rejected,
            None if says("invalid_request") || says("not_found") => ModelErrorKind::Rejected,
            None => ModelErrorKind::Unavailable,
        };
        let detail = match status {
            Some(status) => format!("HTTP {status}: {}", message.trim_end_matches('.')),
            None => format!("the server reported: {}", message.trim_end_matches('.')),
        };
        let window = (kind == ModelErrorKind::ContextOverflow).then(|| window_in(error, &label)).flatten();
        Self { kind, detail, retry_after: retry_after.map(|wait| wait.min(LONGEST_RETRY_AFTER)), window }
    }
}

fn excerpt(raw: &[u8]) -> String {
    one_line(
        &String::from_utf8_lossy(&raw[..raw.len().min(8 * MAX_DETAIL_CHARACTERS)]),
        MAX_DETAIL_CHARACTERS,
    )
}

/// The word that follows the first of `leads` found in `text`.
fn word_after<'a>(text: &'a str, leads: &[&str]) -> Option<&'a str> {
    let rest = leads.iter().find_map(|lead| text.split_once(lead))?.1;
    Some(rest.split_whitespace().next()?.trim_end_matches(|c: char| !c.is_alphanumeric()))
}

fn delay_in_body(error: &Value, label: &str) -> Option<Duration> {
    let stated = error["details"]
        .as_array()
        .and_then(|details| details.iter().find_map(|detail| detail["retryDelay"].as_str()));
    // A bare number in a sentence could be minutes or hours.
    let worded = || {
        word_after(label, &["retry in ", "try again in "]).filter(|word| word.ends_with(char::is_alphabetic))
    };
    parse_duration(stated.or_else(worded)?).ok()
}

fn window_in(error: &Value, label: &str) -> Option<u32> {
    let worded = || word_after(label, &["maximum context length is ", " > "])?.replace(',', "").parse().ok();
    error["n_ctx"]
        .as_u64()
        .or_else(worded)
        .and_then(|tokens| u32::try_from(tokens).ok())
        .filter(|tokens| *tokens >= 256)
}
