//! Models: the trait that hosts implement, the HTTP providers, and the retries and limits around both.

mod advice;
mod call_support;
mod catalog;
mod conversation;
mod cooldown;
mod daily_budget;
mod discovery;
mod endpoint;
mod headers;
mod headroom;
mod hook;
mod http;
mod provider;
mod rate_limiter;
mod registry;
mod scripted;
mod transport;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use crate::base::id::SessionId;
use crate::base::model_error::ModelError;
use crate::transcript::{Effort, Message, Prefix, Purpose, Reply, ToolSpec, Usage};

pub(crate) use call_support::CallSupport;
pub(crate) use conversation::{Conversation, MAX_REPAIRS};
pub(crate) use daily_budget::DailyBudgets;
pub(crate) use endpoint::{Common, Endpoint};
pub(crate) use headers::{add_header_secrets, add_variable_secrets};
pub use hook::ModelCall;
pub(crate) use hook::ModelHook;
pub(crate) use provider::usual_key_variables;
pub(crate) use registry::{HostModels, Models};
pub use scripted::{RecordedRequest, ScriptedModel};
#[cfg(any(test, fuzzing))]
pub(crate) use wire::fuzzing::fuzz_stream;
pub(crate) use wire::text_calls;

/// The context window in tokens that is assumed when nothing gives the real size. An overflow error can correct it.
const UNKNOWN_WINDOW: u32 = 128_000;

/// A model that the host provides, in place of one reached over HTTP.
///
/// The runtime adds retries, the concurrency limit and usage estimates. `reply` runs on a thread that other
/// sessions share, so it must not block, and its future is dropped when the turn is cancelled.
pub trait Model: Send + Sync + 'static {
    /// The name shown in events and spans.
    fn name(&self) -> &str;

    /// Whether the model looks at [`Message::images`]. If not, it gets a note in the text in place of each image.
    fn sees_images(&self) -> bool {
        false
    }

    /// Answers one request.
    fn reply(&self, request: Request<'_>) -> impl Future<Output = Result<Reply, ModelError>> + Send;
}

/// A form of [`Model`] that can be used as a trait object.
pub(crate) trait ErasedModel: Send + Sync {
    fn name(&self) -> &str;
    fn sees_images(&self) -> bool;
    fn reply<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Reply, ModelError>>;
}

impl<M: Model> ErasedModel for M {
    fn name(&self) -> &str {
        Model::name(self)
    }

    fn sees_images(&self) -> bool {
        Model::sees_images(self)
    }

    fn reply<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Reply, ModelError>> {
        Box::pin(Model::reply(self, request))
    }
}

/// One request to a host's [`Model`].
#[derive(Clone, Copy)]
pub struct Request<'a> {
    prefix: &'a Prefix,
    messages: &'a [Arc<Message>],
    call: &'a Call<'a>,
}

impl<'a> Request<'a> {
    /// Why the request is made.
    pub fn purpose(&self) -> Purpose {
        self.call.purpose
    }

    /// The session that the request is made for.
    pub fn session(&self) -> &'a SessionId {
        self.call.session
    }

    /// The system prompt.
    pub fn system(&self) -> &'a str {
        &self.prefix.system
    }

    /// The tools that the model may call.
    pub fn tools(&self) -> &'a [ToolSpec] {
        &self.prefix.tools
    }

    /// The conversation, oldest first.
    pub fn messages(&self) -> impl DoubleEndedIterator<Item = &'a Message> + ExactSizeIterator + use<'a> {
        self.messages.iter().map(AsRef::as_ref)
    }

    /// The effort that the session's goal asks for, if it names one.
    pub fn effort(&self) -> Option<Effort> {
        self.call.effort
    }

    /// Shows subscribers a piece of the answer as it is produced. The [`Reply`] must still hold the whole text.
    pub fn stream_text(&self, text: &str) {
        (self.call.observer)(Progress::Text(text));
    }
}

/// The options and the context of one model call, apart from the conversation.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub(crate) purpose: Purpose,
    pub(crate) profile: &'a Arc<str>,
    pub(crate) session: &'a SessionId,
    pub(crate) max_output_tokens: Option<u32>,
    /// If this is set, it replaces `model.effort`.
    pub(crate) effort: Option<Effort>,
    pub(crate) must_call_tool: bool,
    /// If there are any, the server is asked to allow only JSON: a call to one of these tools, or an answer.
    pub(crate) json_tools: &'a [ToolSpec],
    /// The time limit for the call and its retries. Time in the endpoint's queue does not count.
    pub(crate) timeout: Option<Duration>,
    pub(crate) observer: &'a (dyn Fn(Progress<'_>) + Sync),
}

impl<'a> Call<'a> {
    /// A call with no options, whose progress is not reported.
    pub(crate) fn quiet(purpose: Purpose, profile: &'a Arc<str>, session: &'a SessionId) -> Self {
        Self {
            purpose,
            profile,
            session,
            max_output_tokens: None,
            effort: None,
            must_call_tool: false,
            json_tools: &[],
            timeout: None,
            observer: &|_| {},
        }
    }

    /// Reports progress to the observer, unless it is a piece of the reply's text.
    pub(crate) fn report_unless_text(&self, progress: Progress<'_>) {
        if !matches!(progress, Progress::Text(_)) {
            (self.observer)(progress);
        }
    }
}

/// What a caller is told while it waits for a reply.
pub(crate) enum Progress<'a> {
    Text(&'a str),
    /// The call will be made again, so the text that has been streamed so far must be discarded.
    Retrying {
        attempt: u32,
        delay: Duration,
        error: &'a ModelError,
    },
    Warning(String),
    /// This many bytes of text, reasoning and arguments have arrived so far.
    Received(usize),
    /// A request has used this much, and the caller gets no reply that says so.
    Lost(Usage),
    /// A background call has begun to wait for the concurrency limit.
    Queued,
    /// A background call has stopped waiting.
    Admitted,
}
