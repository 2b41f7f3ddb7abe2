//! The limit on loaded sessions. When it is reached, the one that has been idle longest makes way.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::base::error::{Error, Result};
use crate::config::RuntimeSettings;

pub(crate) struct SessionLimiter {
    free: Arc<Semaphore>,
    /// Has a permit for each session that waits for a seat.
    wanted: Arc<Semaphore>,
    count: usize,
    patience: Duration,
}

/// An idle session's duty to unload. Dropping it passes that to the next.
pub(crate) struct Eviction(OwnedSemaphorePermit);

impl Eviction {
    pub(crate) fn accept(self) {
        self.0.forget();
    }
}

impl SessionLimiter {
    pub(crate) fn new(settings: &RuntimeSettings) -> Self {
        let count = settings.max_live_sessions.get().min(Semaphore::MAX_PERMITS);
        let [free, wanted] = [count, 0].map(|permits| Arc::new(Semaphore::new(permits)));
        Self { free, wanted, count, patience: settings.admission_wait.0 }
    }

    pub(crate) fn taken(&self) -> usize {
        self.count - self.free.available_permits()
    }

    pub(crate) fn are_all_taken(&self) -> bool {
        self.free.available_permits() == 0
    }

    /// How many more sessions to take on unasked. With no seat free it is a few, for which idle ones make way.
    pub(crate) fn room(&self) -> usize {
        self.free.available_permits().max(self.count.div_ceil(100))
    }

    pub(crate) async fn take(&self) -> Result<OwnedSemaphorePermit> {
        if let Ok(admission) = self.free.clone().try_acquire_owned() {
            return Ok(admission);
        }
        self.wanted.add_permits(1);
        let admission = tokio::time::timeout(self.patience, self.free.clone().acquire_owned()).await;
        admission.ok().and_then(Result::ok).ok_or_else(|| {
            self.wanted.forget_permits(1);
            Error::Busy(format!(
                "{} sessions are at work, and none ended within {:?}; try again later, or raise \
                 `runtime.max_live_sessions`",
                self.count, self.patience
            ))
        })
    }

    /// Ends when another session needs this one's seat.
    pub(crate) fn evicted(&self) -> impl Future<Output = Option<Eviction>> + use<> {
        let wanted = self.wanted.clone();
        async { wanted.acquire_owned().await.ok().map(Eviction) }
    }
}
