//! The two ways in which a store starts disk work for a message.

use std::sync::Arc;

use actix::{Actor, AtomicResponse, Context, ResponseFuture, WrapFuture};

use super::worker::off_thread;
use crate::base::disk_threads::for_profile;
use crate::base::error::Result;

/// An actor whose handlers pass blocking work on some files to the blocking pool.
pub(crate) trait DiskWork: Actor<Context = Context<Self>> {
    type Files: Send + Sync + 'static;

    fn files(&self) -> Arc<Self::Files>;

    fn profile(&self) -> Arc<str>;

    /// The actor goes on to its next message while the work runs.
    fn concurrently<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self::Files) -> Result<T> + Send + 'static,
    ) -> ResponseFuture<Result<T>> {
        let files = self.files();
        Box::pin(for_profile(self.profile(), off_thread(move || work(&files))))
    }

    /// The actor handles no other message until the work has ended.
    fn exclusively<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self::Files) -> Result<T> + Send + 'static,
    ) -> AtomicResponse<Self, Result<T>> {
        AtomicResponse::new(Box::pin(self.concurrently(work).into_actor(self)))
    }
}
