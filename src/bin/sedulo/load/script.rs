//! The answers of the load test's built-in model. Each is made from the request alone, so the server keeps no state
//! about sessions.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::workload::{CHECK, STEPS_FILE};

const WORDS: &str = "I read the notes with care and the plan still holds, so the small parts come first, each is tested \
    as it is built, and the figures are reported at the end of it all.";
const FACT: &str = "Load test fact ";
/// Once memory holds this many facts, a review replaces one instead of adding one, so memory never fills up.
const KEPT_FACTS: usize = 12;
/// How many different skills the reviews create and patch.
const SKILLS: usize = 8;

#[derive(Deserialize)]
pub struct Request<'a> {
    #[serde(borrow)]
    messages: Vec<Message<'a>>,
}

#[derive(Deserialize)]
struct Message<'a> {
    role: Cow<'a, str>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
}

impl Message<'_> {
    fn text(&self) -> String {
        self.content.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }

    fn says(&self, role: &str, words: &str) -> bool {
        self.role == role && self.content.is_some_and(|raw| raw.get().contains(words))
    }
}

pub enum Answer {
    Text(String),
    Calls(Vec<(&'static str, Value)>),
}

impl Request<'_> {
    /// Returns the text of the latest user message, and the tool results that came after it.
    fn turn(&self) -> (String, Vec<&Message<'_>>) {
        let start = self.messages.iter().rposition(|message| message.role == "user").unwrap_or(0);
        let results = self.messages.iter().skip(start).filter(|message| message.role == "tool");
        (self.messages.get(start).map(Message::text).unwrap_or_default(), results.collect())
    }

    /// Answers as the agent: reads the notes `tool_calls` times, and then reports the step as finished. If the goal is to
    /// edit, it first marks that step as done and runs the check.
    pub fn work(&self, tool_calls: u32) -> Answer {
        let call = |name, arguments| Answer::Calls(vec![(name, arguments)]);
        let Some(after_notes) = self.turn().1.len().checked_sub(tool_calls as usize) else {
            return call("read_file", json!({"path": "notes.txt"}));
        };
        let step =
            1 + self.messages.iter().filter(|message| message.says("assistant", "Finished step ")).count();
        if self.messages.iter().any(|message| message.says("user", STEPS_FILE)) {
            let [old, new] = ["todo", "done"].map(|state| format!("step {step}: {state}"));
            match after_notes {
                0 => return call("read_file", json!({"path": STEPS_FILE})),
                1 => return call("patch", json!({"path": STEPS_FILE, "old_string": old, "new_string": new})),
                2 => return call("terminal", json!({"command": CHECK})),
                _ => {}
            }
        }
        Answer::Text(format!("{WORDS} Finished step {step}."))
    }

    /// Answers as the judge: the goal is done once step number `turns` is reported as finished.
    pub fn judge(&self, turns: u32) -> Answer {
        let steps = |text: &str| {
            text.split("Finished step ").filter_map(|rest| rest.split('.').next()?.parse().ok()).max()
        };
        let verdict = if steps(&self.turn().0) >= Some(turns) { "done" } else { "continue" };
        Answer::Text(json!({"verdict": verdict, "reason": "Counted the steps."}).to_string())
    }

    /// Answers as the reviewer: saves a fact and reads a skill, and then creates or patches that skill.
    pub fn review(&self, rng: &mut fastrand::Rng) -> Answer {
        let (prompt, results) = self.turn();
        match results[..] {
            [] => {
                let facts: Vec<_> = prompt.lines().filter(|line| line.starts_with(FACT)).collect();
                let content = format!("{FACT}{:08x}.", rng.u32(..));
                let memory = match rng.choice(&facts).filter(|_| facts.len() >= KEPT_FACTS) {
                    Some(old) => {
                        json!({"target": "memory", "action": "replace", "old_text": old, "content": content})
                    }
                    None => json!({"target": "memory", "action": "add", "content": content}),
                };
                let skill = json!({"name": format!("load-test-{}", rng.usize(..SKILLS))});
                Answer::Calls(vec![("memory", memory), ("skill_view", skill)])
            }
            [_, viewed] => Answer::Calls(vec![("skill_manage", improve(&viewed.text(), rng))]),
            _ => Answer::Text("Saved a fact and a skill.".to_owned()),
        }
    }
}

/// Returns the arguments of a call that patches the viewed skill, or creates it if it does not exist.
fn improve(viewed: &str, rng: &mut fastrand::Rng) -> Value {
    let name = viewed.find("load-test-").and_then(|at| viewed.get(at..at + 11)).unwrap_or("load-test-0");
    let new = format!("Revision {:08x}.", rng.u32(..));
    match viewed.lines().find(|line| line.starts_with("Revision ")) {
        Some(old) => json!({"action": "patch", "name": name, "old_string": old, "new_string": new}),
        None => {
            let content = format!("---\ndescription: Made by a load test.\n---\nRead the notes.\n{new}");
            json!({"action": "create", "name": name, "content": content})
        }
    }
}

impl Answer {
    /// Splits the answer into server-sent events as a hosted model does, with one word or one piece of the
    /// arguments in each.
    pub fn events(&self, prompt_bytes: usize, rng: &mut fastrand::Rng) -> Vec<String> {
        let (deltas, finish): (Vec<Value>, _) = match self {
            Self::Text(text) => {
                (text.split_inclusive(' ').map(|word| json!({"content": word})).collect(), "stop")
            }
            Self::Calls(calls) => {
                let deltas = calls.iter().enumerate().flat_map(|(index, (name, arguments))| {
                    let (id, arguments) = (format!("call_{:024x}", rng.u64(..)), arguments.to_string());
                    let (start, end) = arguments.split_at(arguments.floor_char_boundary(arguments.len() / 2));
                    [
                        json!({"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": ""}}),
                        json!({"index": index, "function": {"arguments": start}}),
                        json!({"index": index, "function": {"arguments": end}}),
                    ]
                });
                (deltas.map(|call| json!({"tool_calls": [call]})).collect(), "tool_calls")
            }
        };
        let event = |choices: String, rest: &str| {
            format!(
                "data: {{\"object\":\"chat.completion.chunk\",\"model\":\"mock\",\"choices\":[{choices}]{rest}}}\n\n"
            )
        };
        let usage = format!(
            r#","usage":{{"prompt_tokens":{},"completion_tokens":{}}}"#,
            prompt_bytes / 4,
            deltas.len()
        );
        let ending = [
            event(format!(r#"{{"index":0,"delta":{{}},"finish_reason":"{finish}"}}"#), ""),
            event(String::new(), &usage) + "data: [DONE]\n\n",
        ];
        deltas
            .iter()
            .map(|delta| event(format!(r#"{{"index":0,"delta":{delta}}}"#), ""))
            .chain(ending)
            .collect()
    }
}
