//! Implements [`Cluster`] for PostgreSQL. The inbox's queries are here, and the rest is passed on to the modules for
//! the lease, the hints and the files.

use std::sync::Arc;
use std::time::Duration;

use super::hints::ORPHANS;
use super::lease::NodeLease;
use super::{Postgres, files};
use crate::base::error::Error;
use crate::base::id::SessionId;
use crate::learning::changes::{Change, ChangeId, Content};
use crate::storage::Pending;
use crate::storage::cluster::{AllFiles, Cluster, Delivery, Hint, InboxRow, Lease, Listed, Topic};
use crate::storage::sql::{Backend, Db, Outcome, cells};

const REQUESTS_AT_ONCE: u32 = 256;

impl Cluster for Postgres {
    fn lease(&self) -> Arc<dyn Lease> {
        Arc::new(NodeLease(self.node.clone()))
    }

    fn lease_time(&self) -> Duration {
        self.node.options.lease
    }

    fn hint(&self, topic: Topic<'_>) -> Hint {
        self.node.hints.listen(match topic {
            Topic::Orphans => ORPHANS,
            Topic::Inbox => &self.node.name,
            Topic::Session(id) => id.as_str(),
        })
    }

    fn post(&self, profile: &str, id: &SessionId, request: String, lifetime: Duration) -> Pending<i64> {
        let (values, id, node) =
            (cells![id, profile, request, lifetime.as_secs() as i64], id.clone(), self.node.clone());
        self.look(Box::new(move |db| {
            let post = "WITH swept AS (
                    DELETE FROM inbox WHERE key IN
                        (SELECT key FROM inbox WHERE expires < now() - interval '1 hour' FOR UPDATE SKIP LOCKED)
                ) INSERT INTO inbox (session, request, expires)
                SELECT key, ?3, now() + CAST(?4 AS BIGINT) * interval '1 second' FROM sessions WHERE id = ?1 AND profile = ?2
                RETURNING key, (SELECT owner FROM sessions WHERE id = ?1)";
            let (key, owner): (i64, Option<String>) = db.first(post, values)?.ok_or(Error::SessionNotFound(id))?;
            node.hints.send(owner);
            Ok(key)
        }))
    }

    fn collect(&self, inbox_key: i64) -> Pending<Delivery> {
        self.look(Box::new(move |db| {
            let collect =
                "WITH taken AS (DELETE FROM inbox WHERE key = ?1 AND reply IS NOT NULL RETURNING reply)
                SELECT (SELECT reply FROM taken), expires > now(), is_alive(owner)
                FROM inbox JOIN sessions ON sessions.key = session WHERE inbox.key = ?1";
            Ok(match db.first::<(Option<String>, bool, bool)>(collect, cells![inbox_key])? {
                Some((Some(reply), ..)) => Delivery::Answered(reply),
                Some((None, true, true)) => Delivery::Waiting,
                Some((None, true, false)) => Delivery::Unattended,
                _ => Delivery::Expired,
            })
        }))
    }

    fn inbox(&self) -> Pending<Vec<InboxRow>> {
        let query =
            "SELECT inbox.key, profile, id, request FROM inbox JOIN sessions ON sessions.key = session
            WHERE owner = ?1 AND reply IS NULL AND expires > now() ORDER BY inbox.key LIMIT ?2";
        let rows = self.select(query, cells![&self.node.name, REQUESTS_AT_ONCE]);
        Box::pin(async {
            Ok(rows
                .await?
                .into_iter()
                .map(|(key, profile, session, request)| InboxRow { key, profile, session, request })
                .collect())
        })
    }

    fn reply(&self, inbox_key: i64, reply: String) -> Pending<()> {
        let node = self.node.clone();
        self.look(Box::new(move |db| {
            let answer = "UPDATE inbox SET reply = ?2 WHERE key = ?1 AND reply IS NULL RETURNING (SELECT id FROM sessions WHERE key = session)";
            db.all(answer, cells![inbox_key, reply]).map(|sessions| node.hints.send(sessions))
        }))
    }

    fn versions(&self, scopes: Vec<String>) -> Pending<Vec<i64>> {
        let query = "SELECT coalesce(version, 0) FROM unnest(string_to_array(?1, ' ')) WITH ORDINALITY AS wanted (scope, place)
            LEFT JOIN scopes USING (scope) ORDER BY place";
        self.select(query, cells![scopes.join(" ")])
    }

    fn files_since(&self, scope: &str, version: i64) -> Pending<(Vec<Listed>, i64)> {
        let scope = scope.to_owned();
        self.look(Box::new(move |db| files::since(db, &scope, version)))
    }

    fn contents(&self, hashes: Vec<Vec<u8>>) -> Pending<Vec<Vec<u8>>> {
        self.look(Box::new(|db| hashes.into_iter().map(|hash| files::content(db, hash)).collect()))
    }

    fn commit(&self, change: Arc<Change>, seen: Vec<(String, i64)>) -> Pending<Option<ChangeId>> {
        self.write(Box::new(move |db| files::commit(db, &change, &seen)))
    }

    fn put_file(&self, path: &str, content: Option<Content>) -> Pending<()> {
        let path = path.to_owned();
        self.write(Box::new(move |db| files::put(db, [(path.as_str(), content.as_ref())])))
    }

    fn all_files(&self, db: &mut dyn Db) -> Outcome<AllFiles> {
        let rows =
            db.all("SELECT path, mode, bytes FROM files WHERE mode IS NOT NULL ORDER BY path", cells![])?;
        Ok(rows
            .into_iter()
            .map(|(path, mode, bytes): (_, _, Vec<u8>)| (path, Content { mode, bytes: bytes.into() }))
            .collect())
    }

    fn put_all_files(&self, db: &mut dyn Db, all: &AllFiles) -> Outcome<()> {
        files::put(db, all.iter().map(|(path, content)| (path.as_str(), Some(content))))
    }
}
