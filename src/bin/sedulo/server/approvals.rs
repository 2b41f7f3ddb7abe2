//! Keeps the list of waiting calls that the event streams watch up to date.

use std::sync::Arc;
use std::time::Duration;

use sedulo::{Result, Runtime, WaitingCall};
use tokio::sync::watch;

/// How often to look in storage for what other processes have asked and answered.
const POLL: Duration = Duration::from_secs(1);

pub struct PendingApprovals {
    runtime: Runtime,
    shown: watch::Sender<Vec<WaitingCall>>,
}

impl PendingApprovals {
    pub fn start(runtime: &Runtime) -> Arc<Self> {
        let pending = Arc::new(Self { runtime: runtime.clone(), shown: watch::Sender::default() });
        tokio::spawn(pending.clone().keep_publishing());
        pending
    }

    /// Subscribes to the list of waiting calls. The list is not refreshed while nobody watches it, so this
    /// refreshes it first.
    pub async fn watch(&self) -> Result<watch::Receiver<Vec<WaitingCall>>> {
        let mut watcher = self.shown.subscribe();
        self.publish().await?;
        watcher.mark_changed();
        Ok(watcher)
    }

    async fn publish(&self) -> Result<()> {
        let waiting = self.runtime.waiting_calls().await?;
        self.shown.send_if_modified(|shown| std::mem::replace(shown, waiting) != *shown);
        Ok(())
    }

    async fn keep_publishing(self: Arc<Self>) {
        loop {
            let changed = self.runtime.waiting_calls_changed();
            if !self.shown.is_closed() {
                let _ = self.publish().await;
            }
            let _ = tokio::time::timeout(POLL, changed).await;
        }
    }
}
