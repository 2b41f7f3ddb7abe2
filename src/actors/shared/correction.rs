//! Has a user's correction reviewed once their session is closed, however few turns it had.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::messages::ReviewDue;
use super::services::Services;
use super::session_entry::SessionEntry;

impl SessionEntry {
    /// Makes a review of an unloaded session due, if it has a correction that no review has covered. The review starts
    /// now, unless the runtime is shutting down.
    pub(crate) async fn review_correction(self: &Arc<Self>, services: &Arc<Services>) {
        let (turn @ 1.., Some(focus)) =
            (self.correction.swap(0, Relaxed), self.profile.settings.automatic_review_focus())
        else {
            return;
        };
        if let Err(error) = services.storage.request_review_of_turn(&self.id, focus, turn).await {
            tracing::warn!(session = %self.id, %error, "cannot have a correction reviewed; a sweep may find it");
        } else if !services.closing.is_cancelled() {
            self.worker.tell(ReviewDue {
                services: services.clone(),
                entry: self.clone(),
                snapshot: None,
                digest_only: false,
                asked: None,
                waiters: Vec::new(),
            });
        }
    }
}
