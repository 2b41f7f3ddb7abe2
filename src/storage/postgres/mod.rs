//! Storage in PostgreSQL, which many machines may share. The nodes coordinate only through the database.
//!
//! The connections are driven by a thread of their own.

mod address;
mod files;
mod hints;
mod inbox;
mod journal;
mod lease;
mod link;
mod parameters;
mod schema;
mod search;
mod tls;
mod verifier;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use deadpool_postgres::{Hook, HookError, Manager, ManagerConfig, Pool};
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::cluster::Cluster;
use super::portable::Portable;
use super::sql::dump::{Bulk, Inventory};
use super::sql::{Backend, Outcome, Work, cells, sessions};
use super::{Header, Journal, Options, Pending, Search, Storage};
use crate::base::error::{Error, Result};
use crate::base::id::{SessionId, random_name};
use crate::config::Environment;
use crate::learning::SearchHit;
use crate::learning::changes::layout;
use address::Address;
use link::{Borrowed, Link, explain, is_transient, within};

/// The size of the pool for queries. The journal's writer, the lease and the hints each use one more connection.
const CONNECTIONS: usize = 8;
/// How long the database may take to answer before it counts as unreachable.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// How long sessions wait for an unreachable database before they fail. A server resumes them when the database is
/// back.
const LONGEST_OUTAGE: Duration = Duration::from_secs(15 * 60);
/// The pause between attempts to reach the database.
const RETRY_DELAY: Duration = Duration::from_millis(200);
/// How long one statement of a copy or a migration may take.
const BULK_TIMEOUT: Duration = Duration::from_secs(3600);

pub(super) struct Postgres {
    node: Arc<Node>,
    _stops_the_thread: DropGuard,
}

/// This runtime, as one of those that share the database.
struct Node {
    name: String,
    address: Address,
    options: Options,
    cache: PathBuf,
    portable: Portable,
    executor: tokio::runtime::Handle,
    pool: Pool,
    /// A separate pool for appends and renewals, so that a queue of queries never delays them.
    urgent: Pool,
    lease_state: lease::LeaseState,
    hints: hints::Hints,
    writer: journal::Writer,
    stopping: CancellationToken,
    stopped: CancellationToken,
}

impl Postgres {
    /// Connects, brings the schema up to date and takes a lease. It blocks until all of that is done.
    pub(super) fn open(url: &str, environment: &Environment, home: &Path, options: Options) -> Result<Self> {
        let address = Address::parse(url, environment, ANSWER_TIMEOUT)?;
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let executor = builder
            .enable_all()
            .max_blocking_threads(CONNECTIONS + 2)
            .thread_name("sedulo-query")
            .build()
            .map_err(Error::no_thread)?;
        let cache = home.join("cache").join(layout::stem(&address.shown));
        let made = [&cache, &home.join("run")].into_iter().try_for_each(std::fs::create_dir_all);
        made.map_err(|cause| {
            Error::Storage(format!("cannot write to {}: {cause}; check its permissions", home.display()))
        })?;
        let (writer, appends) = journal::Writer::new();
        let node = Arc::new(Node {
            name: random_name(),
            pool: pool(&address, CONNECTIONS, options)?,
            urgent: pool(&address, 2, options)?,
            portable: Portable::under(&cache),
            executor: executor.handle().clone(),
            lease_state: lease::LeaseState::default(),
            hints: hints::Hints::default(),
            stopping: CancellationToken::new(),
            stopped: CancellationToken::new(),
            address,
            options,
            cache,
            writer,
        });
        let ((started, has_started), own) = (std::sync::mpsc::channel(), node.clone());
        let run = move || {
            let _signals_the_end = own.stopped.clone().drop_guard();
            executor.block_on(async {
                let outcome = async {
                    schema::migrate(&own).await?;
                    lease::renew(&own).await
                }
                .await;
                if started.send(outcome.map_err(|failure| own.explain(failure))).is_ok() {
                    let serving = async {
                        tokio::join!(
                            journal::keep_writing(&own, appends),
                            lease::keep_renewing(&own),
                            hints::keep_listening(&own)
                        )
                    };
                    own.stopping.run_until_cancelled(serving).await;
                    lease::resign(&own).await;
                }
            });
            executor.shutdown_background();
        };
        let storage = Self { _stops_the_thread: node.stopping.clone().drop_guard(), node };
        std::thread::Builder::new()
            .name("sedulo-postgres".to_owned())
            .spawn(run)
            .map_err(Error::no_thread)?;
        has_started.recv().unwrap_or(Err(Error::ShutDown)).map(|()| storage)
    }

    /// The folder in which this machine keeps its copy of memory and skills.
    pub(super) fn cache(&self) -> &Path {
        &self.node.cache
    }
}

