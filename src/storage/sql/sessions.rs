//! The queries that create, claim, read, list, delete and search sessions.

use sha2::{Digest, Sha256};

use super::value::columns;
use super::{Backend, Db, Failure, FromRow, Json, Outcome, cells};
use crate::base::error::Error;
use crate::base::id::SessionId;
use crate::goal::GoalStatus;
use crate::journal::Record;
use crate::learning::ProjectId;
use crate::learning::{SearchHit, search};
use crate::storage::{
    GoalSummary, Header, Listing, MemoryScope, Pending, Search, SessionInfo, Sessions, StoredSession,
    needs_sync,
};
use crate::transcript::{Image, Prefix};

/// The right to write to a session. It ends when a later claim raises the session's epoch.
#[derive(Clone, Copy, Debug)]
pub(in crate::storage) struct Claim {
    pub(in crate::storage) key: i64,
    pub(in crate::storage) epoch: i64,
    pub(in crate::storage) was_served: bool,
}

impl<B: Backend> Sessions for B {
    fn read(&self, profile: &str, id: &SessionId) -> Pending<StoredSession> {
        let (profile, id) = (profile.to_owned(), id.clone());
        self.look(Box::new(move |db| read(db, &profile, &id)))
    }

    fn read_from(&self, profile: &str, id: &SessionId, position: u64) -> Pending<StoredSession> {
        let (profile, id) = (profile.to_owned(), id.clone());
        self.look(Box::new(move |db| read_from(db, &profile, &id, position)))
    }

    fn header(&self, profile: &str, id: &SessionId) -> Pending<Header> {
        let (profile, id) = (profile.to_owned(), id.clone());
        self.look(Box::new(move |db| header(db, &profile, &id).map(|(_, header, _)| header)))
    }

    fn last_records(&self, profile: &str, id: &SessionId, count: u64) -> Pending<(Vec<Record>, bool)> {
        let (profile, id) = (profile.to_owned(), id.clone());
        self.look(Box::new(move |db| {
            let (key, mut last_batch) = (key_of(db, &profile, &id)?, 0);
            db.batches(key, i64::MAX, 1, &mut |row| {
                last_batch = i64::from_row(&mut row.into_iter())?;
                Ok(false)
            })?;
            let from = u64::try_from(last_batch).unwrap_or(0).saturating_sub(count);
            Ok((records(db, key, &id, from, usize::MAX)?, from == 0))
        }))
    }

    fn tail(&self, profile: &str, id: &SessionId, position: u64, bytes: usize) -> Pending<Vec<Record>> {
        let (profile, id) = (profile.to_owned(), id.clone());
        let read = self.look(Box::new(move |db| {
            key_of(db, &profile, &id).and_then(|key| records(db, key, &id, position, bytes))
        }));
        let sync = self.sync();
        Box::pin(async {
            let records = read.await?;
            // A commit can be read before its writer has synced it.
            if records.iter().any(needs_sync) {
                sync.await?;
            }
            Ok(records)
        })
    }

    fn count_messages(&self, profile: &str, id: &SessionId) -> Pending<u64> {
        let (profile, id) = (profile.to_owned(), id.clone());
        self.look(Box::new(move |db| key_of(db, &profile, &id).and_then(|key| count_messages(db, key))))
    }

    fn add_images(&self, profile: &str, id: &SessionId, images: &[Image]) -> Pending<()> {
        let (profile, id, images) = (profile.to_owned(), id.clone(), images.to_vec());
        self.write_unsynced(Box::new(move |db| {
            let (key, add) =
                (key_of(db, &profile, &id)?, "INSERT INTO images VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING");
            images
                .iter()
                .try_for_each(|image| db.run(add, cells![key, image.sha256(), image.bytes().to_vec()]))
        }))
    }

    fn image(&self, profile: &str, id: &SessionId, sha256: &str) -> Pending<Option<Vec<u8>>> {
        let query = "SELECT bytes FROM images JOIN sessions ON key = session WHERE profile = ?1 AND id = ?2 AND hash = ?3";
        let found = self.select(query, cells![profile, id, sha256]);
        Box::pin(async { Ok(found.await?.pop()) })
    }

    fn profiles(&self) -> Pending<Vec<String>> {
        self.select("SELECT DISTINCT profile FROM sessions UNION SELECT DISTINCT profile FROM changes ORDER BY profile", cells![])
    }

