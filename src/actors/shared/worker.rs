//! One of the threads that actors run on.

use std::sync::Arc;

use actix::{ArbiterHandle, Message, Recipient};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::JoinError;

use super::messages::Waiter;
use super::recipients::WorkerRecipients;
use crate::base::error::{Error, Result};
use crate::base::{disk_threads, text};
use crate::tools::Spawner;

/// A handle to one actor thread. A session and its GoalJudge share a worker, so a goal's turn never crosses threads.
pub(crate) struct Worker {
    pub(crate) arbiter: ArbiterHandle,
    /// The thread's executor, whose pool runs blocking work.
    pub(crate) executor: Handle,
    /// The thread that runs reviews and the Curator's passes. All workers share it.
    pub(crate) background: ArbiterHandle,
    pub(crate) recipients: WorkerRecipients,
}

impl Worker {
    /// Sends a message to this thread's GoalJudge or to the supervisor of reviews, and does not wait.
    pub(crate) fn tell<M: Message<Result = ()> + Send>(&self, message: M)
    where
        WorkerRecipients: AsRef<Recipient<M>>,
    {
        self.recipients.as_ref().do_send(message);
    }

    /// Sends a message that has a reply channel, and waits for the reply. Dropping the future cancels GoalJudge's work,
    /// but not a review.
    pub(crate) async fn ask<M: Message<Result = ()> + Send, T>(
        &self,
        message: impl FnOnce(Waiter<T>) -> M,
    ) -> Result<T>
    where
        WorkerRecipients: AsRef<Recipient<M>>,
    {
        let (reply, answer) = oneshot::channel();
        self.tell(message(reply));
        answer.await.unwrap_or(Err(Error::ShutDown))
    }

    /// Starts a task that need not be `Send`. After shutdown the task is dropped instead.
    pub(crate) fn spawn<F: Future<Output = ()> + 'static>(&self, task: impl FnOnce() -> F + Send + 'static) {
        self.arbiter.spawn_fn(|| drop(actix::spawn(task())));
    }

    /// Runs a task on this thread, whatever executor the caller is on. Dropping the future cancels the task.
    pub(crate) async fn run<T: Send + 'static, F: Future<Output = Result<T>> + 'static>(
        &self,
        task: impl FnOnce() -> F + Send + 'static,
    ) -> Result<T> {
        let (reply, outcome) = oneshot::channel();
        self.spawn(move || reply_unless_cancelled(reply, task()));
        outcome.await.unwrap_or(Err(Error::ShutDown))
    }

    /// Returns a function that starts tasks on this thread, for code that may not name actix.
    pub(crate) fn spawner(&self) -> Spawner {
        let arbiter = self.arbiter.clone();
        Arc::new(move |task| {
            arbiter.spawn(task);
        })
    }

    /// Runs disk work in this thread's blocking pool, whatever executor the caller is on.
    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        self.executor.spawn_blocking(work).await.map_err(error_of)
    }
}

/// Sends the work's outcome. The work is dropped as soon as nobody waits for it.
pub(crate) async fn reply_unless_cancelled<T>(mut reply: oneshot::Sender<T>, work: impl Future<Output = T>) {
    tokio::select! {
        biased;
        () = reply.closed() => {}
        outcome = work => drop(reply.send(outcome)),
    }
}

/// Runs an actor's disk work in the blocking pool. A panic in it becomes an error, since the actor must live on.
pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    disk_threads::run(work).await.map_err(error_of)?
}

fn error_of(failure: JoinError) -> Error {
    failure.try_into_panic().map_or(Error::ShutDown, |panic| {
        Error::System(format!("sedulo panicked ({}); please report this", text::of_panic(&*panic)))
    })
}