fn pool(address: &Address, size: usize, options: Options) -> Result<Pool> {
    // The timeouts keep a paused node from holding its locks for longer than its lease.
    let settings: Arc<str> = format!(
        "SET search_path = sedulo; SET idle_in_transaction_session_timeout = {}; SET lock_timeout = {}; SET jit = off",
        options.lease.max(Duration::from_secs(2)).min(ANSWER_TIMEOUT / 2).as_millis(),
        ANSWER_TIMEOUT.as_millis(),
    )
    .into();
    let prepare = Hook::async_fn(move |client, _| {
        let settings = settings.clone();
        Box::pin(async move { client.batch_execute(&settings).await.map_err(HookError::Backend) })
    });
    let manager = Manager::from_connect(address.config.clone(), address.clone(), ManagerConfig::default());
    let pool = Pool::builder(manager).max_size(size).post_create(prepare);
    pool.build().map_err(|cause| Error::System(format!("cannot make a pool of connections: {cause}")))
}

impl Node {
    fn explain(&self, failure: super::sql::Failure) -> Error {
        explain(failure, &self.address.shown)
    }

    /// Waits for `work` on a thread of the blocking pool. It gives up when the node stops, because nothing drives the
    /// connections after that.
    fn block_on<T>(&self, work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
        futures_executor::block_on(self.stopping.run_until_cancelled(work))
            .unwrap_or(Err(Error::ShutDown.into()))
    }

    fn spawn<T: Send + 'static, F: Future<Output = Outcome<T>> + Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Self>) -> F,
    ) -> Pending<T> {
        let ((done, outcome), work, node) = (oneshot::channel(), work(self.clone()), self.clone());
        self.executor
            .spawn(async move { done.send(work.await.map_err(|failure| node.explain(failure))).is_ok() });
        Box::pin(async { outcome.await.unwrap_or(Err(Error::ShutDown)) })
    }

    /// Runs `work` on a connection. If `begin` is given, `work` runs in a transaction that starts with that statement.
    async fn run<T: Send + 'static>(
        self: Arc<Self>,
        begin: Option<&'static str>,
        timeout: Duration,
        work: Work<T>,
    ) -> Outcome<T> {
        let mut borrowed = within(timeout, Borrowed::from(&self.pool)).await?;
        let running = tokio::task::spawn_blocking(move || {
            let mut link =
                Link { node: &self, client: borrowed.client()?, timeout, alive: Default::default() };
            begin.map(|begin| link.script(begin)).transpose()?;
            let outcome = work(&mut link);
            if !outcome.as_ref().is_err_and(is_transient) {
                begin
                    .map(|_| link.script(if outcome.is_ok() { "COMMIT" } else { "ROLLBACK" }))
                    .transpose()?;
                borrowed.mark_idle();
            }
            outcome
        });
        running.await.unwrap_or(Err(Error::ShutDown.into()))
    }

    fn transact<T: Send + 'static>(
        self: &Arc<Self>,
        begin: Option<&'static str>,
        work: Work<T>,
    ) -> Pending<T> {
        self.spawn(|node| node.run(begin, ANSWER_TIMEOUT, work))
    }

    /// Repeats `attempt` while the database is unreachable, for up to [`LONGEST_OUTAGE`].
    async fn retry_while_unreachable<T, F: Future<Output = Outcome<T>>>(
        &self,
        mut attempt: impl FnMut() -> F,
    ) -> Outcome<T> {
        let began = Instant::now();
        loop {
            match attempt().await {
                Err(failure) if is_transient(&failure) && began.elapsed() < LONGEST_OUTAGE => {
                    tokio::time::sleep(RETRY_DELAY).await
                }
                outcome => return outcome,
            }
        }
    }
}

impl Backend for Postgres {
    fn write<T: Send + 'static>(&self, work: Work<T>) -> Pending<T> {
        self.node.transact(Some("BEGIN"), work)
    }

    fn snapshot<T: Send + 'static>(&self, work: Work<T>) -> Pending<T> {
        self.node.transact(Some("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"), work)
    }

    fn look<T: Send + 'static>(&self, work: Work<T>) -> Pending<T> {
        self.node.transact(None, work)
    }

    fn execute(&self, statement: &'static str, values: Vec<super::sql::Cell>) -> Pending<()> {
        self.look(Box::new(move |db| db.run(statement, values)))
    }
}

impl Bulk for Postgres {
    fn unload(&self, work: Work<Inventory>) -> Pending<Inventory> {
        let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = 0";
        self.node.spawn(|node| node.run(Some(begin), BULK_TIMEOUT, work))
    }

