//! Opens the SQLite database, and brings its schema up to date.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::functions::FunctionFlags;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::base::error::Error;
use crate::storage::sql::{Failure, Outcome};

/// The database's `user_version` counts how many of these migrations it has had. Never edit a released one; add
/// another.
const MIGRATIONS: &[&str] = &[include_str!("v1.sql"), include_str!("v2.sql")];

/// The page cache can be small, because the system also caches the file, and a journal is read only when its session
/// loads.
const CACHE_KIB: i32 = 1024;
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a conversion waits for a short command of an older version to end.
const OLDER_COMMAND_TIME: Duration = Duration::from_secs(2);

pub(super) fn connect(path: &Path) -> Outcome<Connection> {
    // Open the file here only if it is missing, because closing any handle on it drops this process's SQLite locks.
    if !path.exists() {
        std::fs::File::options().create(true).append(true).mode(0o600).open(path)?;
    }
    let mut connection = Connection::open(path)?;
    configure(&mut connection)?;
    let found = version(&connection)?;
    let outdated = found < MIGRATIONS.len();
    if outdated && found > 0 {
        require_sole_use(&connection)?;
    }
    // The page size takes effect only in a new file. A typical batch would leave a third of a 4 KiB page empty.
    connection.pragma_update(None, "page_size", 16 << 10)?;
    connection.pragma_update(None, "cache_size", -CACHE_KIB)?;
    connection.pragma_update(None, "secure_delete", true)?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    // A commit does not wait for the disk. `log.rs` syncs those commits that must outlast a power cut.
    connection.pragma_update(None, "synchronous", "NORMAL")?;
    // On macOS, an ordinary sync leaves the data in the drive's own cache.
    connection.pragma_update(None, "fullfsync", true)?;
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

/// Fails if any other connection has the database open, even an idle one. Each holds a shared lock on it, which keeps out
/// the lock of the exclusive mode.
fn require_sole_use(connection: &Connection) -> Outcome<()> {
    connection.busy_timeout(OLDER_COMMAND_TIME)?;
    connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
    match connection.execute_batch("BEGIN EXCLUSIVE; COMMIT") {
        Err(cause) if cause.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
            return Err(Failure::used_by_older_version());
        }
        locked => locked?,
    }
    // The lock lasts until the next transaction ends, and that is the conversion.
    connection.pragma_update(None, "locking_mode", "NORMAL")?;
    Ok(connection.busy_timeout(BUSY_TIMEOUT)?)
}

/// Opens a database that cannot be written, as in a read-only home or on a full disk. It changes no file.
pub(super) fn connect_read_only(path: &Path) -> Outcome<Connection> {
    let path = path.canonicalize()?;
    let beside = |suffix: &str| {
        let mut name = path.clone().into_os_string();
        name.push(suffix);
        std::fs::metadata(name).is_ok_and(|file| file.len() > 0)
    };
    let escaped = String::from_iter(path.as_os_str().as_bytes().iter().map(|byte| match byte {
        b'/' => "/".to_owned(),
        _ => format!("%{byte:02X}"),
    }));
    let open = |options: &str, locking: &str| -> Outcome<(Connection, usize)> {
        let flags =
            OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(format!("file://{escaped}?{options}"), flags)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection.pragma_update(None, "locking_mode", locking)?;
        configure(&mut connection)?;
        version(&connection).map(|found| (connection, found))
    };
    // A process that has the database open shares its index of the log. Without one, that index is made in memory,
    // which SQLite does only in exclusive mode. That mode's lock needs a handle that can write, so locking is off.
    let (connection, found) = match beside("-shm").then(|| open("readonly_shm=1", "NORMAL")) {
        Some(Ok(opened)) => opened,
        _ if beside("-wal") => open("vfs=unix-none", "EXCLUSIVE")?,
        _ => open("immutable=1", "NORMAL")?,
    };
    if found < MIGRATIONS.len() {
        return Err(Error::Storage(format!(
            "{} has an older format, and cannot be converted where it is; copy the home to a disk that you can write to",
            path.display()
        ))
        .into());
    }
    Ok(connection)
}

fn configure(connection: &mut Connection) -> Outcome<()> {
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_transaction_behavior(TransactionBehavior::Immediate);
    connection.set_prepared_statement_cache_capacity(96);
    // The shared queries use these two functions of PostgreSQL's, which ignore a null argument.
    for (name, pick) in [("greatest", i64::max as fn(i64, i64) -> i64), ("least", i64::min)] {
        connection.create_scalar_function(name, 2, FunctionFlags::SQLITE_DETERMINISTIC, move |values| {
            Ok([values.get::<Option<i64>>(0)?, values.get(1)?].into_iter().flatten().reduce(pick))
        })?;
    }
    Ok(())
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
