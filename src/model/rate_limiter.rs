//! One server's concurrency limit, shared by everything that calls it. Users' calls go first.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};

use crate::base::model_error::{ModelError, ModelErrorKind};

/// Background work takes the last slot only after this long with no user's call, since another often follows.
const QUIET: Duration = Duration::from_millis(200);

pub(super) struct RateLimiter {
    slots: Semaphore,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Counts users' calls, to tell whether one came in between.
    arrivals: u64,
    waiting: usize,
    /// Dropping one makes a background call give up its slot.
    background: Vec<oneshot::Sender<()>>,
}

pub(super) struct Pass<'a> {
    _slot: SemaphorePermit<'a>,
    recall: Option<oneshot::Receiver<()>>,
}

impl Pass<'_> {
    /// Ends when a user's call needs this slot.
    pub(super) async fn recalled(&mut self) {
        match &mut self.recall {
            Some(recall) => drop(recall.await),
            None => std::future::pending().await,
        }
    }
}

struct Waiting<'a>(&'a RateLimiter);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.state.lock().waiting -= 1;
    }
}

impl RateLimiter {
    pub(super) fn new(slots: u32) -> Self {
        Self { slots: Semaphore::new((slots as usize).min(Semaphore::MAX_PERMITS)), state: Mutex::default() }
    }

    pub(super) async fn enter(&self, background: bool) -> Result<Pass<'_>, ModelError> {
        if background { Ok(self.enter_last().await) } else { self.enter_first().await }
    }

    async fn enter_first(&self) -> Result<Pass<'_>, ModelError> {
        let _waiting = {
            let mut state = self.state.lock();
            state.arrivals += 1;
            if let Ok(slot) = self.slots.try_acquire() {
                return Ok(Pass { _slot: slot, recall: None });
            }
            state.background.retain(|call| !call.is_closed());
            state.background.pop();
            state.waiting += 1;
            Waiting(self)
        };
        let unavailable = |_| ModelError::new(ModelErrorKind::Unavailable, "the endpoint is closed");
        Ok(Pass { _slot: self.slots.acquire().await.map_err(unavailable)?, recall: None })
    }

    /// It looks now and then in place of queueing, so that it is never ahead of a user's call.
    async fn enter_last(&self) -> Pass<'_> {
        let mut free_since = None;
        loop {
            {
                let mut state = self.state.lock();
                let free = if state.waiting == 0 { self.slots.available_permits() } else { 0 };
                let quiet = state.arrivals == 0 || free_since == Some(state.arrivals);
                if (free > 1 || (free == 1 && quiet))
                    && let Ok(slot) = self.slots.try_acquire()
                {
                    let (sender, recall) = oneshot::channel();
                    state.background.retain(|call| !call.is_closed());
                    state.background.push(sender);
                    return Pass { _slot: slot, recall: Some(recall) };
                }
                free_since = (free > 0).then_some(state.arrivals);
            }
            tokio::time::sleep(QUIET).await;
        }
    }
}
