//! Gives each test a home, a workspace and a model server of its own.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use sedulo::testing::{ManualClock, ScriptedModel};
use sedulo::{Message, Purpose, Reply, Runtime, RuntimeBuilder, Session, ToolResult};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::Command;

use super::postgres::Database;
use super::process::{Process, Ran};
use super::{Server, soon};

/// A short lease, so that a test on PostgreSQL does not wait long for a killed process's sessions.
const LEASE_SECONDS: &str = "2";

/// A failed check or a correction would start a review, for whose answer a command would then wait.
const NO_REVIEWS: (&str, &str) = ("SEDULO_LEARNING__REVIEW", "false");

/// One test's temporary folders and its model server. The folders are removed when it is dropped.
pub struct World {
    pub server: Server,
    pub root: PathBuf,
    pub home: PathBuf,
    pub workspace: PathBuf,
    /// The URL of this test's own database, when the test runs on PostgreSQL.
    pub database: Option<String>,
    /// Further variables for every command.
    pub variables: Vec<(&'static str, &'static str)>,
    _own_database: Option<Database>,
    _folder: tempfile::TempDir,
}

impl World {
    pub async fn new() -> Self {
        let database = super::postgres::is_the_backend().then(Database::with_schema);
        let world = Self::on(database.as_ref().map(Database::url)).await;
        Self { _own_database: database, ..world }
    }

    /// Uses the PostgreSQL database at this URL, or SQLite if there is none, whatever `TEST_ON_POSTGRES` says.
    pub async fn on(database: Option<String>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let (home, workspace) = (root.join("home"), root.join("work"));
        std::fs::create_dir(&workspace).unwrap();
        Self {
            server: Server::start().await,
            root,
            home,
            workspace,
            database,
            variables: vec![NO_REVIEWS],
            _own_database: None,
            _folder: folder,
        }
    }

    /// Lets the sessions of this test's commands start reviews by themselves.
    pub fn with_reviews(mut self) -> Self {
        self.variables.retain(|variable| *variable != NO_REVIEWS);
        self
    }

    /// Gives a builder with no model and none of the machine's settings.
    pub fn bare(&self) -> RuntimeBuilder {
        Runtime::builder()
            .set("storage.url", self.database.as_deref().unwrap_or_default())
            .set("storage.lease_seconds", LEASE_SECONDS)
            .home(&self.home)
            .environment([("HOME", self.root.to_str().unwrap())])
            .set("runtime.threads", 1)
    }

    /// Gives a builder whose model is the test's server. Learning is off, so no unexpected review reaches the server.
    pub fn builder(&self) -> RuntimeBuilder {
        self.learning().set("learning.enabled", false)
    }

    /// Gives a builder whose model is the test's server, with learning on.
    pub fn learning(&self) -> RuntimeBuilder {
        self.bare().set("model.base_url", &self.server.url).set("model.retry_delay", "1ms")
    }

    pub async fn open(&self, builder: RuntimeBuilder) -> Session {
        builder.build().await.unwrap().open_session(&self.workspace).await.unwrap()
    }

    pub async fn session(&self) -> Session {
        self.open(self.builder()).await
    }

    /// Moves the clock, and waits until the runtime has acted on every timer that fell due. Use it before asserting
    /// that something has not happened.
    ///
    /// It opens an idle session first, and waits for that session to unload. All sessions share one thread, so by then
    /// the other timers have fired too. `time` must be at least `runtime.idle_unload`, which is five minutes.
    pub async fn let_time_pass(&self, runtime: &Runtime, clock: &ManualClock, time: Duration) {
        let idle = runtime.open_session(&self.workspace).await.unwrap();
        let mut events = idle.events();
        // The reply shows that the session has set its timer.
        idle.goal().await.unwrap();
        drop(idle);
        clock.advance(time);
        while soon(events.next()).await.is_some() {}
    }

    /// Has a model make this tool call, and gives the result that the model is sent.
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

    /// Writes a file at a path relative to the workspace.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.workspace.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.workspace.join(path)).unwrap()
    }

    /// Makes a named pipe in the workspace. A command that holds the pipe open lets the test see it start and end.
    pub fn tether(&self, name: &str) -> Tether {
        let path = self.workspace.join(name);
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        let reader = pipe::OpenOptions::new().open_receiver(&path).unwrap();
        Tether { reader, own_end: Some(pipe::OpenOptions::new().open_sender(&path).unwrap()) }
    }

    /// Makes a command for `program`, with this test's home and model in its environment.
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
        command.envs(self.variables.clone()).current_dir(&self.workspace).stdin(Stdio::null());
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

/// The reading end of a named pipe, through which a test sees a command start and end.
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
