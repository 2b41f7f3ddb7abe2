//! The queries on journals. A row holds the records of one batch, a line each.
//!
//! An index by session would dirty one more page for every append. So new rows are listed in `recent`, which only
//! grows at its end, and are moved to the index many at a time.

use rusqlite::{Connection, params};

use super::failure::{Failure, Outcome};
use super::{reviews, sessions};
use crate::goal::Record;
use crate::id::SessionId;
use crate::storage::{Batch, Reading};

/// Each reading of a session looks through up to this many recent rows.
const MAX_RECENT: i64 = 2048;

pub(super) fn append<'a>(
    connection: &mut Connection,
    batches: impl Iterator<Item = (i64, &'a Batch)>,
) -> Outcome<()> {
    let transaction = connection.transaction()?;
    let mut insert = transaction.prepare_cached("INSERT INTO records VALUES (NULL, ?1, ?2, ?3)")?;
    let mut list = transaction.prepare_cached("INSERT INTO recent VALUES (last_insert_rowid(), ?1)")?;
    let mut is_full = false;
    for (session, batch) in batches {
        if !batch.lines.is_empty() && insert.execute(params![session, batch.first as i64, batch.lines])? == 1
        {
            is_full |= list.insert([session])? % MAX_RECENT == 0;
        }
        batch
            .summary
            .as_ref()
            .map(|summary| sessions::summarise(&transaction, session, summary))
            .transpose()?;
        batch.review.map(|due| reviews::make_due(&transaction, session, due)).transpose()?;
    }
    if is_full {
        transaction.execute_batch(
            "INSERT INTO placed SELECT session, record FROM recent ORDER BY session, record; DELETE FROM recent",
        )?;
    }
    drop((insert, list));
    Ok(transaction.commit()?)
}

pub(super) fn read(
    connection: &Connection,
    session: i64,
    id: &SessionId,
    from: u64,
    bytes: usize,
) -> Outcome<Vec<Record>> {
    let mut select = connection.prepare_cached(
        "SELECT position, lines FROM records WHERE position >= ?2 AND key IN
            (SELECT record FROM placed WHERE session = ?1 UNION ALL SELECT record FROM recent WHERE session = ?1)
         ORDER BY key",
    )?;
    let (mut rows, mut reading) = (select.query([session, from as i64])?, Reading::new(id, from));
    while let Some(row) = rows.next()?.filter(|_| reading.bytes < bytes) {
        reading.add(row.get(0)?, row.get_ref(1)?.as_bytes().unwrap_or_default()).map_err(Failure::Damaged)?;
    }
    Ok(reading.records)
}
