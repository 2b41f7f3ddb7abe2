//! The queries on review jobs.

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};

use super::Sqlite;
use super::failure::Outcome;
use super::owners::Owners;
use super::sessions::time_at;
use crate::error::Error;
use crate::id::SessionId;
use crate::learning::{Cursors, Focus, Job};
use crate::storage::{Pending, Reviews, Settlement, Unreviewed};

/// For each profile. The oldest go first.
const KEPT_OVERLAPS: u32 = 200;

impl Reviews for Sqlite {
    fn due_reviews(&self, profile: &str, now: Timestamp, limit: usize) -> Pending<Vec<SessionId>> {
        let (profile, owners) = (profile.to_owned(), self.owners.clone());
        self.reader.run(move |connection| {
            let mut select = connection.prepare_cached(
                "SELECT id, reviews.owner FROM reviews INDEXED BY reviews_due CROSS JOIN sessions ON key = session
                 WHERE (memory_due > memory_reviewed OR skills_due > skills_reviewed)
                 AND profile = ?1 AND retry_at <= ?2 ORDER BY session",
            )?;
            let (mut rows, mut due) = (select.query(params![profile, now.as_millisecond()])?, Vec::new());
            while let Some(row) = rows.next()?.filter(|_| due.len() < limit) {
                if !owners.is_rival(row.get::<_, Option<String>>(1)?.as_deref()) {
                    due.push(row.get::<_, String>(0)?.as_str().into());
                }
            }
            Ok(due)
        })
    }

    fn profiles_with_due_reviews(&self, now: Timestamp) -> Pending<Vec<String>> {
        let query =
            "SELECT DISTINCT profile FROM reviews INDEXED BY reviews_due CROSS JOIN sessions ON key = session
            WHERE (memory_due > memory_reviewed OR skills_due > skills_reviewed) AND retry_at <= ?1";
        self.select(query, [now.as_millisecond()], |row| Ok(row.get(0)?))
    }

    fn unreviewed(&self, profile: &str, focus: Focus) -> Pending<Vec<Unreviewed>> {
        let query = "SELECT id, finished, coalesce(failures, 0), updated,
                     max(?2 * (finished - coalesce(memory_reviewed, 0)), ?3 * (finished - coalesce(skills_reviewed, 0))) AS new
                     FROM sessions LEFT JOIN reviews ON key = session WHERE profile = ?1 AND parent IS NULL AND new > 0 ORDER BY key";
        self.select(query, (profile.to_owned(), focus.on_memory(), focus.on_skills()), |row| {
            let (id, updated) = (row.get::<_, String>(0)?.as_str().into(), time_at(row, 3)?);
            Ok(Unreviewed {
                id,
                finished: row.get(1)?,
                failures: row.get(2)?,
                updated,
                new_turns: row.get(4)?,
            })
        })
    }

    fn pass_over(&self, id: &SessionId, focus: Focus, turn: u32) -> Pending<()> {
        let mut through = Cursors::default();
        through.advance(focus, turn);
        self.execute(
            "INSERT INTO reviews (session, memory_reviewed, skills_reviewed, memory_due, skills_due)
             SELECT key, ?2, ?3, 0, 0 FROM sessions WHERE id = ?1 ON CONFLICT DO UPDATE
             SET memory_reviewed = max(memory_reviewed, ?2), skills_reviewed = max(skills_reviewed, ?3)
             WHERE memory_due <= memory_reviewed AND skills_due <= skills_reviewed",
            (id.to_string(), through.memory, through.skills),
        )
    }

    fn request_review(&self, profile: &str, id: &SessionId, focus: Focus) -> Pending<()> {
        let (profile, id) = (profile.to_owned(), id.clone());
        self.writer.run(move |connection| {
            let (key, finished) = connection
                .prepare_cached(
                    "SELECT key, finished * (parent IS NULL) FROM sessions WHERE id = ?1 AND profile = ?2",
                )?
                .query_row([id.as_str(), &profile], |row| row.try_into())
                .optional()?
                .ok_or(Error::SessionNotFound(id))?;
            let mut due = Cursors::default();
            due.advance(focus, finished);
            make_due(connection, key, due)
        })
    }

