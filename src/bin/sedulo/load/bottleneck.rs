//! Works out from a run's meters what held it back.

use std::time::Duration;

use sedulo::Wait;
use serde::Serialize;

use super::drive::Run;
use super::sessions::NOT_STARTED;
use super::target::Meters;
use super::units::{percent, ratio, time};

/// A processor that is busy for this share of the time has no room left, since arrivals come in bursts.
const FULL: f64 = 0.85;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Cpu,
    Model,
    Storage,
    Limit,
    Tester,
    Unknown,
}

pub struct Bottleneck {
    pub part: Part,
    /// The setting, if the part is a limit.
    pub limit: Option<String>,
    pub evidence: String,
}

impl Bottleneck {
    fn new(part: Part, evidence: String) -> Self {
        Self { part, limit: None, evidence }
    }

    fn limit(setting: &str, evidence: String) -> Self {
        Self { part: Part::Limit, limit: Some(setting.to_owned()), evidence }
    }
}

/// Returns the setting that a wait is for, if it is for one.
pub fn setting_of(wait: Wait) -> Option<&'static str> {
    match wait {
        Wait::ModelLimit => Some("model.max_concurrency"),
        Wait::CheckLimit => Some("runtime.max_concurrent_checks"),
        Wait::SessionLimit => Some("runtime.max_live_sessions"),
        _ => None,
    }
}

/// Names one use of a session's time. `None` stands for all that is no wait.
pub fn label(wait: Option<Wait>) -> &'static str {
    match wait {
        None => "tools, commands and the CPU",
        Some(Wait::Model) => "the model",
        Some(Wait::Storage) => "the storage",
        Some(wait) => setting_of(wait).unwrap_or("other waits"),
    }
}

/// Splits the mean time of a run's sessions, in milliseconds, into its waits and the rest.
pub fn time_per_session(run: &Run) -> Option<Vec<(Option<Wait>, f64)>> {
    let (waits, each) =
        (&run.meters.as_ref()?.waits, ratio(1e3, (run.tally.ended + run.tally.interrupted) as f64)?);
    let rest = (run.tally.session_time.as_secs_f64() - waits.values().sum::<f64>()).max(0.0);
    Some(waits.iter().map(|(wait, time)| (Some(*wait), time * each)).chain([(None, rest * each)]).collect())
}

/// Returns the meters of the time in which the load was highest, and that time in seconds.
fn at_peak(run: &Run) -> Option<(&Meters, f64)> {
    match &run.peak {
        Some(peak) => Some((peak.meters.as_ref()?, peak.seconds)),
        None => Some((run.meters.as_ref()?, (run.elapsed + run.review_time).as_secs_f64().max(0.05))),
    }
}

/// Returns the share of the cores that sedulo and its commands used.
pub fn cpu_share(run: &Run) -> Option<f64> {
    let (meters, seconds) = at_peak(run)?;
    // The commands' time is counted only when their session ends, which under overload is after the peak. So the whole
    // run says how much they use for each second of sedulo's own.
    let proportion = run.meters.as_ref().and_then(|whole| ratio(whole.commands_cpu?, whole.own_cpu));
    let commands = meters.own_cpu * proportion.unwrap_or(0.0);
    let used = meters.own_cpu + commands.max(meters.commands_cpu.unwrap_or(0.0));
    ratio(used, meters.cores * seconds).map(|share| share.min(1.0))
}

/// Says how the tester fell short, if it had no room for sessions or one of its threads was full.
pub fn tester_overload(run: &Run) -> Option<String> {
    if let Some(count) = run.tally.endings.get(NOT_STARTED) {
        return Some(format!("the tester could not start {count} sessions"));
    }
    // The kernel counts CPU time in steps that are too coarse for a shorter run.
    let (meters, seconds) = at_peak(run).filter(|(_, seconds)| *seconds >= 0.5)?;
    let threads =
        [("the built-in model server", meters.mock_cpu.unwrap_or(0.0)), ("the tester", meters.tester_cpu)];
    let (name, used) = threads.into_iter().find(|(_, used)| used / seconds >= FULL)?;
    Some(format!("{name} used {} of its one core", percent(used / seconds)))
}

/// Says how late the tester started sessions that arrive at a rate, if that was enough to change the load.
pub fn lateness(run: &Run) -> Option<String> {
    run.plan.shape.rate()?;
    let allowed = (run.plan.shape.span() / 10).clamp(Duration::from_millis(5), Duration::from_millis(100));
    let late = run.tally.lateness.milliseconds(0.99).filter(|late| *late > allowed.as_secs_f64() * 1e3)?;
    Some(format!("sessions started up to {} after they were due", time(late)))
}

/// Names what gave way in a run, given another run in which one session ran alone. A model that `never_queues` can
/// get slower only for lack of CPU time.
pub fn find(run: &Run, alone: &Run, never_queues: bool) -> Bottleneck {
    let tester = || tester_overload(run).map(|evidence| Bottleneck::new(Part::Tester, evidence));
    // A full processor makes every other wait longer too, so it is looked at before them.
    let found = tester().or_else(|| refusals(run)).or_else(|| full_cpu(run)).or_else(|| model_errors(run));
    found.or_else(|| longest_wait(run, alone, never_queues)).unwrap_or_else(|| {
        let why = "no one node answered every request for /metrics; to find out, give --server the address of one node";
        Bottleneck::new(Part::Unknown, why.to_owned())
    })
}

