//! A model that follows a script, with which a host program can test its own code.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Model, Request};
use crate::base::id::SessionId;
use crate::base::model_error::{ModelError, ModelErrorKind};
use crate::transcript::{Message, Purpose, Reply, ToolSpec};

/// A [`Model`] that gives prepared replies in order, and records what it was asked. Clones share one script.
///
/// ```
/// use sedulo::{Reply, testing::ScriptedModel};
///
/// let model = ScriptedModel::new()
///     .then(Reply::call("write_file", r#"{"path": "hello.txt", "content": "hi"}"#))
///     .then(Reply::text("Written."))
///     .then_judge(Reply::text(r#"{"verdict": "done", "reason": "The file was written."}"#));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ScriptedModel(Arc<Mutex<Script>>);

#[derive(Debug, Default)]
struct Script {
    steps: HashMap<Purpose, VecDeque<Result<Reply, ModelError>>>,
    requests: Vec<RecordedRequest>,
}

/// A request that a [`ScriptedModel`] received.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RecordedRequest {
    /// Why the request was made.
    pub purpose: Purpose,
    /// The session that the request was made for.
    pub session: SessionId,
    /// The system prompt.
    pub system: String,
    /// The tools that the model was offered.
    pub tools: Vec<ToolSpec>,
    /// The conversation, oldest first.
    pub messages: Vec<Message>,
}

impl ScriptedModel {
    /// An empty script. A request that finds no step left fails with a permanent error.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the agent's next reply.
    pub fn then(self, reply: Reply) -> Self {
        self.then_for(Purpose::Main, Ok(reply))
    }

    /// Adds the judge's next reply.
    pub fn then_judge(self, reply: Reply) -> Self {
        self.then_for(Purpose::Judge, Ok(reply))
    }

    /// Adds a review's next reply.
    pub fn then_review(self, reply: Reply) -> Self {
        self.then_for(Purpose::Review, Ok(reply))
    }

    /// Adds the next reply or failure for any purpose.
    pub fn then_for(self, purpose: Purpose, step: Result<Reply, ModelError>) -> Self {
        self.0.lock().steps.entry(purpose).or_default().push_back(step);
        self
    }

    /// The requests made so far for one purpose, oldest first.
    pub fn requests(&self, purpose: Purpose) -> Vec<RecordedRequest> {
        self.0.lock().requests.iter().filter(|request| request.purpose == purpose).cloned().collect()
    }
}

impl Model for ScriptedModel {
    fn name(&self) -> &str {
        "scripted"
    }

    fn sees_images(&self) -> bool {
        true
    }

    async fn reply(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        let purpose = request.purpose();
        let mut script = self.0.lock();
        script.requests.push(RecordedRequest {
            purpose,
            session: request.session().clone(),
            system: request.system().to_owned(),
            tools: request.tools().to_vec(),
            messages: request.messages().cloned().collect(),
        });
        let reply = script.steps.get_mut(&purpose).and_then(VecDeque::pop_front).unwrap_or_else(|| {
            let message = format!("the script has no `{}` reply left; add one", purpose.as_str());
            Err(ModelError::new(ModelErrorKind::Rejected, message))
        })?;
        reply.text.split_inclusive(' ').for_each(|word| request.stream_text(word));
        Ok(reply)
    }
}
