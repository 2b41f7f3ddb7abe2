//! The parts of a load test's report that several of its figures share.

use std::collections::BTreeMap;

use sedulo::{Purpose, Usage};
use serde::Serialize;

use super::drive::Run;
use super::tally::Times;
use super::units::{ratio, round};

#[derive(Clone, Copy, Serialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
}

impl Percentiles {
    pub fn of(times: &Times) -> Option<Self> {
        let [p50, p90, p99, max] = [0.5, 0.9, 0.99, 1.0].map(|at| times.milliseconds(at));
        Some(Self { p50: p50?, p90: p90?, p99: p99?, max: max? })
    }
}

/// The model calls of one purpose. The tokens and the cost are of the whole run, with its warm-up.
#[derive(Serialize)]
pub struct PurposeFigures {
    pub calls: Option<u64>,
    pub ttft_ms: Option<Percentiles>,
    pub itl_ms: Option<Percentiles>,
    pub call_ms: Option<Percentiles>,
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// Whether the model's server left some tokens to be estimated.
    pub estimated: bool,
    pub output_tokens_per_second: Option<f64>,
    pub cache_hit_rate: Option<f64>,
    pub cost_usd: Option<f64>,
    pub errors: BTreeMap<String, u64>,
}

/// Returns the figures of each purpose that had a call. `seconds` is the time after the warm-up.
pub fn by_purpose(run: &Run, seconds: f64) -> BTreeMap<Purpose, PurposeFigures> {
    let figures = |purpose: &Purpose| {
        let [before, after]: [Usage; 2] =
            run.usage.each_ref().map(|usage| usage.get(purpose).copied().unwrap_or_default());
        let added = |of: fn(&Usage) -> u64| of(&after).saturating_sub(of(&before));
        let (input_tokens, cached_tokens) = (added(|it| it.input_tokens), added(|it| it.cached_tokens));
        let (output_tokens, calls) = (added(|it| it.output_tokens), run.tally.calls.get(purpose));
        // Reviews go on after the last session has ended.
        let seconds = seconds + if *purpose == Purpose::Review { run.review_time.as_secs_f64() } else { 0.0 };
        let figures = PurposeFigures {
            calls: calls.map(|calls| calls.count),
            ttft_ms: calls.and_then(|calls| Percentiles::of(&calls.first_token)),
            itl_ms: calls.and_then(|calls| Percentiles::of(&calls.between_tokens)),
            call_ms: calls.and_then(|calls| Percentiles::of(&calls.total)),
            input_tokens,
            cached_tokens,
            output_tokens,
            estimated: after.estimated,
            output_tokens_per_second: calls
                .and_then(|calls| ratio(calls.output_tokens as f64, seconds))
                .map(|rate| round(rate, 1)),
            cache_hit_rate: ratio(cached_tokens as f64, input_tokens as f64).map(|share| round(share, 4)),
            cost_usd: after.cost_usd().map(|cost| round(cost - before.cost_usd().unwrap_or(0.0), 6)),
            errors: calls.map(|calls| calls.errors.clone()).unwrap_or_default(),
        };
        (calls.is_some() || input_tokens > 0).then_some((*purpose, figures))
    };
    run.tally.calls.keys().chain(run.usage[1].keys()).filter_map(figures).collect()
}

/// Who used the CPU, in seconds, until the reviews had ended.
#[derive(Serialize)]
pub struct CpuFigures {
    pub sedulo_seconds: f64,
    /// The commands and the checks, with the processes that make their sandboxes.
    pub commands_seconds: Option<f64>,
    pub tester_seconds: f64,
    pub model_server_seconds: Option<f64>,
}

impl CpuFigures {
    pub fn of(run: &Run) -> Option<Self> {
        let (meters, rounded) = (run.meters.as_ref()?, |seconds| round(seconds, 3));
        Some(Self {
            sedulo_seconds: rounded(meters.own_cpu),
            commands_seconds: meters.commands_cpu.map(rounded),
            tester_seconds: rounded(meters.tester_cpu),
            model_server_seconds: meters.mock_cpu.map(rounded),
        })
    }
}
