//! Storage in one SQLite file, which several processes may share.
//!
//! One thread writes, another reads and a third syncs, so the disk never blocks an actor's thread.

mod batches;
mod connection;
mod deletion;
mod journal;
mod log;
mod owners;
mod presence;
mod schema;
mod search;
mod worker;

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use rusqlite::TransactionBehavior;
use rustix::fs::{Access, access};

use super::sql::dump::{Bulk, Inventory};
use super::sql::sessions::{self, Claim};
use super::sql::{Backend, Cell, Failure, Outcome, Work, cells, erasure};
use super::sync::GroupSync;
use super::{Batch, Header, Journal, Options, Pending, Rewrite, Search, Storage};
use crate::base::error::Result;
use crate::base::fair_semaphore::{FairSemaphore, Reserve};
use crate::base::id::SessionId;
use crate::learning::SearchHit;
use connection::{Link, explain, obstacle};
use owners::Owners;
use worker::{Append, ConnectionThread, JournalState};

#[derive(Clone)]
pub(super) struct Sqlite {
    /// The error is what every write gets, if the database could be opened only for reading.
    writer: Result<ConnectionThread>,
    reader: ConnectionThread,
    /// Lets each profile run one search at a time, since a search also indexes on the writer's thread.
    searches: FairSemaphore,
    owners: Arc<Owners>,
    /// Syncs the write-ahead log, unless `storage.fsync` is off.
    log: Option<Arc<GroupSync>>,
    /// The claims that could not be given up, by the keys of their sessions.
    unreleased: Arc<Mutex<HashMap<i64, Claim>>>,
}

impl Sqlite {
    /// Opens the database and brings its schema up to date. It blocks until that is done.
    ///
    /// A database that cannot be written is opened for reading alone, except by a serving runtime.
    pub(super) fn open(home: &Path, Options { fsync, serving, .. }: Options) -> Result<Self> {
        let path: Arc<Path> = home.join("state.db").into();
        let owners = Arc::new(Owners::new(home, serving));
        let connect = || -> Outcome<_> {
            // SQLite would create the log with the database's permissions, and that would block later writers.
            for path in [home, &path].into_iter().filter(|path| path.exists()) {
                access(path, Access::WRITE_OK).map_err(io::Error::from)?;
            }
            // When two processes switch a new file to WAL mode at the same time, SQLite fails instead of waiting.
            let _exclusive = owners.exclude_others()?;
            let (writer, reader) = (schema::connect(&path)?, schema::connect(&path)?);
            Ok((writer, reader, fsync.then(|| log::open(&path)).transpose()?))
        };
        let (writer, reader, log) = match connect() {
            Ok((writer, reader, log)) => (
                Ok(ConnectionThread::start("sedulo-writer", writer, path.clone(), log.clone())?),
                reader,
                log,
            ),
            Err(failure) if serving || obstacle(&failure).is_none() => return Err(explain(failure, &path)),
            Err(failure) => {
                let error = explain(failure, &path);
                match schema::connect_read_only(&path) {
                    Ok(reader) => (Err(error), reader, None),
                    Err(failure) if obstacle(&failure).is_some() => return Err(error),
                    Err(failure) => return Err(explain(failure, &path)),
                }
            }
        };
        let reader = ConnectionThread::start("sedulo-reader", reader, path.clone(), None)?;
        let searches = FairSemaphore::new(1, Reserve::AboveLimit);
        Ok(Self { writer, reader, searches, owners, log, unreleased: Arc::default() })
    }

