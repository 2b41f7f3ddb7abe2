//! Runs the `sedulo` binary as a user would, and collects its output.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};

use super::{postgres, soon};

pub struct Process {
    child: Child,
    stdout: BufReader<ChildStdout>,
    read: String,
    /// The URL of the process's database, when `TEST_ON_POSTGRES` is set.
    database: Option<String>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let mut child =
            command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let database = command
            .as_std()
            .get_envs()
            .find(|(name, _)| postgres::is_the_backend() && *name == "SEDULO_STORAGE__URL")
            .and_then(|(_, url)| Some(url?.to_str()?.to_owned()));
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child, read: String::new(), database }
    }

    /// Reads JSON events up to the first of this type.
    pub async fn until(&mut self, kind: &str) -> Value {
        loop {
            let start = self.read.len();
            assert!(
                soon(self.stdout.read_line(&mut self.read)).await.unwrap() > 0,
                "no {kind} in:\n{}",
                self.read
            );
            let event: Value = serde_json::from_str(&self.read[start..]).unwrap();
            if event["type"] == kind {
                return event;
            }
        }
    }

    /// Reads up to the first line that has these words, and returns the rest of that line.
    pub async fn after_words(&mut self, words: &str) -> String {
        loop {
            let start = self.read.len();
            assert!(
                soon(self.stdout.read_line(&mut self.read)).await.unwrap() > 0,
                "no {words} in:\n{}",
                self.read
            );
            if let Some((_, rest)) = self.read[start..].split_once(words) {
                return rest.trim_end().to_owned();
            }
        }
    }

    pub async fn session(&mut self) -> String {
        self.until("session_started").await["session"].as_str().unwrap().to_owned()
    }

    pub fn id(&self) -> u32 {
        self.child.id().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.child.id().unwrap() as i32).unwrap(), signal).unwrap();
    }

    pub async fn kill(self) -> Ran {
        self.signal(Signal::KILL);
        self.finish().await
    }

    pub async fn finish(mut self) -> Ran {
        let (rest, output) = soon(async {
            tokio::join!(self.stdout.read_to_string(&mut self.read), self.child.wait_with_output())
        })
        .await;
        let (_, output) = (rest.unwrap(), output.unwrap());
        let ran = Ran {
            code: output.status.code(),
            out: self.read,
            err: String::from_utf8(output.stderr).unwrap(),
        };
        assert!(!ran.err.contains("panicked"), "{ran:?}");
        // With SQLite, a killed process's sessions are free at once. With PostgreSQL, they are free when its lease
        // ends.
        if let Some(database) = self.database.filter(|_| ran.code.is_none()) {
            postgres::outlast_leases(database).await;
        }
        ran
    }
}

/// The exit code and the output of a process that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub async fn of(command: &mut Command) -> Self {
        Process::spawn(command).finish().await
    }

    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.out, self.err);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|cause| panic!("{cause}: {self:?}"))
    }

    pub fn events(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Gives the event of this type, and fails unless there is exactly one.
    #[track_caller]
    pub fn only(&self, kind: &str) -> Value {
        let found: Vec<_> = self.events().into_iter().filter(|event| event["type"] == kind).collect();
        assert_eq!(found.len(), 1, "{kind} in {}", self.out);
        found[0].clone()
    }

    pub fn session(&self) -> String {
        self.only("session_started")["session"].as_str().unwrap().to_owned()
    }
}
