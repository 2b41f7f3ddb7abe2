//! Runs the background work of reviews and the Curator within a deadline.
//!
//! The work is watched from another thread, so the deadline holds even if the work blocks its own thread.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::deadline::Deadline;
use super::messages::WaitForWrites;
use super::profile_state::ProfileState;
use super::services::Services;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::learning::changes::ProposalId;
use crate::storage::cluster::{Cluster, while_leased};
use crate::transcript::Usage;

/// Why background work did not finish.
pub(crate) enum TaskError {
    Failed(Error),
    Panicked(String),
    TimedOut,
    Cancelled,
}

/// The deadline and the cancellation token of a background task.
#[derive(Clone)]
pub(crate) struct TaskLimits {
    pub(crate) deadline: Arc<Deadline>,
    pub(crate) cancel: CancellationToken,
}

/// What a background task has done so far. The watcher can read it even if the task never ends.
#[derive(Default)]
pub(crate) struct TaskReport {
    pub(crate) usage: Usage,
    /// The text of the model's latest reply.
    pub(crate) answer: String,
    pub(crate) warning: Option<String>,
    /// The proposals that the task has left for a person to approve.
    pub(crate) proposed: Vec<ProposalId>,
    /// The tools that the task has called and whose effects are in no change.
    pub(crate) unrecorded: std::collections::BTreeSet<String>,
    /// The JSON of a review's new bookmark in its session's journal.
    pub(crate) bookmark: Option<String>,
}

/// Runs `work` on the background thread for at most `limit`. Once this has returned, the work can no longer change
/// memory or skills.
pub(crate) async fn watch<T: Send + 'static, F: Future<Output = Result<T>> + 'static>(
    services: &Services,
    profile: &ProfileState,
    limit: Duration,
    work: impl FnOnce(TaskLimits) -> F + Send + 'static,
) -> Result<T, TaskError> {
    let limits =
        TaskLimits { deadline: Arc::new(Deadline::after(limit)), cancel: services.closing.child_token() };
    let TaskLimits { deadline, cancel } = limits.clone();
    let (started, task) = oneshot::channel();
    let lease = services.storage.cluster().map(Cluster::lease);
    profile.worker.background.spawn_fn(|| {
        let cancel = limits.cancel.clone();
        let _ =
            started.send(actix::spawn(cancel.run_until_cancelled_owned(while_leased(lease, work(limits)))));
    });
    let watching = async {
        match task.await.map_err(|_| TaskError::Cancelled)?.await.map_err(|error| error.try_into_panic()) {
            Ok(Some(Ok(outcome))) => outcome.map_err(TaskError::Failed),
            Err(Ok(panic)) => {
                Err(TaskError::Panicked(services.secrets.redact(text::of_panic(&*panic).to_owned())))
            }
            // The token was cancelled, the lease was lost, or the thread has stopped.
            _ => Err(TaskError::Cancelled),
        }
    };
    let ending = tokio::select! {
        biased;
        () = cancel.cancelled() => Err(TaskError::Cancelled),
        ending = watching => ending,
        () = deadline.passed() => Err(TaskError::TimedOut),
    };
    cancel.cancel();
    if ending.is_err() {
        // The cancelled token stops new changes, but one that is already being written must finish first.
        let _ = profile.ask(WaitForWrites).await;
    }
    ending
}

/// Returns how many tokens the profile may still spend on learning today.
pub(crate) async fn allowance(services: &Services, profile: &ProfileState) -> Result<u64> {
    let Some(budget) = profile.settings.learning.daily_token_budget else { return Ok(u64::MAX) };
    let spending = services.storage.spending(&profile.name, services.clock.now()).await?;
    Ok(budget.saturating_sub(spending.iter().map(|spent| spent.tokens_today).sum()))
}
