//! The deadline of a background task.
//!
//! Time that the task's model calls spend queued behind users' calls does not count. If this process is suspended, that
//! counts as at most a tenth of the limit.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::base::timeout::{STEPS, Timer};
use crate::model::Progress;

/// The shortest time between two looks at the clock. Without it, a queued task with little time left would be polled in
/// a tight loop.
const SHORTEST_STEP: Duration = Duration::from_millis(10);

pub(crate) struct Deadline {
    limit: Duration,
    queueing: Mutex<Queueing>,
}

/// How long the task's model calls have been queued since the deadline last looked at the clock.
#[derive(Default)]
struct Queueing {
    /// The total of the waits that have ended.
    finished: Duration,
    /// When the present wait began, if a call is queued now.
    since: Option<Instant>,
}

impl Queueing {
    fn take(&mut self) -> Duration {
        let ongoing = self.since.as_mut().map(|since| std::mem::replace(since, Instant::now()).elapsed());
        std::mem::take(&mut self.finished) + ongoing.unwrap_or_default()
    }
}

impl Deadline {
    pub(crate) fn after(limit: Duration) -> Self {
        Self { limit, queueing: Mutex::default() }
    }

    /// Notes when a model call enters or leaves the rate limiter's queue.
    pub(crate) fn observe(&self, progress: &Progress<'_>) {
        match progress {
            Progress::Queued => self.queueing.lock().since = Some(Instant::now()),
            Progress::Admitted => {
                let mut queueing = self.queueing.lock();
                *queueing = Queueing { finished: queueing.take(), since: None };
            }
            _ => {}
        }
    }

    /// Ends when the deadline has passed. The time counts from when this future is first polled.
    pub(crate) async fn passed(&self) {
        let mut left = self.limit;
        while !left.is_zero() {
            let step = left.min(self.limit / STEPS).max(SHORTEST_STEP);
            let began = Instant::now();
            // The last step is a `Timer`, which leaves time to deliver a result that came while this process was
            // suspended.
            if step < left {
                sleep(step).await
            } else {
                Timer::after(step).await
            }
            let worked = began.elapsed().saturating_sub(self.queueing.lock().take());
            left = left.saturating_sub(worked.min(step));
        }
    }
}
