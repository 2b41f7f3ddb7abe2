//! What a turn does about a tool call that the model wrote in its text.
//!
//! A reply that is nothing but calls is run. A call with prose around it may be quoted from a file or a page, so it is
//! never run: the model is asked whether it meant it.

use std::collections::HashSet;

use super::history::History;
use crate::base::error::Result;
use crate::base::model_error::{ModelError, ModelErrorKind};
use crate::model::text_calls::{self, WrittenCalls};
use crate::model::{Call, Conversation, Endpoint, Progress};
use crate::prompts;
use crate::transcript::{Message, Reply, ToolCall, ToolSpec};

/// A model that says it only quoted a call needs few words for that.
const MAX_DENIAL_BYTES: usize = 300;
/// More duplicate calls than this in one reply mean that the model is looping.
const MAX_COPIED_CALLS: usize = 2;

/// Turns a reply that is nothing but written calls into one with real calls, where its server may have failed to parse
/// them. Returns whether the reply still holds something like a call that will not be run.
pub(crate) fn adopt(reply: &mut Reply, tools: &[ToolSpec], endpoint: &Endpoint) -> bool {
    if !reply.calls.is_empty() {
        return false;
    }
    match text_calls::find(&reply.text, tools) {
        WrittenCalls::None => false,
        WrittenCalls::Whole(calls) if endpoint.may_pass_calls_as_text() && !reply.cut_off => {
            reply.replace_text_with(calls);
            false
        }
        WrittenCalls::Whole(_) | WrittenCalls::Doubtful => true,
    }
}

/// Whether a reply is filled with copies of its own calls. A small model that does this goes on until its window is full.
pub(crate) fn are_mostly_copies(calls: &[ToolCall]) -> bool {
    let distinct = || HashSet::<_>::from_iter(calls.iter().map(|call| (&call.name, &call.arguments))).len();
    calls.len() > MAX_COPIED_CALLS && calls.len() - distinct() > MAX_COPIED_CALLS
}

/// Where the server enforces a schema, tells the model that each reply must from now on be one call or an answer in JSON.
pub(crate) fn require_json_replies(history: &impl History) {
    let is_new = |conversation: &mut Conversation| {
        conversation.endpoint().enforces_schemas()
            && !std::mem::replace(&mut conversation.needs_json_replies, true)
    };
    if history.conversation(is_new) {
        history.add(Message::from_runtime(prompts::JSON_REPLIES.trim_end().to_owned()));
    }
}

/// The ways to ask for a real call, from the mildest to the firmest.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
enum Demand {
    /// The model may also say that it only quoted the call.
    #[default]
    Free,
    /// The request has `tool_choice: "required"`.
    ToolChoice,
    /// The server holds this reply and all later ones to a JSON schema.
    JsonSchema,
}

/// Asks again after a reply that should have had a real call.
#[derive(Default)]
pub(crate) struct CallRequests {
    /// The demand that last brought a call. Trying a milder one first would waste a request each time.
    mildest: Demand,
}

impl CallRequests {
    /// Gives a reply with real calls, or `None` if the model makes none. `call` is the request that brought no call.
    ///
    /// The first request leaves the model free, since forcing a call on one that only quoted it would run what it never
    /// meant. Requests that bring no call stay out of the conversation, so the reply before them is still the answer.
    pub(crate) async fn ask_for_a_real_call(
        &mut self,
        history: &impl History,
        call: Call<'_>,
        tools: &[ToolSpec],
    ) -> Result<Option<Reply>, ModelError> {
        let warn = |message: &str| (call.observer)(Progress::Warning(message.to_owned()));
        warn(match call.must_call_tool {
            true => "the model was told to call a tool and did not; asking it again",
            false => "the model wrote a tool call as text, which is not run; asking it for a real call",
        });
        let endpoint = history.conversation(|conversation| conversation.endpoint().clone());
        let is_local = endpoint.may_pass_calls_as_text();
        // A small model can answer a milder demand with minutes of prose, and the schema still lets it decline.
        let mildest = if call.must_call_tool || endpoint.enforces_schemas() {
            Demand::JsonSchema
        } else {
            self.mildest
        };
        let demands =
            [Demand::Free, Demand::ToolChoice].into_iter().chain(is_local.then_some(Demand::JsonSchema));
        for demand in demands.filter(|demand| *demand >= mildest) {
            if history.tokens_spent() {
                return Ok(None);
            }
            let is_json = demand == Demand::JsonSchema;
            let wording = if is_json { prompts::JSON_REPLIES } else { prompts::WRITTEN_CALL };
            let request = Message::from_runtime(wording.trim_end().to_owned());
            let mut copy = history.conversation(|conversation| conversation.clone());
            copy.push(&request);
            let again = Call {
                must_call_tool: call.must_call_tool || demand == Demand::ToolChoice,
                json_tools: if is_json { tools } else { &[] },
                observer: &|progress| call.report_unless_text(progress),
                ..call
            };
            let mut reply = match copy.request(again).await {
                Ok(reply) => reply,
                Err(error) if error.kind == ModelErrorKind::EmptyAnswer => continue,
                // The reminder stays in the history, so that the retry after a repair or an outage includes it.
                Err(error) => {
                    history.add(request);
                    return Err(error);
                }
            };
            let is_written_again = adopt(&mut reply, tools, &endpoint);
            if !reply.calls.is_empty() {
                self.mildest = demand;
                history.conversation(|conversation| conversation.needs_json_replies |= is_json);
                history.add(request);
                return Ok(Some(reply));
            }
            history.spend(reply.usage);
            if !is_written_again && (denies_the_call(&reply.text) || (is_json && endpoint.enforces_schemas()))
            {
                return Ok(None);
            }
        }
        warn(match is_local {
            true => {
                "the model made no real call; check that its server parses tool calls (llama.cpp needs --jinja)"
            }
            false => "the model made no real call, so its text stands as the answer",
        });
        Ok(None)
    }
}

fn denies_the_call(answer: &str) -> bool {
    answer.len() <= MAX_DENIAL_BYTES
        && ["example", "quot"].into_iter().any(|word| answer.to_lowercase().contains(word))
}
