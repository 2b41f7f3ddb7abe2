//! Makes one run of a load test, and reads the system's meters around it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use sedulo::{Purpose, Usage};
use tokio::time::{Instant, MissedTickBehavior, sleep_until};

use super::args::LoadArgs;
use super::arrivals::{self, Plan, Shape};
use super::orphans::Orphans;
use super::sessions::{Job, Sessions, Setup};
use super::tally::Tally;
use super::target::{Fault, Meters, Reviews, Target};
use super::timeline::{Progress, Timeline};
use crate::common::exit::Failure;
use crate::common::interrupt::Interrupts;
use crate::common::platform;

const TICK: Duration = Duration::from_millis(250);
/// How long sessions that have been told to stop are waited for.
const STOPPING_TIME: Duration = Duration::from_secs(30);
const PREPARED_AT_ONCE: usize = 8;

/// Everything that was measured in one run.
pub struct Run {
    pub plan: Plan,
    pub tally: Tally,
    /// The time until the last session ended.
    pub elapsed: Duration,
    /// What the meters gained until the reviews had ended too.
    pub meters: Option<Meters>,
    /// The second half of the arrivals, in which the load was at its full height.
    pub peak: Option<Peak>,
    /// What the run's profiles had used before the run, and after it.
    pub usage: [BTreeMap<Purpose, Usage>; 2],
    pub reviews_at_last_session: Reviews,
    pub reviews_at_end: Reviews,
    pub review_time: Duration,
    /// The resident memory before the first session and at its peak, in KiB.
    pub memory_kib: Option<(u64, u64)>,
    /// Whether the plan's limit on time or calls stopped it.
    pub was_cut: bool,
}

pub struct Peak {
    pub seconds: f64,
    pub meters: Option<Meters>,
    pub foreground_calls: u64,
}

pub struct Driver<'a, T> {
    pub setup: Arc<Setup<T>>,
    pub timeline: Timeline,
    pub is_interrupted: bool,
    interrupts: &'a mut Interrupts,
    orphans: Option<Orphans>,
    rng: fastrand::Rng,
    tick: Duration,
}

impl<'a, T: Target> Driver<'a, T> {
    pub fn new(
        setup: Setup<T>,
        args: &LoadArgs,
        interrupts: &'a mut Interrupts,
        orphans: Option<Orphans>,
    ) -> Self {
        let tick =
            args.duration.map_or(TICK, |duration| (duration / 20).clamp(Duration::from_millis(10), TICK));
        let wants_samples =
            args.sessions_at_once().is_none() || args.duration.is_some() || args.report.is_some();
        let (timeline, rng) =
            (Timeline::new(wants_samples.then_some(tick)), fastrand::Rng::with_seed(args.seed));
        Self { setup: Arc::new(setup), timeline, is_interrupted: false, interrupts, orphans, rng, tick }
    }

    /// Runs a plan's sessions until they have ended or the user interrupts them, and then waits for their reviews.
    pub async fn run(&mut self, plan: Plan) -> Result<Run, Failure> {
        let (setup, target) = (self.setup.clone(), self.setup.target.clone());
        let progress = Progress::new(plan.shape, setup.recorder.totals());
        let (jobs, lead) = tokio::select! {
            prepared = prepare(&setup, plan.shape) => prepared?,
            _ = self.interrupts.next() => {
                self.is_interrupted = true;
                Default::default()
            }
        };
        let (usage_before, reviews_before) = (target.usage().await, target.reviews().await);
        let (meters_before, memory_before) = (target.meters().await, platform::resident_kib());

        let started = Instant::now() + lead;
        setup.recorder.begin_run(started, plan.warm_up);
        let sessions =
            Sessions::new(setup.clone(), !matches!(plan.shape, Shape::Closed { duration: None, .. }));
        if self.is_interrupted {
            sessions.stop.cancel();
        }
        let running = offer(&sessions, plan.shape, jobs, (started, lead), self.rng.fork());
        let (_, peak) = tokio::join!(
            self.supervise(running, &sessions, (plan, started), &progress),
            watch_peak(&setup, &sessions, plan.shape, started)
        );
        if let Some(mistake) = sessions.fatal.get() {
            return Err(Failure::usage(mistake));
        }
        let elapsed = sessions.last_end.lock().unwrap_or_else(Instant::now) - started;

        let (reviews_at_last_session, waiting_since) =
            (target.reviews().await.since(reviews_before), Instant::now());
        let was_cut = sessions.is_out_of_time.load(Relaxed);
        if !self.is_interrupted {
            progress.say("waiting for reviews");
            let time_left = plan.time_limit.map_or(Duration::MAX, |limit| limit.saturating_sub(elapsed));
            self.wait_for(tokio::time::timeout(time_left, target.finish_reviews(elapsed))).await;
        }
        let review_time = waiting_since.elapsed();
        if let Some(orphans) = &mut self.orphans {
            orphans.wait_for_all().await;
        }
        self.timeline.sample(&setup.recorder, target.live_sessions(), true);
        Ok(Run {
            plan,
            tally: setup.recorder.take_tally(),
            elapsed,
            meters: Meters::between(&meters_before, &target.meters().await),
            peak,
            usage: [usage_before, target.usage().await],
            reviews_at_last_session,
            reviews_at_end: target.reviews().await.since(reviews_before),
            review_time,
            memory_kib: memory_before.zip(platform::peak_kib()).filter(|_| T::IS_LOCAL),
            was_cut,
        })
    }

