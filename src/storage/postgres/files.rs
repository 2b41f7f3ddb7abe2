//! Stores the files of memory, skills and snapshots as rows. Each profile is one scope, and the shared skills are
//! another. Each scope has a version.

use std::collections::HashMap;

use sha2::{Digest, Sha256};

use crate::base::error::Error;
use crate::learning::changes::{Change, ChangeActor, ChangeId, Content, Layout, scope_of};
use crate::storage::cluster::{ERASURES, Listed};
use crate::storage::sql::{self, Db, Outcome, cells};

/// Lists the paths in a scope that have changed after `version`, and returns the scope's current version.
pub(super) fn since(db: &mut dyn Db, scope: &str, version: i64) -> Outcome<(Vec<Listed>, i64)> {
    let rows = db.all::<(String, Option<u32>, Option<Vec<u8>>, i64)>(
        "SELECT path, mode, hash, version FROM files WHERE scope = ?1 AND version > ?2 ORDER BY path",
        cells![scope, version],
    )?;
    let latest = rows.iter().map(|row| row.3).max().unwrap_or(version);
    Ok((rows.into_iter().map(|(path, mode, hash, _)| (path, mode.zip(hash))).collect(), latest))
}

/// Fetches a content by its hash. If the file has been replaced since it was listed, the content is found in the
/// ledger.
pub(super) fn content(db: &mut dyn Db, hash: Vec<u8>) -> Outcome<Vec<u8>> {
    let query =
        "SELECT bytes FROM files WHERE hash = ?1 UNION ALL SELECT bytes FROM blobs WHERE hash = ?1 LIMIT 1";
    let gone = || Error::Busy("a file was removed while it was being fetched; try again".to_owned());
    Ok(db.first(query, cells![hash])?.ok_or_else(gone)?)
}

/// Stores a change and its files. Returns `None` if a scope is no longer at the version in `seen`, or a file is no
/// longer as the change found it.
pub(super) fn commit(db: &mut dyn Db, change: &Change, seen: &[(String, i64)]) -> Outcome<Option<ChangeId>> {
    for (scope, version) in seen {
        // Lock the shared skills only if this change edits them, so that other profiles' changes need not wait.
        if *scope != own_scope(change)
            && !change.edits.iter().any(|edit| scope_of(&edit.path).as_ref() == Some(scope))
        {
            continue;
        }
        let lock = "INSERT INTO scopes AS old VALUES (?1, 0) ON CONFLICT (scope) DO UPDATE SET version = old.version RETURNING version";
        if db.one::<i64>(lock, cells![scope])? != *version {
            return Ok(None);
        }
    }
    for edit in change.edits.iter().filter(|edit| scope_of(&edit.path).is_some() && !edit.is_of_folder()) {
        // The hashes cannot be compared, because another node's file may hold this node's path in full.
        let stored =
            db.first::<Option<Vec<u8>>>("SELECT bytes FROM files WHERE path = ?1", cells![&edit.path])?;
        let stored = stored.flatten().map(|bytes| db.portable().decode(&bytes));
        if stored.as_deref() != edit.before.as_ref().map(|found| &*found.bytes) {
            return Ok(None);
        }
    }
    check_ownership(db, change)?;
    let id = sql::prepare(db, change)?;
    sql::confirm(db, id)?;
    put(db, change.edits.iter().map(|edit| (edit.path.as_str(), edit.after.as_ref()))).map(|()| Some(id))
}

/// Removes a profile's files and its scope, and counts the erasure.
pub(super) fn erase(db: &mut dyn Db, profile: &str) -> Outcome<()> {
    let layout = Layout::of(profile);
    db.run("DELETE FROM scopes WHERE scope = ?1", cells![layout.root()])?;
    db.run("DELETE FROM files WHERE scope = ?1", cells![layout.root()])?;
    db.run(
        "INSERT INTO scopes AS old VALUES (?1, 1) ON CONFLICT (scope) DO UPDATE SET version = old.version + 1",
        cells![ERASURES],
    )
}

fn own_scope(change: &Change) -> String {
    Layout::of(&change.profile).root().to_owned()
}

/// Fails if another node has taken over the session, review or curator's run that makes this change.
fn check_ownership(db: &mut dyn Db, Change { source, profile, .. }: &Change) -> Outcome<()> {
    let (query, whose) = match (source.actor, &source.batch) {
        (ChangeActor::Agent, _) => {
            ("SELECT owner FROM sessions WHERE id = ?1 FOR SHARE", cells![source.session.as_ref()])
        }
        (ChangeActor::Review, Some(_)) => (
            "SELECT owner FROM reviews WHERE session = (SELECT key FROM sessions WHERE id = ?1) FOR SHARE",
            cells![source.session.as_ref()],
        ),
        (ChangeActor::Curator, Some(_)) => {
            ("SELECT owner FROM timetables WHERE profile = ?1 FOR SHARE", cells![&**profile])
        }
        _ => return Ok(()),
    };
    match db.first::<Option<String>>(query, whose)?.flatten() {
        Some(owner) if owner == db.name() => Ok(()),
        _ => {
            Err(Error::Busy("another node has taken this work over, so nothing was saved here".to_owned())
                .into())
        }
    }
}

/// Writes or removes files, and raises the version of their scopes. A path that is in no scope, such as the settings
/// file, belongs to one machine and is skipped.
pub(super) fn put<'a>(
    db: &mut dyn Db,
    files: impl IntoIterator<Item = (&'a str, Option<&'a Content>)>,
) -> Outcome<()> {
    let mut versions = HashMap::new();
    for (path, content) in files {
        let Some(scope) = scope_of(path) else { continue };
        if !versions.contains_key(&scope) {
            let raise = "INSERT INTO scopes AS old VALUES (?1, 1) ON CONFLICT (scope) DO UPDATE SET version = old.version + 1 RETURNING version";
            versions.insert(scope.clone(), db.one::<i64>(raise, cells![&scope])?);
        }
        let bytes = content.map(|content| db.portable().encode(&content.bytes));
        let (mode, hash) =
            (content.map(|content| content.mode), bytes.as_ref().map(|bytes| Sha256::digest(bytes).to_vec()));
        db.run(
            "INSERT INTO files VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (path) DO UPDATE SET version = ?3, mode = ?4, hash = ?5, bytes = ?6",
            cells![path, &scope, versions.get(&scope).copied(), mode, hash, bytes],
        )?;
    }
    Ok(())
}
