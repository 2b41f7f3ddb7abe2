//! Full-text search in PostgreSQL. A profile's index is brought up to date when someone searches that profile.

use std::collections::HashMap;

use crate::learning::{SearchHit, search};
use crate::storage::Search;
use crate::storage::sql::{Db, Json, Outcome, cells, sessions};

const ROWS_AT_ONCE: u32 = 256;
/// A `tsvector` counts positions only up to 16,383, so a longer passage is indexed in parts.
const WORDS_AT_ONCE: usize = 8000;
const MAX_WORD_CHARACTERS: usize = 64;

pub(super) fn search(db: &mut dyn Db, search: &Search) -> Outcome<Vec<SearchHit>> {
    let last = db.one("SELECT last_value FROM records_arrival_seq", cells![])?;
    while index_some(db, &search.profile, last)? {}
    let query = "SELECT id, turn, created, line, (SELECT lines FROM records WHERE session = found.session AND position = record) FROM (
            SELECT id, turn, created, line, record, session, max(ts_rank(words, wanted, 1)) AS score
            FROM to_tsquery('plain_words', ?1) AS wanted, passages JOIN sessions ON key = session
            WHERE words @@ wanted AND profile = ?2 AND (thread IS NULL OR thread = ?3) AND (id, turn) IS DISTINCT FROM (?4, ?5)
            GROUP BY key, session, record, line, turn ORDER BY score DESC, session DESC, record DESC, line DESC LIMIT ?6
        ) AS found ORDER BY score DESC, session DESC, record DESC, line DESC";
    let phrases = Vec::from_iter(
        search
            .terms
            .iter()
            .map(|term| format!("({})", Vec::from_iter(term.split(' ').map(ascii)).join(" <-> "))),
    );
    sessions::search(db, query, [" & ", " | "].map(|joint| phrases.join(joint)), search)
}

/// Encodes a word as ASCII, because what PostgreSQL takes for a letter depends on the database's locale.
fn ascii(word: &str) -> String {
    let word: String = word.chars().take(MAX_WORD_CHARACTERS).collect();
    if word.is_ascii() { word } else { format!("u0x{}", hex::encode(word)) }
}

/// Indexes some of the profile's new records, and returns whether there were any. Several nodes may do this at the same
/// time.
fn index_some(db: &mut dyn Db, profile: &str, last: i64) -> Outcome<bool> {
    let rows: Vec<(i64, i64, String, u32)> = db.all(
        "SELECT key, position, lines, coalesce(indexed.turns, 0) FROM sessions LEFT JOIN indexed ON indexed.session = key
         JOIN records ON records.session = key AND position >= coalesce(through, 0)
         WHERE profile = ?1 AND coalesce(through, 0) < length AND arrival <= ?2 ORDER BY key, position LIMIT ?3",
        cells![profile, last, ROWS_AT_ONCE],
    )?;
    let (mut passages, mut reached) = (Vec::new(), HashMap::new());
    for (session, position, lines, turns) in rows {
        let (through, turns) = reached.entry(session).or_insert((0, turns));
        *through = position + lines.lines().count() as i64;
        for (line, turn, words) in search::passages(&lines, turns) {
            let words = Vec::from_iter(words.split_whitespace().map(ascii));
            passages.extend(
                words
                    .chunks(WORDS_AT_ONCE)
                    .enumerate()
                    .map(|(part, words)| (session, position, line, part, turn, words.join(" "))),
            );
        }
    }
    let store = "WITH added AS (
            INSERT INTO passages SELECT (p->>0)::int8, (p->>1)::int8, (p->>2)::int8, (p->>3)::int8, (p->>4)::int8, to_tsvector('plain_words', p->>5)
            FROM jsonb_array_elements(CAST(?1 AS TEXT)::jsonb) AS p ON CONFLICT DO NOTHING
        ) INSERT INTO indexed AS old SELECT key::int8, (value->>0)::int8, (value->>1)::int8 FROM jsonb_each(CAST(?2 AS TEXT)::jsonb)
        ON CONFLICT (session) DO UPDATE SET through = excluded.through, turns = excluded.turns WHERE old.through < excluded.through";
    if reached.is_empty() {
        Ok(false)
    } else {
        db.run(store, cells![Json(passages), Json(reached)]).map(|()| true)
    }
}
