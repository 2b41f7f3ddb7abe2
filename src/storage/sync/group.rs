//! Lets everyone who waits for the disk at the same time share one sync.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::oneshot;

use crate::base::error::{Error, Result};

/// How long the thread waits for another sync before it ends. Starting a thread costs about as much CPU time as a sync.
const IDLE_TIME: Duration = Duration::from_millis(200);

/// Numbers the writes to one file or file system, and syncs it when someone waits for one of them.
///
/// The syncs run on a thread of their own, which ends soon after nobody waits. So writers go on during a sync.
pub(in crate::storage) struct GroupSync {
    sync: Box<dyn Fn() -> Result<()> + Send + Sync>,
    state: Mutex<State>,
    new_waiter: Condvar,
}

#[derive(Default)]
struct State {
    /// The number of the latest write.
    written: u64,
    /// Every write up to this number is on the disk.
    synced: u64,
    /// The first failure of a sync. The kernel may have dropped the data, so a later success would prove nothing.
    failure: Option<Error>,
    has_thread: bool,
    /// Each waiter, with the number of the write that it waits for.
    waiters: Vec<(u64, oneshot::Sender<Result<()>>)>,
}

impl GroupSync {
    pub(in crate::storage) fn new(sync: impl Fn() -> Result<()> + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { sync: Box::new(sync), state: Mutex::default(), new_waiter: Condvar::new() })
    }

    /// Returns a number that stands for all that has been written so far.
    pub(in crate::storage) fn count_write(&self) -> u64 {
        let mut state = self.state.lock();
        state.written += 1;
        state.written
    }

    /// Waits until all that was written before the first poll is on the disk, whichever process wrote it.
    pub(in crate::storage) async fn everything(self: Arc<Self>) -> Result<()> {
        let write = self.count_write();
        self.through(write).await
    }

    /// Waits until the write with this number is on the disk.
    pub(in crate::storage) async fn through(self: Arc<Self>, write: u64) -> Result<()> {
        let (done, outcome) = oneshot::channel();
        {
            let mut state = self.state.lock();
            if write <= state.synced {
                return Ok(());
            } else if let Some(error) = &state.failure {
                return Err(error.clone());
            } else if !state.has_thread {
                let (group, thread) = (self.clone(), std::thread::Builder::new().name("sedulo-sync".into()));
                thread.spawn(move || group.serve()).map_err(Error::no_thread)?;
                state.has_thread = true;
            }
            // While a sync hangs, those who have given up must not pile up.
            if state.waiters.len() == state.waiters.capacity() {
                state.waiters.retain(|(_, done)| !done.is_closed());
            }
            state.waiters.push((write, done));
        }
        self.new_waiter.notify_one();
        outcome.await.unwrap_or(Err(Error::ShutDown))
    }

    fn serve(&self) {
        let mut state = self.state.lock();
        while !state.waiters.is_empty() {
            // A write that comes during the sync may miss it, and waits for the next.
            let covered = state.written;
            let outcome = MutexGuard::unlocked(&mut state, &self.sync);
            match &outcome {
                Ok(()) => state.synced = covered,
                Err(error) => state.failure = Some(error.clone()),
            }
            for (_, done) in state.waiters.extract_if(.., |(write, _)| outcome.is_err() || *write <= covered)
            {
                let _ = done.send(outcome.clone());
            }
            self.new_waiter.wait_while_for(&mut state, |state| state.waiters.is_empty(), IDLE_TIME);
        }
        state.has_thread = false;
    }
}
