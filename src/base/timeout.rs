//! Timeouts that count the time for which this process has run.
//!
//! A process can be stopped for longer than a timeout, as by a laptop's sleep or Ctrl-Z. When it goes on, a plain
//! timer fires before the result that arrived meanwhile is read. So a timeout here waits in steps, and a step that
//! overruns still counts as one step.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::task::unconstrained;
use tokio::time::{Instant, Sleep, sleep};

/// A stop of any length uses up one of this many equal steps.
pub(crate) const STEPS: u32 = 10;
/// After the last step, other tasks get this long to deliver what has already arrived.
const LAST_LOOK: Duration = Duration::from_millis(50);
/// A sleep that ends this much too late shows that the process was stopped.
const LATE: Duration = Duration::from_millis(250);
/// The last look after a stop, when every task has something to catch up on.
const LAST_LOOK_AFTER_STOP: Duration = Duration::from_secs(1);

/// A future that ends when its limit has passed.
pub(crate) struct Timer {
    sleep: Pin<Box<Sleep>>,
    step: Duration,
    /// How many sleeps follow the present one, the last look included.
    sleeps_left: u32,
    /// The longer last look is given once, so that a timer on a thread that is always late still ends.
    has_looked_after_stop: bool,
}

impl Timer {
    pub(crate) fn after(limit: Duration) -> Self {
        Self {
            sleep: Box::pin(sleep(limit / STEPS)),
            step: limit / STEPS,
            sleeps_left: STEPS,
            has_looked_after_stop: false,
        }
    }

    /// Starts again from now, with a new limit.
    pub(crate) fn restart(&mut self, limit: Duration) {
        (self.step, self.sleeps_left, self.has_looked_after_stop) = (limit / STEPS, STEPS, false);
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
            // Work that is always ready uses up the task's budget of polls, which must not hold the timer back.
            ready!(pin!(unconstrained(self.sleep.as_mut())).poll(context));
            if self.sleeps_left <= 1 && !self.has_looked_after_stop && self.sleep.deadline().elapsed() > LATE
            {
                (self.sleeps_left, self.has_looked_after_stop) = (0, true);
                self.sleep_for(LAST_LOOK_AFTER_STOP);
                continue;
            }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_that_is_always_ready_still_times_out() {
        let endless = async {
            loop {
                tokio::task::consume_budget().await;
            }
        };
        assert_eq!(within::<()>(Duration::from_millis(10), endless).await, None);
    }

    #[tokio::test]
    async fn a_stop_in_the_last_step_earns_one_longer_look() {
        let mut timer = Timer::after(Duration::from_secs(60));
        for (sleeps_left, ends) in [(1, false), (0, true)] {
            timer.sleeps_left = sleeps_left;
            timer.sleep.as_mut().reset(Instant::now() - LATE * 2);
            timer.sleep.as_mut().await;
            let polled = Instant::now();
            assert_eq!(futures_util::FutureExt::now_or_never(&mut timer).is_some(), ends);
            assert!(ends || timer.sleep.deadline() >= polled + LAST_LOOK_AFTER_STOP);
        }
    }
}
