//! The time for which a server has asked for no requests with one API key. Other keys on the same server are not held
//! up.

use std::time::Duration;

use parking_lot::Mutex;

use crate::base::clock::{Clock, Elapsed, later};
use crate::base::model_error::{ModelError, ModelErrorKind};

/// The longest that a call waits for a cooldown to end. If it would have to wait longer, the call fails, and a goal
/// then waits instead.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct Cooldown(Mutex<Option<Elapsed>>);

impl Cooldown {
    pub(super) fn extend_to(&self, end: Elapsed) {
        let mut until = self.0.lock();
        *until = (*until).max(Some(end));
    }

    /// When the cooldown ends, or `None` if requests may be sent now.
    pub(super) fn end(&self, clock: &Clock) -> Option<Elapsed> {
        self.0.lock().filter(|end| *end > clock.elapsed())
    }

    /// Waits until requests may be sent. Fails at once if that is more than [`LONGEST_WAIT`] away.
    pub(super) async fn wait(&self, clock: &Clock) -> Result<(), ModelError> {
        while let Some(end) = self.end(clock) {
            let wait = clock.elapsed().until(end);
            if wait > LONGEST_WAIT {
                let until = later(clock.now(), wait);
                let message = format!(
                    "the server asked for no requests with this key until {until:.0}; try again then"
                );
                return Err(ModelError::new(ModelErrorKind::RateLimited, message).retry_after(wait));
            }
            clock.sleep_until_elapsed(end).await;
        }
        Ok(())
    }
}
