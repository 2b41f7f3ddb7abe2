//! Removes the rows that a profile has besides its sessions.

use jiff::Timestamp;

use super::{Db, Outcome, cells, maintenance, trials};
use crate::base::error::Error;

/// The rows that belong to a profile through another table.
const DEPENDENT_ROWS: [&str; 3] = [
    "DELETE FROM edits WHERE change IN (SELECT key FROM changes WHERE profile = ?1)",
    "DELETE FROM steps WHERE change IN (SELECT key FROM changes WHERE profile = ?1)",
    "DELETE FROM proposed_edits WHERE proposal IN (SELECT key FROM proposals WHERE profile = ?1)",
];

/// The contents that profiles share, and that nothing refers to any more.
const UNUSED_ROWS: [&str; 2] = [
    "DELETE FROM blobs WHERE hash IN
        (SELECT hash FROM blobs EXCEPT SELECT before FROM edits EXCEPT SELECT after FROM edits)",
    "DELETE FROM tool_lists WHERE hash IN (SELECT hash FROM tool_lists EXCEPT SELECT tools FROM prefixes)",
];

/// `tables` is the backend's query for the tables that have a column `profile`, so a new table of that kind needs no
/// change here.
pub(in crate::storage) fn erase(db: &mut dyn Db, profile: &str, tables: &str, now: Timestamp) -> Outcome<()> {
    let refuse_if_used = |is_used| match is_used {
        true => Err(Error::Busy(format!(
            "the profile `{profile}` was used while it was being erased; stop whatever uses it, and erase it again"
        ))),
        false => Ok(()),
    };
    refuse_if_used(!maintenance::work_in_progress(db, profile)?.is_empty())?;
    trials::remove_cases(db, "DELETE FROM cases WHERE profile = ?1 RETURNING key", cells![profile])?;
    DEPENDENT_ROWS.iter().try_for_each(|statement| db.run(statement, cells![profile]))?;
    for table in db.all::<String>(tables, cells![])?.into_iter().filter(|table| table != "sessions") {
        db.run(&format!("DELETE FROM {table} WHERE profile = ?1"), cells![profile])?;
    }
    // A host's expired value is otherwise removed only in passing, and it may quote the profile.
    db.run("DELETE FROM host_values WHERE expires <= ?1", cells![now])?;
    UNUSED_ROWS.iter().try_for_each(|statement| db.run(statement, cells![]))?;
    let session = db.first::<i64>("SELECT key FROM sessions WHERE profile = ?1 LIMIT 1", cells![profile])?;
    Ok(refuse_if_used(session.is_some())?)
}
