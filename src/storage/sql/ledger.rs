//! The queries on the ledger of changes, and on the counts of how skills are used.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::value::columns;
use super::{Backend, Cell, Db, Failure, Json, Outcome, cells};
use crate::base::error::Error;
use crate::learning::changes::{Change, ChangeId, ChangeInfo, Content, Edit};
use crate::learning::skills::SkillUsage;
use crate::storage::{Ledger, Pending, Step, Tally, Touch};

columns!(SkillUsage { uses, edits, last_used, last_edited });
columns!(Touch { step, actor: Json, session });

impl<B: Backend> Ledger for B {
    fn prepare(&self, changes: Vec<Arc<Change>>) -> Pending<Vec<ChangeId>> {
        self.write(Box::new(move |db| changes.iter().map(|change| prepare(db, change)).collect()))
    }

    fn confirm(&self, steps: Vec<ChangeId>) -> Pending<()> {
        self.write(Box::new(move |db| steps.into_iter().try_for_each(|step| confirm(db, step))))
    }

    fn has_unconfirmed(&self) -> Pending<bool> {
        self.look(Box::new(|db| {
            Ok(db.first::<i64>("SELECT change FROM steps WHERE confirmed = 0 LIMIT 1", cells![])?.is_some())
        }))
    }

    fn unconfirmed(&self, profile: Option<&str>) -> Pending<Vec<Edit>> {
        let profile = profile.map(str::to_owned);
        self.write_unsynced(Box::new(move |db| {
            let steps = unconfirmed_steps(db, profile.as_deref())?;
            Ok(steps
                .into_iter()
                .map(|(change, step)| edits(db, change, step))
                .collect::<Outcome<Vec<_>>>()?
                .concat())
        }))
    }

    fn discard_unconfirmed(&self, profile: Option<&str>) -> Pending<()> {
        let profile = profile.map(str::to_owned);
        self.write_unsynced(Box::new(move |db| {
            for (change, step) in unconfirmed_steps(db, profile.as_deref())? {
                db.run("DELETE FROM edits WHERE change = ?1 AND step = ?2", cells![change, step])?;
                db.run("DELETE FROM steps WHERE change = ?1 AND step = ?2", cells![change, step])?;
                if step == 1 {
                    db.run("DELETE FROM changes WHERE key = ?1", cells![change])?;
                }
            }
            Ok(())
        }))
    }

    fn changes(&self, profile: &str, before: Option<ChangeId>, limit: usize) -> Pending<Vec<ChangeInfo>> {
        let (profile, newest) =
            (profile.to_owned(), before.map_or(i64::MAX, |id| id.change.saturating_sub(1)));
        self.snapshot(Box::new(move |db| changes(db, &profile, (0, newest), limit)))
    }

    fn change(&self, profile: &str, id: ChangeId) -> Pending<(ChangeInfo, Vec<Step>)> {
        let profile = profile.to_owned();
        self.snapshot(Box::new(move |db| {
            let (info, mut steps) =
                (changes(db, &profile, (id.change, id.change), 1)?.pop(), steps(db, id.change)?);
            steps.retain(|step| id.step.is_none() || step.id == id);
            let info = info.filter(|_| !steps.is_empty()).ok_or_else(|| {
                Error::NotFound(format!(
                    "this profile has no change {id}; `sedulo changes list` shows those it has"
                ))
            })?;
            for step in &mut steps {
                step.edits = edits(db, id.change, step.id.step.unwrap_or_default())?;
            }
            Ok((info, steps))
        }))
    }

    fn touches(&self, profile: &str, folder: &str) -> Pending<Vec<Touch>> {
        let query = "SELECT change, step, actor, session FROM changes JOIN steps ON change = key
             WHERE profile = ?1 AND confirmed = 1 AND EXISTS (
                 SELECT 1 FROM edits WHERE edits.change = steps.change AND edits.step = steps.step AND path > ?2 AND path < ?3
             ) ORDER BY change DESC, step DESC";
        self.select(query, cells![profile, format!("{folder}/"), format!("{folder}0")])
    }

    fn batch(&self, batch: &str) -> Pending<Option<(ChangeId, Vec<String>)>> {
        let batch = batch.to_owned();
        self.look(Box::new(move |db| {
            let Some(change) = db.first("SELECT key FROM changes WHERE batch = ?1", cells![batch])? else {
                return Ok(None);
            };
            let summaries: Vec<_> = steps(db, change)?.into_iter().map(|step| step.summary).collect();
            Ok((!summaries.is_empty()).then_some((ChangeId { change, step: None }, summaries)))
        }))
    }

