//! Storage in one SQLite file, which several processes may share.
//!
//! One thread writes and one reads, so no actor ever waits on the disk.

mod failure;
mod journal;
mod ledger;
mod owners;
mod reviews;
mod schema;
mod search;
mod sessions;
mod tables;
mod upkeep;
mod worker;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use failure::Outcome;
use owners::Owners;
use rusqlite::Row;
use worker::{Append, Worker};

use super::{Batch, Header, Journal, Listing, Pending, Search, SessionInfo, Storage, StoredSession};
use crate::error::Result;
use crate::goal::Record;
use crate::id::SessionId;
use crate::learning::SearchHit;

pub(crate) struct Sqlite {
    writer: Worker,
    reader: Worker,
    owners: Arc<Owners>,
}

impl Sqlite {
    /// Blocks while it opens the database and brings its schema up to date.
    pub(crate) fn open(home: &Path, fsync: bool, serving: bool) -> Result<Self> {
        let path: Arc<Path> = home.join("state.db").into();
        let owners = Arc::new(Owners::new(home.join("run"), serving));
        let connect = || schema::connect(&path, fsync).map_err(|failure| failure.explain(&path));
        // SQLite does not wait when two processes switch a new file to WAL at once.
        let _alone = owners.exclude_others().map_err(|cause| failure::Failure::from(cause).explain(&path))?;
        let writer = Worker::start("sedulo-writer", connect()?, path.clone())?;
        let reader = Worker::start("sedulo-reader", connect()?, path.clone())?;
        Ok(Self { writer, reader, owners })
    }

    fn select<T: Send + 'static>(
        &self,
        query: &'static str,
        key: impl rusqlite::Params + Send + 'static,
        read: fn(&Row<'_>) -> Outcome<T>,
    ) -> Pending<Vec<T>> {
        self.reader
            .run(move |connection| connection.prepare_cached(query)?.query_and_then(key, read)?.collect())
    }

    fn execute(
        &self,
        statement: &'static str,
        values: impl rusqlite::Params + Send + 'static,
    ) -> Pending<()> {
        self.writer
            .run(move |connection| Ok(connection.prepare_cached(statement)?.execute(values).map(drop)?))
    }

    fn journal(&self) -> impl FnOnce((i64, bool)) -> Box<dyn Journal> + use<> {
        let (writer, owners) = (self.writer.clone(), self.owners.clone());
        move |(key, was_served)| {
            Box::new(SqliteJournal { key, was_served, writer, owners, broken: Arc::default() })
        }
    }
}

impl Storage for Sqlite {
    fn create(&self, header: &Header) -> Pending<Box<dyn Journal>> {
        let (header, owners, journal) = (header.clone(), self.owners.clone(), self.journal());
        self.writer.run(move |connection| {
            sessions::create(connection, &header, &owners).map(|key| journal((key, false)))
        })
    }

    fn claim(&self, profile: &str, id: &SessionId) -> Pending<Box<dyn Journal>> {
        let (profile, id, owners, journal) =
            (profile.to_owned(), id.clone(), self.owners.clone(), self.journal());
        self.writer.run(move |connection| sessions::claim(connection, &profile, &id, &owners).map(journal))
    }

    fn read(&self, profile: &str, id: &SessionId) -> Pending<StoredSession> {
        let (profile, id) = (profile.to_owned(), id.clone());
        self.reader.run(move |connection| sessions::read(connection, &profile, &id))
    }

    fn tail(&self, profile: &str, id: &SessionId, position: u64, bytes: usize) -> Pending<Vec<Record>> {
        let (profile, id) = (profile.to_owned(), id.clone());
        self.reader.run(move |connection| {
            journal::read(connection, sessions::key_of(connection, &profile, &id)?, &id, position, bytes)
        })
    }

    fn orphans(&self, limit: usize) -> Pending<Vec<(String, SessionId)>> {
        let owners = self.owners.clone();
        self.reader.run(move |connection| sessions::orphans(connection, limit, &owners))
    }

    fn profiles(&self) -> Pending<Vec<String>> {
        self.select("SELECT DISTINCT profile FROM sessions ORDER BY profile", (), |row| Ok(row.get(0)?))
    }

    fn list(&self, profile: &str, listing: Listing) -> Pending<Vec<SessionInfo>> {
        let (profile, owners) = (profile.to_owned(), self.owners.clone());
        self.reader.run(move |connection| sessions::list(connection, &profile, &listing, &owners))
    }

    fn search(&self, search: Search) -> Pending<Vec<SearchHit>> {
        let (writer, reader) = (self.writer.clone(), self.reader.clone());
        Box::pin(async move {
            let last = writer.run(|connection| search::last_record(connection)).await?;
            while writer.run(move |connection| search::index_some(connection, last)).await? {}
            reader.run(move |connection| search::search(connection, &search)).await
        })
    }

    fn delete(&self, profile: &str, id: &SessionId) -> Pending<()> {
        let (profile, id, owners) = (profile.to_owned(), id.clone(), self.owners.clone());
        self.writer.run(move |connection| search::delete(connection, &profile, &id, &owners))
    }

    fn verify(&self) -> Pending<()> {
        let writable = self
            .writer
            .run(|connection| Ok(connection.execute_batch("UPDATE indexed SET through = through")?));
        let sound = self.reader.run(|connection| {
            match connection.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? {
                verdict if verdict == "ok" => Ok(()),
                damage => Err(failure::Failure::Damaged(damage)),
            }
        });
        Box::pin(async { writable.await.and(sound.await) })
    }

    fn close(&self) -> Pending<()> {
        let (reader, writer, owners) = (self.reader.close(), self.writer.clone(), self.owners.clone());
        Box::pin(async move {
            // In turn, since only a connection that closes last folds the log into the file.
            let closed = reader.await.and(writer.close().await);
            owners.resign();
            closed
        })
    }
}

struct SqliteJournal {
    key: i64,
    was_served: bool,
    writer: Worker,
    owners: Arc<Owners>,
    broken: Arc<AtomicBool>,
}

impl Journal for SqliteJournal {
    fn append(&self, batch: Batch) -> Pending<()> {
        self.writer.append(Append { session: self.key, batch, broken: self.broken.clone() })
    }

    fn was_served(&self) -> bool {
        self.was_served
    }

    fn release(&self) -> Pending<()> {
        let (key, owners) = (self.key, self.owners.clone());
        self.writer.run(move |connection| sessions::release(connection, key, &owners))
    }
}
