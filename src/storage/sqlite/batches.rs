//! Reads a journal from any position. The tables `placed` and `recent` list a session's rows by key alone, and a later
//! batch always has a higher key.

use crate::storage::sql::{Db, Outcome, Sink, cells};

pub(super) fn read(
    db: &mut dyn Db,
    session: i64,
    position: i64,
    limit: usize,
    sink: Sink<'_>,
) -> Outcome<()> {
    let query = "SELECT position, lines FROM records WHERE key IN (
            SELECT record FROM (SELECT record FROM placed WHERE session = ?1 AND record >= ?2 ORDER BY record LIMIT ?3)
            UNION ALL SELECT record FROM recent WHERE session = ?1 AND record >= ?2
        ) ORDER BY key LIMIT ?3";
    let first = if position == 0 { 0 } else { key_at(db, session, position)? };
    db.each(query, cells![session, first, limit], sink)
}

/// Finds the key of the last batch that starts at or before `position`, or gives 0.
fn key_at(db: &mut dyn Db, session: i64, position: i64) -> Outcome<i64> {
    let in_recent = "SELECT record FROM recent CROSS JOIN records ON key = record
        WHERE recent.session = ?1 AND position <= ?2 ORDER BY record DESC LIMIT 1";
    if let Some(key) = db.first(in_recent, cells![session, position])? {
        return Ok(key);
    }
    let last_up_to = "SELECT record, position FROM placed CROSS JOIN records ON key = record
        WHERE placed.session = ?1 AND record <= ?2 ORDER BY record DESC LIMIT 1";
    // This is a binary search over the keys from `low` to `high`. It tries the highest first.
    let (mut found, mut low, mut high, mut probe) = (0, 0, i64::MAX - 1, i64::MAX - 1);
    while low <= high {
        match db.first::<(i64, i64)>(last_up_to, cells![session, probe])? {
            Some((key, start)) if start > position => high = key - 1,
            row => (found, low) = (row.map_or(found, |(key, _)| key), probe + 1),
        }
        probe = low + (high - low) / 2;
    }
    Ok(found)
}