    fn list(&self, profile: &str, listing: Listing) -> Pending<Vec<SessionInfo>> {
        let profile = profile.to_owned();
        self.look(Box::new(move |db| list(db, &profile, &listing)))
    }
}

pub(in crate::storage) fn create(db: &mut dyn Db, header: &Header) -> Outcome<Claim> {
    let Header { id, profile, workspace, folders, created, prefix, scope, metadata, budget } = header;
    let (me, serving) = (db.announced_name()?, db.is_serving());
    let key = db.one(
        "INSERT INTO sessions (id, profile, workspace, created, updated, owner, thread, parent, served, folders, metadata, budget)
         VALUES (?1, ?2, ?3, ?4, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11) RETURNING key",
        cells![id, profile, workspace, *created, me, scope.thread.as_deref(), scope.parent.as_ref(), serving, Json(folders), Json(metadata), Json(budget)],
    )?;
    let tools = serde_json::to_string(&prefix.tools).map_err(std::io::Error::from)?;
    let hash = Sha256::digest(&tools).to_vec();
    db.run("INSERT INTO tool_lists VALUES (?1, ?2) ON CONFLICT DO NOTHING", cells![hash.clone(), tools])?;
    db.run(
        "INSERT INTO prefixes VALUES (?1, ?2, ?3, ?4, ?5)",
        cells![
            key,
            &prefix.system,
            hash,
            scope.instruction.as_deref(),
            scope.project.as_ref().map(ProjectId::as_str)
        ],
    )?;
    Ok(Claim { key, epoch: 0, was_served: false })
}

pub(in crate::storage) fn claim(db: &mut dyn Db, profile: &str, id: &SessionId) -> Outcome<Claim> {
    let found = db.first(
        "SELECT key, owner, served, epoch FROM sessions WHERE id = ?1 AND profile = ?2",
        cells![id, profile],
    )?;
    let (key, owner, was_served, epoch): (i64, Option<String>, bool, i64) =
        found.ok_or_else(|| Error::SessionNotFound(id.clone()))?;
    let take = "UPDATE sessions SET owner = ?3, served = ?4, epoch = epoch + 1 WHERE key = ?1 AND epoch = ?2 RETURNING epoch";
    let values = cells![key, epoch, db.announced_name()?, db.is_serving()];
    let epoch = if db.is_other_live_runtime(owner.as_deref())? { None } else { db.first(take, values)? };
    Ok(Claim { key, epoch: epoch.ok_or_else(|| Error::SessionInUse(id.clone()))?, was_served })
}

columns!(MemoryScope { thread, instruction, parent, project });
columns!(Prefix { system, tools: Json });
columns!(Header {
    id,
    profile,
    workspace,
    folders: Json,
    metadata: Json,
    budget: Json,
    created,
    prefix,
    scope
});
columns!(SessionInfo { id, turns, title, goal: Json, workspace, folders: Json, metadata: Json, created, updated } and { live: false });

pub(super) fn read(db: &mut dyn Db, profile: &str, id: &SessionId) -> Outcome<StoredSession> {
    read_from(db, profile, id, 0)
}

fn read_from(db: &mut dyn Db, profile: &str, id: &SessionId, position: u64) -> Outcome<StoredSession> {
    let (key, header, empty_reviews) = header(db, profile, id)?;
    Ok(StoredSession {
        header,
        records: records(db, key, id, position, usize::MAX)?,
        empty_reviews: empty_reviews.unwrap_or_default(),
    })
}

/// Reads a session's key, its header, and how many of its reviews in a row have saved nothing.
fn header(db: &mut dyn Db, profile: &str, id: &SessionId) -> Outcome<(i64, Header, Option<u32>)> {
    let found = db.first(
        "SELECT key, id, profile, workspace, folders, metadata, budget, created, system, json, thread, memory_instruction, parent, project, empty_reviews
         FROM sessions JOIN prefixes ON prefixes.session = key JOIN tool_lists ON hash = tools
         LEFT JOIN reviews ON reviews.session = key WHERE id = ?1 AND profile = ?2",
        cells![id, profile],
    )?;
    Ok(found.ok_or_else(|| Error::SessionNotFound(id.clone()))?)
}

