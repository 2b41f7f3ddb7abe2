//! A runtime's running totals.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;

use crate::transcript::{Purpose, Usage};

/// What a runtime has done since it was built.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// How many sessions are loaded now.
    pub live_sessions: usize,
    /// How many model calls were answered, for any purpose.
    pub model_calls: u64,
    /// How many model calls failed and were made again.
    pub model_retries: u64,
    /// How many reviews finished.
    pub reviews_finished: u64,
    /// How many reviews failed, leaving their turns due for review.
    pub reviews_failed: u64,
    /// The token usage of the answered calls, by purpose.
    pub tokens: BTreeMap<Purpose, Usage>,
}

/// What one kind of model call cost a profile on one day.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct DailyUsage {
    /// The start of the day, in UTC.
    #[schemars(with = "String")]
    pub day: jiff::Timestamp,
    /// The kind of call.
    pub purpose: Purpose,
    /// The usage of all such calls on that day.
    pub usage: Usage,
}

/// Token usage that has not been written to the storage yet, by profile and purpose.
pub(crate) type Unstored = HashMap<(Arc<str>, Purpose), Usage>;

/// The counters from which [`Stats`] is read. All of a runtime's threads share them.
#[derive(Debug, Default)]
pub(crate) struct Meter {
    model_calls: Counter,
    /// All usage since the runtime was built, and the part of it that is not stored yet.
    tokens: Mutex<(BTreeMap<Purpose, Usage>, Unstored)>,
    pub(crate) model_retries: Counter,
    pub(crate) reviews_finished: Counter,
    pub(crate) reviews_failed: Counter,
}

#[derive(Debug, Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(crate) fn add_one(&self) {
        self.0.fetch_add(1, Relaxed);
    }
}

impl Meter {
    pub(crate) fn count_call(&self, profile: &Arc<str>, purpose: Purpose, usage: Usage) {
        self.model_calls.add_one();
        let (all, unstored) = &mut *self.tokens.lock();
        *all.entry(purpose).or_default() += usage;
        *unstored.entry((profile.clone(), purpose)).or_default() += usage;
    }

    pub(crate) fn take_unstored(&self) -> Unstored {
        std::mem::take(&mut self.tokens.lock().1)
    }

    pub(crate) fn read(&self, live_sessions: usize) -> Stats {
        Stats {
            live_sessions,
            tokens: self.tokens.lock().0.clone(),
            model_calls: self.model_calls.0.load(Relaxed),
            model_retries: self.model_retries.0.load(Relaxed),
            reviews_finished: self.reviews_finished.0.load(Relaxed),
            reviews_failed: self.reviews_failed.0.load(Relaxed),
        }
    }
}
