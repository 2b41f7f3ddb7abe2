//! The parts of OpenAI's chat completions format that this server reads and writes.

use schemars::JsonSchema;
use sedulo::{Turn, TurnEnding};
use serde::{Deserialize, Serialize};

use crate::server::problem::{Answer, Problem};
use crate::server::tokens::digest;

/// A chat completion request. The profile's own settings and tools apply, so `temperature`, `top_p`, `max_tokens` and
/// `tools` are accepted but not used. Any other field that would shape the answer is refused, unless it has its default
/// value.
#[derive(Deserialize, JsonSchema)]
pub struct CompletionRequest {
    /// The name of the profile that answers.
    pub model: String,
    /// The whole conversation, which ends with the user's message.
    messages: Vec<Said>,
    pub stream: Option<bool>,
    pub stream_options: Option<StreamOptions>,
    /// The number of choices, which must be 1.
    n: Option<u32>,
    /// Who is speaking. The conversations of different users never share a session.
    user: Option<String>,
    /// The newer name of `user`.
    safety_identifier: Option<String>,
    #[serde(flatten)]
    pub other_fields: serde_json::Map<String, serde_json::Value>,
}

#[derive(Deserialize, JsonSchema)]
pub struct StreamOptions {
    pub include_usage: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct Said {
    role: Role,
    content: Option<Content>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Role {
    System,
    Developer,
    User,
    Assistant,
    Tool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected text, or a list of text parts; images, audio and files are not supported"
)]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize, JsonSchema)]
struct Part {
    text: String,
}

/// A client's conversation, in the form that is hashed to recognise it in the next request.
#[derive(Default, Serialize)]
pub struct Conversation {
    pub profile: String,
    /// The values of `user` and `safety_identifier`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    user: Vec<String>,
    pub system: String,
    pub exchanges: Vec<(String, String)>,
}

impl Conversation {
    pub fn key(&self) -> String {
        digest(serde_json::to_vec(self).unwrap_or_default())
    }
}

impl CompletionRequest {
    /// Splits the request into the earlier conversation and the new message. Neighbouring messages of one role are
    /// joined.
    pub fn conversation(&self) -> Answer<(Conversation, String)> {
        if self.n.is_some_and(|choices| choices != 1) {
            return Err(Problem::invalid("only one choice is served; leave out `n`"));
        }
        let user = self.user.iter().chain(&self.safety_identifier).cloned().collect();
        let mut before = Conversation { profile: self.model.clone(), user, ..Conversation::default() };
        let mut asked = None::<String>;
        for Said { role, content } in &self.messages {
            let text = match content {
                Some(Content::Text(text)) => text.clone(),
                Some(Content::Parts(parts)) => {
                    Vec::from_iter(parts.iter().map(|part| part.text.as_str())).join("\n")
                }
                None => String::new(),
            };
            if *role == Role::Assistant && (asked.is_some() || before.exchanges.is_empty()) {
                before.exchanges.push((asked.take().unwrap_or_default().trim().to_owned(), String::new()));
            }
            match (role, before.exchanges.last_mut()) {
                (Role::System | Role::Developer, _) => append(&mut before.system, text.trim()),
                (Role::User, _) => append(asked.get_or_insert_default(), &text),
                (Role::Assistant, Some((_, answer))) => append(answer, text.trim()),
                _ => {
                    return Err(Problem::invalid(
                        "the agent runs its own tools and none of the client's; leave out the `tool` messages",
                    ));
                }
            }
        }
        let asked = asked.filter(|text| !text.trim().is_empty());
        Ok((
            before,
            asked.ok_or_else(|| Problem::invalid("`messages` must end with some text from the user"))?,
        ))
    }
}

fn append(text: &mut String, more: &str) {
    text.extend([if text.is_empty() || more.is_empty() { "" } else { "\n\n" }, more]);
}

/// A whole answer, or one piece of a streamed answer. A piece has `delta` in place of `message`.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Completion {
    id: String,
    object: &'static str,
    created: i64,
    model: String,
    choices: Vec<Choice>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<CompletionUsage>,
}

#[derive(Clone, Default, Serialize, JsonSchema)]
struct Choice {
    index: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<Words>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delta: Option<Words>,
    finish_reason: Option<&'static str>,
}

#[derive(Clone, Default, Serialize, JsonSchema)]
struct Words {
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<String>,
}

#[derive(Clone, Serialize, JsonSchema)]
struct CompletionUsage {
    prompt_tokens: u64,
    completion_tokens: u64,
    total_tokens: u64,
    /// The cost in US dollars, if the price is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    cost_usd: Option<f64>,
}

impl Completion {
    /// Makes a completion with only the fields that all pieces of one answer share.
    pub fn head(id: String, model: String) -> Self {
        let created = jiff::Timestamp::now().as_second();
        Self { id, object: "chat.completion.chunk", created, model, choices: Vec::new(), usage: None }
    }

    fn with(&self, choice: Choice) -> Self {
        Self { choices: vec![choice], ..self.clone() }
    }

    pub fn opening(&self) -> Self {
        self.with(Choice {
            delta: Some(Words { role: Some("assistant"), content: Some(String::new()) }),
            ..Choice::default()
        })
    }

    pub fn piece(&self, text: String) -> Self {
        self.with(Choice { delta: Some(Words { role: None, content: Some(text) }), ..Choice::default() })
    }

    pub fn ending(&self, turn: &Turn) -> Self {
        self.with(Choice {
            delta: Some(Words::default()),
            finish_reason: finish_reason(turn),
            ..Choice::default()
        })
    }

    pub fn cost(&self, Turn { usage, .. }: &Turn) -> Self {
        let usage = CompletionUsage {
            prompt_tokens: usage.input_tokens,
            completion_tokens: usage.output_tokens,
            total_tokens: usage.total(),
            cost_usd: usage.cost_usd(),
        };
        Self { usage: Some(usage), ..self.clone() }
    }

    pub fn whole(&self, turn: &Turn) -> Self {
        let message = Some(Words { role: Some("assistant"), content: Some(turn.text.clone()) });
        let choice = Choice { message, finish_reason: finish_reason(turn), ..Choice::default() };
        Self { object: "chat.completion", ..self.cost(turn).with(choice) }
    }
}

fn finish_reason(turn: &Turn) -> Option<&'static str> {
    Some(if turn.ending == TurnEnding::Answered { "stop" } else { "length" })
}