/// Reads from the position `from`, and stops at the end of a batch once it has read at least `bytes_left`.
fn records(
    db: &mut dyn Db,
    key: i64,
    id: &SessionId,
    from: u64,
    mut bytes_left: usize,
) -> Outcome<Vec<Record>> {
    let mut records = Vec::new();
    let damaged = |count: usize, how: &str| {
        Failure::Refused(Error::Storage(format!(
            "record {} of session {id} is {how}; restore it from a backup, or save its other messages with \
             `sedulo sessions export {id} --salvage`",
            from + count as u64
        )))
    };
    // The limit on rows only saves the server from sending many rows that will not be read.
    let mut is_first = true;
    let read = db.batches(key, from as i64, bytes_left / 256 + 2, &mut |row| {
        let (position, lines) = <(i64, String)>::from_row(&mut row.into_iter())?;
        let earlier = (from + records.len() as u64).checked_sub(position as u64);
        let Some(earlier) = earlier.filter(|earlier| std::mem::take(&mut is_first) || *earlier == 0) else {
            return Err(damaged(records.len(), "missing"));
        };
        let lines = lines.splitn(earlier as usize + 1, '\n').nth(earlier as usize).unwrap_or_default();
        for record in serde_json::Deserializer::from_str(lines).into_iter() {
            records.push(record.map_err(|cause| damaged(records.len(), &format!("damaged ({cause})")))?);
        }
        bytes_left = bytes_left.saturating_sub(lines.len());
        Ok(bytes_left > 0)
    });
    match read {
        Err(Failure::Damaged(why)) => Err(damaged(records.len(), &format!("damaged ({why})"))),
        read => read.map(|()| records),
    }
}

