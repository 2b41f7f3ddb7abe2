//! Puts a load test's results into tables of text, for the terminal and the page alike.

use super::args::LoadArgs;
use super::figures::Percentiles;
use super::report::Report;
use super::tally::name_of;
use super::units::{percent, ratio, short, time};
use crate::common::describe::dollars;
use crate::common::output::{BOLD, PLAIN, Stream, count};

/// Rows of cells, of which the first holds the headings.
pub type Table = Vec<Vec<String>>;

const UNKNOWN: &str = "-";
const MAX_SAMPLE_ROWS: usize = 20;
/// A shorter run at a rate shows no trend that is worth a table.
const SAMPLED_SECONDS: f64 = 30.0;

fn row<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(str::to_owned).into()
}

fn known<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or(UNKNOWN.to_owned(), show)
}

fn counts<'a>(counts: impl IntoIterator<Item = (&'a String, &'a u64)>) -> Option<String> {
    let parts = Vec::from_iter(counts.into_iter().map(|(kind, count)| format!("{count} {kind}")));
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// Returns the main figures, each with its label.
pub fn summary(report: &Report, args: &LoadArgs) -> Vec<(&'static str, String)> {
    let Report { sessions, completed, failed, model_calls, turns, .. } = report;
    let retries = report.retries.map(|retries| format!(", {retries} retries")).unwrap_or_default();
    let interrupted = if report.interrupted > 0 {
        format!(", and {} interrupted", report.interrupted)
    } else {
        String::new()
    };
    let (whose, without) = match (args.server.is_some(), args.learns()) {
        (true, _) => (" of the agent", ""),
        (false, learns) => ("", if learns { ", without reviews" } else { "" }),
    };
    let rows = [
        ("Load", Some(load(report))),
        ("Sessions", Some(format!("{completed} of {sessions} completed, {failed} failed{interrupted}"))),
        ("Endings", counts(&report.endings)),
        ("Checked goals", Some(checked_goals(report, args))),
        ("Model calls", Some(format!("{model_calls}{whose} in {turns} turns{retries}"))),
        (
            "Throughput",
            Some(format!(
                "{} calls and {} output tokens a second{without}",
                short(report.calls_per_second),
                short(report.output_tokens_per_second)
            )),
        ),
        ("Errors", counts(&report.errors).or(Some("none".to_owned()))),
        ("Cost", cost(report)),
        ("Time went to", time_split(report)),
        ("CPU", cpu(report)),
        ("Peak memory", memory(report)),
        ("Reviews", reviews(report).filter(|_| args.learns())),
        ("Messages", messages(report)),
        ("Kept profiles", Some(super::listed(&report.kept_profiles)).filter(|names| !names.is_empty())),
    ];
    rows.into_iter().filter_map(|(label, text)| Some((label, text?))).collect()
}

/// Returns the answers to what the user asked: whether each rule was kept, and the capacity.
pub fn conclusions(report: &Report, args: &LoadArgs) -> Vec<(&'static str, String)> {
    let rules = report
        .slo
        .iter()
        .map(|it| ("Rule", format!("{} {}: {}", it.rule, if it.met { "met" } else { "MISSED" }, it.shown)));
    let mut rows = Vec::from_iter(rules);
    if let Some(capacity) = &report.capacity {
        rows.extend([("Capacity", capacity.verdict(args.has_checks())), ("What gave way", capacity.cause())]);
        rows.extend(capacity.stopped.as_ref().map(|why| ("Search stopped", why.clone())));
    }
    rows
}

fn load(report: &Report) -> String {
    let (seconds, at_once) = (time(report.seconds * 1e3), report.most_at_once);
    let mut text = match report.rate {
        Some(rate) => format!("{rate} sessions a second, up to {at_once} at once, over in {seconds}"),
        None => format!("up to {at_once} at once, over in {seconds}"),
    };
    if report.warm_up_seconds > 0.0 {
        text += &format!(
            "; the first {} ({}) was a warm-up",
            time(report.warm_up_seconds * 1e3),
            count(report.warm_up_sessions, "session")
        );
    }
    text
}

