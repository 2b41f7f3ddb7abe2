//! Shares an actor thread's blocking pool between profiles, so that one's slow workspace or locked files cannot occupy
//! all of it.

use std::sync::Arc;

use tokio::task::JoinError;

use super::fair_semaphore::{FairSemaphore, Reserve};

/// The most threads of one pool that one profile may use.
const THREADS_PER_PROFILE: usize = 32;
/// The size of a pool. It has room for the semaphore's reserve, and for work that is done for no one profile.
pub(crate) const POOL_THREADS: usize = THREADS_PER_PROFILE * 3 / 2;

tokio::task_local! {
    static PROFILE: Arc<str>;
}

thread_local! {
    static POOL: FairSemaphore = FairSemaphore::new(THREADS_PER_PROFILE, Reserve::AboveLimit);
}

/// Counts the disk work that `task` starts against a profile's share.
pub(crate) fn for_profile<F: Future>(profile: Arc<str>, task: F) -> impl Future<Output = F::Output> {
    PROFILE.scope(profile, task)
}

/// Runs `work` in the current thread's blocking pool, once the task's profile has its turn.
pub(crate) async fn run<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, JoinError> {
    let permit = match PROFILE.try_with(Arc::clone) {
        Ok(profile) => Some(POOL.with(FairSemaphore::clone).acquire(&profile).await),
        Err(_) => None,
    };
    // The work holds the permit, because it goes on even if its caller is cancelled.
    tokio::task::spawn_blocking(move || {
        let _permit = permit;
        work()
    })
    .await
}
