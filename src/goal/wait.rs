//! Why a goal waits and for how long, and the timers that count its waits and its time budget.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::budget::Limits;
use super::progress::GoalProgress;
use crate::base::clock::{Elapsed, Now, between};
use crate::base::model_error::ModelError;

/// The first delay after a model call has failed. It doubles with each further failure, up to the longest.
const FIRST_DELAY: Duration = Duration::from_secs(5);
const LONGEST_DELAY: Duration = Duration::from_secs(300);
/// A server that keeps stating a reset time of zero must not be asked in a tight loop.
const SHORTEST_RESET: Duration = Duration::from_secs(1);
/// No rate limit lasts longer than a month, so a later reset time is the server's mistake.
const LONGEST_RESET: Duration = Duration::from_secs(31 * 24 * 3600);

/// What a waiting goal is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WaitCause {
    /// The judge asked for some time to pass.
    Judge,
    /// A background process has not ended yet.
    Process,
    /// The model's server is failing, or has stated when its rate limit resets.
    Outage,
}

/// A [`WaitCause`] with its details, as the journal stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cause {
    Judge,
    /// The id of the process.
    Process(String),
    Outage(Outage),
}

impl Cause {
    /// Returns the cause of a `wait` verdict, which may name a process.
    pub(crate) fn of_verdict(process: Option<String>) -> Self {
        process.map_or(Self::Judge, Self::Process)
    }
}

/// An unbroken series of failed model calls, as it stood when a wait began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Outage {
    /// How much time has passed since the first failure.
    lasted: Duration,
    /// How many times the next delay is doubled.
    doublings: u32,
}

/// One wait of a goal. It has both an end and a length, so that a reload can cope with a clock that was set back.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Wait {
    pub(crate) until: Timestamp,
    pub(crate) length: Duration,
    pub(crate) cause: Cause,
}

impl Wait {
    pub(crate) fn cause(&self) -> WaitCause {
        match self.cause {
            Cause::Judge => WaitCause::Judge,
            Cause::Process(_) => WaitCause::Process,
            Cause::Outage(_) => WaitCause::Outage,
        }
    }
}

/// When the active goal's time budget and its latest wait end. They count elapsed time, which a change to the system
/// clock does not affect. The journal stores only timestamps.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Timers {
    pub(crate) budget_ends: Option<Elapsed>,
    pub(crate) wait_ends: Elapsed,
    /// When the run began, if it began in this process.
    pub(crate) run_began: Option<Elapsed>,
}

impl Timers {
    pub(crate) fn for_new_run(limits: Limits, now: Now) -> Self {
        Self {
            budget_ends: limits.time.map(|time| now.elapsed.plus(time)),
            wait_ends: now.elapsed,
            run_began: Some(now.elapsed),
        }
    }

    /// Sets the timers after a reload. Even if the clock was set back, neither runs for longer than its full length.
    pub(crate) fn restored(goal: &GoalProgress, now: Now) -> Self {
        let end = |until, length| now.elapsed.plus(between(now.time, until).min(length));
        Self {
            budget_ends: goal.deadline.zip(goal.limits.time).map(|(until, length)| end(until, length)),
            wait_ends: goal.wait.as_ref().map_or(now.elapsed, |wait| end(wait.until, wait.length)),
            run_began: None,
        }
    }

    /// Returns how long the goal waits after a failed model call, or the reason why the goal fails instead.
    /// `max_outage` is how long one outage may last.
    pub(crate) fn after_failure(
        &self,
        goal: &GoalProgress,
        error: &ModelError,
        max_outage: Duration,
        now: Elapsed,
    ) -> Result<(Duration, Outage), String> {
        if !error.kind.is_transient() {
            return Err(error.message.clone());
        }
        let reset = error.retry_after.map(|wait| wait.clamp(SHORTEST_RESET, LONGEST_RESET));
        let left = now.until(self.wait_ends);
        let overdue = self.wait_ends.until(now);
        let ongoing = match goal.wait {
            Some(Wait { cause: Cause::Outage(outage), length, .. }) => {
                let lasted =
                    outage.lasted.saturating_add(length).saturating_add(overdue).saturating_sub(left);
                Some(Outage { lasted, ..outage })
            }
            _ => None,
        };
        let outage = ongoing.unwrap_or_default();
        match (ongoing, reset) {
            // A user's message failed during the wait, so the wait simply goes on.
            (Some(_), _) if !left.is_zero() => Ok((left.max(reset.unwrap_or_default()), outage)),
            (Some(_), _) if outage.lasted >= max_outage => Err(outage_too_long(outage, error)),
            (_, Some(reset)) => Ok((reset, outage)),
            // If the model has never answered in this run, its address is more likely wrong than its server down.
            (_, None) if !goal.has_had_a_reply || max_outage.is_zero() => Err(error.message.clone()),
            (_, None) => {
                let delay = FIRST_DELAY.saturating_mul(2_u32.saturating_pow(outage.doublings));
                let delay = delay.min(LONGEST_DELAY).min(max_outage.saturating_sub(outage.lasted));
                Ok((delay, Outage { doublings: outage.doublings.saturating_add(1), ..outage }))
            }
        }
    }
}

fn outage_too_long(outage: Outage, error: &ModelError) -> String {
    let lasted = SignedDuration::from_secs(outage.lasted.as_secs_f64().round() as i64);
    format!(
        "the model's outage has lasted {lasted:#}, which uses up `goals.outage_patience`; resume the goal when the \
         model is back, or raise that setting. The last error: {error}"
    )
}