    /// Hands work to the writer's thread, or fails with the reason why there is none.
    fn with_writer<T: Send + 'static>(
        &self,
        work: impl FnOnce(&ConnectionThread) -> Pending<T>,
    ) -> Pending<T> {
        match &self.writer {
            Ok(writer) => work(writer),
            Err(error) => Box::pin(std::future::ready(Err(error.clone()))),
        }
    }

    /// Gives up a claim. If that cannot be written, as on a full disk, [`Storage::orphans`] tries again.
    fn release(&self, claim: Claim) -> Pending<()> {
        let release = "UPDATE sessions SET owner = NULL WHERE key = ?1 AND epoch = ?2";
        let (released, unreleased) =
            (self.execute_unsynced(release, cells![claim.key, claim.epoch]), self.unreleased.clone());
        Box::pin(async move {
            released.await.inspect_err(|_| {
                unreleased.lock().insert(claim.key, claim);
            })
        })
    }

    fn transact<T: Send + 'static>(
        &self,
        thread: &ConnectionThread,
        behaviour: TransactionBehavior,
        work: Work<T>,
    ) -> Pending<T> {
        let owners = self.owners.clone();
        thread.run(move |connection| {
            let transaction = connection.transaction_with_behavior(behaviour)?;
            let value = work(&mut Link::new(&transaction, &owners))?;
            Ok(transaction.commit().map(|()| value)?)
        })
    }

    fn journal(&self, id: SessionId, claiming: Pending<Claim>) -> Pending<Box<dyn Journal>> {
        let storage = self.clone();
        Box::pin(async {
            let claim = claiming.await?;
            // The session's last owner may have been killed between a commit and its sync.
            let state = JournalState::new(id, storage.log.as_deref().map_or(0, GroupSync::count_write));
            Ok(Box::new(SqliteJournal { claim, storage, state: Arc::new(state) }) as _)
        })
    }
}

impl Backend for Sqlite {
    fn write<T: Send + 'static>(&self, work: Work<T>) -> Pending<T> {
        let (written, sync) = (self.write_unsynced(work), self.sync());
        Box::pin(async {
            let value = written.await?;
            sync.await.map(|()| value)
        })
    }

    fn write_unsynced<T: Send + 'static>(&self, work: Work<T>) -> Pending<T> {
        self.with_writer(|writer| self.transact(writer, TransactionBehavior::Immediate, work))
    }

    fn execute_unsynced(&self, statement: &'static str, values: Vec<Cell>) -> Pending<()> {
        self.write_unsynced(Box::new(move |db| db.run(statement, values)))
    }

    fn sync(&self) -> Pending<()> {
        match self.log.clone() {
            Some(log) => Box::pin(log.everything()),
            None => Box::pin(async { Ok(()) }),
        }
    }

    fn snapshot<T: Send + 'static>(&self, work: Work<T>) -> Pending<T> {
        self.transact(&self.reader, TransactionBehavior::Deferred, work)
    }
}

impl Bulk for Sqlite {
    fn unload(&self, work: Work<Inventory>) -> Pending<Inventory> {
        self.look(work)
    }

    fn load(&self, work: Work<Inventory>) -> Pending<Inventory> {
        self.write(Box::new(|db| {
            work(db).and_then(|value| {
                db.run("INSERT INTO placed SELECT session, key FROM records", cells![]).map(|()| value)
            })
        }))
    }
}

impl Storage for Sqlite {
    fn create(&self, header: &Header) -> Pending<Box<dyn Journal>> {
        let header = header.clone();
        self.journal(header.id.clone(), self.write(Box::new(move |db| sessions::create(db, &header))))
    }

    fn claim(&self, profile: &str, id: &SessionId) -> Pending<Box<dyn Journal>> {
        let (profile, id) = (profile.to_owned(), id.clone());
        self.journal(id.clone(), self.write_unsynced(Box::new(move |db| sessions::claim(db, &profile, &id))))
    }

