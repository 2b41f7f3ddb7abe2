//! The full-text index, which is brought up to date only when someone searches, and deleting a session.

use std::collections::HashMap;

use rusqlite::{Connection, params};

use super::failure::{Failure, Outcome};
use super::owners::Owners;
use super::sessions::{key_of, time_at};
use crate::error::Error;
use crate::goal::{GoalRecord, Record};
use crate::id::SessionId;
use crate::learning::{SearchHit, recall};
use crate::storage::Search;

/// Between steps this long, appends have their turn.
const ROWS_AT_ONCE: u32 = 128;
/// A larger database is not rewritten after a deletion; its freed pages are still overwritten.
const MAX_VACUUM_BYTES: i64 = 256 << 20;

pub(super) fn last_record(connection: &Connection) -> Outcome<i64> {
    Ok(connection.query_row("SELECT coalesce(max(key), 0) FROM records", [], |row| row.get(0))?)
}

/// Indexes some more rows, up to `last`. Returns whether there were any.
pub(super) fn index_some(connection: &mut Connection, last: i64) -> Outcome<bool> {
    let transaction = connection.transaction()?;
    let (mut turns, mut through) = (HashMap::<i64, u32>::new(), None::<i64>);
    {
        let mut select = transaction.prepare_cached(
            "SELECT records.key, session, lines, indexed_turns FROM records CROSS JOIN sessions ON sessions.key = session
             WHERE records.key > (SELECT through FROM indexed) AND records.key <= ?1 ORDER BY records.key LIMIT ?2",
        )?;
        let mut locate = transaction.prepare_cached("INSERT INTO passages VALUES (NULL, ?1, ?2, ?3, ?4)")?;
        let mut index = transaction.prepare_cached("INSERT INTO words (rowid, text) VALUES (?1, ?2)")?;
        let mut rows = select.query(params![last, ROWS_AT_ONCE])?;
        while let Some(row) = rows.next()? {
            let (key, session) = (*through.insert(row.get(0)?), row.get(1)?);
            let turn = turns.entry(session).or_insert(row.get(3)?);
            for (line, json) in (0_u32..).zip(row.get_ref(2)?.as_str().unwrap_or_default().lines()) {
                // A damaged record is reported when its session is read; here it must not cost the others.
                let Ok(record) = serde_json::from_str(json) else { continue };
                *turn += u32::from(matches!(record, Record::TurnStarted { .. }));
                let belongs_to =
                    *turn + u32::from(matches!(record, Record::Goal(GoalRecord::Started { .. })));
                if let Some((_, text)) = recall::passage(&record) {
                    index.execute(params![
                        locate.insert(params![session, belongs_to, key, line])?,
                        recall::words(&text)
                    ])?;
                }
            }
        }
    }
    for (session, turn) in turns {
        transaction
            .execute("UPDATE sessions SET indexed_turns = ?2 WHERE key = ?1", params![session, turn])?;
    }
    through.map(|key| transaction.execute("UPDATE indexed SET through = ?1", [key])).transpose()?;
    transaction.commit()?;
    Ok(through.is_some())
}

