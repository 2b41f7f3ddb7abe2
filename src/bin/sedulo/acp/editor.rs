//! Sends answers, errors and updates to the editor. A failure to send means that the editor has gone, which
//! `agent` notices by itself.

use agent_client_protocol::v1::schema::{SessionId, SessionNotification, SessionUpdate};
use agent_client_protocol::{Client, Error, ErrorCode, v1};
use serde::Serialize;

use crate::common::output::fenced;

pub type Connection = v1::ConnectionTo<Client>;
pub type Responder = v1::Responder<serde_json::Value>;

/// The editor's side of one session.
#[derive(Clone)]
pub struct Editor {
    pub connection: Connection,
    pub session: SessionId,
}

impl Editor {
    pub fn send(&self, update: SessionUpdate) {
        let _ = self.connection.send_notification(SessionNotification::new(self.session.clone(), update));
    }
}

pub fn answer(responder: Responder, result: Result<impl Serialize, Error>) {
    let _ = responder.respond_with_result(result.and_then(|value| Ok(serde_json::to_value(value)?)));
}

pub fn refuse(responder: Responder, error: Error) {
    let _ = responder.respond_with_error(error);
}

/// Puts the cause and the remedy in the error's message, since that is the part which editors show.
pub fn protocol_error(error: sedulo::Error) -> Error {
    use sedulo::Error::{Conflict, GoalExists, InvalidInput, NoGoal, NotFound, SessionNotFound};
    let code = match error {
        InvalidInput(_) | Conflict(_) | NoGoal | GoalExists(_) => ErrorCode::INVALID_PARAMS,
        SessionNotFound(_) | NotFound(_) => ErrorCode::RESOURCE_NOT_FOUND,
        _ => ErrorCode::INTERNAL_ERROR,
    };
    Error::new(code, error.to_string())
}

/// Works like [`fenced`], but leaves out the middle of a text that is longer than `max_bytes`.
pub fn excerpt(language: &str, text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return fenced(language, text);
    }
    let (head, tail) =
        (text.floor_char_boundary(max_bytes / 2), text.ceil_char_boundary(text.len() - max_bytes / 2));
    fenced(
        language,
        &format!("{}\n… {} bytes are not shown …\n{}", &text[..head], tail - head, &text[tail..]),
    )
}
