//! Reads how long a server asks the client to wait, from whichever part of an error response says so.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::pattern;
use crate::base::clock::between;
use crate::config::parse_duration;

/// A number above this is a Unix time in seconds, and not a wait. As a time, it falls in the year 2001.
const FIRST_UNIX_SECOND: f64 = 1e9;
/// A number above this is a Unix time in milliseconds.
const FIRST_UNIX_MILLISECOND: f64 = 1e12;

/// Finds the wait that an error response states. `objects` are the parts of the body that may have a field for it, and
/// `said` is the error's message in lower case.
///
/// Servers describe their limits in headers of every response, so those count only if the request was `limited`.
pub(super) fn stated(headers: &HeaderMap, objects: &[&Value], said: &str, limited: bool) -> Option<Duration> {
    let mut all: Vec<(String, String)> = Vec::new();
    all.extend(
        headers.iter().filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned()))),
    );
    // OpenRouter puts the provider's headers in the body.
    for (name, value) in
        objects.iter().filter_map(|object| object["metadata"]["headers"].as_object()).flatten()
    {
        all.push((name.to_lowercase(), text_of(value).unwrap_or_default()));
    }
    let header = |name: &str| all.iter().find(|(known, _)| known == name).map(|(_, value)| value.trim());
    // The wait until a stated time is measured on the server's own clock, since the local clock may be wrong.
    let now = header("date").and_then(http_date).unwrap_or_else(Timestamp::now);
    let in_milliseconds =
        ["retry-after-ms", "x-ms-retry-after-ms"].into_iter().find_map(header).and_then(milliseconds);
    in_milliseconds
        .or_else(|| wait_in(header("retry-after")?, now))
        .or_else(|| objects.iter().find_map(|object| in_fields(object, now)))
        .or_else(|| in_words(said, now))
        .or_else(|| limited.then(|| in_limit_headers(&all, now)).flatten())
}

fn in_fields(object: &Value, now: Timestamp) -> Option<Duration> {
    let nested = [&object["details"], &object["metadata"], &object["data"]];
    let nested =
        nested.into_iter().flat_map(|part| part.as_array().map_or(std::slice::from_ref(part), Vec::as_slice));
    let mut fields = nested.chain([object]).filter_map(Value::as_object).flatten();
    fields.find_map(|(name, value)| {
        let name = name.to_lowercase().replace(['_', '-'], "");
        let unit = pattern!(r"^(?:retry(?:after|delay|in|at)|(?:ratelimit)?resets?(?:in|at|after|time)?)(|s|secs?|seconds|ms|millis|milliseconds)$");
        match unit.captures(&name)?[1].starts_with('m') {
            true => milliseconds(&text_of(value)?),
            false => wait_in(&text_of(value)?, now),
        }
    })
}

/// Finds a wait or a time in an error's message. A bare number could mean minutes or hours, so only a number with a
/// unit counts.
fn in_words(said: &str, now: Timestamp) -> Option<Duration> {
    let length = pattern!(
        r"(?:retry|try again|wait|resets?|available)[a-z ]{0,20}? ~?((?:\d+(?:\.\d+)? ?(?:milliseconds?|seconds?|minutes?|hours?|days?|secs?|mins?|hrs?|ms|[smhd])(?:,? and |,? )?)+)(?:\W|$)"
    );
    let moment = pattern!(
        r"(?:retry|try again|resets?|until)[a-z ]{0,12}?:? (\d{4}-\d\d-\d\d[t ]\d\d:\d\d[\d:.]*)(z|[+-]\d\d:?\d\d| ?utc)"
    );
    let as_length = |found: regex_lite::Captures<'_>| {
        parse_duration(found[1].replace(" and", "").trim_end_matches([' ', ','])).ok()
    };
    let as_moment = |found: regex_lite::Captures<'_>| {
        wait_in(&format!("{}{}", &found[1], found[2].trim().replace("utc", "z")).to_uppercase(), now)
    };
    length.captures(said).and_then(as_length).or_else(|| moment.captures(said).and_then(as_moment))
}

/// Reads the reset headers, of which there is one for each of a key's limits. The request must wait for all the limits
/// that are used up.
fn in_limit_headers(headers: &[(String, String)], now: Timestamp) -> Option<Duration> {
    let resets = headers
        .iter()
        .filter(|(name, _)| name.replace('-', "").contains("ratelimit") && name.contains("reset"));
    let limits = resets.filter_map(|(name, value)| {
        let remaining = headers.iter().find(|(other, _)| *other == name.replace("reset", "remaining"));
        let is_used_up =
            remaining.is_none_or(|(_, left)| left.trim().parse::<f64>().is_ok_and(|left| left <= 0.0));
        Some((wait_in(value, now)?, is_used_up))
    });
    let limits = Vec::from_iter(limits);
    let waits = |used_up_only: bool| {
        limits.iter().filter(move |(_, used_up)| *used_up || !used_up_only).map(|(wait, _)| *wait)
    };
    waits(true).max().or_else(|| waits(false).min())
}

/// Reads seconds, a length with units, a Unix time or a date. `None` if that time has come already.
fn wait_in(text: &str, now: Timestamp) -> Option<Duration> {
    let moment = match text.trim().parse::<f64>() {
        Ok(number) if number > FIRST_UNIX_MILLISECOND => Timestamp::from_millisecond(number as i64).ok(),
        Ok(number) if number > FIRST_UNIX_SECOND => Timestamp::from_millisecond((number * 1e3) as i64).ok(),
        _ => text.trim().parse().ok().or_else(|| http_date(text)),
    };
    moment
        .map(|moment| between(now, moment))
        .or_else(|| parse_duration(text).ok())
        .filter(|wait| !wait.is_zero())
}

fn milliseconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse::<f64>().ok()? / 1e3).ok().filter(|wait| !wait.is_zero())
}

fn http_date(text: &str) -> Option<Timestamp> {
    jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text.trim()).ok()
}

fn text_of(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned).or_else(|| value.as_number().map(ToString::to_string))
}
