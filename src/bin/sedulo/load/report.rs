//! The results of a load test, as JSON and as a table.

use std::collections::BTreeMap;

use hdrhistogram::Histogram;
use serde::Serialize;

use super::drive::{Run, Sample};
use super::process;
use crate::common::output::{BOLD, PLAIN, Stream};

#[derive(Serialize)]
pub struct Report {
    sessions: usize,
    completed: usize,
    failed: usize,
    endings: BTreeMap<String, usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_failure: Option<String>,
    turns: u64,
    model_calls: u64,
    retries: u64,
    seconds: f64,
    calls_per_second: f64,
    turn_ms: Percentiles,
    runtime_delay_ms: Percentiles,
    cpu_us_per_call: u64,
    peak_memory_kib: Option<u64>,
    kib_per_session: Option<u64>,
    reviews_run: u64,
    reviews_failed: u64,
    reviews_deferred: usize,
    messages_acknowledged: u64,
    messages_stored: u64,
    messages_lost: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    samples: Vec<Sample>,
}

/// The counts of messages and due reviews that a newly started runtime found in storage after the test.
#[derive(Default)]
pub struct Storage {
    pub acknowledged: u64,
    pub stored: u64,
    pub lost: u64,
    pub reviews_due: usize,
}

#[derive(Serialize)]
struct Percentiles {
    p50: f64,
    p90: f64,
    p99: f64,
    max: f64,
}

impl Percentiles {
    fn of(micros: &Histogram<u64>) -> Self {
        let [p50, p90, p99, max] =
            [0.5, 0.9, 0.99, 1.0].map(|at| tenths(micros.value_at_quantile(at) as f64 / 1e3));
        Self { p50, p90, p99, max }
    }

    fn line(&self) -> String {
        format!("p50 {} ms, p90 {} ms, p99 {} ms, max {} ms", self.p50, self.p90, self.p99, self.max)
    }
}

fn tenths(number: f64) -> f64 {
    (number * 10.0).round() / 10.0
}

impl Report {
    pub fn of(run: &Run, storage: Storage, live: u32) -> Self {
        let mut endings = BTreeMap::new();
        run.ended.iter().for_each(|ended| *endings.entry(ended.ending.replace(' ', "_")).or_default() += 1);
        let failures = || run.ended.iter().filter_map(|ended| ended.failure.as_ref());
        let (calls, peak) = (run.stats.model_calls, process::peak_kib());
        Self {
            sessions: run.ended.len().max(live as usize),
            completed: run.ended.len() - failures().count(),
            failed: failures().count(),
            endings,
            first_failure: failures().next().cloned(),
            turns: run.times.turn.len(),
            model_calls: calls,
            retries: run.stats.model_retries,
            seconds: tenths(run.elapsed.as_secs_f64()),
            calls_per_second: tenths(calls as f64 / run.elapsed.as_secs_f64().max(1e-6)),
            turn_ms: Percentiles::of(&run.times.turn),
            runtime_delay_ms: Percentiles::of(&run.times.delay),
            cpu_us_per_call: (run.cpu.as_micros() as u64).checked_div(calls).unwrap_or(0),
            peak_memory_kib: peak,
            kib_per_session: peak
                .zip(run.memory_before)
                .map(|(peak, idle)| peak.saturating_sub(idle) / u64::from(live)),
            reviews_run: run.stats.reviews_finished,
            reviews_failed: run.stats.reviews_failed,
            reviews_deferred: storage.reviews_due,
            messages_acknowledged: storage.acknowledged,
            messages_stored: storage.stored,
            messages_lost: storage.lost,
            samples: run.samples.clone(),
        }
    }

    /// Says why the test failed, or returns `None` if no message was lost and every session completed.
    pub fn problem(&self) -> Option<String> {
        let lost = (self.messages_lost > 0)
            .then(|| format!("{} acknowledged messages are lost", self.messages_lost));
        let failed =
            |first| format!("{} of {} sessions failed. The first: {first}", self.failed, self.sessions);
        lost.or_else(|| self.first_failure.as_ref().map(failed))
    }

    pub fn print(&self) {
        let endings =
            Vec::from_iter(self.endings.iter().map(|(kind, count)| format!("{count} {kind}"))).join(", ");
        let memory = self.peak_memory_kib.zip(self.kib_per_session);
        let rows = [
            (
                "Sessions",
                format!("{} of {} completed, {} failed", self.completed, self.sessions, self.failed),
            ),
            ("Endings", endings),
            (
                "Model calls",
                format!("{} in {} turns, {} retries", self.model_calls, self.turns, self.retries),
            ),
            ("Throughput", format!("{} calls a second for {} s", self.calls_per_second, self.seconds)),
            ("Turn time", self.turn_ms.line()),
            ("Runtime delay", self.runtime_delay_ms.line()),
            ("CPU", format!("{} µs a call", self.cpu_us_per_call)),
            (
                "Peak memory",
                memory.map_or("unknown".into(), |(all, each)| {
                    format!("{} MiB, {each} KiB a session", all >> 10)
                }),
            ),
            (
                "Reviews",
                format!(
                    "{} run, {} failed, {} deferred",
                    self.reviews_run, self.reviews_failed, self.reviews_deferred
                ),
            ),
            (
                "Messages",
                format!(
                    "{} acknowledged, {} stored, {} lost",
                    self.messages_acknowledged, self.messages_stored, self.messages_lost
                ),
            ),
        ];
        for (label, value) in rows {
            Stream::Out.write(BOLD, &format!("{label:15}"));
            Stream::Out.line(PLAIN, &value);
        }
        if !self.samples.is_empty() {
            Stream::Out.line(BOLD, "\nSECONDS  MEMORY MiB  DESCRIPTORS  LIVE SESSIONS");
        }
        for Sample { seconds, memory_kib, descriptors, live_sessions } in &self.samples {
            let (memory, descriptors) = (memory_kib.unwrap_or(0) >> 10, descriptors.unwrap_or(0));
            Stream::Out
                .line(PLAIN, &format!("{seconds:7}  {memory:10}  {descriptors:11}  {live_sessions:13}"));
        }
    }
}
