//! A background agent's deadline. Time spent giving way to users' calls does not count, and a stop of this process
//! counts as at most a tenth of the limit.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::base::timeout::{STEPS, Timer};
use crate::model::Progress;

/// Keeps an agent that is queued with little time left from being looked at in a tight loop.
const SHORTEST_STEP: Duration = Duration::from_millis(10);

pub(crate) struct Deadline {
    limit: Duration,
    queueing: Mutex<Queueing>,
}

/// The time that the agent's calls have been queued since the deadline last looked.
#[derive(Default)]
struct Queueing {
    finished: Duration,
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

    /// Counts from when it is first polled.
    pub(crate) async fn passed(&self) {
        let mut left = self.limit;
        while !left.is_zero() {
            let (step, began) = (left.min(self.limit / STEPS).max(SHORTEST_STEP), Instant::now());
            // The last step is a `Timer`, which leaves time to deliver a result that came during a stop.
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
