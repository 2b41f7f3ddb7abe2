//! Full-text search in SQLite, and the deletion of a session. The index is brought up to date only when someone
//! searches.

use std::collections::HashMap;

use rusqlite::Connection;

use crate::base::error::Error;
use crate::base::id::SessionId;
use crate::learning::{SearchHit, search};
use crate::storage::Search;
use crate::storage::sql::{Db, Outcome, cells, sessions};

/// How many rows one transaction indexes. Waiting appends are committed between those transactions.
const ROWS_AT_ONCE: u32 = 128;
/// A database that is larger than this is not rewritten after a deletion. Its freed pages are still overwritten.
const MAX_VACUUM_BYTES: i64 = 256 << 20;

pub(super) fn last_record(db: &mut dyn Db) -> Outcome<i64> {
    db.one("SELECT coalesce(max(key), 0) FROM records", cells![])
}

/// Indexes some of the new rows, up to the key `last`. Returns whether there were any.
pub(super) fn index_some(db: &mut dyn Db, last: i64) -> Outcome<bool> {
    let rows: Vec<(i64, i64, String, u32)> = db.all(
        "SELECT records.key, session, lines, indexed_turns FROM records CROSS JOIN sessions ON sessions.key = session
         WHERE records.key > (SELECT through FROM indexed) AND records.key <= ?1 ORDER BY records.key LIMIT ?2",
        cells![last, ROWS_AT_ONCE],
    )?;
    let Some(&(through, ..)) = rows.last() else { return Ok(false) };
    let mut turns = HashMap::new();
    for (key, session, lines, turn) in rows {
        for (line, turn, words) in search::passages(&lines, turns.entry(session).or_insert(turn)) {
            db.run("INSERT INTO passages VALUES (NULL, ?1, ?2, ?3, ?4)", cells![session, turn, key, line])?;
            db.run("INSERT INTO words (rowid, text) VALUES (last_insert_rowid(), ?1)", cells![words])?;
        }
    }
    for (session, turn) in turns {
        db.run("UPDATE sessions SET indexed_turns = ?2 WHERE key = ?1", cells![session, turn])?;
    }
    db.run("UPDATE indexed SET through = ?1", cells![through]).map(|()| true)
}

pub(super) fn search(db: &mut dyn Db, search: &Search) -> Outcome<Vec<SearchHit>> {
    // People look for what was said more often than for what a tool printed, and bm25 already prefers short texts.
    let query = "SELECT id, turn, created, line, (SELECT lines FROM records WHERE records.key = record) FROM
        (SELECT id, turn, created, line, record, words.rank AS score, passages.key AS age
         FROM words CROSS JOIN passages ON passages.key = words.rowid CROSS JOIN sessions ON sessions.key = session
         WHERE words MATCH ?1 AND profile = ?2 AND (thread IS NULL OR thread = ?3) AND NOT (id IS ?4 AND turn IS ?5)
         ORDER BY score, age DESC LIMIT ?6)
        ORDER BY score, age DESC";
    // A term holds only letters, digits and spaces, so quoting it is enough.
    let phrases = Vec::from_iter(search.terms.iter().map(|term| format!("\"{term}\"")));
    sessions::search(db, query, [" AND ", " OR "].map(|joint| phrases.join(joint)), search)
}

pub(super) fn delete(db: &mut dyn Db, profile: &str, id: &SessionId) -> Outcome<()> {
    let own_rows = [
        "DELETE FROM words WHERE rowid IN (SELECT key FROM passages WHERE session = ?1)",
        "DELETE FROM records WHERE key IN
            (SELECT record FROM placed WHERE session = ?1 UNION ALL SELECT record FROM recent WHERE session = ?1)",
        "DELETE FROM passages WHERE session = ?1",
        "DELETE FROM placed WHERE session = ?1",
        "DELETE FROM recent WHERE session = ?1",
    ];
    sessions::delete(db, profile, id, &own_rows)?;
    // SQLite reuses the keys of the last rows, so the index's position must move back. The index also keeps deleted
    // words until it is merged.
    let last = last_record(db)?;
    db.run("UPDATE indexed SET through = min(through, ?1)", cells![last])?;
    db.run("INSERT INTO words (words) VALUES ('optimize')", cells![])
}

/// Removes the traces of deleted rows from the database's file and its write-ahead log.
pub(super) fn scrub(connection: &mut Connection) -> Outcome<()> {
    let size = "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()";
    if connection.query_row(size, [], |row| row.get::<_, i64>(0))? <= MAX_VACUUM_BYTES {
        connection.execute_batch("VACUUM")?;
    }
    match connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? {
        true => Err(Error::Busy(
            "the session is deleted, but its text stays in state.db-wal until the other processes that use the database end".into(),
        )
        .into()),
        false => Ok(()),
    }
}
