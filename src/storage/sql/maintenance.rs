//! The queries that find the sessions that are old, in use or damaged.

use jiff::Timestamp;

use super::{Backend, Db, Failure, FromRow, Outcome, cells, sessions};
use crate::base::id::SessionId;
use crate::storage::Pending;
use crate::storage::maintenance::{Maintenance, Salvage, WorkInProgress};

/// A row that cannot be read at all ends a query, and does not tell its position. So the query is run again from the next
/// position, up to this many times.
const MAX_SKIPS: u32 = 1000;

impl<B: Backend> Maintenance for B {
    fn all_sessions(&self, profile: &str) -> Pending<Vec<SessionId>> {
        self.select("SELECT id FROM sessions WHERE profile = ?1 ORDER BY key", cells![profile])
    }

    fn sessions_before(&self, profile: &str, time: Timestamp) -> Pending<Vec<SessionId>> {
        self.select(
            "SELECT id FROM sessions WHERE profile = ?1 AND updated < ?2 AND parent IS NULL
             AND NOT (served = 1 AND unfinished = 1) ORDER BY key",
            cells![profile, time],
        )
    }

    fn work_in_progress(&self, profile: &str) -> Pending<Vec<WorkInProgress>> {
        let profile = profile.to_owned();
        self.look(Box::new(move |db| work_in_progress(db, &profile)))
    }

    fn salvage(&self, profile: &str, id: &SessionId) -> Pending<Salvage> {
        let (profile, id) = (profile.to_owned(), id.clone());
        self.snapshot(Box::new(move |db| {
            let key = sessions::key_of(db, &profile, &id)?;
            if let Some(stored) = unless_damaged(sessions::read(db, &profile, &id))? {
                return Ok(Salvage { records: stored.records, is_damaged: false });
            }
            let (mut records, mut from) = (Vec::new(), 0_i64);
            for _ in 0..MAX_SKIPS {
                let read = db.each(db.journal_query(), cells![key, from, i64::MAX], &mut |row| {
                    let (position, lines) = <(i64, String)>::from_row(&mut row.into_iter())?;
                    records.extend(lines.lines().filter_map(|line| serde_json::from_str(line).ok()));
                    from = position.saturating_add(1);
                    Ok(true)
                });
                if unless_damaged(read)?.is_some() {
                    break;
                }
                from = from.saturating_add(1);
            }
            Ok(Salvage { records, is_damaged: true })
        }))
    }
}

/// Turns a failure to read into `None`. A failure of the database's server says nothing about the data, so it stays one.
fn unless_damaged<T>(read: Outcome<T>) -> Outcome<Option<T>> {
    use crate::base::error::Error::{SessionNotFound, Storage};
    match read {
        Err(Failure::Damaged(_) | Failure::Sqlite(_) | Failure::Refused(Storage(_) | SessionNotFound(_))) => {
            Ok(None)
        }
        read => read.map(Some),
    }
}

pub(super) fn work_in_progress(db: &mut dyn Db, profile: &str) -> Outcome<Vec<WorkInProgress>> {
    let owned: Vec<(Option<SessionId>, String)> = db.all(
        "SELECT id, owner FROM sessions WHERE profile = ?1 AND owner IS NOT NULL
         UNION ALL SELECT NULL, reviews.owner FROM reviews JOIN sessions ON key = session
            WHERE profile = ?1 AND reviews.owner IS NOT NULL
         UNION ALL SELECT NULL, owner FROM timetables WHERE profile = ?1 AND owner IS NOT NULL",
        cells![profile],
    )?;
    let mut running = Vec::new();
    for (session, owner) in owned {
        if db.is_alive(&owner)? {
            running.push(WorkInProgress { session, is_in_this_runtime: owner == db.name() });
        }
    }
    Ok(running)
}
