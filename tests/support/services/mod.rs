//! Stand-ins for hosted services, one for each wire format. Each refuses the requests that its service refuses.

mod chat;
mod messages;
mod responses;
mod tools;

use std::hash::{DefaultHasher, Hash, Hasher};

use sedulo::RuntimeBuilder;
use serde_json::{Value, json};

use super::{Answer, Seen, World};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Chat,
    Responses,
    Messages,
}

/// What the model does next, in any format. It always reasons first.
#[derive(Clone, Debug)]
pub enum Say {
    Text(String),
    Call(&'static str, Value),
    /// The server sends this response unchanged, whatever the format.
    Raw(Answer),
}

impl Say {
    pub fn text(text: &str) -> Self {
        Self::Text(text.to_owned())
    }

    pub fn read(path: &str) -> Self {
        Self::Call("read_file", json!({"path": path}))
    }
}

impl Api {
    pub const ALL: [Self; 3] = [Self::Chat, Self::Responses, Self::Messages];

    pub fn word(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Responses => "responses",
            Self::Messages => "messages",
        }
    }

    /// Tells a request's format from its route.
    pub fn of(seen: &Seen) -> Self {
        let route = seen.path.split('?').next().unwrap().rsplit('/').next().unwrap();
        Self::ALL.into_iter().find(|api| api.word() == route).unwrap_or(Self::Chat)
    }

    /// Gives the reason why the service would refuse the request, or `None` if it would accept it.
    pub fn objection(seen: &Seen) -> Option<String> {
        match Self::of(seen) {
            Self::Chat => chat::check(&seen.json),
            Self::Responses => responses::check(&seen.json),
            Self::Messages => messages::check(&seen.json),
        }
        .and_then(|()| tools::check(&seen.json))
        .err()
    }

    /// The service's response, which is a 400 if it objects to the request.
    pub fn respond(seen: &Seen, say: impl FnOnce() -> Say) -> Answer {
        if let Some(message) = Self::objection(seen) {
            let error =
                json!({"type": "error", "error": {"type": "invalid_request_error", "message": message}});
            return Answer::raw(400, error.to_string());
        }
        match (Self::of(seen), say()) {
            (_, Say::Raw(answer)) => answer,
            (Self::Chat, say) => chat::answer(&seen.json, say),
            (Self::Responses, say) => responses::answer(&seen.json, say),
            (Self::Messages, say) => messages::answer(&seen.json, say),
        }
    }
}

impl World {
    pub fn speaking(&self, api: Api) -> RuntimeBuilder {
        self.builder().set("model.api", api.word())
    }

    /// Makes the server act as the service of each request's format. The agent follows the script and then says
    /// "Done.", the judge agrees, and every other request gets one sentence.
    pub fn play(&self, script: impl IntoIterator<Item = Say>) {
        let mut script = Vec::from_iter(script).into_iter();
        self.server.always(move |seen| {
            Api::respond(seen, || match seen.purpose() {
                "main" => script.next().unwrap_or(Say::text("Done.")),
                "judge" => Say::text(r#"{"verdict": "done", "reason": "Yes."}"#),
                _ => Say::text("Files were read."),
            })
        });
    }

    /// Gives the reason for each of the agent's requests that the service refused.
    pub fn refusals(&self) -> Vec<String> {
        self.server.seen("main").iter().filter_map(Api::objection).collect()
    }
}

impl Answer {
    /// Makes a stream of these events.
    pub fn events(events: impl IntoIterator<Item = Value>) -> Self {
        Self::raw(200, events.into_iter().map(|event| format!("data: {event}\n\n")).collect::<String>())
    }
}

fn require(holds: bool, objection: impl ToString) -> Result<(), String> {
    if holds { Ok(()) } else { Err(objection.to_string()) }
}

fn only_fields(object: &Value, known: &str) -> Result<(), String> {
    let mut names = object.as_object().unwrap().keys();
    names.try_for_each(|name| {
        require(known.split(' ').any(|known| known == name), format!("Unknown parameter: '{name}'."))
    })
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn digest(value: &Value) -> String {
    let mut hasher = DefaultHasher::new();
    value.to_string().hash(&mut hasher);
    format!("{:x}", hasher.finish())
}

fn is_data_url(value: &Value) -> bool {
    value
        .as_str()
        .is_some_and(|url| url.starts_with("data:image/") && url.contains(";base64,") && !url.ends_with(','))
}