    /// Samples the run while it lasts, and stops its sessions at a signal or at the plan's limits.
    async fn supervise(
        &mut self,
        running: impl Future<Output = ()>,
        sessions: &Sessions<T>,
        (plan, started): (Plan, Instant),
        progress: &Progress,
    ) {
        let (mut running, mut ticks, mut stopped_at) = (std::pin::pin!(running), self.ticks(), None);
        loop {
            tokio::select! {
                () = &mut running => break,
                _ = ticks.tick() => self.sample(),
                _ = self.interrupts.next() => match std::mem::replace(&mut self.is_interrupted, true) {
                    true => break,
                    false => sessions.stop.cancel(),
                },
            }
            let totals = self.setup.recorder.totals();
            progress.show(totals);
            if sessions.stop.is_cancelled() {
                if stopped_at.get_or_insert_with(Instant::now).elapsed() > STOPPING_TIME {
                    break;
                }
            } else if plan.time_limit.is_some_and(|limit| started.elapsed() >= limit)
                || plan.call_limit.is_some_and(|limit| totals.calls >= limit)
            {
                sessions.is_out_of_time.store(true, Relaxed);
                sessions.stop.cancel();
            }
        }
        sessions.stop.cancel();
    }

    /// Goes on sampling until this future ends or the user interrupts it.
    async fn wait_for(&mut self, work: impl Future) {
        let (mut work, mut ticks) = (std::pin::pin!(work), self.ticks());
        while !self.is_interrupted {
            tokio::select! {
                biased;
                _ = &mut work => return,
                _ = ticks.tick() => self.sample(),
                _ = self.interrupts.next() => self.is_interrupted = true,
            }
        }
    }

    fn ticks(&self) -> tokio::time::Interval {
        let mut ticks = tokio::time::interval(self.tick);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        ticks
    }

    fn sample(&mut self) {
        self.timeline.sample(&self.setup.recorder, self.setup.target.live_sessions(), false);
        self.orphans.as_mut().map(Orphans::sweep);
    }
}

/// Makes the workspaces of the sessions that start together. For sessions that arrive, it finds how long before it is
/// due each must be prepared.
async fn prepare<T: Target>(setup: &Setup<T>, shape: Shape) -> Result<(Vec<Job>, Duration), Fault> {
    if let Shape::Closed { sessions, .. } = shape {
        let jobs = stream::iter(0..sessions).map(|_| setup.prepare()).buffered(PREPARED_AT_ONCE);
        return Ok((jobs.try_collect().await?, Duration::ZERO));
    } else if !setup.workload.writes() {
        return Ok(Default::default());
    }
    let mut slowest = Duration::ZERO;
    for _ in 0..setup.workload.variants() {
        let began = Instant::now();
        let job = setup.prepare().await?;
        slowest = slowest.max(began.elapsed());
        setup.target.discard(job.profile, job.workspace).await;
    }
    Ok((Vec::new(), (slowest * 10).clamp(Duration::from_millis(500), Duration::from_secs(30))))
}

/// Starts every session when it is due, and waits for them all.
async fn offer<T: Target>(
    sessions: &Arc<Sessions<T>>,
    shape: Shape,
    jobs: Vec<Job>,
    (started, lead): (Instant, Duration),
    rng: fastrand::Rng,
) {
    match shape {
        Shape::Closed { sessions: count, ramp_up, duration } => {
            for (job, index) in jobs.into_iter().zip(0_u32..) {
                let due = started + ramp_up.mul_f64(f64::from(index) / f64::from(count));
                sessions.keep_running(job, due, duration.map(|duration| started + duration));
            }
        }
        Shape::Open { count, .. } => {
            sessions
                .let_arrive(arrivals::poisson(count, shape.span(), rng).map(|time| started + time), lead)
                .await
        }
    }
    sessions.tasks.close();
    sessions.tasks.wait().await;
}

/// Reads the meters in the middle of the arrivals, and again at their end.
async fn watch_peak<T: Target>(
    setup: &Setup<T>,
    sessions: &Sessions<T>,
    shape: Shape,
    started: Instant,
) -> Option<Peak> {
    shape.rate()?;
    let read_at = async |time: Instant| {
        sessions.stop.run_until_cancelled(sleep_until(time)).await;
        (Instant::now(), setup.recorder.totals().foreground_calls, setup.target.meters().await)
    };
    let (began, calls_before, before) = read_at(started + shape.span() / 2).await;
    let (ended, calls, after) = read_at(started + shape.span()).await;
    let seconds = Some((ended - began).as_secs_f64()).filter(|seconds| *seconds >= 0.05)?;
    Some(Peak { seconds, meters: Meters::between(&before, &after), foreground_calls: calls - calls_before })
}
