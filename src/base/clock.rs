//! The runtime's clock, which tests can replace with one that they move by hand.
//!
//! The clock gives two kinds of time. The time of day is stored and shown, and it can jump. Elapsed time only goes
//! forward, and it stands still while the machine sleeps, so waits and budgets are measured in it.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::watch;

/// A moment in elapsed time. It has a meaning only for the clock that gave it, so it is never stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Elapsed(Duration);

impl Elapsed {
    pub(crate) fn plus(self, time: Duration) -> Self {
        Self(self.0.saturating_add(time))
    }

    /// Returns the time from this moment to `end`, or zero if `end` is earlier.
    pub(crate) fn until(self, end: Self) -> Duration {
        end.0.saturating_sub(self.0)
    }
}

/// One reading of the clock, as both the time of day and elapsed time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    pub(crate) time: Timestamp,
    pub(crate) elapsed: Elapsed,
}

/// A clock that moves only when told to.
///
/// It drives goal waits, time budgets, retry delays and idle unloading. Network and command timeouts
/// always run on real time.
#[derive(Clone, Debug)]
pub struct ManualClock(watch::Sender<(Timestamp, Elapsed)>);

impl ManualClock {
    /// Creates a clock that shows the present time and stays there until it is moved.
    pub fn new() -> Self {
        Self(watch::Sender::new((Timestamp::now(), Elapsed::default())))
    }

    /// Moves the clock forward by this much, and fires every timer that becomes due.
    pub fn advance(&self, by: Duration) {
        self.0.send_modify(|(now, elapsed)| (*now, *elapsed) = (later(*now, by), elapsed.plus(by)));
    }

    /// Changes the time of day without letting time elapse, as happens when someone sets the clock or a laptop wakes.
    pub fn set(&self, time: Timestamp) {
        self.0.send_modify(|(now, _)| *now = time);
    }

    /// Returns the time of day that the clock shows.
    pub fn now(&self) -> Timestamp {
        self.0.borrow().0
    }
}

impl Default for ManualClock {
    fn default() -> Self {
        Self::new()
    }
}

/// The source of time for one runtime.
#[derive(Clone, Debug, Default)]
pub(crate) enum Clock {
    #[default]
    System,
    Manual(ManualClock),
}

impl Clock {
    /// Returns the time of day.
    pub(crate) fn now(&self) -> Timestamp {
        match self {
            Self::System => Timestamp::now(),
            Self::Manual(clock) => clock.now(),
        }
    }

    pub(crate) fn elapsed(&self) -> Elapsed {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        match self {
            Self::System => Elapsed(ORIGIN.elapsed()),
            Self::Manual(clock) => clock.0.borrow().1,
        }
    }

    pub(crate) fn read(&self) -> Now {
        match self {
            Self::System => Now { time: self.now(), elapsed: self.elapsed() },
            Self::Manual(clock) => {
                let (time, elapsed) = *clock.0.borrow();
                Now { time, elapsed }
            }
        }
    }

    /// Waits until a time of day. Schedules use this.
    pub(crate) async fn sleep_until(&self, when: Timestamp) {
        // The time of day can jump, as when a laptop wakes, so it is read again at least this often.
        const LONGEST_SLEEP: Duration = Duration::from_secs(60);
        match self {
            Self::System => {
                while self.now() < when {
                    tokio::time::sleep(between(self.now(), when).min(LONGEST_SLEEP)).await;
                }
            }
            Self::Manual(clock) => drop(clock.0.subscribe().wait_for(|(now, _)| *now >= when).await),
        }
    }

    /// Waits until a moment in elapsed time. A change to the time of day does not affect the wait.
    pub(crate) async fn sleep_until_elapsed(&self, when: Elapsed) {
        match self {
            Self::System => tokio::time::sleep(self.elapsed().until(when)).await,
            Self::Manual(clock) => drop(clock.0.subscribe().wait_for(|(_, now)| *now >= when).await),
        }
    }
}

/// Returns `time + by`, or the latest possible timestamp if the sum overflows.
pub(crate) fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}

/// Returns the time from `start` to `end`, or zero if `end` is earlier.
pub(crate) fn between(start: Timestamp, end: Timestamp) -> Duration {
    start.duration_until(end).try_into().unwrap_or_default()
}
