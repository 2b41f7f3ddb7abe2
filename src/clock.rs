//! Time, as a value that tests can replace.

use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;

/// A clock that moves only when told to.
///
/// It drives goal waits, time budgets, retry delays and idle unloading. Network and command timeouts
/// always run on real time.
#[derive(Clone, Debug)]
pub struct ManualClock(watch::Sender<Timestamp>);

impl ManualClock {
    /// A clock that stands at the present moment.
    pub fn new() -> Self {
        Self(watch::Sender::new(Timestamp::now()))
    }

    /// Moves the clock forward and fires every timer that falls due.
    pub fn advance(&self, by: Duration) {
        self.0.send_modify(|now| *now = later(*now, by));
    }
}

impl Default for ManualClock {
    fn default() -> Self {
        Self::new()
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Clock {
    #[default]
    System,
    Manual(ManualClock),
}

impl Clock {
    pub(crate) fn now(&self) -> Timestamp {
        match self {
            Self::System => Timestamp::now(),
            Self::Manual(clock) => *clock.0.borrow(),
        }
    }

    pub(crate) async fn sleep_until(&self, when: Timestamp) {
        // The wall clock can jump, as when a laptop wakes, so look at it again now and then.
        const LONGEST_SLEEP: Duration = Duration::from_secs(60);
        match self {
            Self::System => {
                while self.now() < when {
                    tokio::time::sleep(between(self.now(), when).min(LONGEST_SLEEP)).await;
                }
            }
            Self::Manual(clock) => drop(clock.0.subscribe().wait_for(|now| *now >= when).await),
        }
    }
}

/// `time + by`, stopping at the end of time.
pub(crate) fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}

/// The time from `start` to `end`; zero if `end` comes first.
pub(crate) fn between(start: Timestamp, end: Timestamp) -> Duration {
    start.duration_until(end).try_into().unwrap_or_default()
}