fn checked_goals(report: &Report, args: &LoadArgs) -> String {
    match args.has_checks() {
        true => format!(
            "{} done with passing checks, {} an hour",
            report.goals_checked,
            short(report.goals_per_hour)
        ),
        false => "none, since this workload has no check; --edits and --cases have".to_owned(),
    }
}

fn cost(report: &Report) -> Option<String> {
    let cost = report.cost_usd?;
    Some(format!("{}, or {} a session", dollars(cost), known(ratio(cost, report.sessions as f64), dollars)))
}

fn time_split(report: &Report) -> Option<String> {
    let (total, mut parts) =
        (report.time_split.iter().map(|(_, time)| time).sum(), report.time_split.clone());
    parts.sort_by(|(_, one), (_, other)| other.total_cmp(one));
    let shares = parts
        .into_iter()
        .filter_map(|(label, time)| Some((label, ratio(time, total).filter(|share| *share >= 0.005)?)));
    Some(Vec::from_iter(shares.map(|(label, share)| format!("{:.0}% {label}", share * 100.0))).join("; "))
        .filter(|text| !text.is_empty())
}

fn cpu(report: &Report) -> Option<String> {
    let cpu = report.cpu.as_ref()?;
    let each = report.cpu_us_per_call.map(|micros| format!(" ({micros} µs a call)")).unwrap_or_default();
    let commands = cpu.commands_seconds.map(|seconds| format!(", commands and checks {} s", short(seconds)));
    Some(format!("sedulo {} s{each}{}", short(cpu.sedulo_seconds), commands.unwrap_or_default()))
}

fn memory(report: &Report) -> Option<String> {
    let each = report.kib_per_session.map(|each| format!(", {each} KiB a session")).unwrap_or_default();
    Some(format!("{} MiB{each}", report.peak_memory_kib? >> 10))
}

fn reviews(report: &Report) -> Option<String> {
    let deferred = report.reviews_deferred?;
    let Some((run, failed)) = report.reviews_run.zip(report.reviews_failed) else {
        return Some(format!("{deferred} deferred"));
    };
    let shares = report.reviews_share_at_last_goal.zip(report.reviews_share_at_end).map(|(then, now)| {
        format!(
            "; {} had run when the last goal ended, and {} {} later",
            percent(then),
            percent(now),
            time(report.review_wait_seconds * 1e3)
        )
    });
    Some(format!("{run} run, {failed} failed, {deferred} deferred{}", shares.unwrap_or_default()))
}

fn messages(report: &Report) -> Option<String> {
    Some(format!(
        "{} acknowledged, {} stored, {} lost",
        report.messages_acknowledged?, report.messages_stored?, report.messages_lost?
    ))
}

pub fn latencies(report: &Report) -> Table {
    let measures = [
        ("First token", report.ttft_ms),
        ("Between tokens", report.itl_ms),
        ("Turn time", report.turn_ms),
        (if report.goal_ms.is_some() { "Goal time" } else { "Session time" }, report.session_ms),
        ("Runtime delay", report.runtime_delay_ms),
        ("Start delay", report.start_delay_ms.filter(|_| report.rate.is_some())),
    ];
    let rows = measures.into_iter().filter_map(|(label, figures)| {
        let Percentiles { p50, p90, p99, max } = figures?;
        Some([label.to_owned()].into_iter().chain([p50, p90, p99, max].map(time)).collect())
    });
    [row(["", "p50", "p90", "p99", "max"])].into_iter().chain(rows).collect()
}