/// Counts the messages before any gap in the journal, since those after one cannot be loaded.
fn count_messages(db: &mut dyn Db, key: i64) -> Outcome<u64> {
    let (mut records, mut messages, mut follows_user) = (0, 0, false);
    db.each(db.journal_query(), cells![key, 0_i64, usize::MAX / 256], &mut |row| {
        let (position, lines) = <(i64, String)>::from_row(&mut row.into_iter())?;
        if position != records {
            return Ok(false);
        }
        for line in lines.lines() {
            records += 1;
            if let Some(role) = line.strip_prefix(r#"{"message":{"role":"#) {
                let is_users = role.starts_with(r#""user""#);
                messages += u64::from(!(is_users && follows_user));
                follows_user = is_users;
            }
        }
        Ok(true)
    })?;
    Ok(messages)
}

fn list(db: &mut dyn Db, profile: &str, listing: &Listing) -> Outcome<Vec<SessionInfo>> {
    let mut page = |newest: Option<&SessionId>, skipped: i64, limit: usize| {
        let newest = newest.map_or(Ok(i64::MAX), |id| key_of(db, profile, id))? - skipped;
        db.all(
            "SELECT id, turns, title, goal, workspace, folders, metadata, created, updated, owner, served FROM sessions
             WHERE profile = ?1 AND key <= ?2 AND (parent IS NULL OR ?4 = 1) ORDER BY key DESC LIMIT ?3",
            cells![profile, newest, limit, matches!(listing, Listing::One(_))],
        )
    };
    let rows: Vec<(SessionInfo, Option<String>, bool)> = match listing {
        Listing::One(id) => page(Some(id), 0, 1)?,
        Listing::Page { before, limit } => page(before.as_ref(), 1, *limit)?,
        Listing::Prefix { prefix, limit } => db.all(
            "SELECT id, turns, title, goal, workspace, folders, metadata, created, updated, owner, served FROM sessions
             WHERE profile = ?1 AND substr(id, 1, length(CAST(?2 AS TEXT))) = ?2 ORDER BY key DESC LIMIT ?3",
            cells![profile, prefix, *limit],
        )?,
        Listing::ByLastUse(limit) => db.all(
            "SELECT id, turns, title, goal, workspace, folders, metadata, created, updated, owner, served FROM sessions
             WHERE profile = ?1 AND parent IS NULL ORDER BY updated DESC, key DESC LIMIT ?2",
            cells![profile, *limit],
        )?,
        Listing::LastUsedIn(folder) => db.all(
            "SELECT id, turns, title, goal, workspace, folders, metadata, created, updated, owner, served FROM sessions
             WHERE profile = ?1 AND workspace = ?2 AND parent IS NULL AND (turns > 0 OR goal <> 'null')
             ORDER BY updated DESC, key DESC LIMIT 1",
            cells![profile, folder],
        )?,
    };
    let describe = |(mut session, owner, served): (SessionInfo, Option<String>, bool)| {
        session.live = owner.map_or(Ok(false), |owner| db.is_alive(&owner))?;
        if session.goal == Some(GoalSummary::Active) && !session.live && !served {
            // The goal will be paused when the session is next loaded, so the list already shows it as paused.
            session.goal = Some(GoalSummary::Ended(GoalStatus::Paused));
        }
        Ok(session)
    };
    rows.into_iter().map(describe).collect()
}

pub(super) fn key_of(db: &mut dyn Db, profile: &str, id: &SessionId) -> Outcome<i64> {
    let key = db.first("SELECT key FROM sessions WHERE id = ?1 AND profile = ?2", cells![id, profile])?;
    Ok(key.ok_or_else(|| Error::SessionNotFound(id.clone()))?)
}

/// Removes a session and those of its sub-agents. `own_rows` removes what only this backend stores about the session
/// with a given key.
pub(in crate::storage) fn delete(
    db: &mut dyn Db,
    profile: &str,
    id: &SessionId,
    mut own_rows: impl FnMut(&mut dyn Db, i64) -> Outcome<()>,
) -> Outcome<()> {
    let root = key_of(db, profile, id)?;
    super::trials::remove_cases(db, "DELETE FROM cases WHERE session = ?1 RETURNING key", cells![id])?;
    let with_sub_agents: Vec<(i64, Option<String>)> = db.all(
        "WITH RECURSIVE family AS (SELECT key, id FROM sessions WHERE key = ?1
            UNION SELECT sessions.key, sessions.id FROM sessions JOIN family ON parent = family.id)
         SELECT key, owner FROM sessions WHERE key IN (SELECT key FROM family) /*pg FOR UPDATE*/",
        cells![root],
    )?;
    for (key, owner) in with_sub_agents {
        let reviewer =
            db.first::<Option<String>>("SELECT owner FROM reviews WHERE session = ?1", cells![key])?;
        for owner in [owner, reviewer.flatten()].into_iter().flatten() {
            if db.is_alive(&owner)? {
                return Err(Error::SessionInUse(id.clone()).into());
            }
        }
        let shared_rows = [
            "DELETE FROM host_values WHERE session = (SELECT id FROM sessions WHERE key = ?1)",
            "DELETE FROM images WHERE session = ?1",
            "DELETE FROM prefixes WHERE session = ?1",
            "DELETE FROM reviews WHERE session = ?1",
            "DELETE FROM sessions WHERE key = ?1",
        ];
        own_rows(db, key)?;
        shared_rows.iter().try_for_each(|statement| db.run(statement, cells![key]))?;
    }
    Ok(())
}

/// Runs a backend's `query` for the passages that have every term. If there are none, it runs the query again for the
/// passages that have any term.
pub(in crate::storage) fn search(
    db: &mut dyn Db,
    query: &str,
    all_then_any: [String; 2],
    search: &Search,
) -> Outcome<Vec<SearchHit>> {
    let (asker, turn) = search.asking.as_ref().map(|(id, turn)| (id, *turn)).unzip();
    let mut hits = Vec::new();
    for terms in all_then_any {
        db.each(
            query,
            cells![terms, &*search.profile, search.thread.as_deref(), asker, turn, search.limit],
            &mut |row| {
                let (session, turn, at, line, lines): (_, _, _, u32, String) =
                    FromRow::from_row(&mut row.into_iter())?;
                let passage = lines
                    .lines()
                    .nth(line as usize)
                    .and_then(|json| search::passage(&serde_json::from_str(json).ok()?));
                let (speaker, text) =
                    passage.ok_or_else(|| Failure::Damaged("the search index is damaged".to_owned()))?;
                hits.push(SearchHit {
                    session,
                    turn,
                    path: None,
                    speaker,
                    at,
                    snippet: search::snippet(&text, &search.terms),
                });
                Ok(true)
            },
        )?;
        if !hits.is_empty() {
            break;
        }
    }
    Ok(hits)
}
