//! Limits how often each profile may do something.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A profile that has paused may use this much time's allowance at once.
const BURST: Duration = Duration::from_secs(10);

pub struct Rates {
    per_second: u32,
    /// For each profile, the time up to which its allowance is spent.
    spent_until: Mutex<HashMap<String, Instant>>,
}

impl Rates {
    pub fn new(per_second: u32) -> Self {
        Self { per_second: per_second.max(1), spent_until: Mutex::default() }
    }

    pub fn per_second(&self) -> u32 {
        self.per_second
    }

    /// Spends one unit of a profile's allowance. Returns false if there is none left.
    pub fn take(&self, profile: &str) -> bool {
        let (mut all, now) = (self.spent_until.lock(), Instant::now());
        let spent_until = all.entry(profile.to_owned()).or_insert(now);
        let next = now.max(*spent_until) + Duration::from_secs(1) / self.per_second;
        let is_allowed = next <= now + BURST;
        if is_allowed {
            *spent_until = next;
        }
        is_allowed
    }
}
