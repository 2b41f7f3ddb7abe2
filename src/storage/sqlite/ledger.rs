//! The queries on the ledger and on the use of skills.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior, params};
use sha2::{Digest, Sha256};

use super::Sqlite;
use super::failure::{Failure, Outcome};
use super::sessions::{json_at, time_at, to_json};
use crate::error::Error;
use crate::learning::{Change, ChangeId, ChangeInfo, Content, Edit, SkillUsage};
use crate::storage::{Ledger, Pending, Step, Tally};

const SELECT_CHANGES: &str = "SELECT key, actor, session, first_turn, last_turn, at FROM changes
    WHERE profile = ?1 AND key BETWEEN ?2 AND ?3 AND EXISTS (SELECT 1 FROM steps WHERE change = key AND confirmed)
    ORDER BY key DESC LIMIT ?4";

impl Ledger for Sqlite {
    fn prepare(&self, change: Arc<Change>) -> Pending<ChangeId> {
        self.writer.run(move |connection| prepare(connection, &change))
    }

    fn confirm(&self, step: ChangeId) -> Pending<()> {
        self.writer.run(move |connection| confirm(connection, step))
    }

    fn unconfirmed(&self) -> Pending<Vec<Edit>> {
        self.writer.run(|connection| {
            let mut select =
                connection.prepare_cached("SELECT change, step FROM steps WHERE NOT confirmed")?;
            let mut found = Vec::new();
            for step in select.query_map([], |row| row.try_into())? {
                let (change, step) = step?;
                found.extend(edits(connection, change, step)?);
            }
            Ok(found)
        })
    }

    fn discard_unconfirmed(&self) -> Pending<()> {
        self.writer.run(|connection| {
            let transaction = connection.transaction()?;
            transaction.execute_batch(
                "DELETE FROM edits WHERE (change, step) IN (SELECT change, step FROM steps WHERE NOT confirmed);
                 DELETE FROM changes WHERE key IN (SELECT change FROM steps WHERE NOT confirmed AND step = 1);
                 DELETE FROM steps WHERE NOT confirmed;",
            )?;
            Ok(transaction.commit()?)
        })
    }

    fn changes(&self, profile: &str, before: Option<ChangeId>, limit: usize) -> Pending<Vec<ChangeInfo>> {
        let (profile, newest) =
            (profile.to_owned(), before.map_or(i64::MAX, |id| id.change.saturating_sub(1)));
        self.reader.run(move |connection| {
            let snapshot = connection.transaction_with_behavior(TransactionBehavior::Deferred)?;
            changes(&snapshot, &profile, (0, newest), limit)
        })
    }

    fn change(&self, profile: &str, id: ChangeId) -> Pending<(ChangeInfo, Vec<Step>)> {
        let profile = profile.to_owned();
        self.reader.run(move |connection| {
            let snapshot = connection.transaction_with_behavior(TransactionBehavior::Deferred)?;
            let info = changes(&snapshot, &profile, (id.change, id.change), 1)?.pop();
            let mut steps = steps(&snapshot, id.change)?;
            steps.retain(|step| id.step.is_none() || step.id == id);
            let info = info.filter(|_| !steps.is_empty()).ok_or_else(|| {
                Error::NotFound(format!(
                    "this profile has no change {id}; `sedulo changes list` shows those it has"
                ))
            })?;
            for step in &mut steps {
                step.edits = edits(&snapshot, id.change, step.id.step.unwrap_or_default())?;
            }
            Ok((info, steps))
        })
    }

    fn batch(&self, batch: &str) -> Pending<Option<(ChangeId, Vec<String>)>> {
        let batch = batch.to_owned();
        self.reader.run(move |connection| {
            let Some(change) = key_of_batch(connection, Some(&batch))? else { return Ok(None) };
            let summaries: Vec<_> = steps(connection, change)?.into_iter().map(|step| step.summary).collect();
            Ok((!summaries.is_empty()).then_some((ChangeId { change, step: None }, summaries)))
        })
    }