    fn usage(&self, profile: &str) -> Pending<HashMap<String, SkillUsage>> {
        let rows = self.select(
            "SELECT skill, uses, edits, last_used, last_edited FROM skill_usage WHERE profile = ?1",
            cells![profile],
        );
        Box::pin(async { rows.await.map(HashMap::from_iter) })
    }

    fn count(&self, profile: &str, skill: &str, tally: Tally) -> Pending<()> {
        let none = SkillUsage::default();
        let (adds, usage) = match tally {
            Tally::Used(at) => (true, SkillUsage { uses: 1, last_used: Some(at), ..none }),
            Tally::Edited(at) => (true, SkillUsage { edits: 1, last_edited: Some(at), ..none }),
            Tally::AtLeast(usage) => (false, usage),
        };
        // Imported counts are reported as saved.
        let execute = if adds { Self::execute_unsynced } else { Self::execute };
        execute(
            self,
            "INSERT INTO skill_usage AS old VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (profile, skill) DO UPDATE SET
                uses = least(greatest(old.uses + ?3 * ?7, ?3), 4294967295),
                edits = least(greatest(old.edits + ?4 * ?7, ?4), 4294967295),
                last_used = greatest(old.last_used, ?5), last_edited = greatest(old.last_edited, ?6)",
            cells![profile, skill.to_lowercase(), usage.uses, usage.edits, usage.last_used, usage.last_edited, adds],
        )
    }
}

/// Lists the steps that are prepared but not confirmed, in one profile or in all.
fn unconfirmed_steps(db: &mut dyn Db, profile: Option<&str>) -> Outcome<Vec<(i64, u32)>> {
    let query =
        "SELECT change, step, profile FROM steps CROSS JOIN changes WHERE confirmed = 0 AND key = change";
    let steps = db.all::<(i64, u32, String)>(query, cells![])?.into_iter();
    let wanted = steps.filter(|(.., owner)| profile.is_none_or(|profile| profile == owner));
    Ok(wanted.map(|(change, step, _)| (change, step)).collect())
}

/// Stores a content under its hash, and returns that hash and the content's mode.
fn store_blob(db: &mut dyn Db, side: Option<&Content>) -> Outcome<(Option<Vec<u8>>, Option<u32>)> {
    let Some(content) = side else { return Ok((None, None)) };
    let bytes = db.portable().encode(&content.bytes);
    let hash = Sha256::digest(&bytes).to_vec();
    db.run("INSERT INTO blobs VALUES (?1, ?2) ON CONFLICT DO NOTHING", cells![hash.clone(), bytes])?;
    Ok((Some(hash), Some(content.mode)))
}

/// Stores a change as an unconfirmed step. If an earlier change has the same batch, the step is added to that change.
pub(in crate::storage) fn prepare(db: &mut dyn Db, change: &Change) -> Outcome<ChangeId> {
    let (source, (first, last)) = (&change.source, change.source.turns.unzip());
    let known = db.first(
        "UPDATE changes SET last_turn = ?2 WHERE batch = ?1 RETURNING key",
        cells![source.batch.as_ref(), last],
    )?;
    let key: i64 = match known {
        Some(key) => key,
        None => db.one(
            "INSERT INTO changes (profile, actor, session, first_turn, last_turn, at, batch)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) RETURNING key",
            cells![
                &*change.profile,
                Json(source.actor),
                source.session.as_ref(),
                first,
                last,
                change.at,
                source.batch.as_ref()
            ],
        )?,
    };
    let step: u32 = db.one(
        "INSERT INTO steps (change, step, summary, undoes)
         VALUES (?1, (SELECT count(*) + 1 FROM steps WHERE change = ?1), ?2, ?3) RETURNING step",
        cells![
            key,
            &change.summary,
            Json(Vec::from_iter(change.undoes.iter().map(|id| (id.change, id.step))))
        ],
    )?;
    for edit in &change.edits {
        let (before, after) = (store_blob(db, edit.before.as_ref())?, store_blob(db, edit.after.as_ref())?);
        db.run(
            "INSERT INTO edits VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
            cells![key, step, &edit.path, before.0, before.1, after.0, after.1],
        )?;
    }
    Ok(ChangeId { change: key, step: Some(step) })
}

