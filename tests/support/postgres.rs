//! Helpers for the PostgreSQL server that `.ci/postgres` starts.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

/// Whether every test's storage is to be PostgreSQL.
pub fn is_the_backend() -> bool {
    std::env::var_os("TEST_ON_POSTGRES").is_some()
}

fn server() -> String {
    std::env::var("TEST_POSTGRES_URL").expect("run this through .ci/postgres")
}

fn administer(statement: &str) {
    sql(&format!("{}/postgres", server()), statement);
}

/// Makes a copy of a database, and gives its name. Copying the files is quicker than the default way.
fn copy_of(template: &str) -> String {
    let name = format!("test_{:016x}", fastrand::u64(..));
    administer(&format!("CREATE DATABASE {name} TEMPLATE {template} STRATEGY FILE_COPY"));
    name
}

/// Makes an empty database, and gives its URL.
pub fn new_database() -> String {
    format!("{}/{}", server(), copy_of("template1"))
}

/// A database that already has sedulo's schema. It is removed when this is dropped.
pub struct Database(String);

impl Database {
    pub fn with_schema() -> Self {
        static TEMPLATE: LazyLock<String> = LazyLock::new(|| {
            let (name, home) = (copy_of("template1"), tempfile::tempdir().unwrap());
            open_once(&format!("{}/{name}", server()), home.path());
            name
        });
        Self(copy_of(&TEMPLATE))
    }

    /// The URL turns TLS off, which would cost each process more than most tests do. `tests/postgres/` covers TLS.
    pub fn url(&self) -> String {
        format!("{}/{}?sslmode=disable", server(), self.0)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // The server takes a while to end the connections that are left, and the next test need not wait for that.
        let statement = format!("DROP DATABASE {} (FORCE)", self.0);
        std::thread::spawn(move || administer(&statement));
    }
}

/// Runs a command, which creates the schema in the database and the cache in the home.
pub fn open_once(database: &str, home: &Path) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sedulo"));
    command
        .args(["sessions", "list"])
        .env_clear()
        .env("SEDULO_HOME", home)
        .env("SEDULO_STORAGE__URL", database);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

pub fn sql(database: &str, script: &str) -> String {
    let mut command = Command::new("psql");
    command.args(["-XqAt", "-v", "ON_ERROR_STOP=1", database]);
    command.env("PGOPTIONS", "-c search_path=sedulo").env("PGSSLMODE", "disable");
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

/// Stores a file and its folders in the database. Like an edit by hand on SQLite, this enters no change in the ledger.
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
