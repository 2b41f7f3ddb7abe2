//! The results of a load test, as they are printed in JSON. A figure that was not measured is null.

use std::collections::BTreeMap;

use sedulo::Purpose;
use serde::Serialize;

use super::args::LoadArgs;
use super::capacity::Capacity;
use super::drive::Run;
use super::figures::{self, CpuFigures, Percentiles, PurposeFigures};
use super::slo::{self, Checked};
use super::tally::name_of;
use super::target::Messages;
use super::timeline::Sample;
use super::units::{percent, ratio, round};
use super::{arrivals, bottleneck};

/// A limit is pointed out if sessions spent this share of their time waiting for it.
const NOTABLE_WAIT: f64 = 0.1;

/// What the runs of a load test gave.
pub struct Findings {
    pub run: Run,
    pub capacity: Option<Capacity>,
    pub samples: Vec<Sample>,
    pub is_interrupted: bool,
}

#[derive(Serialize)]
pub struct Report {
    pub sessions: u64,
    pub completed: u64,
    pub failed: u64,
    pub interrupted: u64,
    pub endings: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_failure: Option<String>,
    pub errors: BTreeMap<String, u64>,
    pub rate: Option<f64>,
    pub most_at_once: usize,
    pub seconds: f64,
    pub warm_up_seconds: f64,
    pub warm_up_sessions: u64,
    pub queue_grows: Option<bool>,
    pub turns: u64,
    pub model_calls: u64,
    pub retries: Option<u64>,
    pub calls_per_second: f64,
    pub output_tokens_per_second: f64,
    pub goals_checked: u64,
    pub goals_per_hour: f64,
    pub ttft_ms: Option<Percentiles>,
    pub itl_ms: Option<Percentiles>,
    pub turn_ms: Option<Percentiles>,
    pub goal_ms: Option<Percentiles>,
    pub session_ms: Option<Percentiles>,
    pub runtime_delay_ms: Option<Percentiles>,
    pub start_delay_ms: Option<Percentiles>,
    /// Where the mean session's time went.
    time_per_session_ms: Option<BTreeMap<String, f64>>,
    pub cache_hit_rate: Option<f64>,
    pub cost_usd: Option<f64>,
    pub purposes: BTreeMap<Purpose, PurposeFigures>,
    pub cpu: Option<CpuFigures>,
    pub cpu_us_per_call: Option<u64>,
    pub peak_memory_kib: Option<u64>,
    pub kib_per_session: Option<u64>,
    pub reviews_run: Option<u64>,
    pub reviews_failed: Option<u64>,
    pub reviews_deferred: Option<u64>,
    pub reviews_share_at_last_goal: Option<f64>,
    pub reviews_share_at_end: Option<f64>,
    pub review_wait_seconds: f64,
    pub messages_acknowledged: Option<u64>,
    pub messages_stored: Option<u64>,
    pub messages_lost: Option<u64>,
    pub slo: Vec<Checked>,
    pub slo_met: Option<bool>,
    pub capacity: Option<Capacity>,
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kept_profiles: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<Sample>,
    /// Why the test failed. It is empty if it passed.
    #[serde(skip)]
    pub problems: Vec<String>,
    #[serde(skip)]
    pub time_split: Vec<(&'static str, f64)>,
}

impl Report {
    pub fn of(findings: Findings, messages: Option<Messages>, args: &LoadArgs) -> Self {
        let Findings { run, capacity, samples, .. } = findings;
        let (tally, shape, is_local) = (&run.tally, run.plan.shape, args.server.is_none());
        let seconds = run.elapsed.saturating_sub(run.plan.warm_up).as_secs_f64();
        let per_second = |count: u64| ratio(count as f64, seconds).unwrap_or(0.0);
        let purposes = figures::by_purpose(&run, seconds);
        let tokens = |of: fn(&PurposeFigures) -> u64| purposes.values().map(of).sum::<u64>() as f64;
        let costs = purposes.values().filter(|it| it.input_tokens > 0).map(|it| it.cost_usd);
        let model_calls = tally.calls.values().map(|calls| calls.count).sum();
        let growth = shape.rate().map(|_| arrivals::queue_growth(&tally.stays, shape.span(), None));
        let queue_grows = match &capacity {
            Some(capacity) => capacity
                .steps
                .iter()
                .find(|step| Some(step.rate) == shape.rate())
                .map(|step| step.queue_grows),
            None => growth.filter(|_| !findings.is_interrupted).map(|growth| growth.is_some()),
        };
        let (split, reviews) = (bottleneck::time_per_session(&run), run.reviews_at_end);
        let slo = Vec::from_iter(args.slo.iter().map(|rule| rule.check(tally)));
        let is_soak_or_open = shape.count().is_none() || shape.rate().is_some();
        Self {
            sessions: if is_soak_or_open { tally.ended } else { shape.count().unwrap_or_default() },
            completed: tally.ended - tally.failed,
            failed: tally.failed,
            interrupted: tally.interrupted,
            endings: tally.endings.clone(),
            first_failure: tally.first_failure.clone(),
            errors: errors(&run),
            rate: shape.rate(),
            most_at_once: tally.most_at_once,
            seconds: round(run.elapsed.as_secs_f64(), 3),
            warm_up_seconds: round(run.plan.warm_up.as_secs_f64(), 3),
            warm_up_sessions: tally.ended - tally.measured,
            queue_grows,
            turns: tally.turn_count,
            model_calls,
            retries: run.meters.as_ref().and_then(|meters| meters.retries),
            calls_per_second: round(
                per_second(tally.foreground_calls().map(|calls| calls.measured).sum()),
                2,
            ),
            output_tokens_per_second: round(
                per_second(tally.foreground_calls().map(|calls| calls.output_tokens).sum()),
                1,
            ),
            goals_checked: tally.checked,
            goals_per_hour: round(per_second(tally.checked) * 3600.0, 1),
            ttft_ms: purposes.get(&Purpose::Main).and_then(|calls| calls.ttft_ms),
            itl_ms: purposes.get(&Purpose::Main).and_then(|calls| calls.itl_ms),
            turn_ms: Percentiles::of(&tally.turns),
            goal_ms: Percentiles::of(&tally.sessions).filter(|_| args.has_goals()),
            session_ms: Percentiles::of(&tally.sessions),
            runtime_delay_ms: Percentiles::of(&tally.delays),
            start_delay_ms: Percentiles::of(&tally.lateness),
            time_per_session_ms: split.as_ref().map(|split| {
                split
                    .iter()
                    .map(|(wait, time)| (wait.as_ref().map_or("other".to_owned(), name_of), round(*time, 1)))
                    .collect()
            }),
            cache_hit_rate: ratio(tokens(|it| it.cached_tokens), tokens(|it| it.input_tokens))
                .map(|share| round(share, 4)),
            cost_usd: costs.reduce(|sum, cost| Some(sum? + cost?)).flatten().map(|cost| round(cost, 6)),
            cpu: CpuFigures::of(&run),
            cpu_us_per_call: run
                .meters
                .as_ref()
                .filter(|_| is_local)
                .and_then(|meters| ((meters.own_cpu * 1e6) as u64).checked_div(model_calls)),
            peak_memory_kib: run.memory_kib.map(|(_, peak)| peak),
            // The peak is that of the whole process, so in a search it may belong to another step.
            kib_per_session: run.memory_kib.filter(|_| capacity.is_none()).and_then(|(idle, peak)| {
                peak.saturating_sub(idle)
                    .checked_div(args.sessions_at_once().map_or(tally.most_at_once as u64, u64::from))
            }),
            reviews_run: reviews.finished,
            reviews_failed: reviews.failed,
            reviews_deferred: reviews.due,
            reviews_share_at_last_goal: run.reviews_at_last_session.share_run().map(|share| round(share, 4)),
            reviews_share_at_end: reviews.share_run().map(|share| round(share, 4)),
            review_wait_seconds: round(run.review_time.as_secs_f64(), 3),
            messages_acknowledged: messages.map(|found| found.acknowledged),
            messages_stored: messages.map(|found| found.stored),
            messages_lost: messages.map(|found| found.lost),
            slo_met: (!slo.is_empty()).then(|| slo.iter().all(|rule| rule.met)),
            slo,
            warnings: warnings(
                &run,
                growth.flatten().filter(|_| capacity.is_none() && !findings.is_interrupted),
            ),
            problems: problems(&run, capacity.as_ref(), messages, args),
            time_split: split
                .into_iter()
                .flatten()
                .map(|(wait, time)| (bottleneck::label(wait), time))
                .collect(),
            kept_profiles: Vec::new(),
            purposes,
            capacity,
            samples,
        }
    }
}

fn errors(run: &Run) -> BTreeMap<String, u64> {
    let mut errors = run.tally.errors.clone();
    for (kind, count) in run.tally.calls.values().flat_map(|calls| &calls.errors) {
        *errors.entry(kind.clone()).or_default() += count;
    }
    errors.extend(
        run.reviews_at_end
            .failed
            .filter(|failed| *failed > 0)
            .map(|failed| ("review_failed".to_owned(), failed)),
    );
    errors
}

fn warnings(run: &Run, queue_growth: Option<f64>) -> Vec<String> {
    let tester = [bottleneck::tester_overload(run), bottleneck::lateness(run)].into_iter().flatten();
    let mut warnings = Vec::from_iter(tester.map(|how| {
        format!("the tester was a bottleneck: {how}. The times include that; lower the load, or give the tester more CPU")
    }));
    warnings.extend(queue_growth.map(|share| {
        format!("the queue grew, by {} of the arrivals, so this rate cannot be sustained", percent(share))
    }));
    let split = bottleneck::time_per_session(run).unwrap_or_default();
    let total: f64 = split.iter().map(|(_, time)| time).sum();
    for (wait, time) in split.iter().filter(|(_, time)| *time > NOTABLE_WAIT * total) {
        warnings.extend(wait.and_then(bottleneck::setting_of).map(|setting| {
            format!("sessions spent {} of their time waiting for the limit {setting}", percent(time / total))
        }));
    }
    warnings
}

fn problems(
    run: &Run,
    capacity: Option<&Capacity>,
    messages: Option<Messages>,
    args: &LoadArgs,
) -> Vec<String> {
    let lost = messages.map(|found| found.lost).filter(|lost| *lost > 0);
    let mut problems = Vec::from_iter(lost.map(|lost| format!("{lost} acknowledged messages are lost")));
    if let Some(capacity) = capacity.filter(|capacity| capacity.rate.is_none()) {
        let why = capacity.stopped.as_deref().unwrap_or("every step failed");
        problems.push(format!("the search found no rate that passes, and stopped because {why}"));
    } else {
        problems.extend(slo::misses(&args.slo, &run.tally));
    }
    let failed_reviews = run.reviews_at_end.failed.filter(|failed| *failed > 0);
    problems
        .extend(failed_reviews.map(|failed| format!("{failed} reviews failed; SEDULO_LOG=info shows why")));
    problems
}
