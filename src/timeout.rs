//! Timeouts that count the time for which this process has run.
//!
//! A process can be stopped for longer than a timeout, as by a laptop's sleep or Ctrl-Z. When it goes on, a plain
//! timer fires before the result that arrived meanwhile is read. So a timeout here waits in steps, and a step that
//! overruns still counts as one step.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

/// A stop of any length uses up one of this many equal steps.
const STEPS: u32 = 10;
/// After the last step, other tasks get this long to deliver what has already arrived.
const LAST_LOOK: Duration = Duration::from_millis(50);

/// A future that ends when its limit has passed.
pub(crate) struct Timer {
    sleep: Pin<Box<Sleep>>,
    step: Duration,
    /// How many sleeps follow the present one, the last look included.
    sleeps_left: u32,
}

impl Timer {
    pub(crate) fn after(limit: Duration) -> Self {
        Self { sleep: Box::pin(sleep(limit / STEPS)), step: limit / STEPS, sleeps_left: STEPS }
    }

    /// Starts again from now, with a new limit.
    pub(crate) fn restart(&mut self, limit: Duration) {
        (self.step, self.sleeps_left) = (limit / STEPS, STEPS);
        self.sleep_for(self.step);
    }

    fn sleep_for(&mut self, time: Duration) {
        match Instant::now().checked_add(time) {
            Some(end) => self.sleep.as_mut().reset(end),
            None => self.sleep.set(sleep(time)),
        }
    }
}

impl Future for Timer {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        loop {
            ready!(self.sleep.as_mut().poll(context));
            let Some(left) = self.sleeps_left.checked_sub(1) else { return Poll::Ready(()) };
            self.sleeps_left = left;
            let next = if left == 0 { LAST_LOOK } else { self.step };
            self.sleep_for(next);
        }
    }
}

/// The work's result, or `None` if it is still unfinished after `limit`.
pub(crate) async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        result = work => Some(result),
        () = Timer::after(limit) => None,
    }
}