/// Passages with every term; if there is none, those with any.
pub(super) fn search(connection: &Connection, search: &Search) -> Outcome<Vec<SearchHit>> {
    // People look for what was said more often than for what a tool printed, and bm25 already prefers short texts.
    let mut select = connection.prepare_cached(
        "SELECT id, turn, created, line, (SELECT lines FROM records WHERE records.key = record) FROM
         (SELECT id, turn, created, line, record, words.rank AS score, passages.key AS age FROM words
          CROSS JOIN passages ON passages.key = words.rowid CROSS JOIN sessions ON sessions.key = session
          WHERE words MATCH ?1 AND profile = ?2 AND (thread IS NULL OR thread = ?3) AND NOT (id IS ?4 AND turn IS ?5)
          ORDER BY score, age DESC LIMIT ?6) ORDER BY score, age DESC",
    )?;
    // A term holds only letters, digits and spaces, so quoting it is enough.
    let phrases = Vec::from_iter(search.terms.iter().map(|term| format!("\"{term}\"")));
    let (asker, turn) = search.asking.as_ref().map(|(id, turn)| (id.as_str(), turn)).unzip();
    let (mut hits, limit) = (Vec::new(), i64::try_from(search.limit).unwrap_or(i64::MAX));
    for query in [" AND ", " OR "].map(|joint| phrases.join(joint)) {
        let mut rows = select.query(params![query, search.profile, search.thread, asker, turn, limit])?;
        while let Some(row) = rows.next()? {
            let json =
                row.get_ref(4)?.as_str().unwrap_or_default().lines().nth(row.get::<_, u32>(3)? as usize);
            let passage = json.and_then(|json| recall::passage(&serde_json::from_str(json).ok()?));
            let (speaker, text) =
                passage.ok_or_else(|| Failure::Damaged("the search index is damaged".to_owned()))?;
            let (session, snippet) =
                (Some(row.get::<_, String>(0)?.as_str().into()), recall::snippet(&text, &search.terms));
            hits.push(SearchHit {
                session,
                turn: row.get(1)?,
                path: None,
                speaker,
                at: time_at(row, 2)?,
                snippet,
            });
        }
        if !hits.is_empty() {
            break;
        }
    }
    Ok(hits)
}

/// Removes a session and its sub-agents' from the file, its index and its log.
pub(super) fn delete(
    connection: &mut Connection,
    profile: &str,
    id: &SessionId,
    owners: &Owners,
) -> Outcome<()> {
    let transaction = connection.transaction()?;
    let family = transaction
        .prepare(
            "WITH RECURSIVE family AS (SELECT key, id, owner FROM sessions WHERE key = ?1 UNION
             SELECT sessions.key, sessions.id, sessions.owner FROM sessions JOIN family ON parent = family.id)
             SELECT key, owner FROM family UNION ALL SELECT key, reviews.owner FROM family JOIN reviews ON session = key",
        )?
        .query_map([key_of(&transaction, profile, id)?], |row| row.try_into())?
        .collect::<Result<Vec<(i64, Option<String>)>, _>>()?;
    if family.iter().any(|(_, owner)| owner.as_deref().is_some_and(|owner| owners.is_alive(owner))) {
        return Err(Error::SessionInUse(id.clone()).into());
    }
    for (key, _) in family {
        for statement in [
            "DELETE FROM words WHERE rowid IN (SELECT key FROM passages WHERE session = ?1)",
            "DELETE FROM records WHERE key IN
             (SELECT record FROM placed WHERE session = ?1 UNION ALL SELECT record FROM recent WHERE session = ?1)",
            "DELETE FROM host_values WHERE session = (SELECT id FROM sessions WHERE key = ?1)",
            "DELETE FROM sessions WHERE key = ?1",
        ] {
            transaction.execute(statement, [key])?;
        }
        for table in ["passages", "placed", "recent", "prefixes", "reviews"] {
            transaction.execute(&format!("DELETE FROM {table} WHERE session = ?1"), [key])?;
        }
    }
    // The keys of the last rows are used again, and the index holds deleted words until it is merged.
    transaction.execute("UPDATE indexed SET through = min(through, ?1)", [last_record(&transaction)?])?;
    transaction.execute("INSERT INTO words (words) VALUES ('optimize')", [])?;
    transaction.commit()?;
    let size = "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()";
    if connection.query_row(size, [], |row| row.get::<_, i64>(0))? <= MAX_VACUUM_BYTES {
        connection.execute_batch("VACUUM")?;
    }
    match connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? {
        true => Err(Error::Busy(
            "the session is deleted, but stays in state.db-wal until other processes end".into(),
        )
        .into()),
        false => Ok(()),
    }
}
