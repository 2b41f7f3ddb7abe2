//! Adds up the time that many tasks spend waiting for one thing.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// A sum of microseconds. Clones share it.
#[derive(Clone, Debug, Default)]
pub(crate) struct WaitTotal(Arc<AtomicU64>);

/// One wait, which is added to its total when this is dropped.
#[must_use]
pub(crate) struct Waiting<'a> {
    total: &'a WaitTotal,
    began: Instant,
}

impl WaitTotal {
    pub(crate) fn begin(&self) -> Waiting<'_> {
        Waiting { total: self, began: Instant::now() }
    }

    pub(crate) fn read(&self) -> Duration {
        Duration::from_micros(self.0.load(Relaxed))
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.total.0.fetch_add(self.began.elapsed().as_micros() as u64, Relaxed);
    }
}
