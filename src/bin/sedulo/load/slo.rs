//! The rules of `--slo`, and whether a run kept them.

use std::str::FromStr;
use std::time::Duration;

use serde::Serialize;

use super::args::share;
use super::tally::{Tally, Times};
use super::units;

const FORMS: &str = "write it like turn.p99=5s, ttft.p50=300ms, goal.p90=2m or failed=1%";

#[derive(Clone)]
pub struct Rule {
    text: String,
    limit: Limit,
}

#[derive(Clone, Copy)]
enum Limit {
    Time { of: Measure, quantile: f64, at_most: Duration },
    FailedShare(f64),
}

#[derive(Clone, Copy, PartialEq)]
enum Measure {
    FirstToken,
    BetweenTokens,
    Turn,
    Goal,
    Session,
}

/// How one rule fared in one run.
#[derive(Clone, Serialize)]
pub struct Checked {
    pub rule: String,
    /// In milliseconds, or a share from 0 to 1 for `failed`. A rule on something that was not measured is not met.
    measured: Option<f64>,
    pub met: bool,
    /// What was measured, with its unit.
    #[serde(skip)]
    pub shown: String,
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').ok_or(format!("it has no `=`; {FORMS}"))?;
        let (name, value) = (name.trim(), value.trim());
        // With no unit, `failed=1` would allow everything to fail, and `ttft.p50=300` would mean five minutes.
        let lacks_unit = value.parse::<f64>().is_ok_and(|number| name != "failed" || number >= 1.0);
        if lacks_unit {
            return Err(format!("`{value}` has no unit; {FORMS}"));
        }
        let limit =
            if name == "failed" { Limit::FailedShare(share(value)?) } else { time_limit(name, value)? };
        Ok(Self { text: format!("{name}={value}"), limit })
    }
}

fn time_limit(name: &str, value: &str) -> Result<Limit, String> {
    let (measure, statistic) = name.split_once('.').unwrap_or((name, ""));
    let of = match measure {
        "ttft" => Measure::FirstToken,
        "itl" => Measure::BetweenTokens,
        "turn" => Measure::Turn,
        "goal" => Measure::Goal,
        "session" => Measure::Session,
        _ => {
            return Err(format!("`{measure}` is not measured; use ttft, itl, turn, goal, session or failed"));
        }
    };
    let percent = match statistic {
        "max" => Some(100.0),
        _ => statistic.strip_prefix('p').and_then(|number| number.parse::<f64>().ok()),
    };
    let percent = percent.filter(|percent| *percent > 0.0 && *percent <= 100.0).ok_or(format!(
        "`{name}` names no percentile; write it like {measure}.p50, {measure}.p99.9 or {measure}.max"
    ))?;
    let at_most = sedulo::parse_duration(value).map_err(|error| error.to_string())?;
    Ok(Limit::Time { of, quantile: percent / 100.0, at_most })
}

impl Rule {
    pub fn is_about_goals(&self) -> bool {
        matches!(self.limit, Limit::Time { of: Measure::Goal, .. })
    }

    pub fn is_about_failures(&self) -> bool {
        matches!(self.limit, Limit::FailedShare(_))
    }

    pub fn check(&self, tally: &Tally) -> Checked {
        let (measured, limit, show): (_, _, fn(f64) -> String) = match self.limit {
            Limit::FailedShare(at_most) => (tally.failed_share(), at_most, units::percent),
            Limit::Time { of, quantile, at_most } => (
                times(of, tally).and_then(|times| times.milliseconds(quantile)),
                at_most.as_secs_f64() * 1e3,
                units::time,
            ),
        };
        Checked {
            rule: self.text.clone(),
            measured,
            met: measured.is_some_and(|measured| measured <= limit + 1e-9),
            shown: measured.map_or("not measured".to_owned(), show),
        }
    }
}

fn times(measure: Measure, tally: &Tally) -> Option<&Times> {
    match measure {
        Measure::FirstToken => tally.agents_calls().map(|calls| &calls.first_token),
        Measure::BetweenTokens => tally.agents_calls().map(|calls| &calls.between_tokens),
        Measure::Turn => Some(&tally.turns),
        Measure::Goal | Measure::Session => Some(&tally.sessions),
    }
}

/// Says what a run missed, in one clause for each thing. With no rule on failures, no session may fail.
pub fn misses(rules: &[Rule], tally: &Tally) -> Vec<String> {
    let missed = rules.iter().map(|rule| rule.check(tally)).filter(|checked| !checked.met);
    let mut misses =
        Vec::from_iter(missed.map(|it| format!("the rule {} was missed: {}", it.rule, it.shown)));
    let are_tolerated = |rule: &Rule| rule.is_about_failures() && rule.check(tally).met;
    if let Some(first) = tally.first_failure.as_ref().filter(|_| !rules.iter().any(are_tolerated)) {
        misses.push(format!("{} of {} sessions failed. The first: {first}", tally.failed, tally.ended));
    }
    misses
}
