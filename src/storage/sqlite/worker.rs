//! A thread that owns one SQLite connection. It commits the appends that are waiting at the same time in one
//! transaction.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use rusqlite::Connection;
use tokio::sync::oneshot;

use super::connection::explain;
use super::journal;
use crate::base::error::{Error, Result};
use crate::base::id::SessionId;
use crate::storage::sql::Outcome;
use crate::storage::sql::sessions::Claim;
use crate::storage::sync::GroupSync;
use crate::storage::{Batch, Pending};

/// This bounds how long one transaction keeps other processes waiting.
const MAX_APPENDS_PER_COMMIT: usize = 512;

/// A commit costs as much as several appends. So while several sessions are appending, commits are this far apart, and
/// each stores all the appends that have arrived. A session that appends alone never waits.
const COMMIT_INTERVAL: Duration = Duration::from_millis(10);
/// While commits are large, each of their appends adds this much to the next interval, up to the longest.
const INTERVAL_PER_APPEND: Duration = Duration::from_millis(1);
const LONGEST_COMMIT_INTERVAL: Duration = Duration::from_millis(25);

pub(super) struct Append {
    pub(super) claim: Claim,
    pub(super) batch: Batch,
    pub(super) journal: Arc<JournalState>,
}

/// What the thread has done for one journal.
pub(super) struct JournalState {
    session: SessionId,
    /// Set once an append has failed.
    broken: AtomicBool,
    /// The number that the log's [`GroupSync`] gave to the latest commit.
    pub(super) last_commit: AtomicU64,
}

impl JournalState {
    pub(super) fn new(session: SessionId, last_commit: u64) -> Self {
        Self { session, broken: AtomicBool::new(false), last_commit: last_commit.into() }
    }
}

type Done = oneshot::Sender<Result<()>>;

enum Operation {
    Append(Append, Done),
    Run(Box<dyn FnOnce(&mut Connection) + Send>),
    Close(Done),
}

/// A handle to the thread. Its queue needs no limit, because each caller waits for its job before it adds another.
#[derive(Clone)]
pub(super) struct ConnectionThread {
    operations: mpsc::Sender<Operation>,
    path: Arc<Path>,
}

impl ConnectionThread {
    pub(super) fn start(
        name: &str,
        connection: Connection,
        path: Arc<Path>,
        log: Option<Arc<GroupSync>>,
    ) -> Result<Self> {
        let (operations, queue) = mpsc::channel();
        let handle = Self { operations, path: path.clone() };
        let spawned = std::thread::Builder::new()
            .name(name.to_owned())
            .spawn(move || serve(connection, &queue, &path, log.as_deref()));
        spawned.map(|_| handle).map_err(Error::no_thread)
    }

    /// Starts another thread, with a connection of its own to the same database.
    pub(super) async fn start_another(&self, name: &str) -> Result<Self> {
        let path = self.path.clone();
        let connection = self.run(move |_| super::schema::connect(&path)).await?;
        Self::start(name, connection, self.path.clone(), None)
    }

    pub(super) fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Outcome<T> + Send + 'static,
    ) -> Pending<T> {
        let path = self.path.clone();
        self.submit(|done| {
            Operation::Run(Box::new(move |connection| {
                drop(done.send(work(connection).map_err(|failure| explain(failure, &path))))
            }))
        })
    }

    pub(super) fn append(&self, append: Append) -> Pending<()> {
        self.submit(|done| Operation::Append(append, done))
    }

    pub(super) fn close(&self) -> Pending<()> {
        self.submit(Operation::Close)
    }

    fn submit<T: Send + 'static>(
        &self,
        operation: impl FnOnce(oneshot::Sender<Result<T>>) -> Operation,
    ) -> Pending<T> {
        let (done, outcome) = oneshot::channel();
        let _ = self.operations.send(operation(done));
        Box::pin(async { outcome.await.unwrap_or(Err(Error::ShutDown)) })
    }
}

fn serve(
    mut connection: Connection,
    queue: &mpsc::Receiver<Operation>,
    path: &Path,
    log: Option<&GroupSync>,
) {
    let mut group: Vec<(Append, Done)> = Vec::new();
    // When the last commit began, and its session if all its appends came from one session.
    let mut last = (Instant::now().checked_sub(COMMIT_INTERVAL).unwrap_or_else(Instant::now), None);
    let mut interval = COMMIT_INTERVAL;
    loop {
        let idle = group.is_empty();
        let mut operation = if idle { queue.recv().ok() } else { queue.try_recv().ok() };
        let sole = || {
            group
                .first()
                .map(|(first, _)| first.claim.key)
                .filter(|one| group.iter().all(|(other, _)| other.claim.key == *one))
        };
        if operation.is_none() && !idle && sole().is_none_or(|session| last.1 != Some(session)) {
            // The thread sleeps instead of waiting on the queue, so that no sender has to wake it.
            std::thread::sleep(interval.saturating_sub(last.0.elapsed()));
            operation = queue.try_recv().ok();
        }
        if !idle
            && (!matches!(operation, Some(Operation::Append(..))) || group.len() == MAX_APPENDS_PER_COMMIT)
        {
            last = (Instant::now(), sole());
            interval =
                (INTERVAL_PER_APPEND * group.len() as u32).clamp(COMMIT_INTERVAL, LONGEST_COMMIT_INTERVAL);
            commit(&mut connection, &mut group, path, log);
        }
        match operation {
            Some(Operation::Append(append, done)) if append.journal.broken.load(Relaxed) => {
                let _ =
                    done.send(Err(Error::Storage(format!("an earlier write to {} failed", path.display()))));
            }
            Some(Operation::Append(append, done)) => group.push((append, done)),
            Some(Operation::Run(work)) => work(&mut connection),
            Some(Operation::Close(done)) => {
                drop(connection);
                return drop(done.send(Ok(())));
            }
            None if idle => return,
            None => {}
        }
    }
}

fn commit(
    connection: &mut Connection,
    group: &mut Vec<(Append, Done)>,
    path: &Path,
    log: Option<&GroupSync>,
) {
    let batches = group.iter().map(|(append, _)| (append.claim, &append.batch));
    let outcome = journal::append(connection, batches).map_err(|failure| explain(failure, path));
    let number = log.map_or(0, GroupSync::count_write);
    for (index, (append, done)) in group.drain(..).enumerate() {
        append.journal.broken.store(outcome.is_err(), Relaxed);
        append.journal.last_commit.store(number, Relaxed);
        let _ = done.send(match &outcome {
            Ok(stored) if stored[index] => Ok(()),
            // A session's epoch only rises, so every later batch of this journal is refused too.
            Ok(_) => Err(Error::SessionInUse(append.journal.session.clone())),
            Err(error) => Err(error.clone()),
        });
    }
}
