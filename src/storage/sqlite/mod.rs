//! Storage in one SQLite file, which several processes may share.
//!
//! One thread writes, another reads and a third syncs, so the disk never blocks an actor's thread.

mod connection;
mod journal;
mod log;
mod owners;
mod schema;
mod search;
mod worker;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rusqlite::TransactionBehavior;

use super::sql::dump::{Bulk, Inventory};
use super::sql::sessions::{self, Claim};
use super::sql::{Backend, Cell, Failure, Work, cells};
use super::sync::GroupSync;
use super::{Batch, Header, Journal, Options, Pending, Search, Storage};
use crate::base::error::Result;
use crate::base::id::SessionId;
use crate::learning::SearchHit;
use connection::{Link, explain};
use owners::Owners;
use worker::{Append, ConnectionThread, JournalState};

#[derive(Clone)]
pub(super) struct Sqlite {
    writer: ConnectionThread,
    reader: ConnectionThread,
    owners: Arc<Owners>,
    /// Syncs the write-ahead log, unless `storage.fsync` is off.
    log: Option<Arc<GroupSync>>,
}

impl Sqlite {
    /// Opens the database and brings its schema up to date. It blocks until that is done.
    pub(super) fn open(home: &Path, Options { fsync, serving, .. }: Options) -> Result<Self> {
        let path: Arc<Path> = home.join("state.db").into();
        let owners = Arc::new(Owners::new(home, serving));
        let connect = || schema::connect(&path).map_err(|failure| explain(failure, &path));
        // When two processes switch a new file to WAL mode at the same time, SQLite fails instead of waiting.
        let _exclusive = owners.exclude_others().map_err(|cause| explain(cause.into(), &path))?;
        let (writer, reader) = (connect()?, connect()?);
        let log =
            fsync.then(|| log::open(&path)).transpose().map_err(|cause| explain(cause.into(), &path))?;
        let writer = ConnectionThread::start("sedulo-writer", writer, path.clone(), log.clone())?;
        let reader = ConnectionThread::start("sedulo-reader", reader, path.clone(), None)?;
        Ok(Self { writer, reader, owners, log })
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

    fn journal(&self, claiming: Pending<Claim>) -> Pending<Box<dyn Journal>> {
        let storage = self.clone();
        Box::pin(async {
            let (claim, state) = (claiming.await?, JournalState::default());
            // The session's last owner may have been killed between a commit and its sync.
            state.last_commit.store(storage.log.as_deref().map_or(0, GroupSync::count_write), Relaxed);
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
        self.transact(&self.writer, TransactionBehavior::Immediate, work)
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
        self.journal(self.write(Box::new(move |db| sessions::create(db, &header))))
    }

    fn claim(&self, profile: &str, id: &SessionId) -> Pending<Box<dyn Journal>> {
        let (profile, id) = (profile.to_owned(), id.clone());
        self.journal(self.write_unsynced(Box::new(move |db| sessions::claim(db, &profile, &id))))
    }

    fn orphans(&self, limit: usize) -> Pending<Vec<(String, SessionId)>> {
        self.look(Box::new(move |db| {
            let left = "SELECT owner, profile, id FROM sessions WHERE served = 1 AND unfinished = 1 AND parent IS NULL AND owner IS NOT ?1";
            let mut orphans = Vec::new();
            for (owner, orphan) in db.all::<(Option<String>, _)>(left, cells![db.name()])? {
                orphans.extend((orphans.len() < limit && !db.is_other_live_runtime(owner.as_deref())?).then_some(orphan));
            }
            Ok(orphans)
        }))
    }

    fn search(&self, search: Search) -> Pending<Vec<SearchHit>> {
        let storage = self.clone();
        Box::pin(async move {
            let last = storage.write_unsynced(Box::new(search::last_record)).await?;
            while storage.write_unsynced(Box::new(move |db| search::index_some(db, last))).await? {}
            storage.look(Box::new(move |db| search::search(db, &search))).await
        })
    }

    fn delete(&self, profile: &str, id: &SessionId) -> Pending<()> {
        let (profile, id, writer) = (profile.to_owned(), id.clone(), self.writer.clone());
        let deleted = self.write(Box::new(move |db| search::delete(db, &profile, &id)));
        Box::pin(async move {
            deleted.await?;
            writer.run(search::scrub).await
        })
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
            let closed = reader.await.and(writer.close().await);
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
        self.storage.writer.append(Append { session: self.claim.key, batch, journal: self.state.clone() })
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
        self.storage.execute_unsynced(
            "UPDATE sessions SET owner = NULL WHERE key = ?1 AND owner = ?2",
            cells![self.claim.key, self.storage.owners.name()],
        )
    }
}
