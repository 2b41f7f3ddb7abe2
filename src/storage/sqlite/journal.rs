//! Appends to journals in SQLite. A row holds the records of one batch, one on each line.
//!
//! An index by session would make every append write one more page. So new rows are listed in the table `recent`, which
//! grows only at its end, and are later moved to the index `placed` many at a time.

use rusqlite::{Connection, params, params_from_iter};

use super::connection::parameter;
use crate::storage::sql::sessions::Claim;
use crate::storage::sql::{ADD_USAGE, Cell, Json, MAKE_DUE, Outcome, usage_rows};
use crate::storage::{Batch, Summary};

/// How many rows `recent` may hold. Each read of a session scans all of them.
const MAX_RECENT: i64 = 2048;

/// Commits the batches whose claims still hold, and returns for each batch whether it was one of those.
pub(super) fn append<'a>(
    connection: &mut Connection,
    batches: impl Iterator<Item = (Claim, &'a Batch)>,
) -> Outcome<Vec<bool>> {
    let transaction = connection.transaction()?;
    let mut insert = transaction.prepare_cached("INSERT INTO records VALUES (NULL, ?1, ?2, ?3)")?;
    let mut list = transaction.prepare_cached("INSERT INTO recent VALUES (last_insert_rowid(), ?1)")?;
    let mut holds = transaction.prepare_cached("SELECT 1 FROM sessions WHERE key = ?1 AND epoch = ?2")?;
    let (mut is_full, mut stored, mut spent) = (false, Vec::new(), Vec::new());
    for (Claim { key: session, epoch, .. }, batch) in batches {
        let is_held = holds.exists([session, epoch])?;
        stored.push(is_held);
        if !is_held {
            continue;
        }
        spent.extend(&batch.spent);
        if !batch.lines.is_empty() && insert.execute(params![session, batch.first as i64, batch.lines])? == 1
        {
            is_full |= list.insert([session])? % MAX_RECENT == 0;
        }
        if let Some(Summary { turns, finished, title, goal, unfinished, updated }) = &batch.summary {
            let mut update = transaction.prepare_cached(
                "UPDATE sessions SET turns = ?2, finished = ?3, title = coalesce(?4, title), goal = ?5, updated = ?6, unfinished = ?7
                 WHERE key = ?1",
            )?;
            update.execute(params![
                session,
                turns,
                finished,
                title,
                parameter(Cell::from(Json(goal))),
                updated.as_millisecond(),
                unfinished
            ])?;
        }
        if let Some(due) = batch.review {
            transaction.prepare_cached(MAKE_DUE)?.execute(params![session, due.memory, due.skills])?;
        }
    }
    for row in usage_rows(spent) {
        transaction.prepare_cached(ADD_USAGE)?.execute(params_from_iter(row.into_iter().map(parameter)))?;
    }
    if is_full {
        transaction.execute_batch(
            "INSERT INTO placed SELECT session, record FROM recent ORDER BY session, record; DELETE FROM recent",
        )?;
    }
    drop((insert, list, holds));
    Ok(transaction.commit().map(|()| stored)?)
}
