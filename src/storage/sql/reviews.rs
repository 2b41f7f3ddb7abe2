//! The queries on reviews that are due, and on who has claimed them.

use std::time::Duration;

use jiff::Timestamp;

use super::value::columns;
use super::{Backend, Db, Outcome, cells};
use crate::base::clock::later;
use crate::base::error::Error;
use crate::base::id::SessionId;
use crate::journal::Focus;
use crate::learning::reviews::{Cursors, DueReview};
use crate::storage::{Pending, ReviewEnding, Reviews, Unreviewed};

/// How many notes about overlapping skills are kept for each profile. The oldest are removed first.
const KEPT_OVERLAPS: u32 = 200;
/// A review is put off for a day at most, so a retry that is further away than this was set by a wrong clock.
const IMPLAUSIBLE_DELAY: Duration = Duration::from_secs(25 * 3600);

columns!(Cursors { memory, skills });
columns!(DueReview { reviewed, due, failures });
columns!(Unreviewed { id, finished, failures, updated, new_turns });

impl<B: Backend> Reviews for B {
    fn due_reviews(&self, profile: &str, now: Timestamp, limit: usize) -> Pending<Vec<SessionId>> {
        let profile = profile.to_owned();
        self.look(Box::new(move |db| {
            let mut other_owners = Vec::new();
            for owner in
                db.all::<String>("SELECT DISTINCT owner FROM reviews WHERE owner IS NOT NULL", cells![])?
            {
                other_owners.extend(db.is_other_live_runtime(Some(&owner))?.then_some(owner));
            }
            db.all(
                "SELECT id FROM reviews CROSS JOIN sessions
                 WHERE key = session AND (memory_due > memory_reviewed OR skills_due > skills_reviewed)
                    AND profile = ?1 AND (retry_at <= ?2 OR retry_at > ?5)
                    AND (reviews.owner IS NULL OR ?3 NOT LIKE '%' || reviews.owner || '%')
                 ORDER BY session LIMIT ?4",
                cells![profile, now, other_owners.join(" "), limit, later(now, IMPLAUSIBLE_DELAY)],
            )
        }))
    }

    fn profiles_with_due_reviews(&self, now: Timestamp) -> Pending<Vec<String>> {
        let query = "SELECT DISTINCT profile FROM reviews CROSS JOIN sessions
            WHERE key = session AND (memory_due > memory_reviewed OR skills_due > skills_reviewed)
                AND (retry_at <= ?1 OR retry_at > ?2)";
        self.select(query, cells![now, later(now, IMPLAUSIBLE_DELAY)])
    }

    fn unreviewed(&self, profile: &str, focus: Focus) -> Pending<Vec<Unreviewed>> {
        let query = "SELECT id, finished, failures, updated, least(new_turns, finished - passed_over) FROM (
                SELECT key, id, finished, coalesce(failures, 0) AS failures, updated, coalesce(passed_over, 0) AS passed_over, greatest(
                    ?2 * (finished - coalesce(memory_reviewed, 0)), ?3 * (finished - coalesce(skills_reviewed, 0))) AS new_turns
                FROM sessions LEFT JOIN reviews ON key = session WHERE profile = ?1 AND parent IS NULL
            ) AS counted WHERE new_turns > 0 ORDER BY key";
        self.select(query, cells![profile, focus.on_memory(), focus.on_skills()])
    }

    fn pass_over(&self, id: &SessionId, turn: u32) -> Pending<()> {
        self.execute_unsynced(
            "INSERT INTO reviews AS old (session, passed_over, memory_due, skills_due)
             SELECT key, CAST(?2 AS BIGINT), 0, 0 FROM sessions WHERE id = ?1
             ON CONFLICT (session) DO UPDATE SET passed_over = greatest(old.passed_over, ?2)
             WHERE old.memory_due <= old.memory_reviewed AND old.skills_due <= old.skills_reviewed",
            cells![id, turn],
        )
    }

    fn request_review_of_turn(&self, id: &SessionId, focus: Focus, turn: u32) -> Pending<()> {
        let id = id.clone();
        self.write(Box::new(move |db| {
            let found: Option<(i64, u32, Cursors)> = db.first(
                "SELECT key, finished, coalesce(memory_due, 0), coalesce(skills_due, 0)
                 FROM sessions LEFT JOIN reviews ON key = session WHERE id = ?1 AND parent IS NULL",
                cells![&id],
            )?;
            let Some((key, finished, mut due)) = found else { return Ok(()) };
            if turn <= if focus.on_memory() { due.memory } else { due.skills } {
                return Ok(());
            }
            due.advance(focus, finished);
            db.run(MAKE_DUE, cells![key, due.memory, due.skills])
        }))
    }

    fn request_review(&self, profile: &str, id: &SessionId, focus: Focus) -> Pending<()> {
        let (profile, id) = (profile.to_owned(), id.clone());
        self.write(Box::new(move |db| {
            let found = db.first(
                "SELECT key, finished, parent FROM sessions WHERE id = ?1 AND profile = ?2",
                cells![&id, profile],
            )?;
            let (key, finished, parent): (i64, u32, Option<String>) =
                found.ok_or(Error::SessionNotFound(id))?;
            let mut due = Cursors::default();
            due.advance(focus, if parent.is_some() { 0 } else { finished });
            db.run(MAKE_DUE, cells![key, due.memory, due.skills])
        }))
    }

    fn claim_review(&self, id: &SessionId) -> Pending<Option<DueReview>> {
        let id = id.clone();
        self.write_unsynced(Box::new(move |db| claim(db, &id)))
    }

    fn review_bookmark(&self, id: &SessionId) -> Pending<Option<String>> {
        let query = "SELECT bookmark FROM reviews JOIN sessions ON key = session WHERE id = ?1 AND bookmark IS NOT NULL";
        let found = self.select(query, cells![id]);
        Box::pin(async { Ok(found.await?.pop()) })
    }

    fn finish_review(&self, id: &SessionId, ending: ReviewEnding) -> Pending<()> {
        let id = id.clone();
        self.write(Box::new(move |db| finish(db, &id, ending)))
    }
}

