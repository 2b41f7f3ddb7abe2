//! Searches for the highest rate of arrivals that keeps the rules and lets no queue grow.
//!
//! It times one session alone, doubles the rate until a step fails, and then narrows the gap.

use std::time::Duration;

use serde::Serialize;
use tokio::time::Instant;

use super::args::LoadArgs;
use super::arrivals::{self, Plan, Shape};
use super::bottleneck::{self, Part};
use super::drive::{Driver, Run};
use super::figures::Percentiles;
use super::slo::{self, Rule};
use super::target::Target;
use super::units::{self, percent, ratio, round, short};
use crate::common::exit::Failure;
use crate::common::output::{DIM, Stream};

pub const MAX_STEPS: usize = 14;
const USUAL_MAX_TIME: Duration = Duration::from_secs(3600);
/// The most sessions in one step by default, with the built-in model and with one that may cost money.
const USUAL_STEP_SESSIONS: (u64, u64) = (20_000, 1000);
const FEWEST_STEP_SESSIONS: u64 = 20;
const FEWEST_CALLS_FOR_A_RATE: u64 = 100;
const USUAL_STEP_TIME: Duration = Duration::from_secs(5);
/// The search ends when the lowest rate that fails is at most this many times the highest that passes.
const PRECISION: f64 = 1.1;
/// A step must last this many sessions' times to show whether a queue grows. By default it lasts twice that.
const SHORTEST_STEP: f64 = 3.0;

/// The bounds of a search, which are known before it begins.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub step_sessions: u64,
    pub time: Duration,
    pub calls: u64,
    /// Whether the model is the built-in one, with no limit on its calls and no faults.
    model_never_queues: bool,
}

impl Bounds {
    pub fn of(args: &LoadArgs, is_model_free: bool, calls_per_session: u64) -> Self {
        let usual = if is_model_free { USUAL_STEP_SESSIONS.0 } else { USUAL_STEP_SESSIONS.1 };
        let step_sessions = args.sessions.map_or(usual, |sessions| sessions.get().into());
        // Half as many again leaves room for reviews and retries.
        let needed = (1 + MAX_STEPS as u64 * step_sessions)
            .saturating_mul(calls_per_session + calls_per_session / 2 + 3);
        let calls = args.max_calls.map_or(needed, |calls| calls.get().into());
        let model_never_queues =
            is_model_free && args.script.slots.is_none() && args.script.fault_rate == 0.0;
        Self { step_sessions, time: args.max_time.unwrap_or(USUAL_MAX_TIME), calls, model_never_queues }
    }
}

#[derive(Serialize)]
pub struct Capacity {
    /// The highest rate that passed, in sessions a second.
    pub rate: Option<f64>,
    /// The goals that are done and checked in an hour at that rate.
    pub goals_per_hour: Option<f64>,
    /// The lowest rate that is known to be too high.
    pub too_high: Option<f64>,
    pub gave_way: Option<Part>,
    pub limit: Option<String>,
    pub evidence: Option<String>,
    /// Why the search ended before it had narrowed the gap, if it did.
    pub stopped: Option<String>,
    pub session_alone_ms: f64,
    pub steps: Vec<Step>,
}

#[derive(Serialize)]
pub struct Step {
    pub rate: f64,
    pub sessions: u64,
    pub failed: u64,
    pub passed: bool,
    /// Why it did not pass.
    pub misses: Vec<String>,
    pub queue_grows: bool,
    /// The sessions' worth of work that was done each second, if far more than that arrived.
    pub saturated_rate: Option<f64>,
    pub cpu_share: Option<f64>,
    pub ttft_ms: Option<Percentiles>,
    pub turn_ms: Option<Percentiles>,
    pub session_ms: Option<Percentiles>,
}

