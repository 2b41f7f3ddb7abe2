//! Tests `sedulo load` against model servers whose delays are known.
//!
//! A busy machine makes everything slower, so the tests assert lower bounds, and upper ones only with a wide margin.

mod arrivals;
mod capacity;
mod figures;
mod paced;
#[cfg(feature = "server")]
mod server;
mod workloads;

use serde_json::Value;
use tokio::process::Command;

use crate::support::{Ran, World};

pub fn command(world: &World, flags: &str) -> Command {
    let mut command = world.command(&Vec::from_iter(["load"].into_iter().chain(flags.split_whitespace())));
    command.env("SEDULO_MODEL__MAX_RETRIES", "12").env("SEDULO_REVIEW__RETRY_DELAY", "1ms");
    command
}

pub async fn load(world: &World, flags: &str) -> Ran {
    Ran::of(command(world, flags).arg("--json")).await
}

#[track_caller]
pub fn assert_figures(report: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&report[key], value, "{key} in {report:#}");
    }
}

/// Reads a number by its path, such as `turn_ms.p50`.
#[track_caller]
fn figure(report: &Value, path: &str) -> f64 {
    let found = report.pointer(&format!("/{}", path.replace('.', "/"))).and_then(Value::as_f64);
    found.unwrap_or_else(|| panic!("no {path} in {report:#}"))
}

#[track_caller]
fn assert_within(report: &Value, path: &str, range: impl std::ops::RangeBounds<f64> + std::fmt::Debug) {
    assert!(range.contains(&figure(report, path)), "{path} is not within {range:?} in {report:#}");
}

/// Asserts that a figure is what other figures imply, apart from their rounding.
#[track_caller]
fn assert_about(report: &Value, path: &str, expected: f64) {
    assert_within(report, path, 0.97 * expected - 0.06..=1.03 * expected + 0.06);
}
