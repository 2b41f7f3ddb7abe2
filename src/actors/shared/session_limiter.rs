//! Limits how many sessions are loaded. At the limit, the session that has been idle longest is unloaded for a new one.
//! Profiles that have few sessions loaded are admitted first, and unloaded last.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::base::error::{Error, Result};
use crate::base::fair_semaphore::{FairPermit, FairSemaphore, Reserve};
use crate::config::RuntimeSettings;

/// How long an idle session of a profile with few sessions lets those of other profiles unload in its place.
const EVICTION_DELAY: Duration = Duration::from_millis(50);
/// How many idle sessions may keep their sandboxes. Each has processes and descriptors, which run out long before memory.
const MAX_IDLE_SANDBOXES: usize = 256;

pub(crate) struct SessionLimiter {
    /// Has a permit for each further session that may be loaded.
    free: FairSemaphore,
    /// Has a permit for each session that waits to be loaded. An idle session that takes one must unload.
    wanted: Arc<Semaphore>,
    /// The idle sessions that have a sandbox, longest idle first. Dropping a sender makes its session unload.
    idle_sandboxes: Arc<Mutex<VecDeque<oneshot::Sender<()>>>>,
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
        let max_sessions = settings.max_live_sessions.get();
        Self {
            free: FairSemaphore::new(max_sessions, Reserve::None),
            wanted: Arc::new(Semaphore::new(0)),
            idle_sandboxes: Arc::default(),
            max_sessions,
            admission_wait: settings.admission_wait.0,
        }
    }

    /// Returns how many sessions are loaded.
    pub(crate) fn taken(&self) -> usize {
        self.free.taken()
    }

    pub(crate) fn are_all_taken(&self) -> bool {
        self.free.available() == 0
    }

    /// Returns how many sessions to adopt from other runtimes. It is at least 1% of the limit, because idle
    /// sessions can be unloaded to make room.
    pub(crate) fn adoption_capacity(&self) -> usize {
        self.free.available().max(self.max_sessions.div_ceil(100))
    }

    /// Takes the permit that a session holds while it is loaded. At the limit, this asks an idle session to unload, and
    /// waits up to `runtime.admission_wait`.
    pub(crate) async fn take(&self, profile: &Arc<str>) -> Result<FairPermit> {
        if let Some(admission) = self.free.try_acquire(profile) {
            return Ok(admission);
        }
        self.wanted.add_permits(1);
        let admission = tokio::time::timeout(self.admission_wait, self.free.acquire(profile)).await;
        admission.map_err(|_| {
            self.wanted.forget_permits(1);
            Error::Busy(format!(
                "{} sessions are at work, and none ended within {:?}; try again later, or raise \
                 `runtime.max_live_sessions`",
                self.max_sessions, self.admission_wait
            ))
        })
    }

    /// From its first poll, this counts an idle session's sandbox. It ends when too many others have become idle since.
    pub(crate) fn sandbox_evicted(&self) -> impl Future<Output = ()> + use<> {
        let idle = self.idle_sandboxes.clone();
        async move {
            let (sender, evicted) = oneshot::channel();
            {
                let mut idle = idle.lock();
                idle.retain(|other| !other.is_closed());
                if idle.len() >= MAX_IDLE_SANDBOXES {
                    idle.pop_front();
                }
                idle.push_back(sender);
            }
            let _ = evicted.await;
        }
    }

    /// Ends when another session needs this idle one to unload.
    pub(crate) fn evicted(&self, profile: Arc<str>) -> impl Future<Output = Option<Eviction>> + use<> {
        let (wanted, free) = (self.wanted.clone(), self.free.clone());
        async move {
            loop {
                let request = wanted.clone().acquire_owned().await.ok()?;
                if !free.holds_few(&profile) {
                    return Some(Eviction(request));
                }
                drop(request);
                // The timer is boxed, because every idle session holds this future.
                Box::pin(tokio::time::sleep(EVICTION_DELAY)).await;
                if let Ok(request) = wanted.clone().try_acquire_owned() {
                    return Some(Eviction(request));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn only_the_sandbox_that_has_been_idle_longest_goes_when_there_are_too_many() {
        let limiter = SessionLimiter::new(&RuntimeSettings::default());
        let become_idle = || {
            let mut evicted = Box::pin(limiter.sandbox_evicted());
            assert!(evicted.as_mut().now_or_never().is_none());
            evicted
        };
        let mut idle = Vec::from_iter((0..MAX_IDLE_SANDBOXES).map(|_| become_idle()));
        // A session that goes back to work leaves its place to another.
        idle.pop();
        idle.extend([become_idle(), become_idle()]);
        let evicted = Vec::from_iter(idle.iter_mut().map(|evicted| evicted.now_or_never().is_some()));
        assert!(evicted[0] && !evicted[1..].contains(&true));
    }
}
