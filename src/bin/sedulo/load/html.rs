//! Writes a load test's results as one HTML page.

use super::args::LoadArgs;
use super::capacity::{Capacity, Step};
use super::figures::Percentiles;
use super::report::Report;
use super::tables::{self, Table};
use super::timeline::Sample;
use crate::common::html::{self, element};
use crate::common::plot::{Plot, Series};

/// A rate over time is a mean over enough samples to give about this many points, since single ones jump about.
const RATE_POINTS: usize = 30;

pub fn render(report: &Report, args: &LoadArgs) -> String {
    let notes = |label, texts: &[String]| Vec::from_iter(texts.iter().map(|text| (label, text.clone())));
    let outcome = [
        notes("Failed", &report.problems),
        tables::conclusions(report, args),
        notes("Warning", &report.warnings),
    ];
    let mut body = html::labelled(&outcome.concat());
    body += &element("h2", "Latency against load");
    match &report.capacity {
        Some(capacity) => {
            body += &by_rate(capacity);
            body += &table(&tables::steps(report));
            let shown = report.rate.map_or("One session alone".to_owned(), |rate| {
                format!("The step at {rate} sessions a second")
            });
            body += &element("h2", &shown);
        }
        None => {
            body += &by_sessions(&report.samples);
            body += &element("h2", "Figures");
        }
    }
    body += &html::labelled(&tables::summary(report, args));
    body += &table(&tables::latencies(report));
    body += &table(&tables::purposes(report));
    body += &element("h2", "The run over time");
    body += &over_time(&report.samples);
    html::page("sedulo load", &body)
}

fn table(table: &Table) -> String {
    if table.len() > 1 { html::table(table) } else { String::new() }
}

fn figure(title: &str, x_label: &str, is_joined: bool, series: Vec<Series<'_>>) -> String {
    if series.iter().all(|(_, points)| points.is_empty()) {
        return String::new();
    }
    element("h3", title) + &Plot::fitted(title, x_label, series).joined(is_joined).svg()
}

fn by_rate(capacity: &Capacity) -> String {
    let mut steps = Vec::from_iter(&capacity.steps);
    steps.sort_by(|one, other| one.rate.total_cmp(&other.rate));
    let plot = |title: &str, of: fn(&Step) -> Option<Percentiles>| {
        let points = |at: fn(Percentiles) -> f64| {
            steps.iter().filter_map(|step| Some((step.rate, at(of(step)?)))).collect()
        };
        let mut series: Vec<Series<'_>> = vec![("p99", points(|it| it.p99)), ("p50", points(|it| it.p50))];
        let top = series[0].1.iter().map(|(_, time)| *time).reduce(f64::max);
        series.extend(capacity.rate.zip(top).map(|(rate, top)| ("Capacity", vec![(rate, 0.0), (rate, top)])));
        figure(title, "Sessions that arrive each second", true, series)
    };
    plot("Turn time, in milliseconds", |step| step.turn_ms)
        + &plot("Time to the first token, in milliseconds", |step| step.ttft_ms)
}

fn turn_times(samples: &[Sample], x: impl Fn(&Sample) -> f64) -> Vec<Series<'static>> {
    let points = |of: fn(&Sample) -> Option<f64>| {
        samples.iter().filter_map(|sample| Some((x(sample), of(sample)?))).collect()
    };
    vec![("p99", points(|it| it.turn_p99_ms)), ("p50", points(|it| it.turn_p50_ms))]
}

fn by_sessions(samples: &[Sample]) -> String {
    // A sample's turns ended since the one before, so they ran beside that one's sessions too.
    let loads = samples.iter().scan(0, |earlier, sample| {
        let running_sessions =
            std::mem::replace(earlier, sample.running_sessions).max(sample.running_sessions);
        Some(Sample { running_sessions, ..sample.clone() })
    });
    let series = turn_times(&Vec::from_iter(loads), |sample| sample.running_sessions as f64);
    figure("Turn time, in milliseconds", "Sessions running at the time", false, series)
}

fn over_time(samples: &[Sample]) -> String {
    let seconds = |sample: &Sample| sample.milliseconds as f64 / 1e3;
    let points = |of: fn(&Sample) -> Option<f64>| {
        samples.iter().filter_map(|sample| Some((seconds(sample), of(sample)?))).collect()
    };
    let spaced = Vec::from_iter(samples.iter().step_by(samples.len().div_ceil(RATE_POINTS).max(1)));
    let rate = |of: fn(&Sample) -> u64| {
        let pairs = spaced.windows(2).filter(|pair| pair[1].milliseconds > pair[0].milliseconds);
        pairs
            .map(|pair| {
                (seconds(pair[1]), (of(pair[1]) - of(pair[0])) as f64 / (seconds(pair[1]) - seconds(pair[0])))
            })
            .collect()
    };
    let plots = [
        ("Sessions running", vec![("Running", points(|it| Some(it.running_sessions as f64)))]),
        ("Turn time, in milliseconds", turn_times(samples, seconds)),
        (
            "Sessions that end each second",
            vec![
                ("Failed", rate(|it| it.failed_sessions)),
                ("Completed", rate(|it| it.ended_sessions - it.failed_sessions)),
            ],
        ),
        ("Memory, in MiB", vec![("Resident", points(|it| Some(it.memory_kib? as f64 / 1024.0)))]),
    ];
    plots.into_iter().map(|(title, series)| figure(title, "Seconds", true, series)).collect()
}
