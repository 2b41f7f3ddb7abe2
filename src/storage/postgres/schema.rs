//! Brings the PostgreSQL schema up to date.

use std::sync::Arc;

use super::link::{Borrowed, within};
use super::{ANSWER_TIMEOUT, BULK_TIMEOUT, Node};
use crate::storage::sql::{Db, Failure, Outcome, cells};

/// `format.version` counts how many of these migrations the database has had. Never edit a released one; add another.
pub(super) const MIGRATIONS: &[&str] = &[include_str!("v1.sql"), include_str!("v2.sql")];

/// Applies the missing migrations. Nodes that start together take turns under an advisory lock, and all but the first
/// find nothing to do.
pub(super) async fn migrate(node: &Arc<Node>) -> Outcome<()> {
    let mut borrowed = within(ANSWER_TIMEOUT, Borrowed::from(&node.pool)).await?;
    let client = borrowed.client()?;
    let version = async || -> Outcome<usize> {
        let exists = "SELECT count(*) FROM pg_tables WHERE schemaname = 'sedulo' AND tablename = 'format'";
        let found = match client.query_one(exists, &[]).await?.try_get::<_, i64>(0)? {
            0 => 0,
            _ => client.query_one("SELECT version FROM sedulo.format", &[]).await?.try_get::<_, i64>(0)?
                as usize,
        };
        if found > MIGRATIONS.len() {
            Err(Failure::Newer { found, known: MIGRATIONS.len() })
        } else {
            Ok(found)
        }
    };
    let upgrade = async || {
        client
            .batch_execute(
                "BEGIN; SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(hashtext('sedulo'))",
            )
            .await?;
        let (found, living) =
            (version().await?, "SELECT FROM sedulo.nodes WHERE expires > clock_timestamp() LIMIT 1");
        if (1..MIGRATIONS.len()).contains(&found) && client.query_opt(living, &[]).await?.is_some() {
            return Err(Failure::used_by_older_version());
        }
        for migration in &MIGRATIONS[found..] {
            client.batch_execute(migration).await?;
        }
        Outcome::Ok(
            client
                .batch_execute(&format!("UPDATE format SET version = {}; COMMIT", MIGRATIONS.len()))
                .await?,
        )
    };
    if within(ANSWER_TIMEOUT, version()).await? < MIGRATIONS.len() {
        within(BULK_TIMEOUT, upgrade()).await?;
    }
    // The pool keeps the connection, which saves every start from opening another.
    borrowed.mark_idle();
    Ok(())
}

/// Rebuilds what a copy leaves out: the sequences that generate keys, and the length of each journal.
pub(super) fn rebuild_derived_data(db: &mut dyn Db) -> Outcome<()> {
    for table in ["sessions", "changes", "overlap_notes", "curator_runs", "proposals", "cases"] {
        db.run(
            &format!("SELECT setval(pg_get_serial_sequence('{table}', 'key'), max(key)) FROM {table}"),
            cells![],
        )?;
    }
    let measure = "UPDATE sessions SET length = coalesce((SELECT position + length(lines) - length(replace(lines, chr(10), ''))
        FROM records WHERE session = key ORDER BY position DESC LIMIT 1), 0)";
    db.run(measure, cells![])
}
