//! One of the threads that actors run on.

use std::sync::Arc;

use actix::{Actor, Addr, ArbiterHandle};
use tokio::sync::oneshot;

use crate::actors::goal_judge::GoalJudge;
use crate::actors::review_agent::supervisor::ReviewSupervisor;
use crate::base::error::{Error, Result};

/// One actor thread. A session and its judge share one, so the hot path never crosses threads.
#[derive(Clone)]
pub(crate) struct Worker {
    pub(crate) arbiter: ArbiterHandle,
    pub(crate) judge: Addr<GoalJudge>,
    /// The same for all lanes.
    pub(crate) reviews: Addr<ReviewSupervisor>,
    /// Where reviews and the curator's passes run. The same for all lanes.
    pub(crate) background: ArbiterHandle,
}

impl Worker {
    pub(crate) fn start<A: Actor<Context = actix::Context<A>> + Send>(&self, actor: A) -> Addr<A> {
        A::start_in_arbiter(&self.arbiter, |_| actor)
    }

    /// Starts a task that need not be `Send`. After shutdown it is dropped instead.
    pub(crate) fn spawn<F: Future<Output = ()> + 'static>(&self, task: impl FnOnce() -> F + Send + 'static) {
        self.arbiter.spawn_fn(|| drop(actix::spawn(task())));
    }

    /// Runs a task on the runtime's threads, whatever executor the caller is on.
    pub(crate) async fn run<T: Send + 'static, F: Future<Output = Result<T>> + 'static>(
        &self,
        task: impl FnOnce() -> F + Send + 'static,
    ) -> Result<T> {
        let (mut done, outcome) = oneshot::channel();
        self.spawn(async move || {
            tokio::select! {
                outcome = task() => drop(done.send(outcome)),
                () = done.closed() => {}
            }
        });
        outcome.await.unwrap_or(Err(Error::ShutDown))
    }

    pub(crate) fn spawner(&self) -> crate::tools::Spawner {
        let arbiter = self.arbiter.clone();
        Arc::new(move |task| {
            arbiter.spawn(task);
        })
    }

    /// Runs disk work on the runtime's threads, whatever executor the caller is on.
    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let (done, outcome) = oneshot::channel();
        self.arbiter.spawn_fn(|| drop(tokio::task::spawn_blocking(|| done.send(catch(work)))));
        outcome.await.unwrap_or(Err(Error::ShutDown))
    }
}

/// Runs a shared actor's disk work. A panic in it is an error, since the actor must outlive it.
pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(|| catch(work)?).await.unwrap_or(Err(Error::ShutDown))
}

fn catch<T>(work: impl FnOnce() -> T) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).map_err(|panic| {
        Error::System(format!(
            "sedulo panicked ({}); please report this",
            crate::base::text::of_panic(&*panic)
        ))
    })
}
