//! Full-text search in SQLite. The index is brought up to date only when someone searches.

use std::collections::{BTreeSet, HashMap};

use sha2::{Digest, Sha256};

use crate::learning::{SearchHit, search};
use crate::storage::Search;
use crate::storage::sql::{Db, Outcome, cells, sessions};

/// How many rows one transaction indexes. Waiting appends are committed between those transactions.
const ROWS_AT_ONCE: u32 = 64;

pub(super) fn last_record(db: &mut dyn Db) -> Outcome<i64> {
    db.one("SELECT coalesce(max(key), 0) FROM records", cells![])
}

/// Indexes some of the new rows, up to the key `last`. Returns whether there were any.
pub(super) fn index_some(db: &mut dyn Db, last: i64) -> Outcome<bool> {
    let rows: Vec<(i64, i64, Vec<u8>, u32)> = db.all(
        "SELECT records.key, session, CAST(lines AS BLOB), indexed_turns FROM records CROSS JOIN sessions ON sessions.key = session
         WHERE records.key > (SELECT through FROM indexed) AND records.key <= ?1 ORDER BY records.key LIMIT ?2",
        cells![last, ROWS_AT_ONCE],
    )?;
    let Some(&(through, ..)) = rows.last() else { return Ok(false) };
    let mut turns = HashMap::new();
    for (key, session, lines, turn) in rows {
        let lines = String::from_utf8_lossy(&lines);
        for (line, turn, words) in search::passages(&lines, turns.entry(session).or_insert(turn)) {
            db.run(
                "INSERT INTO passages VALUES (NULL, ?1, ?2, ?3, ?4, ?5)",
                cells![session, turn, key, line, digest(&words)],
            )?;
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

/// Removes a session's words from the index. It must be called while the session's records are still there.
pub(super) fn remove_session(db: &mut dyn Db, session: i64) -> Outcome<()> {
    let query = "SELECT record, key, line, digest FROM passages WHERE session = ?1 ORDER BY key";
    let passages: Vec<(i64, i64, u32, Vec<u8>)> = db.all(query, cells![session])?;
    let mut removed = BTreeSet::new();
    for of_record in passages.chunk_by(|one, next| one.0 == next.0) {
        let query = "SELECT CAST(lines AS BLOB) FROM records WHERE key = ?1";
        let lines: Vec<u8> = db.first(query, cells![of_record[0].0])?.unwrap_or_default();
        let texts = search::passages(&String::from_utf8_lossy(&lines), &mut 0);
        let texts = HashMap::<_, _>::from_iter(texts.into_iter().map(|(line, _, words)| (line, words)));
        for (_, key, line, indexed) in of_record {
            // The record has been damaged since it was indexed, so nothing says which words to remove.
            let Some(words) = texts.get(line).filter(|words| digest(words) == *indexed) else {
                return clear(db);
            };
            db.run("INSERT INTO words (words, rowid, text) VALUES ('delete', ?1, ?2)", cells![*key, words])?;
            removed.extend(words.split(' ').map(|word| word.as_bytes().to_vec()));
        }
    }
    db.run("DELETE FROM passages WHERE session = ?1", cells![session])?;
    if removed.is_empty() { Ok(()) } else { renew_page_keys(db, &removed) }
}

/// FTS5 finds each page of its index by the start of the page's first word, and keeps that key when the word is
/// removed. This replaces such a key with the start of the next word that is still indexed. The new key is no less than
/// the old one and no greater than the page's first word, so it leads to the same page.
fn renew_page_keys(db: &mut dyn Db, removed: &BTreeSet<Vec<u8>>) -> Outcome<()> {
    db.run("INSERT INTO words (words) VALUES ('flush')", cells![])?;
    for (segment, key) in
        db.all::<(i64, Vec<u8>)>("SELECT segid, CAST(term AS BLOB) FROM words_idx", cells![])?
    {
        // The first byte says which of FTS5's indexes the key is in. The first page of a segment has no key.
        let Some((index, old)) = key.split_first() else { continue };
        // Stemming may have changed a word's last two letters.
        let stem = &old[..old.len().saturating_sub(2)];
        if !removed.range(stem.to_vec()..).next().is_some_and(|word| word.starts_with(stem)) {
            continue;
        }
        let query = "SELECT CAST(term AS BLOB) FROM words_in_order WHERE term >= CAST(?1 AS TEXT) LIMIT 1";
        let Some(next) = db.first::<Vec<u8>>(query, cells![old.to_vec()])? else { continue };
        let shared = old.iter().zip(&next).take_while(|(one, other)| one == other).count();
        if let Some(new) = next.get(..=shared).filter(|_| shared < old.len()) {
            db.run(
                "UPDATE OR IGNORE words_idx SET term = ?3 WHERE segid = ?1 AND term = ?2",
                cells![segment, key.clone(), [&[*index], new].concat()],
            )?;
        }
    }
    Ok(())
}

/// Empties the index. The next search makes it again.
fn clear(db: &mut dyn Db) -> Outcome<()> {
    let statements = [
        "INSERT INTO words (words) VALUES ('delete-all')",
        "DELETE FROM passages",
        "UPDATE indexed SET through = 0",
        "UPDATE sessions SET indexed_turns = 0",
    ];
    statements.iter().try_for_each(|statement| db.run(statement, cells![]))
}

fn digest(words: &str) -> Vec<u8> {
    Sha256::digest(words)[..8].to_vec()
}
