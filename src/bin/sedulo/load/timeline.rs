//! Samples a load test as it goes, in bounded memory, and draws the progress line.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use tokio::time::Instant;

use super::arrivals::Shape;
use super::tally::{Recorder, Totals};
use super::units;
use crate::common::platform;

/// When there are this many samples, each two become one.
const MAX_SAMPLES: usize = 128;

/// The run at one moment. The counts are since its start, and the turn times since the sample before.
#[derive(Clone, Serialize)]
pub struct Sample {
    pub seconds: u64,
    pub milliseconds: u64,
    pub memory_kib: Option<u64>,
    pub descriptors: Option<usize>,
    pub live_sessions: Option<usize>,
    pub running_sessions: usize,
    pub ended_sessions: u64,
    pub failed_sessions: u64,
    pub turn_p50_ms: Option<f64>,
    pub turn_p99_ms: Option<f64>,
}

pub struct Timeline {
    started: Instant,
    /// The least time between two samples, or `None` if none is wanted.
    interval: Option<Duration>,
    latest: Option<Instant>,
    pub samples: Vec<Sample>,
}

impl Timeline {
    pub fn new(interval: Option<Duration>) -> Self {
        Self { started: Instant::now(), interval, latest: None, samples: Vec::new() }
    }

    /// Takes a sample if one is due or this `is_last`. `live_sessions` is `None` for a server, whose memory and files
    /// are not this process's.
    pub fn sample(&mut self, recorder: &Recorder, live_sessions: Option<usize>, is_last: bool) {
        let Some(interval) = &mut self.interval else { return };
        // The ticks that lead here come a little early or late.
        if !is_last && self.latest.is_some_and(|latest| latest.elapsed() < interval.mul_f64(0.9)) {
            return;
        }
        let (totals, turns, elapsed) =
            (recorder.totals(), recorder.take_recent_turns(), self.started.elapsed());
        self.latest = Some(Instant::now());
        self.samples.push(Sample {
            seconds: elapsed.as_secs(),
            milliseconds: elapsed.as_millis() as u64,
            memory_kib: live_sessions.and_then(|_| platform::resident_kib()),
            descriptors: live_sessions.and_then(|_| platform::open_descriptors()),
            live_sessions,
            running_sessions: totals.running,
            ended_sessions: totals.ended,
            failed_sessions: totals.failed,
            turn_p50_ms: turns.milliseconds(0.5),
            turn_p99_ms: turns.milliseconds(0.99),
        });
        if self.samples.len() >= MAX_SAMPLES {
            *interval = interval.saturating_mul(2);
            self.samples = self.samples.as_chunks().0.iter().map(merged).collect();
        }
    }
}

/// Keeps the worse of two samples' turn times, so that a spike is not lost.
fn merged([first, second]: &[Sample; 2]) -> Sample {
    let worse = |of: fn(&Sample) -> Option<f64>| [first, second].into_iter().filter_map(of).reduce(f64::max);
    Sample {
        turn_p50_ms: worse(|it| it.turn_p50_ms),
        turn_p99_ms: worse(|it| it.turn_p99_ms),
        ..second.clone()
    }
}

/// The progress line of one run, which is drawn only on a terminal.
pub struct Progress {
    bar: ProgressBar,
    before: Totals,
}

impl Progress {
    pub fn new(shape: Shape, before: Totals) -> Self {
        let (bar, template) = match shape.count() {
            None => (ProgressBar::no_length(), "{spinner} {elapsed}, {pos} sessions ended, {wide_msg}"),
            Some(count) => (ProgressBar::new(count), "{bar:12} {elapsed}, {pos}/{len} ended, {wide_msg}"),
        };
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        Self { bar: bar.with_style(style), before }
    }

    pub fn show(&self, now: Totals) {
        let (turns, failed) = (now.turns - self.before.turns, now.failed - self.before.failed);
        let calls = (now.foreground_calls - self.before.foreground_calls) as f64;
        let rate = units::short(units::ratio(calls, self.bar.elapsed().as_secs_f64()).unwrap_or(0.0));
        self.bar.set_position(now.ended - self.before.ended);
        self.bar
            .set_message(format!("{} running, {failed} failed, {turns} turns, {rate} calls/s", now.running));
    }

    pub fn say(&self, text: &'static str) {
        self.bar.set_message(text);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
