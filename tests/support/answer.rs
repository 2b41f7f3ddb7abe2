//! Builds the responses of the test's model server, in the chat completions format.

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: String,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn raw(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: String::new(), body: body.into() }
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::raw(status, json!({"error": {"message": message}}).to_string())
    }

    /// A response that was recorded from llama.cpp.
    pub fn recorded(status: u16, name: &str) -> Self {
        Self::raw(
            status,
            std::fs::read(format!("{}/tests/fixtures/llama-cpp/{name}.sse", env!("CARGO_MANIFEST_DIR")))
                .unwrap(),
        )
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    /// Makes a stream with one event for each delta. The stream has no ending until `finish` adds one.
    pub fn unfinished(deltas: impl IntoIterator<Item = Value>) -> Self {
        let events =
            deltas.into_iter().map(|delta| format!("data: {}\n\n", json!({"choices": [{"delta": delta}]})));
        Self::raw(200, events.collect::<String>())
    }

    pub fn finish(mut self, reason: &str) -> Self {
        let last = json!({"choices": [{"delta": {}, "finish_reason": reason}]});
        self.body.extend(format!("data: {last}\n\ndata: [DONE]\n\n").bytes());
        self
    }

    pub fn text(text: &str) -> Self {
        Self::unfinished(text.split_inclusive(' ').map(|word| json!({"content": word}))).finish("stop")
    }

    pub fn call(name: &str, arguments: impl ToString) -> Self {
        let call = json!({"index": 0, "id": "call_1", "function": {"name": name, "arguments": arguments.to_string()}});
        Self::unfinished([json!({"tool_calls": [call]})]).finish("tool_calls")
    }

    pub fn shell(command: &str) -> Self {
        Self::call("terminal", json!({"command": command}))
    }

    pub fn verdict(verdict: &str, reason: &str) -> Self {
        Self::text(&json!({"verdict": verdict, "reason": reason}).to_string())
    }
}
