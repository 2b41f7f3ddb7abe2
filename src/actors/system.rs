//! The runtime's own actix system, on threads of its own, so that the host needs none.

use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use actix::{Actor, Arbiter, System};
use tokio::sync::{Semaphore, oneshot};

use super::goal_judge::GoalJudge;
use super::review_agent::supervisor::{Drain, ReviewSupervisor};
use super::shared::worker::Worker;
use crate::base::error::{Error, Result};
use crate::config::RuntimeSettings;

const MAX_THREADS: usize = 256;
/// For file work, beside each actor thread.
const BLOCKING_THREADS: usize = 32;

/// Dropping this stops the threads without waiting for them.
pub(crate) struct Threads {
    system: System,
    workers: Vec<Worker>,
    next: AtomicUsize,
    ended: tokio_util::sync::CancellationToken,
}

impl Threads {
    /// Blocks until the threads run.
    pub(crate) fn start(settings: &RuntimeSettings) -> Result<Self> {
        let count =
            settings.threads.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let checks =
            Arc::new(Semaphore::new(settings.max_concurrent_checks.get().min(Semaphore::MAX_PERMITS)));
        // Made here, where running out of descriptors is an error and not a panic inside actix.
        let executors: io::Result<Vec<_>> = (0..count.min(MAX_THREADS) + 2).map(|_| executor()).collect();
        let mut executors = executors.map_err(Error::no_thread)?;
        let own = parking_lot::Mutex::new(executors.pop());
        let most_reviews = settings.max_concurrent_reviews.get();
        let (started, threads) = std::sync::mpsc::channel();
        let run = move || {
            let ended = tokio_util::sync::CancellationToken::new();
            let _signal_end = ended.clone().drop_guard();
            let hand_over =
                |entry: parking_lot::Mutex<Option<_>>| move || entry.lock().take().expect("actix asks once");
            let runner = System::with_tokio_rt(hand_over(own));
            let arbiters: Vec<_> = executors
                .into_iter()
                .map(|executor| Arbiter::with_tokio_rt(hand_over(Some(executor).into())))
                .collect();
            // The first thread is for background work: any that blocks it holds up no session, nor its supervisor.
            let supervisor = ReviewSupervisor::new(most_reviews);
            let reviews = ReviewSupervisor::start_in_arbiter(System::current().arbiter(), |_| supervisor);
            let workers = arbiters[1..].iter().map(|arbiter| {
                let (arbiter, judge) = (arbiter.handle(), GoalJudge::new(checks.clone()));
                Worker {
                    judge: GoalJudge::start_in_arbiter(&arbiter, |_| judge),
                    arbiter,
                    reviews: reviews.clone(),
                    background: arbiters[0].handle(),
                }
            });
            let _ = started.send(Self {
                system: System::current(),
                workers: workers.collect(),
                next: 0.into(),
                ended,
            });
            let _ = runner.run();
            for arbiter in arbiters {
                arbiter.stop();
                let _ = arbiter.join();
            }
        };
        std::thread::Builder::new().name("sedulo-system".to_owned()).spawn(run).map_err(Error::no_thread)?;
        threads.recv().map_err(|_| Error::no_thread(io::Error::other("the system refused")))
    }

    pub(crate) fn next_worker(&self) -> &Worker {
        &self.workers[self.next.fetch_add(1, Relaxed) % self.workers.len()]
    }

    /// Returns once no review runs, and starts no other.
    pub(crate) async fn drain_reviews(&self) {
        let (done, drained) = oneshot::channel();
        self.next_worker().reviews.do_send(Drain(done));
        let _ = drained.await;
    }

    /// Drops every task at once.
    pub(crate) fn stop(&self) {
        self.system.stop();
    }

    pub(crate) async fn ended(&self) {
        self.ended.cancelled().await;
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.system.stop();
    }
}

fn executor() -> io::Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_all().max_blocking_threads(BLOCKING_THREADS).thread_name("sedulo-disk").build()
}