fn refusals(run: &Run) -> Option<Bottleneck> {
    let (endings, first) = (&run.tally.endings, run.tally.first_failure.as_ref()?);
    if let Some(count) = endings.get("busy") {
        // A refusal names its setting between backticks.
        let setting =
            first.split('`').nth(1).filter(|name| name.contains('.')).unwrap_or("runtime.max_live_sessions");
        return Some(Bottleneck::limit(setting, format!("{count} sessions were refused as busy")));
    }
    let count = endings.get("storage").or(endings.get("unavailable"))?;
    Some(Bottleneck::new(
        Part::Storage,
        format!("the storage failed {count} sessions. The first failure: {first}"),
    ))
}

fn full_cpu(run: &Run) -> Option<Bottleneck> {
    let ((meters, seconds), share) = (at_peak(run)?, cpu_share(run)?);
    let mock_share = meters.mock_cpu.unwrap_or(0.0) / (meters.cores * seconds);
    let mut evidence = format!("sedulo and its commands used {} of {} cores", percent(share), meters.cores);
    if mock_share >= 0.01 {
        evidence += &format!(", and the built-in model server {}", percent(mock_share));
    }
    if share + mock_share >= FULL {
        return Some(Bottleneck::new(if mock_share > share { Part::Tester } else { Part::Cpu }, evidence));
    }
    let of_threads = ratio(meters.own_cpu, meters.threads * seconds)?;
    let evidence =
        format!("sedulo used {} of the time of its {} threads", percent(of_threads), meters.threads);
    (meters.threads < meters.cores && of_threads >= FULL)
        .then(|| Bottleneck::limit("runtime.threads", evidence))
}

fn model_errors(run: &Run) -> Option<Bottleneck> {
    let errors = || run.tally.foreground_calls().flat_map(|calls| &calls.errors);
    let (failed, answered): (u64, u64) =
        (errors().map(|(_, count)| count).sum(), run.tally.foreground_calls().map(|calls| calls.count).sum());
    let (kind, _) = errors().max_by_key(|(_, count)| **count)?;
    let evidence =
        format!("{failed} of {} requests to the model failed, most often as {kind}", failed + answered);
    (failed * 20 >= answered).then(|| Bottleneck::new(Part::Model, evidence))
}

/// Finds the part of a session's time that grew most under load. If none grew, the rules are tighter than a session
/// alone can keep, and the largest part is to blame.
fn longest_wait(run: &Run, alone: &Run, never_queues: bool) -> Option<Bottleneck> {
    let (loaded, unloaded) = (time_per_session(run)?, time_per_session(alone)?);
    let parts =
        Vec::from_iter(loaded.iter().zip(&unloaded).map(|((wait, now), (_, before))| (*wait, *before, *now)));
    let total = |parts: &[(Option<Wait>, f64)]| parts.iter().map(|(_, time)| time).sum::<f64>();
    let has_grown = total(&loaded) > 1.05 * total(&unloaded);
    let weight = |(_, before, now): &(Option<Wait>, f64, f64)| if has_grown { now - before } else { *now };
    let mut longest = *parts.iter().max_by(|one, other| weight(one).total_cmp(&weight(other)))?;
    // Calls also queue at the limit when it is a slow model that fills it.
    if longest.0 == Some(Wait::ModelLimit) {
        longest = parts
            .iter()
            .copied()
            .find(|(wait, before, now)| *wait == Some(Wait::Model) && *now > 2.0 * before)
            .unwrap_or(longest);
    }
    let (wait, before, now) = longest;
    let evidence = format!(
        "a session's time on {} was {}, against {} for a session alone",
        label(wait),
        time(now),
        time(before)
    );
    let machine =
        at_peak(run).and_then(|(meters, _)| meters.machine).and_then(|(busy, idle)| ratio(busy, busy + idle));
    let is_late = run.tally.lateness.milliseconds(0.9).is_some_and(|late| late > (now - before) / 2.0);
    // Where other programs fill the machine, the sessions' own work slows too, and not only one of their waits.
    let is_work_slower = parts.iter().any(|(wait, before, now)| wait.is_none() && *now > 2.0 * before);
    let full_machine = machine.filter(|busy| *busy >= 0.95 && (wait.is_none() || is_work_slower));
    let crowding =
        machine.map(|busy| format!(", while the machine was {} busy", percent(busy))).unwrap_or_default();
    Some(match (wait, full_machine, wait.and_then(setting_of)) {
        (Some(Wait::Model), ..)
            if never_queues && (now > 1.5 * before || (has_grown && full_machine.is_some())) =>
        {
            Bottleneck::new(
                Part::Cpu,
                format!("the built-in model's delay is fixed, yet {evidence}{crowding}"),
            )
        }
        (Some(Wait::Model), Some(_), _) => Bottleneck::new(Part::Model, evidence + &crowding),
        (Some(Wait::Model), ..) => Bottleneck::new(Part::Model, evidence),
        (None | Some(Wait::Storage | Wait::CheckLimit), Some(busy), _) => {
            let own = percent(cpu_share(run).unwrap_or(0.0));
            Bottleneck::new(
                Part::Cpu,
                format!(
                    "the machine was {} busy, with {own} measured as sedulo's, and {evidence}",
                    percent(busy)
                ),
            )
        }
        (.., Some(setting)) => Bottleneck::limit(setting, evidence),
        (Some(Wait::Storage), ..) => Bottleneck::new(Part::Storage, evidence),
        _ => match lateness(run).filter(|_| is_late) {
            Some(late) => Bottleneck::new(Part::Tester, late),
            None => Bottleneck::new(Part::Unknown, format!("{evidence}, although the CPU was not full")),
        },
    })
}
