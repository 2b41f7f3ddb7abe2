//! The limits that keep one profile, or a client with no token, from using up the server.
//!
//! A profile's limits apply to its own tokens. The owner's token is bound only by `server.max_connections`.

mod at_once;
pub mod connections;
mod rate;
pub mod running;

use std::time::Duration;

use tokio::sync::Semaphore;

use super::app::Settings;
use super::problem::Problem;
use at_once::AtOnce;
use connections::Connections;
use rate::Rates;
use running::RunningSessions;

/// How many refusals each second a profile gets at once. The others are delayed.
const PROMPT_REFUSALS: u32 = 20;
const REFUSAL_DELAY: Duration = Duration::from_millis(250);
const ANONYMOUS_READS: usize = 4;
const READS_AT_ONCE: usize = 4;
const UPLOADS_AT_ONCE: usize = 8;
/// A body of more bytes than this, or of an unknown size, counts as an upload.
pub const SMALL_BODY_BYTES: u64 = 256 << 10;

pub struct Limits {
    pub connections: Connections,
    pub running: RunningSessions,
    /// Limits the large bodies that are being read, since each is held in memory until it is whole.
    pub uploads: AtOnce,
    /// Limits the `GET` requests that are being answered, since all profiles' reads of the storage share one queue.
    pub reads: AtOnce,
    /// Limits the reads of the storage for callers who are not known yet, so that they cannot fill its queue.
    pub anonymous_reads: Semaphore,
    requests: Rates,
    refusals: Rates,
}

impl Limits {
    pub fn new(settings: &Settings) -> Self {
        Self {
            connections: Connections::new(settings.max_connections, settings.max_connections_per_profile),
            running: RunningSessions::new(settings.max_running_sessions_per_profile),
            uploads: AtOnce::new(UPLOADS_AT_ONCE),
            reads: AtOnce::new(READS_AT_ONCE),
            anonymous_reads: Semaphore::new(ANONYMOUS_READS),
            requests: Rates::new(settings.max_request_rate_per_profile),
            refusals: Rates::new(PROMPT_REFUSALS),
        }
    }

    /// Counts one request of a profile, and fails if the profile has sent too many.
    pub fn admit_request(&self, profile: &str) -> Result<(), Problem> {
        self.requests.take(profile).then_some(()).ok_or_else(|| {
            let rate = self.requests.per_second();
            Problem::busy(format!(
                "this profile has sent more than {rate} requests a second; slow down, or raise \
                 `server.max_request_rate_per_profile`"
            ))
        })
    }

    /// Waits a little if the profile is being refused very often. A client that repeats its request at once would
    /// otherwise keep the processor busy with refusals.
    pub async fn pace_refusal(&self, profile: &str) {
        if !self.refusals.take(profile) {
            tokio::time::sleep(REFUSAL_DELAY).await;
        }
    }
}