    fn orphans(&self, limit: usize, now: jiff::Timestamp) -> Pending<Vec<(String, SessionId)>> {
        // Until a session that failed is released, it counts as loaded here, and no runtime continues it.
        let unreleased = std::mem::take(&mut *self.unreleased.lock());
        let releases = join_all(unreleased.into_values().map(|claim| self.release(claim)));
        let orphans = self.look(Box::new(move |db| {
            let left = "SELECT owner,
                    (SELECT owner FROM approvals WHERE session_key = sessions.key AND durable = 1 AND answer IS NULL AND expires > ?2),
                    profile, id
                FROM sessions WHERE served = 1 AND unfinished = 1 AND parent IS NULL AND owner IS NOT ?1";
            let mut orphans = Vec::new();
            for (owner, attendant, orphan) in db.all::<(Option<String>, Option<String>, _)>(left, cells![db.name(), now])? {
                let is_left = orphans.len() < limit
                    && !db.is_other_live_runtime(owner.as_deref())?
                    && !attendant.map_or(Ok(false), |attendant| db.is_alive(&attendant))?;
                orphans.extend(is_left.then_some(orphan));
            }
            Ok(orphans)
        }));
        Box::pin(async {
            releases.await;
            orphans.await
        })
    }

    fn search(&self, search: Search) -> Pending<Vec<SearchHit>> {
        let storage = self.clone();
        Box::pin(async move {
            let _permit = storage.searches.acquire(&search.profile).await;
            let last = storage.write_unsynced(Box::new(search::last_record)).await?;
            while storage.write_unsynced(Box::new(move |db| search::index_some(db, last))).await? {}
            // Ranking a common word can take seconds, for which no other read should wait.
            let thread = storage.reader.start_another("sedulo-search").await?;
            let ranking: Work<Vec<SearchHit>> = Box::new(move |db| search::search(db, &search));
            let hits = storage.transact(&thread, TransactionBehavior::Deferred, ranking).await;
            thread.close().await.and(hits)
        })
    }

    fn delete(&self, profile: &str, id: &SessionId) -> Pending<()> {
        let (profile, id) = (profile.to_owned(), id.clone());
        self.write(Box::new(move |db| sessions::delete(db, &profile, &id, deletion::own_rows)))
    }

    fn erase(&self, profile: &str, now: Timestamp) -> Pending<()> {
        let profile = profile.to_owned();
        let tables =
            "SELECT tables.name FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns
            WHERE tables.type = 'table' AND columns.name = 'profile'";
        self.write(Box::new(move |db| erasure::erase(db, &profile, tables, now)))
    }

    fn scrub(&self, rewrite: Rewrite) -> Pending<()> {
        self.with_writer(|writer| writer.run(move |connection| deletion::scrub(connection, rewrite)))
    }

    fn verify(&self) -> Pending<()> {
        let writable = self.execute("UPDATE indexed SET through = through", cells![]);
        let sound = self.look(Box::new(|db| match db.one::<String>("PRAGMA quick_check(1)", cells![])? {
            verdict if verdict == "ok" => Ok(()),
            damage => Err(Failure::Damaged(damage)),
        }));
        Box::pin(async { writable.await.and(sound.await) })
    }

    fn close(&self) -> Pending<()> {
        let (reader, writer, owners) = (self.reader.close(), self.writer.clone(), self.owners.clone());
        Box::pin(async move {
            // Close one connection after the other, because only the last to close moves the log into the main file.
            let mut closed = reader.await;
            if let Ok(writer) = writer {
                closed = closed.and(writer.close().await);
            }
            owners.resign();
            closed
        })
    }
}

struct SqliteJournal {
    claim: Claim,
    storage: Sqlite,
    state: Arc<JournalState>,
}

impl Journal for SqliteJournal {
    fn append(&self, batch: Batch) -> Pending<()> {
        let append = Append { claim: self.claim, batch, journal: self.state.clone() };
        self.storage.with_writer(|writer| writer.append(append))
    }

    fn sync(&self) -> Pending<()> {
        match self.storage.log.clone() {
            Some(log) => Box::pin(log.through(self.state.last_commit.load(Relaxed))),
            None => Box::pin(async { Ok(()) }),
        }
    }

    fn was_served(&self) -> bool {
        self.claim.was_served
    }

    fn release(&self) -> Pending<()> {
        self.storage.release(self.claim)
    }
}
