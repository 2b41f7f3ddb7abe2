//! Limits how many requests of one kind each profile has under way. Further ones wait, in order.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct AtOnce {
    limit: usize,
    permits: Mutex<HashMap<String, Arc<Semaphore>>>,
}

impl AtOnce {
    pub fn new(limit: usize) -> Self {
        Self { limit, permits: Mutex::default() }
    }

    /// Waits for one of the profile's permits. A request with no profile needs none.
    pub async fn admit(&self, profile: Option<&str>) -> Option<OwnedSemaphorePermit> {
        let new = || Arc::new(Semaphore::new(self.limit));
        let permits = self.permits.lock().entry(profile?.to_owned()).or_insert_with(new).clone();
        permits.acquire_owned().await.ok()
    }
}
