//! A home, a workspace and a model server, all of one test's own.

use std::path::PathBuf;
use std::process::Stdio;

use sedulo::testing::ScriptedModel;
use sedulo::{Message, Purpose, Reply, Runtime, RuntimeBuilder, Session, ToolResult};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::Command;

use super::process::{Process, Ran};
use super::{Server, soon};

const LEASE_SECONDS: &str = "2";

pub struct World {
    pub server: Server,
    pub root: PathBuf,
    pub home: PathBuf,
    pub workspace: PathBuf,
    /// The URL of its own database, when the tests run against PostgreSQL.
    pub database: Option<String>,
    _folder: tempfile::TempDir,
}

impl World {
    pub async fn new() -> Self {
        let world = Self::on(super::postgres::is_the_backend().then(super::postgres::new_database)).await;
        if world.database.is_some() {
            // It makes the schema and the cache.
            world.run(&["sessions", "list"]).await.exited(0);
        }
        world
    }

    pub async fn on(database: Option<String>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let (home, workspace) = (root.join("home"), root.join("work"));
        std::fs::create_dir(&workspace).unwrap();
        Self { server: Server::start().await, root, home, workspace, database, _folder: folder }
    }

    /// A runtime with no model and none of the machine's settings.
    pub fn bare(&self) -> RuntimeBuilder {
        Runtime::builder()
            .set("storage.url", self.database.as_deref().unwrap_or_default())
            .set("storage.lease_seconds", LEASE_SECONDS)
            .home(&self.home)
            .environment([("HOME", self.root.to_str().unwrap())])
            .set("runtime.threads", 1)
    }

    /// A runtime whose model is the test's server, which gets no review that the test did not expect.
    pub fn builder(&self) -> RuntimeBuilder {
        self.learning().set("learning.enabled", false)
    }

    pub fn learning(&self) -> RuntimeBuilder {
        self.bare().set("model.base_url", &self.server.url).set("model.retry_delay", "1ms")
    }

    pub async fn open(&self, builder: RuntimeBuilder) -> Session {
        builder.build().await.unwrap().open_session(&self.workspace).await.unwrap()
    }

    pub async fn session(&self) -> Session {
        self.open(self.builder()).await
    }

    /// What the model is told when it makes this call.
    pub async fn call(&self, name: &str, arguments: impl ToString) -> ToolResult {
        self.call_with(self.bare(), name, arguments).await
    }

    pub async fn call_with(
        &self,
        builder: RuntimeBuilder,
        name: &str,
        arguments: impl ToString,
    ) -> ToolResult {
        let model = ScriptedModel::new().then(Reply::call(name, arguments)).then(Reply::text("ok"));
        soon(self.open(builder.model(model.clone())).await.ask("go")).await.unwrap();
        match model.requests(Purpose::Main).pop().unwrap().messages.pop() {
            Some(Message::Tool(result)) => result,
            other => panic!("expected a result, found {other:?}"),
        }
    }

    /// Writes a file; the path starts at the workspace.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.workspace.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.workspace.join(path)).unwrap()
    }

    /// A named pipe in the workspace, by which a test sees a command start and end.
    pub fn tether(&self, name: &str) -> Tether {
        let path = self.workspace.join(name);
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        let reader = pipe::OpenOptions::new().open_receiver(&path).unwrap();
        Tether { reader, own_end: Some(pipe::OpenOptions::new().open_sender(&path).unwrap()) }
    }

    /// `program`, with this world's home and model in its environment.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("SEDULO_HOME", &self.home)
            .env("HOME", &self.root);
        command.env("SEDULO_MODEL__BASE_URL", &self.server.url).env("SEDULO_MODEL__RETRY_DELAY", "1ms");
        command
            .envs(self.database.iter().map(|url| ("SEDULO_STORAGE__URL", url)))
            .env("SEDULO_STORAGE__LEASE_SECONDS", LEASE_SECONDS);
        command.current_dir(&self.workspace).stdin(Stdio::null());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_sedulo"));
        command.args(args);
        command
    }

    pub fn spawn(&self, args: &[&str]) -> Process {
        Process::spawn(&mut self.command(args))
    }

    pub async fn run(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args)).await
    }
}

pub struct Tether {
    reader: pipe::Receiver,
    /// Keeps the pipe from reading as ended before the command has opened it.
    own_end: Option<pipe::Sender>,
}

impl Tether {
    /// Waits for the command to write a line.
    pub async fn started(&mut self) {
        soon(self.reader.read_u8()).await.unwrap();
        self.own_end = None;
    }

    /// Waits until every process that held the pipe has ended.
    pub async fn all_ended(mut self) {
        soon(self.reader.read_to_end(&mut Vec::new())).await.unwrap();
    }
}
