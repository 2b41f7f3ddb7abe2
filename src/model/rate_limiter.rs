//! Limits how many calls to one server run at the same time. Users' calls have priority over background calls.
//! Profiles share the limit fairly.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::headroom::Headroom;
use crate::base::clock::Elapsed;
use crate::base::fair_semaphore::{FairPermit, FairSemaphore, Reserve};

/// A background call takes the last permit only after this long without a user's call, because one user's call is often
/// followed by another.
const QUIET_PERIOD: Duration = Duration::from_millis(200);

pub(super) struct RateLimiter {
    permits: FairSemaphore,
    state: Mutex<State>,
    /// Each running background call holds a clone, so this counts them.
    background_calls: Arc<()>,
}

#[derive(Default)]
struct State {
    /// How many users' calls there have been. A background call uses this to tell whether one has arrived since it last
    /// looked.
    arrivals: u64,
    /// How many users' calls are waiting for a permit.
    waiting: usize,
    /// One sender for each running background call. Dropping a sender makes that call give up its permit.
    background: Vec<oneshot::Sender<()>>,
    headroom: Headroom,
}

/// The right to have one call in progress.
pub(super) struct Permit {
    _permit: FairPermit,
    /// Only a background call has this.
    preemption: Option<(oneshot::Receiver<()>, Arc<()>)>,
}

impl Permit {
    /// Completes when a user's call needs this permit. It never completes for a user's own call.
    pub(super) async fn preempted(&mut self) {
        match &mut self.preemption {
            Some((preemption, _)) => drop(preemption.await),
            None => std::future::pending().await,
        }
    }
}

/// Counts a user's call as waiting, until this is dropped.
struct Waiting<'a>(&'a RateLimiter);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.state.lock().waiting -= 1;
    }
}

impl RateLimiter {
    pub(super) fn new(permits: u32) -> Self {
        Self {
            permits: FairSemaphore::new(permits as usize, Reserve::WithinLimit),
            state: Mutex::default(),
            background_calls: Arc::default(),
        }
    }

    fn users_calls(&self) -> usize {
        self.permits.taken().saturating_sub(Arc::strong_count(&self.background_calls) - 1)
    }

    /// Notes that the server has answered a user's call, which still holds its permit.
    pub(super) fn note_success(&self, now: Elapsed) {
        let users_calls = self.users_calls();
        self.state.lock().headroom.note_success(users_calls, now);
    }

    /// Notes a failure that too many calls may have caused.
    pub(super) fn note_strain(&self, now: Elapsed) {
        self.state.lock().headroom.note_strain(now);
    }

    /// How many background calls the server has room for now, those in progress included.
    pub(super) fn headroom(&self, now: Elapsed) -> usize {
        let (users_calls, state) = (self.users_calls(), self.state.lock());
        state.headroom.beside(users_calls + state.waiting, now)
    }

    pub(super) async fn enter(&self, profile: &Arc<str>, background: bool) -> Permit {
        if background { self.enter_for_background(profile).await } else { self.enter_for_user(profile).await }
    }

    async fn enter_for_user(&self, profile: &Arc<str>) -> Permit {
        let _waiting = {
            let mut state = self.state.lock();
            state.arrivals += 1;
            if let Some(permit) = self.permits.try_acquire(profile) {
                return Permit { _permit: permit, preemption: None };
            }
            state.background.retain(|call| !call.is_closed());
            state.background.pop();
            state.waiting += 1;
            Waiting(self)
        };
        Permit { _permit: self.permits.acquire(profile).await, preemption: None }
    }

    /// A background call polls for a permit instead of queueing, so that it is never ahead of a user's call.
    async fn enter_for_background(&self, profile: &Arc<str>) -> Permit {
        let mut free_since = None;
        loop {
            {
                let mut state = self.state.lock();
                let free = if state.waiting == 0 { self.permits.available() } else { 0 };
                let quiet = state.arrivals == 0 || free_since == Some(state.arrivals);
                if (free > 1 || (free == 1 && quiet))
                    && let Some(permit) = self.permits.try_acquire(profile)
                {
                    let (sender, preemption) = oneshot::channel();
                    state.background.retain(|call| !call.is_closed());
                    state.background.push(sender);
                    return Permit {
                        _permit: permit,
                        preemption: Some((preemption, self.background_calls.clone())),
                    };
                }
                free_since = (free > 0).then_some(state.arrivals);
            }
            tokio::time::sleep(QUIET_PERIOD).await;
        }
    }
}