impl Step {
    fn of(run: &Run, rules: &[Rule], alone: Duration) -> Self {
        let (tally, rate) = (&run.tally, run.plan.shape.rate().unwrap_or_default());
        let growth = arrivals::queue_growth(&tally.stays, run.plan.shape.span(), Some(alone));
        let mut misses = slo::misses(rules, tally);
        misses.extend(growth.map(|share| format!("the queue grew, by {} of the arrivals", percent(share))));
        misses.extend(
            run.reviews_at_end
                .failed
                .filter(|failed| *failed > 0)
                .map(|failed| format!("{failed} reviews failed")),
        );
        if run.was_cut && misses.is_empty() {
            misses.push("its sessions did not end in time".to_owned());
        }
        let saturated_rate = || {
            let peak = run.peak.as_ref().filter(|_| growth > Some(0.2) && tally.failed == 0)?;
            // A few calls in a window give too coarse a rate. The system was at work for all of the step but its end.
            if peak.foreground_calls < FEWEST_CALLS_FOR_A_RATE {
                return ratio(tally.ended as f64, run.elapsed.saturating_sub(alone / 2).as_secs_f64());
            }
            let calls_each = ratio(
                tally.foreground_calls().map(|calls| calls.count).sum::<u64>() as f64,
                tally.ended as f64,
            )?;
            ratio(peak.foreground_calls as f64 / peak.seconds, calls_each)
        };
        Self {
            rate,
            sessions: tally.ended,
            failed: tally.failed,
            passed: misses.is_empty(),
            misses,
            queue_grows: growth.is_some(),
            saturated_rate: saturated_rate().filter(|done| *done > 0.0 && *done < rate).map(short),
            cpu_share: bottleneck::cpu_share(run).map(|share| round(share, 3)),
            ttft_ms: tally.agents_calls().and_then(|calls| Percentiles::of(&calls.first_token)),
            turn_ms: Percentiles::of(&tally.turns),
            session_ms: Percentiles::of(&tally.sessions),
        }
    }

    pub fn result(&self) -> String {
        if self.passed { "passed".to_owned() } else { self.misses.join("; ") }
    }
}

/// What the steps so far say of the capacity.
struct Gap {
    /// The position of the fastest step that passed, below `too_high`.
    best: Option<usize>,
    too_high: Option<f64>,
    /// Whether `too_high` is the rate at which a saturated system worked, and so close to the capacity.
    is_measured: bool,
}

impl Gap {
    /// A short step can pass at a rate that the system cannot sustain. So one does not count if its rate is above that
    /// at which the system worked when it had more than enough to do.
    fn of(steps: &[Step]) -> Self {
        let failed = steps.iter().filter(|step| !step.passed).map(|step| step.rate).reduce(f64::min);
        let saturated = steps.iter().filter_map(|step| step.saturated_rate).reduce(f64::max);
        let too_high = failed.into_iter().chain(saturated).reduce(f64::min);
        let passed = steps
            .iter()
            .enumerate()
            .filter(|(_, step)| step.passed && too_high.is_none_or(|high| step.rate <= high));
        let best =
            passed.max_by(|(_, one), (_, other)| one.rate.total_cmp(&other.rate)).map(|(index, _)| index);
        Self { best, too_high, is_measured: saturated.is_some() && too_high == saturated }
    }

    /// Returns the rate to try next, or `None` if the gap is narrow enough.
    fn next_rate(&self, steps: &[Step]) -> Option<f64> {
        match (self.best.map(|best| steps[best].rate), self.too_high) {
            (low, None) => low.map(|low| 2.0 * low),
            (Some(low), Some(high)) if high <= low * PRECISION => None,
            (_, Some(high)) if self.is_measured => Some(0.92 * high),
            (Some(low), Some(high)) => Some((low * high).sqrt()),
            (None, Some(high)) => Some(high / 2.0),
        }
    }
}

struct Search<'a> {
    args: &'a LoadArgs,
    bounds: Bounds,
    began: Instant,
    /// How long one session takes alone.
    alone: Duration,
    steps: Vec<Step>,
    runs: Vec<Run>,
}

