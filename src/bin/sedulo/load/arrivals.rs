//! Says when sessions are due, and whether the system kept up with them.

use std::time::Duration;

use super::args::LoadArgs;
use crate::common::exit::Failure;

/// A run gets a warm-up by default only if it has this many sessions and lasts this long.
const LONG_RUN: (u64, Duration) = (50, Duration::from_secs(10));
const LONGEST_WARM_UP: Duration = Duration::from_secs(60);
const MAX_ARRIVALS: u64 = 100_000_000;

/// How one run offers its load.
#[derive(Clone, Copy)]
pub struct Plan {
    pub shape: Shape,
    /// The sessions that are due and the calls that begin in this time are left out of the timings.
    pub warm_up: Duration,
    /// When the sessions that have not ended are stopped, and count as failed.
    pub time_limit: Option<Duration>,
    /// The same, by the number of model calls since the first run began.
    pub call_limit: Option<u64>,
}

#[derive(Clone, Copy)]
pub enum Shape {
    /// A fixed number of sessions at once. Within `duration`, each that ends is replaced.
    Closed { sessions: u32, ramp_up: Duration, duration: Option<Duration> },
    /// Sessions arrive on a schedule, however slow the earlier ones are.
    Open { rate: f64, count: u64 },
}

impl Shape {
    /// Returns the time within which sessions start.
    pub fn span(self) -> Duration {
        match self {
            Self::Closed { ramp_up, duration, .. } => duration.unwrap_or_default().max(ramp_up),
            Self::Open { rate, count } => Duration::from_secs_f64(count as f64 / rate),
        }
    }

    pub fn rate(self) -> Option<f64> {
        if let Self::Open { rate, .. } = self { Some(rate) } else { None }
    }

    /// Returns how many sessions will run, if that is known.
    pub fn count(self) -> Option<u64> {
        match self {
            Self::Closed { sessions, duration, .. } => duration.is_none().then_some(sessions.into()),
            Self::Open { count, .. } => Some(count),
        }
    }
}

impl Plan {
    /// Plans the one run that the flags ask for.
    pub fn of(args: &LoadArgs) -> Result<Self, Failure> {
        let (sessions, duration) = (args.sessions.map(u32::from), args.duration);
        let shape = match args.rate {
            None => Shape::Closed {
                sessions: sessions.unwrap_or(1),
                ramp_up: args.ramp_up.unwrap_or_default(),
                duration,
            },
            Some(rate) => {
                let in_time =
                    duration.map(|duration| (duration.as_secs_f64() * rate).round().max(1.0) as u64);
                match sessions.map(u64::from).into_iter().chain(in_time).min() {
                    None => return Err(Failure::usage("--rate needs an end; add --sessions or --duration")),
                    Some(count @ ..=MAX_ARRIVALS) => Shape::Open { rate, count },
                    Some(count) => {
                        return Err(Failure::usage(format!(
                            "{count} sessions would arrive, and the limit is {MAX_ARRIVALS}; make the run shorter"
                        )));
                    }
                }
            }
        };
        let span = shape.span();
        let warm_up = match (args.warm_up, shape) {
            (Some(chosen), _) if !chosen.is_zero() && chosen >= span => {
                return Err(Failure::usage(format!(
                    "the warm-up would leave nothing to measure, since every session starts within {span:.1?}; \
                     shorten it, or add --duration"
                )));
            }
            (Some(chosen), _) => chosen,
            (None, Shape::Open { count, .. }) if count >= LONG_RUN.0 && span >= LONG_RUN.1 => {
                (span / 10).min(LONGEST_WARM_UP)
            }
            (None, _) => Duration::ZERO,
        };
        Ok(Self { shape, warm_up, time_limit: None, call_limit: None })
    }
}

/// Returns the times of a Poisson process that has exactly `count` arrivals within `span`, in order. Fixing the count
/// keeps a short run from offering less than its rate by chance.
pub fn poisson(count: u64, span: Duration, mut rng: fastrand::Rng) -> impl Iterator<Item = Duration> {
    let mut share_left = 1.0;
    (1..=count).rev().map(move |to_come| {
        share_left *= rng.f64().powf(1.0 / to_come as f64);
        span.mul_f64(1.0 - share_left)
    })
}

/// When a session was due and how long it took, in seconds.
#[derive(Clone, Copy)]
pub struct Stay {
    pub due: f32,
    pub took: f32,
}

/// Returns the share of the arrivals that the system fell behind by, if its queue grew.
///
/// The queue is the sessions that have taken longer than one takes `alone`, so a burst of arrivals does not count by
/// itself. Its mean length in the last third of the arrivals is compared with that in the middle third. A run that is
/// shorter than two sessions shows no trend.
pub fn queue_growth(stays: &[Stay], span: Duration, alone: Option<Duration>) -> Option<f64> {
    let alone = alone.map(|alone| alone.as_secs_f64()).or_else(|| time_of_earliest(stays))?;
    let third = Some(span.as_secs_f64() / 3.0).filter(|third| third * 1.5 >= alone)?;
    let mean_length = |from: f64| {
        let overdue = stays.iter().map(|stay| {
            let (due, took) = (f64::from(stay.due), f64::from(stay.took));
            ((due + took).min(from + third) - (due + alone).max(from)).max(0.0)
        });
        overdue.sum::<f64>() / third
    };
    let (growth, arrivals) = (mean_length(2.0 * third) - mean_length(third), stays.len() as f64 / 3.0);
    // Less than any of these is the noise of a system that keeps up.
    let noise = (0.03 * arrivals).max(0.15 * arrivals * alone / third).max(2.0);
    (growth > noise).then_some(growth / arrivals)
}

/// Returns the median time of the first sessions, which met no queue.
fn time_of_earliest(stays: &[Stay]) -> Option<f64> {
    let mut earliest = stays.to_vec();
    earliest.sort_by(|one, other| one.due.total_cmp(&other.due));
    earliest.truncate(5);
    earliest.sort_by(|one, other| one.took.total_cmp(&other.took));
    earliest.get(earliest.len() / 2).map(|stay| stay.took.into())
}
