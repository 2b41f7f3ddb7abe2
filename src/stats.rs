//! A runtime's running totals.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::Serialize;

/// What a runtime has done since it was built.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// Sessions that are loaded now.
    pub live_sessions: usize,
    /// Model calls that were answered, for any purpose.
    pub model_calls: u64,
    /// Model calls that failed and were made again.
    pub model_retries: u64,
    /// Reviews that ran to their end.
    pub reviews_finished: u64,
    /// Reviews that failed and stayed due.
    pub reviews_failed: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Meter {
    pub(crate) model_calls: Counter,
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
    pub(crate) fn read(&self, live_sessions: usize) -> Stats {
        Stats {
            live_sessions,
            model_calls: self.model_calls.0.load(Relaxed),
            model_retries: self.model_retries.0.load(Relaxed),
            reviews_finished: self.reviews_finished.0.load(Relaxed),
            reviews_failed: self.reviews_failed.0.load(Relaxed),
        }
    }
}
