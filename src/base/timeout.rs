//! Timeouts that count only the time during which this process was running.
//!
//! A process can be suspended for longer than a timeout, for example by a laptop's sleep or by Ctrl-Z. When it
//! resumes, an ordinary timer fires before a result that arrived in the meantime has been read. So a timeout here
//! waits in steps, and a step that takes too long still counts as only one step.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::task::unconstrained;
use tokio::time::{Instant, Sleep, sleep};

/// How many equal steps a timeout is divided into. A suspension of any length uses up only one of them.
pub(crate) const STEPS: u32 = 10;
/// The grace period after the last step, in which other tasks can deliver a result that has already arrived.
const GRACE: Duration = Duration::from_millis(50);
/// If a sleep ends more than this late, the process is taken to have been suspended.
const LATE: Duration = Duration::from_millis(250);
/// The grace period after a suspension. It is longer because every task then has work to catch up on.
const GRACE_AFTER_SUSPENSION: Duration = Duration::from_secs(1);

/// A future that completes when its time limit has passed.
pub(crate) struct Timer {
    sleep: Pin<Box<Sleep>>,
    step: Duration,
    /// How many sleeps follow the current one, including the grace period.
    sleeps_left: u32,
    /// Whether the longer grace period has been given. It is given only once, so that a timer on a thread that is
    /// always late still ends.
    gave_long_grace: bool,
}

impl Timer {
    pub(crate) fn after(limit: Duration) -> Self {
        Self {
            sleep: Box::pin(sleep(limit / STEPS)),
            step: limit / STEPS,
            sleeps_left: STEPS,
            gave_long_grace: false,
        }
    }

    /// Restarts the timer from now, with a new limit.
    pub(crate) fn restart(&mut self, limit: Duration) {
        (self.step, self.sleeps_left, self.gave_long_grace) = (limit / STEPS, STEPS, false);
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
            // Work that is always ready uses up tokio's poll budget for the task. The timer must still fire then.
            ready!(pin!(unconstrained(self.sleep.as_mut())).poll(context));
            if self.sleeps_left <= 1 && !self.gave_long_grace && self.sleep.deadline().elapsed() > LATE {
                (self.sleeps_left, self.gave_long_grace) = (0, true);
                self.sleep_for(GRACE_AFTER_SUSPENSION);
                continue;
            }
            let Some(left) = self.sleeps_left.checked_sub(1) else { return Poll::Ready(()) };
            self.sleeps_left = left;
            let next = if left == 0 { GRACE } else { self.step };
            self.sleep_for(next);
        }
    }
}

/// Returns the result of `work`, or `None` if it has not finished after `limit`.
pub(crate) async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        result = work => Some(result),
        // Work that is ready at once needs no timer.
        () = async { Timer::after(limit).await } => None,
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
    async fn a_suspension_in_the_last_step_gets_one_longer_grace_period() {
        let mut timer = Timer::after(Duration::from_secs(60));
        for (sleeps_left, ends) in [(1, false), (0, true)] {
            timer.sleeps_left = sleeps_left;
            timer.sleep.as_mut().reset(Instant::now() - LATE * 2);
            timer.sleep.as_mut().await;
            let polled = Instant::now();
            assert_eq!(futures_util::FutureExt::now_or_never(&mut timer).is_some(), ends);
            assert!(ends || timer.sleep.deadline() >= polled + GRACE_AFTER_SUSPENSION);
        }
    }
}
