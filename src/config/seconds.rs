//! Reads lengths of time as people write them, such as `90` or `30m`.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::base::error::Error;

/// Longer times are cut to this. Ten years is long enough to mean "never", and short enough to add to any clock without
/// overflow.
const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// Reads a length of time the way the settings do: seconds (`90`, `0.5`) or a number with units (`30m`, `1h 30m`).
pub fn parse_duration(text: &str) -> Result<Duration, Error> {
    let with_units = || {
        let span: Span = text.trim().parse().ok()?;
        Duration::try_from(span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?).ok()
    };
    let duration = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => with_units(),
    };
    duration.filter(|duration| !duration.is_zero()).map(|duration| duration.min(LONGEST)).ok_or_else(|| {
        Error::InvalidInput(format!(
            "`{text}` is not a length of time above zero; write it like 90, 45s, 30m or 2h"
        ))
    })
}

/// A setting that holds a length of time. It must be above zero, unless it is read with [`Seconds::or_zero`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "f64"))]
#[serde(into = "f64")]
pub(crate) struct Seconds(pub(crate) Duration);

impl Seconds {
    pub(crate) const fn new(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    /// Reads a length of time that may also be 0, for a wait that can be switched off.
    pub(super) fn or_zero<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match String::deserialize(deserializer)?.trim() {
            "0" | "0s" => Ok(Self::new(0)),
            text => parse_duration(text).map(Self).map_err(de::Error::custom),
        }
    }
}

impl From<Seconds> for f64 {
    fn from(seconds: Seconds) -> Self {
        seconds.0.as_secs_f64()
    }
}

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_duration(&String::deserialize(deserializer)?).map(Self).map_err(de::Error::custom)
    }
}
