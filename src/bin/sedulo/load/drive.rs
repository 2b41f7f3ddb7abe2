//! Runs the load test's sessions, and measures them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hdrhistogram::Histogram;
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use sedulo::{Error, EventKind, Goal, Profile, Runtime, Session, SessionId, Stats, Turn, TurnEnding};
use serde::Serialize;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::args::LoadArgs;
use super::process;
use crate::common::exit::Failure;
use crate::common::interrupt::Interrupts;
use crate::common::output::word;

/// How many samples of resource use a soak test takes, evenly spread over its duration.
const SAMPLES: u32 = 20;

/// Everything that was measured in one load test.
pub struct Run {
    pub ended: Vec<Ended>,
    pub times: Times,
    pub samples: Vec<Sample>,
    pub elapsed: Duration,
    pub cpu: Duration,
    /// The resident memory before the first session, in KiB.
    pub memory_before: Option<u64>,
    pub interrupted: bool,
    pub stats: Stats,
}

/// Histograms of the turns' durations, in microseconds.
#[derive(Clone)]
pub struct Times {
    /// The whole time that a turn took.
    pub turn: Histogram<u64>,
    /// The part of a turn's time that was not spent waiting for the model.
    pub delay: Histogram<u64>,
}

/// How one session ended.
pub struct Ended {
    /// The index of the session's profile.
    pub profile: usize,
    /// The session's id, or `None` if it could not be opened.
    pub session: Option<SessionId>,
    /// How many messages the runtime acknowledged.
    pub messages: u64,
    pub ending: String,
    /// Why the session did not complete, or `None` if it did.
    pub failure: Option<String>,
}

/// The process's use of resources at one moment of a soak test.
#[derive(Clone, Serialize)]
pub struct Sample {
    pub seconds: u64,
    pub memory_kib: Option<u64>,
    pub descriptors: Option<usize>,
    pub live_sessions: usize,
}

impl Sample {
    fn now(elapsed: Duration, runtime: &Runtime) -> Self {
        let (memory_kib, descriptors) = (process::resident_kib(), process::descriptors());
        Self {
            seconds: elapsed.as_secs(),
            memory_kib,
            descriptors,
            live_sessions: runtime.stats().live_sessions,
        }
    }
}

/// What the tasks that drive the sessions share.
struct Shared {
    profiles: Vec<Profile>,
    workspace: PathBuf,
    turns: u32,
    goals: bool,
    /// The end of a soak test. Until then, a session that ends is replaced by a new one.
    soak_until: Option<Instant>,
    times: Mutex<Times>,
    ended: Mutex<Vec<Ended>>,
    bar: ProgressBar,
}

/// Runs all sessions until they have ended or the user interrupts them.
pub async fn all(
    runtime: &Runtime,
    profiles: &[Profile],
    workspace: &Path,
    args: &LoadArgs,
) -> Result<Run, Failure> {
    let (mut interrupts, sessions) = (Interrupts::catch()?, args.sessions.get());
    let (started, cpu_before, memory_before) = (Instant::now(), process::cpu_time(), process::resident_kib());
    let histogram = || Histogram::new(3).map_err(|cause| Error::System(cause.to_string()));
    let shared = Arc::new(Shared {
        profiles: profiles.to_vec(),
        workspace: workspace.to_owned(),
        turns: args.turns.get(),
        goals: args.goals,
        soak_until: args.duration.map(|duration| started + duration),
        times: Mutex::new(Times { turn: histogram()?, delay: histogram()? }),
        ended: Mutex::default(),
        bar: bar(args),
    });
    // Open the first session here, so that a wrong folder or model gives one error and not thousands of failures.
    let mut first = Some(profiles[0].open_session(workspace).await?);
    let mut tasks = JoinSet::new();
    for index in 0..sessions {
        let start =
            started + args.ramp_up.unwrap_or_default().mul_f64(f64::from(index) / f64::from(sessions));
        tasks.spawn(shared.clone().run_sessions(index as usize % profiles.len(), start, first.take()));
    }

    let every =
        args.duration.map_or(Duration::MAX, |duration| (duration / SAMPLES).max(Duration::from_millis(10)));
    let (mut samples, mut ticks) =
        (Vec::new(), tokio::time::interval(every.min(Duration::from_secs(86_400))));
    let interrupted = loop {
        tokio::select! {
            joined = tasks.join_next() => match joined {
                Some(joined) => joined.map_err(|cause| Error::System(cause.to_string()))?,
                None => break false,
            },
            _ = ticks.tick(), if args.duration.is_some() => samples.push(Sample::now(started.elapsed(), runtime)),
            _ = interrupts.next() => break true,
        }
    };
    tasks.shutdown().await;
    let elapsed = started.elapsed();
    if args.learns() && !interrupted {
        shared.bar.set_message("waiting for reviews");
        // Reviews that do not finish in time are reported as deferred.
        let reviews = futures_util::future::join_all(profiles.iter().map(Profile::finish_reviews));
        tokio::select! {
            _ = reviews => {}
            _ = interrupts.next() => {}
        }
    }
    shared.bar.finish_and_clear();
    let (ended, times) = (std::mem::take(&mut *shared.ended.lock()), shared.times.lock().clone());
    let (cpu, stats) = (process::cpu_time().saturating_sub(cpu_before), runtime.stats());
    Ok(Run { ended, times, samples, elapsed, cpu, memory_before, interrupted, stats })
}

