//! Keeps count of the work that goes on when a tool's future is dropped, so that a cancellation can wait for it.

use std::time::Duration;

use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{ToolContext, ToolError};
use crate::base::timeout::within;

/// A write that never ends, as on a disk that hangs, must not keep its session from being stopped.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// The writes of one session that are under way.
#[derive(Clone, Debug)]
pub(crate) struct Writes(TaskTracker);

impl Default for Writes {
    fn default() -> Self {
        let tracker = TaskTracker::new();
        // A closed tracker still counts, and waiting for it ends whenever it is empty.
        tracker.close();
        Self(tracker)
    }
}

impl Writes {
    /// A write is under way until the token is dropped.
    pub(crate) fn begin(&self) -> TaskTrackerToken {
        self.0.token()
    }

    /// Waits until no write is under way. The error is a warning that one still is.
    pub(crate) async fn landed(&self) -> Result<(), String> {
        within(LONGEST_WAIT, self.0.wait()).await.ok_or_else(|| {
            format!("a tool was still writing {LONGEST_WAIT:?} after its turn was stopped, and may yet change something")
        })
    }
}

impl ToolContext {
    /// Runs `work` to its end, even if the turn is cancelled meanwhile. [`Session::cancel`](crate::Session::cancel) then
    /// waits for it, for up to 30 seconds. Use it for a write that must not be cut off, or that a dropped future would
    /// not stop, such as one in `spawn_blocking`.
    pub async fn run_to_end<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> T {
        crate::workspace::joined(tokio::spawn(self.writes.0.track_future(work)).await).await
    }

    /// Like `on_disk`, for work that changes files.
    pub(super) async fn write_on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        let under_way = self.writes.begin();
        self.on_disk(move |context| {
            let _under_way = under_way;
            work(context)
        })
        .await
    }
}
