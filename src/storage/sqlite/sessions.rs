//! The queries on sessions and their journals.

use std::collections::HashMap;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior, params};
use serde::de::DeserializeOwned;

use super::failure::{Failure, Outcome};
use super::owners::Owners;
use crate::error::Error;
use crate::goal::GoalStatus;
use crate::id::SessionId;
use crate::storage::{GoalSummary, Header, Listing, MemoryScope, SessionInfo, StoredSession, Summary};
use crate::transcript::Prefix;

pub(super) fn create(connection: &mut Connection, header: &Header, owners: &Owners) -> Outcome<i64> {
    let (owner, tools) = (owners.announce()?, to_json(&header.prefix.tools)?);
    let transaction = connection.transaction()?;
    transaction
        .prepare_cached("INSERT INTO sessions (id, profile, workspace, created, updated, owner, thread, parent, served) VALUES (?1, ?2, ?3, ?4, ?4, ?5, ?6, ?7, ?8)")?
        .execute(params![header.id.as_str(), header.profile, header.workspace, header.created.as_millisecond(), owner, header.scope.thread, header.scope.parent.as_ref().map(SessionId::as_str), owners.serving])?;
    let key = transaction.last_insert_rowid();
    transaction.prepare_cached("INSERT OR IGNORE INTO tool_lists (json) VALUES (?1)")?.execute([&tools])?;
    transaction
        .prepare_cached("INSERT INTO prefixes SELECT ?1, ?2, key, ?4 FROM tool_lists WHERE json = ?3")?
        .execute(params![key, header.prefix.system, tools, header.scope.instruction])?;
    transaction.commit()?;
    Ok(key)
}

pub(super) fn claim(
    connection: &mut Connection,
    profile: &str,
    id: &SessionId,
    owners: &Owners,
) -> Outcome<(i64, bool)> {
    let me = owners.announce()?;
    let transaction = connection.transaction()?;
    let (key, owner, was_served): (i64, Option<String>, bool) = transaction
        .prepare_cached("SELECT key, owner, served FROM sessions WHERE id = ?1 AND profile = ?2")?
        .query_row([id.as_str(), profile], |row| row.try_into())
        .optional()?
        .ok_or_else(|| Error::SessionNotFound(id.clone()))?;
    if owners.is_rival(owner.as_deref()) {
        return Err(Error::SessionInUse(id.clone()).into());
    }
    transaction
        .prepare_cached("UPDATE sessions SET owner = ?2, served = ?3 WHERE key = ?1")?
        .execute(params![key, me, owners.serving])?;
    transaction.commit()?;
    Ok((key, was_served))
}

pub(super) fn release(connection: &Connection, key: i64, owners: &Owners) -> Outcome<()> {
    let mut release =
        connection.prepare_cached("UPDATE sessions SET owner = NULL WHERE key = ?1 AND owner = ?2")?;
    Ok(release.execute(params![key, owners.name()]).map(drop)?)
}

pub(super) fn summarise(connection: &Connection, key: i64, summary: &Summary) -> Outcome<()> {
    let Summary { turns, finished, title, goal, unfinished, updated } = summary;
    let mut update = connection.prepare_cached(
        "UPDATE sessions SET turns = ?2, finished = ?3, title = coalesce(?4, title), goal = ?5, updated = ?6, unfinished = ?7
         WHERE key = ?1",
    )?;
    Ok(update
        .execute(params![key, turns, finished, title, to_json(goal)?, updated.as_millisecond(), unfinished])
        .map(drop)?)
}

pub(super) fn read(connection: &mut Connection, profile: &str, id: &SessionId) -> Outcome<StoredSession> {
    let snapshot = connection.transaction_with_behavior(TransactionBehavior::Deferred)?;
    let mut find = snapshot.prepare_cached(
        "SELECT sessions.key, workspace, created, system, json, thread, memory_instruction,
                coalesce(empty_reviews, 0), parent FROM sessions
         JOIN prefixes ON prefixes.session = sessions.key JOIN tool_lists ON tool_lists.key = tools
         LEFT JOIN reviews ON reviews.session = sessions.key
         WHERE id = ?1 AND profile = ?2",
    )?;
    let mut found = find.query([id.as_str(), profile])?;
    let row = found.next()?.ok_or_else(|| Error::SessionNotFound(id.clone()))?;
    let prefix = Prefix {
        system: row.get(3)?,
        tools: json_at(row, 4, format_args!("the tool list of session {id}"))?,
    };
    let header = Header {
        id: id.clone(),
        profile: profile.to_owned(),
        workspace: row.get(1)?,
        created: time_at(row, 2)?,
        prefix,
        scope: MemoryScope {
            thread: row.get(5)?,
            instruction: row.get(6)?,
            parent: row.get::<_, Option<String>>(8)?.map(|id| id.as_str().into()),
        },
    };
    let empty_reviews = row.get(7)?;
    let records = super::journal::read(&snapshot, row.get(0)?, id, 0, usize::MAX)?;
    Ok(StoredSession { header, records, empty_reviews })
}