/// Confirms a step, and marks the steps that it undoes. Undoing an undo restores the steps that the first undo removed,
/// and so on along the chain.
pub(in crate::storage) fn confirm(db: &mut dyn Db, id: ChangeId) -> Outcome<()> {
    let mut pending = vec![((id.change, id.step), false)];
    while let Some(((change, step), undone)) = pending.pop() {
        let update =
            "UPDATE steps SET confirmed = 1, undone = ?3 WHERE change = ?1 AND step = ?2 RETURNING undoes";
        for Json(earlier) in db.all::<Json<Vec<(i64, Option<u32>)>>>(update, cells![change, step, undone])? {
            pending.extend(earlier.into_iter().filter(|id| id.0 < change).map(|id| (id, !undone)));
        }
    }
    Ok(())
}

/// Reads the changes whose keys are in a range, newest first. It uses three statements however many changes there are,
/// because every review reads the latest ones.
fn changes(db: &mut dyn Db, profile: &str, keys: (i64, i64), limit: usize) -> Outcome<Vec<ChangeInfo>> {
    let rows = db.all(
        "SELECT key, actor, session, first_turn, last_turn, at FROM changes
         WHERE profile = ?1 AND key BETWEEN ?2 AND ?3 AND EXISTS (SELECT 1 FROM steps WHERE change = key AND confirmed = 1)
         ORDER BY key DESC LIMIT ?4",
        cells![profile, keys.0, keys.1, limit],
    )?;
    let mut found = BTreeMap::new();
    for (change, Json(actor), session, first, last, at) in rows {
        let (id, turns) = (ChangeId { change, step: None }, Option::<u32>::zip::<u32>(first, last));
        let (summary, paths) = (String::new(), Vec::new());
        found.insert(change, ChangeInfo { id, actor, summary, paths, session, turns, at, undone: true });
    }
    let Some((&oldest, &newest)) = found.keys().next().zip(found.keys().next_back()) else {
        return Ok(Vec::new());
    };
    let steps: Vec<(i64, String, bool)> = db.all(
        "SELECT change, summary, undone FROM changes CROSS JOIN steps
         WHERE profile = ?1 AND key BETWEEN ?2 AND ?3 AND change = key AND confirmed = 1 ORDER BY change, step",
        cells![profile, oldest, newest],
    )?;
    for steps in steps.chunk_by(|one, next| one.0 == next.0) {
        let Some(info) = found.get_mut(&steps[0].0) else { continue };
        info.summary = Vec::from_iter(steps.iter().map(|(_, summary, _)| summary.as_str())).join(" · ");
        info.undone = steps.iter().all(|(.., undone)| *undone);
    }
    let files: Vec<(i64, String)> = db.all(
        "SELECT DISTINCT key, path FROM changes CROSS JOIN steps CROSS JOIN edits
         WHERE profile = ?1 AND key BETWEEN ?2 AND ?3 AND steps.change = key AND confirmed = 1
            AND edits.change = key AND edits.step = steps.step AND (before_mode >> 12 != 4 OR after_mode >> 12 != 4)
         ORDER BY path",
        cells![profile, oldest, newest],
    )?;
    for (change, path) in files {
        found.entry(change).and_modify(|info| info.paths.push(path));
    }
    Ok(found.into_values().rev().collect())
}

/// Reads the steps of a change, but not the file edits in each step.
fn steps(db: &mut dyn Db, change: i64) -> Outcome<Vec<Step>> {
    let rows = db.all(
        "SELECT step, summary, undone FROM steps WHERE change = ?1 AND confirmed = 1 ORDER BY step",
        cells![change],
    )?;
    let step =
        |(step, summary, undone)| Step { id: ChangeId { change, step }, summary, undone, edits: Vec::new() };
    Ok(rows.into_iter().map(step).collect())
}

fn edits(db: &mut dyn Db, change: i64, step: u32) -> Outcome<Vec<Edit>> {
    let query = "SELECT path, before_mode, (SELECT bytes FROM blobs WHERE hash = before),
        after_mode, (SELECT bytes FROM blobs WHERE hash = after) FROM edits WHERE change = ?1 AND step = ?2 ORDER BY path";
    edits_in(db, query, cells![change, step])
}

/// Runs a query whose rows are edits: a path, then the mode and bytes before, then the mode and bytes after.
pub(super) fn edits_in(db: &mut dyn Db, query: &str, values: Vec<Cell>) -> Outcome<Vec<Edit>> {
    let rows = db.all(query, values)?;
    let side = |stored: (Option<u32>, Option<Vec<u8>>)| match stored {
        (Some(mode), Some(bytes)) => Ok(Some(Content { bytes: db.portable().decode(&bytes).into(), mode })),
        (Some(_), None) => Err(Failure::Damaged("a file of a change is missing".to_owned())),
        (None, _) => Ok(None),
    };
    rows.into_iter()
        .map(|(path, before, after)| Ok(Edit { path, before: side(before)?, after: side(after)? }))
        .collect()
}
