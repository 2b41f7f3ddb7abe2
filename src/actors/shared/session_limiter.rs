//! Limits how many sessions are loaded. At the limit, the session that has been idle longest is unloaded for a new one.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::base::error::{Error, Result};
use crate::config::RuntimeSettings;

pub(crate) struct SessionLimiter {
    /// Has a permit for each further session that may be loaded.
    free: Arc<Semaphore>,
    /// Has a permit for each session that waits to be loaded. An idle session that takes one must unload.
    wanted: Arc<Semaphore>,
    max_sessions: usize,
    admission_wait: Duration,
}

/// A request to an idle session to unload. If it is dropped without being accepted, the next idle session gets it.
pub(crate) struct Eviction(OwnedSemaphorePermit);

impl Eviction {
    pub(crate) fn accept(self) {
        self.0.forget();
    }
}

impl SessionLimiter {
    pub(crate) fn new(settings: &RuntimeSettings) -> Self {
        let max_sessions = settings.max_live_sessions.get().min(Semaphore::MAX_PERMITS);
        Self {
            free: Arc::new(Semaphore::new(max_sessions)),
            wanted: Arc::new(Semaphore::new(0)),
            max_sessions,
            admission_wait: settings.admission_wait.0,
        }
    }

    /// Returns how many sessions are loaded.
    pub(crate) fn taken(&self) -> usize {
        self.max_sessions - self.free.available_permits()
    }

    pub(crate) fn are_all_taken(&self) -> bool {
        self.free.available_permits() == 0
    }

    /// Returns how many sessions to adopt from other runtimes. It is at least 1% of the limit, because idle
    /// sessions can be unloaded to make room.
    pub(crate) fn adoption_capacity(&self) -> usize {
        self.free.available_permits().max(self.max_sessions.div_ceil(100))
    }

    /// Takes the permit that a session holds while it is loaded. At the limit, this asks an idle session to unload, and
    /// waits up to `runtime.admission_wait`.
    pub(crate) async fn take(&self) -> Result<OwnedSemaphorePermit> {
        if let Ok(admission) = self.free.clone().try_acquire_owned() {
            return Ok(admission);
        }
        self.wanted.add_permits(1);
        let admission = tokio::time::timeout(self.admission_wait, self.free.clone().acquire_owned()).await;
        admission.ok().and_then(Result::ok).ok_or_else(|| {
            self.wanted.forget_permits(1);
            Error::Busy(format!(
                "{} sessions are at work, and none ended within {:?}; try again later, or raise \
                 `runtime.max_live_sessions`",
                self.max_sessions, self.admission_wait
            ))
        })
    }

    /// Ends when another session needs this idle one to unload.
    pub(crate) fn evicted(&self) -> impl Future<Output = Option<Eviction>> + use<> {
        let wanted = self.wanted.clone();
        async { wanted.acquire_owned().await.ok().map(Eviction) }
    }
}
