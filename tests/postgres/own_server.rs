//! Starts a PostgreSQL server for one test, which may then configure, stop and restart it.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::World;

pub struct OwnServer {
    pub port: u16,
    folder: tempfile::TempDir,
}

impl OwnServer {
    /// Copies the unused data folder that `.ci/postgres` has made. The server is not started yet.
    pub fn new() -> Self {
        let shared =
            PathBuf::from(std::env::var("TEST_POSTGRES_FOLDER").expect("run this through .ci/postgres"));
        let (folder, owner) = (tempfile::tempdir_in(&shared).unwrap(), shared.metadata().unwrap());
        std::os::unix::fs::chown(&folder, Some(owner.uid()), Some(owner.gid())).unwrap();
        // The system gives out no port in this range by itself, so nothing takes it while the server restarts.
        let mut ports = std::iter::repeat_with(|| fastrand::u16(20_000..30_000));
        let port = ports.find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap();
        let server = Self { port, folder };
        server.shell("cp -a ../unused data");
        server.configure(&format!("port = {port}"));
        server
    }

    /// Starts a server, and gives a world whose storage is in it.
    pub async fn with_world() -> (Self, World) {
        let server = Self::new();
        server.control("start").await;
        let world = World::on(Some(server.url())).await;
        (server, world)
    }

    pub fn url(&self) -> String {
        format!("postgres://sedulo@127.0.0.1:{}/postgres", self.port)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Adds settings, which take effect at the next start.
    pub fn configure(&self, settings: &str) {
        let path = self.folder().join("data/postgresql.conf");
        std::fs::write(&path, std::fs::read_to_string(&path).unwrap() + settings + "\n").unwrap();
    }

    /// Runs a script in the server's folder, as the server's user.
    pub fn shell(&self, script: &str) {
        let output = self.command(script).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// Runs `pg_ctl` on the server.
    pub async fn control(&self, action: &str) {
        let script = format!("pg_ctl --silent --wait -D \"$PWD/data\" -l log {action} || ! cat log");
        assert!(tokio::process::Command::from(self.command(&script)).status().await.unwrap().success());
    }

    fn command(&self, script: &str) -> Command {
        let (mut command, owner) = (Command::new("sh"), self.folder().metadata().unwrap());
        command.args(["-ec", script]).current_dir(self.folder()).uid(owner.uid()).gid(owner.gid());
        command
    }
}

impl Drop for OwnServer {
    fn drop(&mut self) {
        let _ = self.command("pg_ctl --silent --wait -D data stop -m immediate").output();
    }
}