/// Returns the capacity, and the run to show with it: that of the best step, or else of the latest.
pub async fn search<T: Target>(
    driver: &mut Driver<'_, T>,
    args: &LoadArgs,
    bounds: Bounds,
) -> Result<(Capacity, Run), Failure> {
    let (began, shape) =
        (Instant::now(), Shape::Closed { sessions: 1, ramp_up: Duration::ZERO, duration: None });
    let plan = Plan {
        shape,
        warm_up: Duration::ZERO,
        time_limit: Some(bounds.time),
        call_limit: Some(bounds.calls),
    };
    let first = driver.run(plan).await?;
    let alone = first.tally.session_time.max(Duration::from_millis(1));
    let mut search = Search { args, bounds, began, alone, steps: Vec::new(), runs: Vec::new() };
    // A session may fail now and then, but if its model or its storage fails, every other would too.
    let is_hopeless = first.tally.failed > 0
        && (first.tally.endings.keys().all(|kind| !is_goals_own(kind))
            || !args.slo.iter().any(Rule::is_about_failures));
    let stopped = match &first.tally.first_failure {
        _ if driver.is_interrupted => Some("it was interrupted".to_owned()),
        Some(failure) if is_hopeless => Some(format!("a session failed even alone: {failure}")),
        _ => {
            Stream::Err
                .line(DIM, &format!("One session alone takes {}.", units::time(alone.as_secs_f64() * 1e3)));
            search.take_steps(driver).await?
        }
    };
    Ok(search.conclude(first, stopped))
}

/// Whether an ending says that a goal was too hard, and not that the system failed.
fn is_goals_own(ending: &str) -> bool {
    matches!(ending, "out_of_budget" | "blocked" | "stalled")
}