    fn load(&self, work: Work<Inventory>) -> Pending<Inventory> {
        let begin = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = 0; LOCK sessions, changes, files IN EXCLUSIVE MODE";
        self.node.spawn(|node| {
            node.run(
                Some(begin),
                BULK_TIMEOUT,
                Box::new(|db| work(db).and_then(|value| schema::rebuild_derived_data(db).map(|()| value))),
            )
        })
    }
}

impl Storage for Postgres {
    fn create(&self, header: &Header) -> Pending<Box<dyn Journal>> {
        let header = header.clone();
        journal::open(&self.node, header.id.clone(), |_| {
            self.write(Box::new(move |db| sessions::create(db, &header)))
        })
    }

    fn claim(&self, profile: &str, id: &SessionId) -> Pending<Box<dyn Journal>> {
        let profile = profile.to_owned();
        // The claim needs no transaction, because it is one compare-and-swap of the epoch.
        journal::open(&self.node, id.clone(), |id| {
            self.look(Box::new(move |db| sessions::claim(db, &profile, &id)))
        })
    }

    /// The sessions are reserved for two seconds, so that nodes that look at the same time get different ones.
    fn orphans(&self, limit: usize, now: jiff::Timestamp) -> Pending<Vec<(String, SessionId)>> {
        let node = self.node.clone();
        self.look(Box::new(move |db| {
            if !node.lease_state.is_past_grace_period(node.options.lease) {
                return Ok(Vec::new());
            }
            // If the answer to a claim or a release was lost, this node owns a session that it has not loaded.
            let mut orphans = Vec::new();
            if node.writer.may_own_unloaded_sessions.load(Relaxed) {
                let own = "SELECT key, profile, id FROM sessions WHERE served = 1 AND unfinished = 1 AND parent IS NULL AND owner = ?1";
                let own = db.all::<(i64, _)>(own, cells![&node.name])?.into_iter();
                orphans.extend(own.filter(|(key, _)| !node.writer.held.contains_key(key)).map(|(_, orphan)| orphan).take(limit));
                node.writer.may_own_unloaded_sessions.store(!orphans.is_empty(), Relaxed);
            }
            let reserve = "UPDATE sessions SET reserved = now() + interval '2 seconds' WHERE key IN (
                    SELECT key FROM sessions WHERE served = 1 AND unfinished = 1 AND parent IS NULL
                    AND (owner IS NULL OR owner NOT IN (SELECT name FROM nodes WHERE expires > now()))
                    AND NOT EXISTS (SELECT 1 FROM approvals WHERE session_key = sessions.key AND durable = 1 AND answer IS NULL AND expires > ?2
                        AND approvals.owner IN (SELECT name FROM nodes WHERE nodes.expires > now()))
                    AND (reserved IS NULL OR reserved < now()) ORDER BY reserved NULLS FIRST LIMIT ?1 FOR UPDATE SKIP LOCKED
                ) RETURNING profile, id";
            orphans.extend(db.all::<(String, SessionId)>(reserve, cells![limit - orphans.len(), now])?);
            Ok(orphans)
        }))
    }

    fn search(&self, search: Search) -> Pending<Vec<SearchHit>> {
        self.look(Box::new(move |db| search::search(db, &search)))
    }

    fn delete(&self, profile: &str, id: &SessionId) -> Pending<()> {
        let (profile, id) = (profile.to_owned(), id.clone());
        let own_rows = [
            "DELETE FROM records WHERE session = ?1",
            "DELETE FROM inbox WHERE session = ?1",
            "DELETE FROM passages WHERE session = ?1",
            "DELETE FROM indexed WHERE session = ?1",
        ];
        self.write(Box::new(move |db| {
            sessions::delete(db, &profile, &id, |db, key| {
                own_rows.iter().try_for_each(|statement| db.run(statement, cells![key]))
            })
        }))
    }

    fn erase(&self, profile: &str, now: jiff::Timestamp) -> Pending<()> {
        let profile = profile.to_owned();
        let tables = "SELECT CAST(table_name AS TEXT) FROM information_schema.columns
            WHERE table_schema = 'sedulo' AND column_name = 'profile'";
        self.write(Box::new(move |db| {
            files::erase(db, &profile)?;
            // Without this, another profile could start to use a shared content just as it is removed.
            db.run("LOCK blobs, tool_lists IN SHARE ROW EXCLUSIVE MODE", cells![])?;
            super::sql::erasure::erase(db, &profile, tables, now)
        }))
    }

    fn verify(&self) -> Pending<()> {
        self.node.spawn(async |node| lease::renew(&node).await)
    }

    fn cluster(&self) -> Option<&dyn Cluster> {
        Some(self)
    }

    fn close(&self) -> Pending<()> {
        self.node.stopping.cancel();
        let stopped = self.node.stopped.clone();
        Box::pin(async move {
            stopped.cancelled().await;
            Ok(())
        })
    }
}