    fn usage(&self, profile: &str) -> Pending<HashMap<String, SkillUsage>> {
        let profile = profile.to_owned();
        self.reader.run(move |connection| {
            let mut select = connection.prepare_cached(
                "SELECT skill, uses, edits, last_used, last_edited FROM skill_usage WHERE profile = ?1",
            )?;
            let time = |row: &Row<'_>, column| time_at(row, column).ok();
            let rows = select.query_map([profile], |row| {
                let (last_used, last_edited) = (time(row, 3), time(row, 4));
                Ok((
                    row.get(0)?,
                    SkillUsage { uses: row.get(1)?, edits: row.get(2)?, last_used, last_edited },
                ))
            })?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
    }

    fn count(&self, profile: &str, skill: &str, tally: Tally) -> Pending<()> {
        let (profile, skill, none) = (profile.to_owned(), skill.to_lowercase(), SkillUsage::default());
        let (adds, usage) = match tally {
            Tally::Used(at) => (true, SkillUsage { uses: 1, last_used: Some(at), ..none }),
            Tally::Edited(at) => (true, SkillUsage { edits: 1, last_edited: Some(at), ..none }),
            Tally::AtLeast(usage) => (false, usage),
        };
        let [used, edited] = [usage.last_used, usage.last_edited].map(|at| at.map(Timestamp::as_millisecond));
        self.writer.run(move |connection| {
            let mut upsert = connection.prepare_cached(
                "INSERT INTO skill_usage VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE SET
                 uses = min(iif(?7, uses + ?3, max(uses, ?3)), 4294967295),
                 edits = min(iif(?7, edits + ?4, max(edits, ?4)), 4294967295),
                 last_used = coalesce(max(last_used, ?5), last_used, ?5),
                 last_edited = coalesce(max(last_edited, ?6), last_edited, ?6)",
            )?;
            Ok(upsert
                .execute(params![profile, skill, usage.uses, usage.edits, used, edited, adds])
                .map(drop)?)
        })
    }
}

fn key_of_batch(connection: &Connection, batch: Option<&str>) -> Outcome<Option<i64>> {
    let mut select = connection.prepare_cached("SELECT key FROM changes WHERE batch = ?1")?;
    Ok(select.query_row([batch], |row| row.get(0)).optional()?)
}

fn prepare(connection: &mut Connection, change: &Change) -> Outcome<ChangeId> {
    let (transaction, source) = (connection.transaction()?, &change.source);
    let (first, last) = source.turns.unzip();
    let key = match key_of_batch(&transaction, source.batch.as_deref())? {
        Some(key) => {
            transaction.execute("UPDATE changes SET last_turn = ?2 WHERE key = ?1", params![key, last])?;
            key
        }
        None => transaction
            .prepare_cached("INSERT INTO changes VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7)")?
            .insert(params![
                &*change.profile,
                to_json(&source.actor)?,
                source.session.as_ref().map(|id| id.as_str()),
                first,
                last,
                change.at.as_millisecond(),
                source.batch
            ])?,
    };
    let undoes = to_json(&Vec::from_iter(change.undoes.iter().map(|id| (id.change, id.step))))?;
    let step: u32 = transaction
        .prepare_cached(
            "INSERT INTO steps (change, step, summary, undoes)
             SELECT ?1, count(*) + 1, ?2, ?3 FROM steps WHERE change = ?1 RETURNING step",
        )?
        .query_row(params![key, change.summary, undoes], |row| row.get(0))?;
    let keep = |side: &Option<Content>| -> Outcome<_> {
        let Some(content) = side else { return Ok((None, None)) };
        let hash = Sha256::digest(&content.bytes).to_vec();
        let mut insert = transaction.prepare_cached("INSERT OR IGNORE INTO blobs VALUES (?1, ?2)")?;
        insert.execute(params![hash, &*content.bytes])?;
        Ok((Some(hash), Some(content.mode)))
    };
    for edit in &change.edits {
        let (before, after) = (keep(&edit.before)?, keep(&edit.after)?);
        transaction
            .prepare_cached("INSERT INTO edits VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)")?
            .execute(params![key, step, edit.path, before.0, before.1, after.0, after.1])?;
    }
    transaction.commit()?;
    Ok(ChangeId { change: key, step: Some(step) })
}

/// Undoing an undo brings back what that one took away, and so on down the chain.
fn confirm(connection: &mut Connection, id: ChangeId) -> Outcome<()> {
    let transaction = connection.transaction()?;
    let mut pending = vec![((id.change, id.step), false)];
    while let Some(((change, step), undone)) = pending.pop() {
        let mut update = transaction.prepare_cached(
            "UPDATE steps SET confirmed = 1, undone = ?3 WHERE change = ?1 AND step = ?2 RETURNING undoes",
        )?;
        let mut rows = update.query(params![change, step, undone])?;
        while let Some(row) = rows.next()? {
            let earlier: Vec<(i64, Option<u32>)> = json_at(row, 0, format_args!("change {change}"))?;
            pending.extend(earlier.into_iter().filter(|id| id.0 < change).map(|id| (id, !undone)));
        }
    }
    Ok(transaction.commit()?)
}

fn changes(
    connection: &Connection,
    profile: &str,
    keys: (i64, i64),
    limit: usize,
) -> Outcome<Vec<ChangeInfo>> {
    let mut select = connection.prepare_cached(SELECT_CHANGES)?;
    let mut paths = connection.prepare_cached(
        "SELECT DISTINCT path FROM edits JOIN steps USING (change, step) WHERE change = ?1 AND confirmed
         AND (before_mode >> 12 != 4 OR after_mode >> 12 != 4) ORDER BY path",
    )?;
    let mut rows =
        select.query(params![profile, keys.0, keys.1, i64::try_from(limit).unwrap_or(i64::MAX)])?;
    let mut found = Vec::new();
    while let Some(row) = rows.next()? {
        let change = row.get(0)?;
        let steps = steps(connection, change)?;
        found.push(ChangeInfo {
            id: ChangeId { change, step: None },
            actor: json_at(row, 1, format_args!("change {change}"))?,
            summary: Vec::from_iter(steps.iter().map(|step| step.summary.as_str())).join(" · "),
            paths: paths.query_map([change], |row| row.get(0))?.collect::<Result<_, _>>()?,
            session: row.get::<_, Option<String>>(2)?.map(|id| id.as_str().into()),
            turns: row.get::<_, Option<u32>>(3)?.zip(row.get(4)?),
            at: time_at(row, 5)?,
            undone: steps.iter().all(|step| step.undone),
        });
    }
    Ok(found)
}

/// Without their edits.
fn steps(connection: &Connection, change: i64) -> Outcome<Vec<Step>> {
    let mut select = connection.prepare_cached(
        "SELECT step, summary, undone FROM steps WHERE change = ?1 AND confirmed ORDER BY step",
    )?;
    let steps = select.query_map([change], |row| {
        let id = ChangeId { change, step: row.get(0)? };
        Ok(Step { id, summary: row.get(1)?, undone: row.get(2)?, edits: Vec::new() })
    })?;
    Ok(steps.collect::<Result<_, _>>()?)
}

fn edits(connection: &Connection, change: i64, step: u32) -> Outcome<Vec<Edit>> {
    let mut select = connection.prepare_cached(
        "SELECT path, before_mode, (SELECT bytes FROM blobs WHERE hash = before),
                after_mode, (SELECT bytes FROM blobs WHERE hash = after)
         FROM edits WHERE change = ?1 AND step = ?2 ORDER BY path",
    )?;
    edits_in(select.query(params![change, step])?)
}

/// Reads rows of a path, and the mode and bytes of each side.
pub(super) fn edits_in(mut rows: rusqlite::Rows<'_>) -> Outcome<Vec<Edit>> {
    let side = |row: &Row<'_>, column| match (row.get(column)?, row.get::<_, Option<Vec<u8>>>(column + 1)?) {
        (Some(mode), Some(bytes)) => Ok(Some(Content { bytes: bytes.into(), mode })),
        (Some(_), None) => Err(Failure::Damaged("a file of a change is missing".to_owned())),
        (None, _) => Ok(None),
    };
    let mut edits = Vec::new();
    while let Some(row) = rows.next()? {
        edits.push(Edit { path: row.get(0)?, before: side(row, 1)?, after: side(row, 3)? });
    }
    Ok(edits)
}
