//! Deletes sessions from SQLite, and removes the traces of deleted rows from its files.

use rusqlite::Connection;

use super::search;
use crate::base::error::Error;
use crate::storage::Rewrite;
use crate::storage::sql::{Db, Outcome, cells};

/// A database up to this size is rewritten after every deletion, since that costs next to nothing.
const SMALL_BYTES: i64 = 2 << 20;
/// A larger one is rewritten once one part in this many has been deleted, so the cost stays in proportion.
const DELETED_SHARE: i64 = 4;

/// Removes what only SQLite stores about the session with this key.
pub(super) fn own_rows(db: &mut dyn Db, session: i64) -> Outcome<()> {
    const RECORDS: &str =
        "SELECT record FROM placed WHERE session = ?1 UNION ALL SELECT record FROM recent WHERE session = ?1";
    search::remove_session(db, session)?;
    let statements = [
        &format!(
            "UPDATE deleted SET bytes = bytes
                + (SELECT coalesce(sum(octet_length(lines)), 0) FROM records WHERE key IN ({RECORDS}))
                + (SELECT coalesce(sum(length(bytes)), 0) FROM images WHERE session = ?1)"
        ),
        // The rows are emptied, and go at the next rewrite. Removing them would make SQLite move other sessions' rows
        // within their pages, which can leave copies that no later deletion overwrites.
        &format!("UPDATE records SET session = 0, lines = '' WHERE key IN ({RECORDS})"),
        "DELETE FROM placed WHERE session = ?1",
        "DELETE FROM recent WHERE session = ?1",
    ];
    statements.iter().try_for_each(|statement| db.run(statement, cells![session]))
}

/// Rewrites the database if that is wanted, and empties the write-ahead log, which holds old versions of pages.
pub(super) fn scrub(connection: &mut Connection, rewrite: Rewrite) -> Outcome<()> {
    let sizes = "SELECT page_count * page_size, bytes FROM pragma_page_count(), pragma_page_size(), deleted";
    let (size, deleted): (i64, i64) =
        connection.query_row(sizes, [], |row| Ok((row.get(0)?, row.get(1)?)))?;
    let rewritten = match rewrite {
        Rewrite::Always => vacuum(connection),
        Rewrite::IfWorthwhile if size <= SMALL_BYTES || deleted * DELETED_SHARE >= size => {
            // The rows are gone in any case, and the disk may have no room for a rewrite.
            let _ =
                vacuum(connection).inspect_err(|error| tracing::warn!(%error, "cannot shrink the database"));
            Ok(())
        }
        Rewrite::IfWorthwhile => Ok(()),
    };
    match connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? {
        true => Err(Error::Busy(
            "the deletion is done, but the text stays in state.db-wal until the other processes that use the database end".into(),
        )
        .into()),
        false => Ok(rewritten?),
    }
}

fn vacuum(connection: &mut Connection) -> rusqlite::Result<()> {
    let transaction = connection.transaction()?;
    // SQLite reuses the keys of the last rows, so the index's position must move back.
    transaction.execute_batch(
        "DELETE FROM records WHERE session = 0;
         UPDATE indexed SET through = min(through, (SELECT coalesce(max(key), 0) FROM records))",
    )?;
    transaction.commit()?;
    connection.execute_batch("VACUUM; UPDATE deleted SET bytes = 0")
}
