//! Works out how many background tasks one server has room for, from what it has lately done for users.
//!
//! The concurrency limit is often only a default, and says nothing of a provider's rate limit. The users' own load does:
//! the server has just borne it. So background work fills the gap below that load, and never raises it.

use std::time::Duration;

use crate::base::clock::Elapsed;

/// How long the highest load counts as proven.
const PEAK_LASTS: Duration = Duration::from_secs(10 * 60);
/// How long nothing counts as proven after the server has shown strain.
const STRAIN_LASTS: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Headroom {
    /// The most users' calls that were in progress when one succeeded, and until when that counts.
    peak: (usize, Elapsed),
    strained_until: Elapsed,
}

impl Headroom {
    pub(super) fn note_success(&mut self, users_calls: usize, now: Elapsed) {
        if now >= self.strained_until && (users_calls >= self.peak.0 || now >= self.peak.1) {
            self.peak = (users_calls, now.plus(PEAK_LASTS));
        }
    }

    pub(super) fn note_strain(&mut self, now: Elapsed) {
        *self = Self { strained_until: now.plus(STRAIN_LASTS), ..Self::default() };
    }

    /// How many background calls fit beside this many users' calls. A quarter of the peak stays free for more users.
    pub(super) fn beside(&self, users_calls: usize, now: Elapsed) -> usize {
        let peak = if now < self.peak.1 { self.peak.0 } else { 0 };
        (peak * 3 / 4).saturating_sub(users_calls)
    }
}