pub(super) fn list(
    connection: &Connection,
    profile: &str,
    listing: &Listing,
    owners: &Owners,
) -> Outcome<Vec<SessionInfo>> {
    let (newest, limit) = match listing {
        Listing::One(id) => (key_of(connection, profile, id)?, 1),
        Listing::Page { before: Some(id), limit } => (key_of(connection, profile, id)? - 1, *limit),
        Listing::Page { before: None, limit } => (i64::MAX, *limit),
    };
    let mut select = connection.prepare_cached(
        "SELECT id, turns, title, goal, workspace, owner, created, updated, served FROM sessions
         WHERE profile = ?1 AND key <= ?2 AND (parent IS NULL OR ?4) ORDER BY key DESC LIMIT ?3",
    )?;
    let mut rows = select.query(params![
        profile,
        newest,
        i64::try_from(limit).unwrap_or(i64::MAX),
        matches!(listing, Listing::One(_))
    ])?;
    let (mut sessions, mut alive) = (Vec::new(), HashMap::new());
    while let Some(row) = rows.next()? {
        let id = SessionId::from(row.get::<_, String>(0)?.as_str());
        let owner: Option<String> = row.get(5)?;
        let live =
            owner.is_some_and(|owner| *alive.entry(owner).or_insert_with_key(|owner| owners.is_alive(owner)));
        let goal = match json_at(row, 3, format_args!("the summary of session {id}"))? {
            // That is how the next to load it will find it.
            Some(GoalSummary::Active) if !live && !row.get::<_, bool>(8)? => {
                Some(GoalSummary::Ended(GoalStatus::Paused))
            }
            goal => goal,
        };
        let (created, updated) = (time_at(row, 6)?, time_at(row, 7)?);
        sessions.push(SessionInfo {
            id,
            turns: row.get(1)?,
            title: row.get(2)?,
            goal,
            workspace: row.get(4)?,
            live,
            created,
            updated,
        });
    }
    Ok(sessions)
}

pub(super) fn orphans(
    connection: &Connection,
    limit: usize,
    owners: &Owners,
) -> Outcome<Vec<(String, SessionId)>> {
    let mut select = connection.prepare_cached(
        "SELECT profile, id, owner FROM sessions WHERE served AND unfinished AND parent IS NULL AND owner IS NOT ?1",
    )?;
    let (mut rows, mut orphans) = (select.query([owners.name()])?, Vec::new());
    while let Some(row) = rows.next()?.filter(|_| orphans.len() < limit) {
        if !owners.is_rival(row.get::<_, Option<String>>(2)?.as_deref()) {
            orphans.push((row.get(0)?, row.get::<_, String>(1)?.as_str().into()));
        }
    }
    Ok(orphans)
}

pub(super) fn key_of(connection: &Connection, profile: &str, id: &SessionId) -> Outcome<i64> {
    let mut select = connection.prepare_cached("SELECT key FROM sessions WHERE id = ?1 AND profile = ?2")?;
    let key = select.query_row([id.as_str(), profile], |row| row.get(0)).optional()?;
    Ok(key.ok_or_else(|| Error::SessionNotFound(id.clone()))?)
}

pub(super) fn to_json(value: &impl serde::Serialize) -> Outcome<String> {
    Ok(serde_json::to_string(value).map_err(std::io::Error::from)?)
}

pub(super) fn json_at<T: DeserializeOwned>(
    row: &Row<'_>,
    column: usize,
    what: std::fmt::Arguments<'_>,
) -> Outcome<T> {
    let json = row.get_ref(column)?.as_bytes().unwrap_or_default();
    serde_json::from_slice(json).map_err(|cause| Failure::Damaged(format!("{what} is damaged ({cause})")))
}

pub(super) fn time_at(row: &Row<'_>, column: usize) -> Outcome<Timestamp> {
    Timestamp::from_millisecond(row.get(column)?)
        .map_err(|cause| Failure::Damaged(format!("a time is damaged ({cause})")))
}