/// Makes the progress bar, which is drawn only on a terminal.
fn bar(args: &LoadArgs) -> ProgressBar {
    let turns = u64::from(args.sessions.get()) * u64::from(args.turns.get());
    let (bar, template) = match args.duration {
        Some(_) => (ProgressBar::no_length(), "{spinner} {pos} turns, {elapsed} {msg}"),
        None => (ProgressBar::new(turns), "{wide_bar} {pos}/{len} turns, {elapsed} {msg}"),
    };
    bar.with_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()))
}

impl Shared {
    /// Runs one session from the time `start`, or in a soak test one session after another.
    async fn run_sessions(self: Arc<Self>, profile: usize, start: Instant, mut opened: Option<Session>) {
        tokio::time::sleep_until(start).await;
        loop {
            let mut ended =
                Ended { profile, session: None, messages: 0, ending: String::new(), failure: None };
            if let Err(error) = self.session(opened.take(), &mut ended).await {
                ended.ending = if matches!(error, Error::Busy(_)) { "busy" } else { "error" }.to_owned();
                ended.failure = Some(error.to_string());
            }
            let could_open = ended.session.is_some();
            self.ended.lock().push(ended);
            if !could_open || self.soak_until.is_none_or(|end| Instant::now() >= end) {
                return;
            }
        }
    }

    async fn session(&self, opened: Option<Session>, ended: &mut Ended) -> sedulo::Result<()> {
        let session = match opened {
            Some(session) => session,
            None => self.profiles[ended.profile].open_session(&self.workspace).await?,
        };
        ended.session = Some(session.id().clone());
        if self.goals {
            self.run_goal(&session, ended).await?
        } else {
            self.send_messages(&session, ended).await?
        }
        if self.soak_until.is_some() { session.close().await } else { Ok(()) }
    }

    async fn send_messages(&self, session: &Session, ended: &mut Ended) -> sedulo::Result<()> {
        for number in 1..=self.turns {
            let asked = Instant::now();
            let turn = session.send(format!("Turn {number}: read notes.txt.")).await?.await?;
            self.record(&turn, asked.elapsed(), ended);
            ended.ending = word(&turn.ending);
            if turn.ending != TurnEnding::Answered {
                ended.failure =
                    Some(turn.error.map_or_else(|| ended.ending.clone(), |error| error.to_string()));
                break;
            }
        }
        Ok(())
    }

    async fn run_goal(&self, session: &Session, ended: &mut Ended) -> sedulo::Result<()> {
        let text =
            format!("Read notes.txt in each of {} turns, and end each with \"Finished step N.\"", self.turns);
        let budget = sedulo::Budget::new().turns(self.turns.saturating_add(17));
        let (mut events, mut began) = (session.events(), Instant::now());
        let mut running = session.start_goal(Goal::new(text).budget(budget)).await?;
        let outcome = loop {
            tokio::select! {
                biased;
                Some(event) = events.next() => match event.kind {
                    EventKind::TurnFinished(turn) => self.record(&turn, began.elapsed(), ended),
                    EventKind::Verdict { .. } => began = Instant::now(),
                    _ => {}
                },
                outcome = &mut running => break outcome?,
            }
        };
        ended.ending = word(&outcome.status);
        ended.failure = (outcome.status != sedulo::GoalStatus::Done).then_some(outcome.reason);
        Ok(())
    }

    fn record(&self, turn: &Turn, took: Duration, ended: &mut Ended) {
        ended.messages += 1 + u64::from(turn.model_calls) + u64::from(turn.tool_calls);
        let (mut times, micros) = (self.times.lock(), |time: Duration| time.as_micros() as u64);
        let _ = times.turn.record(micros(took));
        let _ = times.delay.record(micros(took.saturating_sub(turn.model_time)));
        self.bar.inc(1);
    }
}
