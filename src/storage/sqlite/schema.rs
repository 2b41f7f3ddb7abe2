//! Opens the SQLite database, and brings its schema up to date.

use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use rusqlite::functions::FunctionFlags;
use rusqlite::{Connection, TransactionBehavior};

use crate::storage::sql::{Failure, Outcome};

/// The database's `user_version` counts how many of these migrations it has had. Never edit a released one; add
/// another.
const MIGRATIONS: &[&str] = &[include_str!("v1.sql"), include_str!("v2.sql")];

/// The page cache can be small, because the system also caches the file, and a journal is read only when its session
/// loads.
const CACHE_KIB: i32 = 1024;
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn connect(path: &Path) -> Outcome<Connection> {
    // Open the file here only if it is missing, because closing any handle on it drops this process's SQLite locks.
    if !path.exists() {
        std::fs::File::options().create(true).append(true).mode(0o600).open(path)?;
    }
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_transaction_behavior(TransactionBehavior::Immediate);
    connection.set_prepared_statement_cache_capacity(96);
    // The shared queries use these two functions of PostgreSQL's, which ignore a null argument.
    for (name, pick) in [("greatest", i64::max as fn(i64, i64) -> i64), ("least", i64::min)] {
        connection.create_scalar_function(name, 2, FunctionFlags::SQLITE_DETERMINISTIC, move |values| {
            Ok([values.get::<Option<i64>>(0)?, values.get(1)?].into_iter().flatten().reduce(pick))
        })?;
    }
    let outdated = version(&connection)? < MIGRATIONS.len();
    // The page size takes effect only in a new file. A typical batch would leave a third of a 4 KiB page empty.
    connection.pragma_update(None, "page_size", 16 << 10)?;
    connection.pragma_update(None, "cache_size", -CACHE_KIB)?;
    connection.pragma_update(None, "secure_delete", true)?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    // A commit does not wait for the disk. `log.rs` syncs those commits that must outlast a power cut.
    connection.pragma_update(None, "synchronous", "NORMAL")?;
    if outdated {
        let transaction = connection.transaction()?;
        for migration in &MIGRATIONS[version(&transaction)?..] {
            transaction.execute_batch(migration)?;
        }
        transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
        transaction.commit()?;
    }
    Ok(connection)
}

fn version(connection: &Connection) -> Outcome<usize> {
    let found = connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize;
    let has_tables = || connection.query_row("SELECT count(*) > 0 FROM sqlite_schema", [], |row| row.get(0));
    if found > MIGRATIONS.len() {
        Err(Failure::Newer { found, known: MIGRATIONS.len() })
    } else if found == 0 && has_tables()? {
        Err(Failure::Damaged("it is another program's database".to_owned()))
    } else {
        Ok(found)
    }
}
