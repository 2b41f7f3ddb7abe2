//! Times a model call for the host's monitor.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::events::CallTiming;
use crate::model::Call;
use crate::transcript::Usage;

/// Notes when the output of one call arrives.
pub(super) struct Stopwatch {
    began: Instant,
    output: Mutex<Option<Output>>,
}

/// The output of the call's latest request so far.
#[derive(Clone, Copy)]
struct Output {
    first: Duration,
    last: Duration,
    pieces: u32,
}

impl Stopwatch {
    pub(super) fn start() -> Self {
        Self { began: Instant::now(), output: Mutex::default() }
    }

    /// Forgets the output of a request that failed.
    pub(super) fn discard_output(&self) {
        *self.output.lock() = None;
    }

    pub(super) fn note_output(&self) {
        let (now, mut output) = (self.began.elapsed(), self.output.lock());
        let output = output.get_or_insert(Output { first: now, last: now, pieces: 0 });
        (output.last, output.pieces) = (now, output.pieces.saturating_add(1));
    }

    pub(super) fn stop<'a>(&self, call: &Call<'a>, usage: Usage) -> CallTiming<'a> {
        let total = self.began.elapsed();
        let output = self.output.lock().unwrap_or(Output { first: total, last: total, pieces: 1 });
        // One piece may hold several tokens, so the server's own count is better where it gives one.
        let counted =
            if usage.estimated { 0 } else { u32::try_from(usage.output_tokens).unwrap_or(u32::MAX) };
        CallTiming {
            session: call.session,
            purpose: call.purpose,
            first_token: output.first,
            between_tokens: (output.last - output.first).checked_div(counted.max(output.pieces) - 1),
            total,
            usage,
        }
    }
}