impl Search<'_> {
    /// Takes steps until the gap is narrow. Returns why it stopped before that, if it did.
    async fn take_steps<T: Target>(&mut self, driver: &mut Driver<'_, T>) -> Result<Option<String>, Failure> {
        let (alone, most) = (self.alone.as_secs_f64(), self.bounds.step_sessions);
        let (slowest, fastest) = (short(0.2 / alone), short(most as f64 / (SHORTEST_STEP * alone)));
        let mut wanted = self.args.rate.unwrap_or(2.0 / alone);
        while self.steps.len() < MAX_STEPS {
            let rate = short(wanted).min(fastest);
            if self.steps.iter().any(|step| step.rate == rate) {
                return Ok(Some(format!(
                    "a step of {most} sessions is too short to test a higher rate; raise --sessions"
                )));
            } else if rate < slowest && !self.steps.is_empty() && Gap::of(&self.steps).best.is_none() {
                return Ok(Some("it fails even when sessions hardly overlap".to_owned()));
            }
            let (plan, time_left) = (self.plan(rate), self.bounds.time.saturating_sub(self.began.elapsed()));
            let out_of_time = format!("its time of {:?} was up; raise --max-time", self.bounds.time);
            if plan.shape.span() + self.alone > time_left {
                return Ok(Some(out_of_time));
            }
            let run = driver.run(Plan { time_limit: plan.time_limit.min(Some(time_left)), ..plan }).await?;
            // A step that was stopped from outside says nothing of the system.
            if driver.is_interrupted {
                return Ok(Some("it was interrupted".to_owned()));
            } else if run.was_cut && driver.setup.recorder.totals().calls >= self.bounds.calls {
                return Ok(Some(format!(
                    "it had made its {} model calls; raise --max-calls",
                    self.bounds.calls
                )));
            } else if run.was_cut && plan.time_limit > Some(time_left) {
                return Ok(Some(out_of_time));
            }
            let step = Step::of(&run, &self.args.slo, self.alone);
            let number = self.steps.len() + 1;
            Stream::Err.line(
                DIM,
                &format!("Step {number}, {} sessions at {rate} a second: {}", step.sessions, step.result()),
            );
            self.steps.push(step);
            self.runs.push(run);
            match Gap::of(&self.steps).next_rate(&self.steps) {
                Some(next) => wanted = next,
                None => return Ok(None),
            }
        }
        Ok(Some(format!("it had taken its {MAX_STEPS} steps; give --rate to start closer")))
    }

    fn plan(&self, rate: f64) -> Plan {
        let shortest = self.alone.mul_f64(SHORTEST_STEP);
        let arrivals_in = |span: Duration| (rate * span.as_secs_f64()).ceil() as u64;
        let count = match (self.args.duration, self.args.sessions) {
            (Some(duration), _) => arrivals_in(duration.max(shortest)).max(FEWEST_STEP_SESSIONS),
            (None, Some(sessions)) => sessions.get().into(),
            (None, None) => arrivals_in(USUAL_STEP_TIME.max(2 * shortest)).max(FEWEST_STEP_SESSIONS),
        };
        let shape = Shape::Open { rate, count: count.min(self.bounds.step_sessions) };
        // The queue is left to drain if it can, since a server may go on with calls that were cancelled.
        let time_limit = 3 * shape.span() + 10 * self.alone + Duration::from_secs(10);
        Plan {
            shape,
            warm_up: self.alone.min(shape.span() / 3),
            time_limit: Some(time_limit),
            call_limit: Some(self.bounds.calls),
        }
    }

    fn conclude(mut self, first: Run, stopped: Option<String>) -> (Capacity, Run) {
        let Gap { best, too_high, .. } = Gap::of(&self.steps);
        let found =
            self.telling_failure().map(|run| bottleneck::find(run, &first, self.bounds.model_never_queues));
        let rate = best.map(|best| self.steps[best].rate);
        let run = best.or(self.runs.len().checked_sub(1)).map_or(first, |shown| self.runs.swap_remove(shown));
        let checked_share = ratio(run.tally.checked as f64, run.tally.measured as f64);
        let capacity = Capacity {
            rate,
            goals_per_hour: rate.zip(checked_share).map(|(rate, share)| round(rate * share * 3600.0, 1)),
            too_high,
            gave_way: found.as_ref().map(|found| found.part),
            limit: found.as_ref().and_then(|found| found.limit.clone()),
            evidence: found.map(|found| found.evidence),
            stopped,
            session_alone_ms: round(self.alone.as_secs_f64() * 1e3, 1),
            steps: self.steps,
        };
        (capacity, run)
    }

    /// Returns the slowest step that failed clearly, since in one that barely failed the cause is lost in the noise.
    fn telling_failure(&self) -> Option<&Run> {
        let mut failed = Vec::from_iter(self.steps.iter().zip(&self.runs).filter(|(step, _)| !step.passed));
        failed.sort_by(|(one, _), (other, _)| one.rate.total_cmp(&other.rate));
        let is_clear = |run: &Run| {
            run.tally.failed > 0 || run.tally.session_time > self.alone.mul_f64(1.5 * run.tally.ended as f64)
        };
        let is_any_passed = self.steps.iter().any(|step| step.passed);
        let telling = if is_any_passed {
            failed.iter().find(|(_, run)| is_clear(run)).or(failed.last())
        } else {
            failed.first()
        };
        telling.map(|(_, run)| *run)
    }
}

impl Capacity {
    /// Says in a sentence what the capacity is.
    pub fn verdict(&self, has_checks: bool) -> String {
        let Some(rate) = self.rate else { return "no rate was found that passes".to_owned() };
        let goals = self
            .goals_per_hour
            .filter(|_| has_checks)
            .map(|goals| format!(", or {} checked goals an hour", short(goals)));
        match self.too_high {
            Some(high) => {
                format!("{rate} sessions a second{}; {high} is too many", goals.unwrap_or_default())
            }
            None => format!("at least {rate} sessions a second{}", goals.unwrap_or_default()),
        }
    }

    /// Says in a sentence what gave way.
    pub fn cause(&self) -> String {
        let name = match self.gave_way {
            None => return "nothing, at the rates that were tried".to_owned(),
            Some(Part::Cpu) => "the CPU".to_owned(),
            Some(Part::Model) => "the model".to_owned(),
            Some(Part::Storage) => "the storage".to_owned(),
            Some(Part::Limit) => format!("the limit {}", self.limit.as_deref().unwrap_or_default()),
            Some(Part::Tester) => "the tester itself, so the true capacity may be higher".to_owned(),
            Some(Part::Unknown) => "not known".to_owned(),
        };
        format!("{name}: {}", self.evidence.as_deref().unwrap_or_default())
    }
}
