//! Helpers for the PostgreSQL server that `.ci/postgres` starts.

use std::io::Write;
use std::process::{Command, Stdio};

/// Whether every test's storage is to be PostgreSQL.
pub fn is_the_backend() -> bool {
    std::env::var_os("TEST_ON_POSTGRES").is_some()
}

pub fn new_database() -> String {
    let server = std::env::var("TEST_POSTGRES_URL").expect("run this through .ci/postgres");
    let name = format!("test_{:016x}", fastrand::u64(..));
    sql(&format!("{server}/postgres"), &format!("CREATE DATABASE {name}"));
    format!("{server}/{name}")
}

pub fn sql(database: &str, script: &str) -> String {
    let mut command = Command::new("psql");
    command.args(["-XqAt", "-v", "ON_ERROR_STOP=1", database]).env("PGOPTIONS", "-c search_path=sedulo");
    let mut psql =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    psql.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    let output = psql.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// Waits, on the database's clock, until every lease has either lapsed or been renewed.
pub async fn outlast_leases(database: String) {
    let wait = move || sql(&database, "SELECT pg_sleep_until(max(expires)) FROM nodes");
    tokio::task::spawn_blocking(wait).await.unwrap();
}

/// Stores a file and its folders in the database. This stands in for a person who edits the file in a home.
pub fn put_file(database: &str, path: &str, content: &[u8]) {
    let parts = Vec::from_iter(path.split('/'));
    let depth = if parts[0] == "skills" { 1 } else { 2 };
    let scope = parts[..depth].join("/");
    let mut script = format!(
        "BEGIN; INSERT INTO scopes AS old VALUES ('{scope}', 1) ON CONFLICT (scope) DO UPDATE SET version = old.version + 1;"
    );
    for end in depth + 1..=parts.len() {
        let (mode, bytes) =
            if end == parts.len() { (0o100_644, hex::encode(content)) } else { (0o040_755, String::new()) };
        let (path, bytes) = (parts[..end].join("/").replace('\'', "''"), format!("decode('{bytes}', 'hex')"));
        script += &format!(
            "INSERT INTO files AS old SELECT '{path}', scope, version, {mode}, sha256({bytes}), {bytes} FROM scopes WHERE scope = '{scope}'
             ON CONFLICT (path) DO UPDATE
             SET version = excluded.version, mode = coalesce(old.mode, {mode}), hash = excluded.hash, bytes = excluded.bytes;"
        );
    }
    sql(database, &(script + "COMMIT"));
}
