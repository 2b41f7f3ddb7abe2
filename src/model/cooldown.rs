//! The time for which a server has asked one key to send nothing. Other keys on the same server are not held up.

use std::time::Duration;

use parking_lot::Mutex;

use crate::base::clock::{Clock, Elapsed, later};
use crate::base::model_error::{ModelError, ModelErrorKind};

/// A call waits out a cooldown up to this long. Beyond it the call fails, and a goal parks instead.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct Cooldown(Mutex<Option<Elapsed>>);

impl Cooldown {
    pub(super) fn extend_to(&self, end: Elapsed) {
        let mut until = self.0.lock();
        *until = (*until).max(Some(end));
    }

    /// `None` if requests may be sent.
    pub(super) fn end(&self, clock: &Clock) -> Option<Elapsed> {
        self.0.lock().filter(|end| *end > clock.elapsed())
    }

    /// Waits until requests may be sent.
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
