//! Starts the sessions of one run when they are due, and takes each to its end.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::tally::{Ending, Recorder, TIMED_OUT};
use super::target::{Fault, Target};
use super::workload::Workload;

/// The ending of a session that the tester had no room to start.
pub const NOT_STARTED: &str = "not_started";

/// What all runs of a load test share.
pub struct Setup<T> {
    pub target: Arc<T>,
    pub recorder: Arc<Recorder>,
    pub workload: Arc<Workload>,
    pub profiles: u32,
    pub timeout: Duration,
    /// The most sessions that the tester has room for at once.
    pub max_at_once: usize,
    pub next_number: AtomicU64,
}

/// A session that has its workspace, and has yet to start.
pub struct Job {
    number: u64,
    pub profile: u32,
    pub workspace: PathBuf,
}

impl<T: Target> Setup<T> {
    pub async fn prepare(&self) -> Result<Job, Fault> {
        let number = self.next_number.fetch_add(1, Relaxed);
        let profile = (number % u64::from(self.profiles)) as u32;
        Ok(Job { number, profile, workspace: self.target.prepare(&self.workload, profile, number).await? })
    }
}

/// The sessions of one run.
pub struct Sessions<T> {
    setup: Arc<Setup<T>>,
    /// Whether a session that has ended is unloaded. Where all run once and at once, the shutdown does that.
    closes: bool,
    pub tasks: TaskTracker,
    /// Cancelled when no further session may start, and those that run must stop.
    pub stop: CancellationToken,
    /// Whether the sessions that are stopped count as failed, because the run's time was up.
    pub is_out_of_time: AtomicBool,
    /// The user's mistake that ended the run.
    pub fatal: OnceLock<String>,
    /// When the latest session ended.
    pub last_end: parking_lot::Mutex<Option<Instant>>,
}

impl<T: Target> Sessions<T> {
    pub fn new(setup: Arc<Setup<T>>, is_continuous: bool) -> Arc<Self> {
        let closes = is_continuous || setup.workload.writes();
        let (tasks, stop, is_out_of_time, fatal, last_end) = Default::default();
        Arc::new(Self { setup, closes, tasks, stop, is_out_of_time, fatal, last_end })
    }

    /// Runs a session that is due at `due`, and until `repeat_until` one after another.
    pub fn keep_running(self: &Arc<Self>, job: Job, mut due: Instant, repeat_until: Option<Instant>) {
        let sessions = self.clone();
        self.tasks.spawn(async move {
            let mut job = Ok(job);
            while sessions.run(job, due).await && repeat_until.is_some_and(|end| Instant::now() < end) {
                job = Box::pin(sessions.setup.prepare()).await;
                due = Instant::now();
            }
        });
    }

    /// Starts a session at each of these times. Its workspace is made `lead` earlier.
    pub async fn let_arrive(self: &Arc<Self>, times: impl Iterator<Item = Instant>, lead: Duration) {
        for due in times {
            if self.stop.run_until_cancelled(wait_until(due - lead)).await.is_none() {
                return;
            }
            let (sessions, room) = (self.clone(), self.setup.max_at_once);
            if self.tasks.len() < room {
                self.tasks
                    .spawn(async move { sessions.run(Box::pin(sessions.setup.prepare()).await, due).await });
            } else {
                let why = format!(
                    "the tester has room for only {room} sessions at once; lower the rate, or raise `ulimit -n`"
                );
                self.setup.recorder.session_started(due);
                self.end(None, due, Some(Err(Fault::new(NOT_STARTED, why))));
            }
        }
    }

    /// Runs one session when it is due. Returns whether another may follow it.
    async fn run(&self, job: Result<Job, Fault>, due: Instant) -> bool {
        let is_due = self.stop.run_until_cancelled(wait_until(due)).await.is_some();
        let mut was_opened = false;
        if is_due {
            self.setup.recorder.session_started(due);
            match &job {
                Ok(job) => was_opened = self.run_job(job, due).await,
                Err(fault) => self.end(None, due, Some(Err(fault.clone()))),
            }
        }
        if let Some(job) = job.ok().filter(|_| self.setup.workload.writes()) {
            Box::pin(self.setup.target.discard(job.profile, job.workspace)).await;
        }
        was_opened && !self.stop.is_cancelled()
    }

    /// The futures of opening and closing are boxed, since every session would otherwise keep room for them.
    async fn run_job(&self, job: &Job, due: Instant) -> bool {
        let Setup { target, recorder, .. } = &*self.setup;
        let (id, mut session) =
            match self.within_limits(due, Box::pin(target.open(job.profile, &job.workspace))).await {
                Some(Ok(opened)) => opened,
                failed => {
                    self.end(None, due, failed.and_then(Result::err).map(Err));
                    return false;
                }
            };
        recorder.session_opened(id.clone(), due);
        let working = async {
            if let Some(goal) = self.setup.workload.goal(job.number, &job.workspace) {
                return Box::pin(target.run_goal(&mut session, goal)).await;
            }
            let mut ending = Ending::failure("error", "the session has no turn");
            for text in self.setup.workload.messages(job.number) {
                ending = target.run_turn(&mut session, text).await?;
                recorder.close_turn(&id);
                if ending.failure.is_some() {
                    break;
                }
            }
            Ok(ending)
        };
        let outcome = self.within_limits(due, working).await;
        let has_ended = matches!(outcome, Some(Ok(_)));
        self.end(Some((&id, job.profile)), due, outcome);
        if self.closes || !has_ended {
            Box::pin(target.close(session, has_ended)).await;
        }
        true
    }

    /// Gives up on a session's work when its time or the run's is up. Returns `None` if the run was interrupted.
    async fn within_limits<V>(
        &self,
        due: Instant,
        work: impl Future<Output = Result<V, Fault>>,
    ) -> Option<Result<V, Fault>> {
        let timeout = self.setup.timeout;
        tokio::select! {
            biased;
            outcome = work => Some(outcome),
            () = sleep_until(due + timeout) => {
                Some(Err(Fault::new(TIMED_OUT, format!("it did not end within {timeout:?} (--timeout)"))))
            }
            () = self.stop.cancelled() => {
                let fault = || Err(Fault::new(TIMED_OUT, "it had not ended when its step's time was up"));
                self.is_out_of_time.load(Relaxed).then(fault)
            }
        }
    }

    fn end(
        &self,
        session: Option<(&sedulo::SessionId, u32)>,
        due: Instant,
        outcome: Option<Result<Ending, Fault>>,
    ) {
        let ending = outcome.map(|outcome| {
            outcome.unwrap_or_else(|Fault { kind, message, is_fatal }| {
                if is_fatal {
                    self.fatal.get_or_init(|| message.clone());
                    self.stop.cancel();
                }
                Ending::failure(&kind, message)
            })
        });
        self.setup.recorder.session_ended(session, due, ending);
        *self.last_end.lock() = Some(Instant::now());
    }
}

/// Does not wait for the timer's next tick if the time has come.
async fn wait_until(time: Instant) {
    if Instant::now() < time { sleep_until(time).await } else { tokio::task::coop::consume_budget().await }
}
