//! Plays the editor, by writing and reading the protocol's lines.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::support::{World, soon};

pub struct Editor {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    last_id: u64,
    pub session: Value,
    /// The updates that have arrived.
    pub updates: Vec<Value>,
}

impl Editor {
    pub async fn start(command: &mut Command) -> Self {
        command.env("SEDULO_LEARNING__ENABLED", "false").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut editor = Self { child, lines, last_id: 0, session: Value::Null, updates: Vec::new() };
        let answer = editor.call("initialize", json!({"protocolVersion": 1})).await;
        assert_eq!(answer["result"]["protocolVersion"], 1, "{answer}");
        editor
    }

    /// Starts the agent with these variables, and opens a session.
    pub async fn open(world: &World, variables: &[(&str, &str)]) -> Self {
        let mut editor = Self::start(world.command(&["acp"]).envs(variables.iter().copied())).await;
        let answer = editor.call("session/new", json!({"cwd": world.workspace, "mcpServers": []})).await;
        editor.session = answer["result"]["sessionId"].clone();
        assert!(editor.session.is_string(), "{answer}");
        editor
    }

    pub async fn write(&mut self, line: &[u8]) {
        self.child.stdin.as_mut().unwrap().write_all(&[line, b"\n"].concat()).await.unwrap();
    }

    pub async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.write(message.to_string().as_bytes()).await;
    }

    pub async fn request(&mut self, method: &str, params: Value) {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params})).await;
    }

    pub async fn call(&mut self, method: &str, params: Value) -> Value {
        self.request(method, params).await;
        self.next().await
    }

    pub async fn begin(&mut self, text: &str) {
        let params = json!({"sessionId": self.session, "prompt": [{"type": "text", "text": text}]});
        self.request("session/prompt", params).await;
    }

    pub async fn prompt(&mut self, text: &str) -> Value {
        self.begin(text).await;
        self.next().await
    }

    pub async fn cancel(&mut self) {
        self.send(json!({"method": "session/cancel", "params": {"sessionId": self.session}})).await;
    }

    /// Returns the next answer or request, and keeps the updates before it.
    pub async fn next(&mut self) -> Value {
        self.next_if_any().await.expect("the output ended")
    }

    async fn next_if_any(&mut self) -> Option<Value> {
        loop {
            let line = soon(self.lines.next_line()).await.unwrap()?;
            let message: Value = serde_json::from_str(&line).unwrap_or_else(|_| panic!("not JSON: {line}"));
            assert_eq!(message["jsonrpc"], "2.0", "{line}");
            if message.get("id").is_some() {
                return Some(message);
            } else if message["method"] == "session/update" {
                self.updates.push(message["params"]["update"].clone());
            }
        }
    }

    /// Takes the updates, and joins the pieces of the agent's messages among them.
    pub fn take_text(&mut self) -> String {
        let pieces = self.updates.drain(..).filter(|it| it["sessionUpdate"] == "agent_message_chunk");
        pieces.map(|piece| piece["content"]["text"].as_str().unwrap().to_owned()).collect()
    }

    /// Closes standard input, and returns the exit code.
    pub async fn leave(mut self) -> Option<i32> {
        drop(self.child.stdin.take());
        while self.next_if_any().await.is_some() {}
        soon(self.child.wait()).await.unwrap().code()
    }
}
