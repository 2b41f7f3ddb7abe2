//! Time, as a value that tests can replace.
//!
//! There are two kinds. The time of day is what is stored and shown, and it can jump. Elapsed time only goes forward,
//! and stands still while the machine sleeps, so waits and budgets count that.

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

    /// The time from this moment to `end`; zero if `end` comes first.
    pub(crate) fn until(self, end: Self) -> Duration {
        end.0.saturating_sub(self.0)
    }
}

/// One moment, in both kinds of time.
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
    /// A clock that stands at the present moment.
    pub fn new() -> Self {
        Self(watch::Sender::new((Timestamp::now(), Elapsed::default())))
    }

    /// Lets this much time pass, and fires every timer that falls due.
    pub fn advance(&self, by: Duration) {
        self.0.send_modify(|(now, elapsed)| (*now, *elapsed) = (later(*now, by), elapsed.plus(by)));
    }

    /// Changes the time of day while no time passes, as when someone sets the clock or a laptop wakes.
    pub fn set(&self, time: Timestamp) {
        self.0.send_modify(|(now, _)| *now = time);
    }

    /// The time of day that the clock shows.
    pub fn now(&self) -> Timestamp {
        self.0.borrow().0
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
    /// The time of day.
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

    /// Waits for a time of day, as a schedule does.
    pub(crate) async fn sleep_until(&self, when: Timestamp) {
        // The time of day can jump, as when a laptop wakes, so look at it again now and then.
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

    /// Waits for a moment in elapsed time, whatever happens to the time of day.
    pub(crate) async fn sleep_until_elapsed(&self, when: Elapsed) {
        match self {
            Self::System => tokio::time::sleep(self.elapsed().until(when)).await,
            Self::Manual(clock) => drop(clock.0.subscribe().wait_for(|(_, now)| *now >= when).await),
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