pub fn purposes(report: &Report) -> Table {
    let rows = report.purposes.iter().map(|(purpose, it)| {
        let about = if it.estimated { "~" } else { "" };
        vec![
            name_of(purpose),
            known(it.calls, |calls| calls.to_string()),
            known(it.ttft_ms, |times| time(times.p50)),
            known(it.call_ms, |times| time(times.p99)),
            format!("{about}{}", it.input_tokens),
            known(it.cache_hit_rate, percent),
            format!("{about}{}", it.output_tokens),
            known(it.output_tokens_per_second, |rate| short(rate).to_string()),
            known(it.cost_usd, dollars),
            known(it.calls, |_| it.errors.values().sum::<u64>().to_string()),
        ]
    });
    let headings = row([
        "Purpose",
        "Calls",
        "TTFT p50",
        "Call p99",
        "Tokens in",
        "Cached",
        "Tokens out",
        "Out/s",
        "Cost",
        "Errors",
    ]);
    [headings].into_iter().chain(rows).collect()
}

/// Returns a search's steps, from the lowest rate up.
pub fn steps(report: &Report) -> Table {
    let mut steps = Vec::from_iter(report.capacity.iter().flat_map(|capacity| &capacity.steps));
    steps.sort_by(|one, other| one.rate.total_cmp(&other.rate));
    let too_high = report.capacity.as_ref().and_then(|capacity| capacity.too_high);
    let rows = steps.into_iter().map(|step| {
        let is_void = step.passed && too_high.is_some_and(|high| step.rate > high);
        vec![
            step.rate.to_string(),
            step.sessions.to_string(),
            known(step.ttft_ms, |times| time(times.p50)),
            known(step.turn_ms, |times| time(times.p99)),
            known(step.session_ms, |times| time(times.p90)),
            known(step.cpu_share, percent),
            if is_void {
                "passed, but another step shows that this rate cannot last".to_owned()
            } else {
                step.result()
            },
        ]
    });
    [row(["Rate", "Sessions", "TTFT p50", "Turn p99", "Session p90", "CPU", "Result"])]
        .into_iter()
        .chain(rows)
        .collect()
}

fn samples(report: &Report) -> Table {
    let every = report.samples.len().div_ceil(MAX_SAMPLE_ROWS).max(1);
    let rows = report.samples.iter().rev().step_by(every).rev().map(|sample| {
        vec![
            short(sample.milliseconds as f64 / 1e3).to_string(),
            sample.running_sessions.to_string(),
            sample.ended_sessions.to_string(),
            known(sample.turn_p99_ms, time),
            known(sample.memory_kib, |kib| (kib >> 10).to_string()),
            known(sample.descriptors, |count| count.to_string()),
            known(sample.live_sessions, |count| count.to_string()),
        ]
    });
    [row(["Seconds", "Running", "Ended", "Turn p99", "Memory MiB", "Descriptors", "Live sessions"])]
        .into_iter()
        .chain(rows)
        .collect()
}

pub fn print(report: &Report, args: &LoadArgs) {
    print_labelled(&summary(report, args));
    let is_long = args.duration.is_some() || (args.rate.is_some() && report.seconds >= SAMPLED_SECONDS);
    let samples = if is_long && !args.find_capacity { samples(report) } else { Table::new() };
    [latencies(report), purposes(report), samples, steps(report)].iter().for_each(print_table);
    let conclusions = conclusions(report, args);
    if !conclusions.is_empty() {
        Stream::Out.line(PLAIN, "");
        print_labelled(&conclusions);
    }
}

fn print_labelled(rows: &[(&str, String)]) {
    for (label, text) in rows {
        Stream::Out.write(BOLD, &format!("{label:16}"));
        Stream::Out.line(PLAIN, text);
    }
}

fn print_table(table: &Table) {
    let [headings, _, ..] = &table[..] else { return };
    let width = |column: usize| table.iter().map(|row| row[column].chars().count()).max().unwrap_or_default();
    let widths = Vec::from_iter((0..headings.len()).map(width));
    Stream::Out.line(PLAIN, "");
    for (index, row) in table.iter().enumerate() {
        let line = String::from_iter(row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")));
        Stream::Out.line(if index == 0 { BOLD } else { PLAIN }, line.trim_end());
    }
}