    fn claim_review(&self, id: &SessionId) -> Pending<Option<Job>> {
        let (id, owners) = (id.clone(), self.owners.clone());
        self.writer.run(move |connection| claim(connection, &id, &owners))
    }

    fn settle_review(&self, id: &SessionId, settlement: Settlement) -> Pending<()> {
        let id = id.clone();
        self.writer.run(move |connection| settle(connection, &id, settlement))
    }
}

pub(super) fn make_due(connection: &Connection, session: i64, due: Cursors) -> Outcome<()> {
    let mut upsert = connection.prepare_cached(
        "INSERT INTO reviews (session, memory_due, skills_due) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE
         SET memory_due = max(memory_due, ?2), skills_due = max(skills_due, ?3)",
    )?;
    Ok(upsert.execute(params![session, due.memory, due.skills]).map(drop)?)
}

fn claim(connection: &mut Connection, id: &SessionId, owners: &Owners) -> Outcome<Option<Job>> {
    let me = owners.announce()?;
    let transaction = connection.transaction()?;
    let found = transaction
        .prepare_cached(
            "SELECT session, reviews.owner, memory_reviewed, skills_reviewed, memory_due, skills_due, failures
             FROM reviews JOIN sessions ON key = session WHERE id = ?1",
        )?
        .query_row([id.as_str()], |row| {
            let cursors = |at| row.get(at).and_then(|memory| Ok(Cursors { memory, skills: row.get(at + 1)? }));
            let job = Job { reviewed: cursors(2)?, due: cursors(4)?, failures: row.get(6)? };
            Ok((row.get::<_, i64>(0)?, row.get::<_, Option<String>>(1)?, job))
        })
        .optional()?;
    let Some((key, owner, job)) = found.filter(|(.., job)| job.focus().is_some()) else { return Ok(None) };
    if owners.is_rival(owner.as_deref()) {
        return Err(Error::Busy(format!("another process is reviewing session {id}; let it finish")).into());
    }
    transaction
        .prepare_cached("UPDATE reviews SET owner = ?2 WHERE session = ?1")?
        .execute(params![key, me])?;
    transaction.commit()?;
    Ok(Some(job))
}

fn settle(connection: &mut Connection, id: &SessionId, settlement: Settlement) -> Outcome<()> {
    let transaction = connection.transaction()?;
    let (key, profile): (i64, String) = transaction
        .prepare_cached("SELECT key, profile FROM sessions WHERE id = ?1")?
        .query_row([id.as_str()], |row| row.try_into())?;
    transaction.prepare_cached("UPDATE reviews SET owner = NULL WHERE session = ?1")?.execute([key])?;
    match settlement {
        Settlement::Reviewed { through, saved, overlaps } => {
            transaction
                .prepare_cached(
                    "UPDATE reviews SET memory_reviewed = max(memory_reviewed, ?2),
                     skills_reviewed = max(skills_reviewed, ?3), failures = 0, retry_at = 0,
                     empty_reviews = iif(?4, 0, empty_reviews + 1) WHERE session = ?1",
                )?
                .execute(params![key, through.memory, through.skills, saved])?;
            for note in overlaps {
                transaction.execute("INSERT OR REPLACE INTO overlaps VALUES (?1, ?2)", [&profile, &note])?;
                transaction.execute(
                    "DELETE FROM overlaps WHERE rowid IN
                     (SELECT rowid FROM overlaps WHERE profile = ?1 ORDER BY rowid DESC LIMIT -1 OFFSET ?2)",
                    params![profile, KEPT_OVERLAPS],
                )?;
            }
        }
        Settlement::Failed { retry_at } => {
            transaction
                .prepare_cached(
                    "UPDATE reviews SET failures = failures + 1, retry_at = ?2 WHERE session = ?1",
                )?
                .execute(params![key, retry_at.as_millisecond()])?;
        }
        Settlement::Released => {}
    }
    Ok(transaction.commit()?)
}
