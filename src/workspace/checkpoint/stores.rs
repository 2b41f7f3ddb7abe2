//! What the sessions of one runtime share about their checkpoints: whose turn it is, and when to sweep.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use crate::storage::checkpoints::{KnownIndexes, Store};

const SWEEP_INTERVAL: SignedDuration = SignedDuration::from_hours(1);

#[derive(Debug, Default)]
pub(crate) struct CheckpointStores {
    pub(super) indexes: KnownIndexes,
    queues: Mutex<HashMap<Store, Weak<tokio::sync::Mutex<()>>>>,
    /// For each profile's folder, when it was last swept and how many bytes may be added before the next sweep.
    sweeps: Mutex<HashMap<PathBuf, (Timestamp, u64)>>,
}

impl CheckpointStores {
    /// Lets sessions write to a store in the order in which they asked, without holding a thread while they wait.
    pub(super) async fn turn_at(&self, store: &Store) -> OwnedMutexGuard<()> {
        let queue = {
            let mut queues = self.queues.lock();
            queues.retain(|_, queue| queue.strong_count() > 0);
            let queue = queues.get(store).and_then(Weak::upgrade).unwrap_or_default();
            queues.insert(store.clone(), Arc::downgrade(&queue));
            queue
        };
        queue.lock_owned().await
    }

    /// Counts bytes that were added to a profile's stores, and returns whether a sweep is now due.
    pub(super) fn count(&self, folder: &Path, added: u64, now: Timestamp) -> bool {
        let mut sweeps = self.sweeps.lock();
        sweeps.retain(|_, (at, _)| now.duration_since(*at).abs() < SWEEP_INTERVAL);
        sweeps.get_mut(folder).is_none_or(|(_, room)| {
            *room = room.saturating_sub(added);
            *room == 0
        })
    }

    /// Notes a sweep that left `total` bytes. Other processes add bytes too, so the next comes before all room is used.
    pub(super) fn swept(&self, folder: &Path, total: u64, max_bytes: u64, now: Timestamp) {
        self.sweeps
            .lock()
            .insert(folder.to_owned(), (now, max_bytes.saturating_sub(total).min(max_bytes / 16)));
    }
}