/// Makes a review of session `?1` due, up to turn `?2` for memory and turn `?3` for skills.
pub(in crate::storage) const MAKE_DUE: &str = "INSERT INTO reviews AS old (session, memory_due, skills_due) VALUES (?1, ?2, ?3)
    ON CONFLICT (session) DO UPDATE SET memory_due = greatest(old.memory_due, ?2), skills_due = greatest(old.skills_due, ?3)";

fn claim(db: &mut dyn Db, id: &SessionId) -> Outcome<Option<DueReview>> {
    let Some(key) =
        db.first::<i64>("SELECT key FROM reviews JOIN sessions ON key = session WHERE id = ?1", cells![id])?
    else {
        return Ok(None);
    };
    let found: Option<(Option<String>, DueReview)> = db.first(
        "SELECT owner, memory_reviewed, skills_reviewed, memory_due, skills_due, failures FROM reviews
         WHERE session = ?1 /*pg FOR UPDATE SKIP LOCKED*/",
        cells![key],
    )?;
    match found {
        Some((_, job)) if job.focus().is_none() => Ok(None),
        Some((owner, job)) if !db.is_other_live_runtime(owner.as_deref())? => {
            let me = db.announced_name()?;
            db.run("UPDATE reviews SET owner = ?2 WHERE session = ?1", cells![key, me]).map(|()| Some(job))
        }
        _ => Err(Error::Busy(format!("another process is reviewing session {id}; let it finish")).into()),
    }
}

/// Records how a review ended. It records nothing if another runtime has taken the review over.
fn finish(db: &mut dyn Db, id: &SessionId, ending: ReviewEnding) -> Outcome<()> {
    let (key, profile): (i64, String) =
        db.one("SELECT key, profile FROM sessions WHERE id = ?1", cells![id])?;
    let mine = cells![key, db.name()];
    if db
        .first::<i64>(
            "UPDATE reviews SET owner = NULL WHERE session = ?1 AND owner = ?2 RETURNING session",
            mine,
        )?
        .is_none()
    {
        return Ok(());
    }
    match ending {
        ReviewEnding::Reviewed { through, saved, overlaps, bookmark } => {
            if let Some(bookmark) = bookmark {
                db.run("UPDATE reviews SET bookmark = ?2 WHERE session = ?1", cells![key, bookmark])?;
            }
            db.run(
                "UPDATE reviews SET memory_reviewed = greatest(memory_reviewed, ?2), skills_reviewed = greatest(skills_reviewed, ?3),
                    failures = 0, retry_at = 0, empty_reviews = ?4 * (empty_reviews + 1) WHERE session = ?1",
                cells![key, through.memory, through.skills, !saved],
            )?;
            overlaps.iter().try_for_each(|note| {
                db.run("DELETE FROM overlap_notes WHERE profile = ?1 AND note = ?2", cells![&profile, note])?;
                db.run("INSERT INTO overlap_notes (profile, note) VALUES (?1, ?2)", cells![&profile, note])?;
                db.run(
                    "DELETE FROM overlap_notes WHERE profile = ?1 AND key NOT IN
                        (SELECT key FROM overlap_notes WHERE profile = ?1 ORDER BY key DESC LIMIT ?2)",
                    cells![&profile, KEPT_OVERLAPS],
                )
            })
        }
        ReviewEnding::Failed { retry_at } => db.run(
            "UPDATE reviews SET failures = failures + 1, retry_at = ?2 WHERE session = ?1",
            cells![key, retry_at],
        ),
        ReviewEnding::Released => Ok(()),
    }
}
