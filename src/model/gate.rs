//! One server's concurrency limit and cooldown, shared by everything that calls it.

use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::clock::{Clock, between};
use crate::transcript::{ModelError, ModelErrorKind};

/// A call waits out a cooldown up to this long. Beyond it the call fails, and a goal parks instead.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(120);

pub(super) struct Gate {
    slots: Semaphore,
    closed_until: Mutex<Option<Timestamp>>,
}

impl Gate {
    pub(super) fn new(slots: u32) -> Self {
        Self {
            slots: Semaphore::new((slots as usize).min(Semaphore::MAX_PERMITS)),
            closed_until: Mutex::new(None),
        }
    }

    pub(super) async fn enter(&self, clock: &Clock) -> Result<SemaphorePermit<'_>, ModelError> {
        let unavailable = |_| ModelError::new(ModelErrorKind::Unavailable, "the endpoint is closed");
        let permit = self.slots.acquire().await.map_err(unavailable)?;
        while let Some((until, wait)) = self.cooldown(clock) {
            if wait > LONGEST_WAIT {
                let message = format!("the server asked for no requests until {until:.0}; try again then");
                return Err(ModelError::new(ModelErrorKind::RateLimited, message).retry_after(wait));
            }
            clock.sleep_until(until).await;
        }
        Ok(permit)
    }

    pub(super) fn close_until(&self, until: Timestamp) {
        let mut closed_until = self.closed_until.lock();
        *closed_until = (*closed_until).max(Some(until));
    }

    fn cooldown(&self, clock: &Clock) -> Option<(Timestamp, Duration)> {
        let until = (*self.closed_until.lock())?;
        Some((until, between(clock.now(), until))).filter(|(_, wait)| !wait.is_zero())
    }
}
