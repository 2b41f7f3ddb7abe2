//! Tells the model what day it is.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use super::fill;

pub(super) fn today(now: &ZonedDateTime) -> String {
    fill(include_str!("date.md"), &[("date", &describe(now))])
}

/// Formats the weekday, the date and the time zone.
pub(super) fn describe(now: &ZonedDateTime) -> String {
    let offset = now.strftime("UTC%:z").to_string();
    let zone =
        now.time_zone().iana_name().map_or_else(|| offset.clone(), |name| format!("{name} ({offset})"));
    format!("{}, time zone {zone}", now.strftime("%A, %Y-%m-%d"))
}

/// Returns the day on which a session opened, if its system prompt states that day. Both `zone` and UTC are tried,
/// because a stored prompt may use UTC. A sub-agent's prompt states the day on which its parent opened, which may
/// differ.
pub(crate) fn opening_day(system: &str, opened: Timestamp, zone: &TimeZone) -> Option<Date> {
    let days = [zone, &TimeZone::UTC].map(|zone| zone.to_datetime(opened).date());
    days.into_iter().find(|day| system.contains(&day.to_string()))
}
