//! What a turn does about a tool call that the model wrote in its text.
//!
//! A reply that is nothing but calls is run. A call with prose around it may be quoted from a file or a page, so it is
//! never run: the model is asked whether it meant it. Once the conversation holds a call that could be quoted, that
//! applies to every written call, and the model is never forced to make one.

use std::collections::HashSet;
use std::time::Instant;

use super::history::History;
use crate::base::error::Result;
use crate::base::model_error::{ModelError, ModelErrorKind};
use crate::model::text_calls::{self, WrittenCalls};
use crate::model::{Call, CallSupport, Conversation, Progress};
use crate::prompts;
use crate::transcript::{Message, Reply, ToolCall, ToolSpec};

/// A model that says it only quoted a call needs few words for that.
const MAX_DENIAL_BYTES: usize = 300;
/// More duplicate calls than this in one reply mean that the model is looping.
const MAX_COPIED_CALLS: usize = 2;

/// What the next request demands of a model that needs help with its calls.
pub(crate) struct Demands {
    pub(crate) must_call_tool: bool,
    pub(crate) needs_json: bool,
    /// Whether a reply that is nothing but written calls may be run without asking.
    pub(crate) runs_written_calls: bool,
}

pub(crate) fn demands(history: &impl History, support: CallSupport) -> Demands {
    let must_call_tool = support.may_pass_calls_as_text() && history.owes_a_tool_call();
    if must_call_tool || (support == CallSupport::LocalAndSmall && history.works_on_goal()) {
        require_json_replies(history, support);
    }
    history.conversation(|conversation| {
        let needs_json = conversation.needs_json_replies();
        // A model that is held to JSON has another form for its answers, so its calls are not quotations.
        let is_meant = needs_json || !conversation.has_quotable_call();
        Demands {
            must_call_tool,
            needs_json,
            runs_written_calls: support.may_pass_calls_as_text() && is_meant,
        }
    })
}

/// Turns a reply that is nothing but written calls into one with real calls, if `may_run` allows that. Returns whether
/// the reply still holds something like a call that will not be run.
pub(crate) fn adopt(reply: &mut Reply, tools: &[ToolSpec], may_run: bool) -> bool {
    if !reply.calls.is_empty() {
        return false;
    }
    match text_calls::find(&reply.text, tools) {
        WrittenCalls::None => false,
        WrittenCalls::Whole(calls) if may_run && !reply.cut_off => {
            reply.replace_text_with(calls);
            false
        }
        WrittenCalls::Whole(_) | WrittenCalls::Doubtful => true,
    }
}

/// Whether a reply has several copies of its own calls. A small model that does this goes on until its window is full.
pub(crate) fn has_many_copies(calls: &[ToolCall]) -> bool {
    let distinct = || HashSet::<_>::from_iter(calls.iter().map(|call| (&call.name, &call.arguments))).len();
    calls.len() > MAX_COPIED_CALLS && calls.len() - distinct() > MAX_COPIED_CALLS
}

/// Where the server enforces a schema, tells the model that each reply must from now on be one call or an answer in JSON.
pub(crate) fn require_json_replies(history: &impl History, support: CallSupport) {
    if support.enforces_schemas() {
        add_json_note_once(history);
    }
}

fn add_json_note_once(history: &impl History) {
    if history.conversation(Conversation::require_json_replies) {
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
    /// Follows up `reply`, which should have had a real call. Gives a reply with real calls, or `None` if the model
    /// makes none, in which case `reply` is the turn's answer. The outer error is the storage's.
    pub(crate) async fn follow_up(
        &mut self,
        history: &impl History,
        reply: Reply,
        call: Call<'_>,
        tools: &[ToolSpec],
        support: CallSupport,
    ) -> Result<Result<Option<Reply>, ModelError>> {
        // A weak model repeats what it has made up, so it is not shown this reply unless that ends the turn.
        let unshown = if support.enforces_schemas() {
            Some(reply)
        } else {
            history.add(Message::Assistant(reply));
            history.commit().await?;
            None
        };
        let asked = Instant::now();
        let outcome = self.ask_for_a_real_call(history, call, tools, support).await;
        history.waited(asked.elapsed());
        match (unshown, &outcome) {
            (Some(reply), Ok(None)) => history.add(Message::Assistant(reply)),
            (Some(reply), _) => history.spend(reply.usage),
            (None, _) => {}
        }
        Ok(outcome)
    }

    /// Gives a reply with real calls, or `None` if the model makes none. `call` is the request that brought no call.
    ///
    /// The first request leaves the model free, since forcing a call on one that only quoted it would run what it never
    /// meant. Requests that bring no call stay out of the conversation, so the reply before them is still the answer.
    async fn ask_for_a_real_call(
        &mut self,
        history: &impl History,
        call: Call<'_>,
        tools: &[ToolSpec],
        support: CallSupport,
    ) -> Result<Option<Reply>, ModelError> {
        let warn = |message: &str| (call.observer)(Progress::Warning(message.to_owned()));
        warn(match call.must_call_tool {
            true => "the model was told to call a tool and did not; asking it again",
            false => "the model wrote a tool call as text, which is not run; asking it for a real call",
        });
        let may_be_quoted = history.conversation(|conversation| conversation.has_quotable_call());
        let is_allowed = |demand: &Demand| match demand {
            Demand::Free => true,
            Demand::ToolChoice => !may_be_quoted,
            Demand::JsonSchema => support.may_pass_calls_as_text(),
        };
        // A small model can answer a milder demand with minutes of prose, and the schema still lets it decline.
        let mildest = if call.must_call_tool || support.enforces_schemas() {
            Demand::JsonSchema
        } else if may_be_quoted {
            Demand::Free
        } else {
            self.mildest
        };
        let demands = [Demand::Free, Demand::ToolChoice, Demand::JsonSchema].into_iter().filter(is_allowed);
        for demand in demands.filter(|demand| *demand >= mildest) {
            if history.is_budget_spent() {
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
            let is_written_again = adopt(&mut reply, tools, support.may_pass_calls_as_text());
            if !reply.calls.is_empty() {
                self.mildest = demand;
                if is_json {
                    add_json_note_once(history);
                } else {
                    history.add(request);
                }
                return Ok(Some(reply));
            }
            history.spend(reply.usage);
            if !is_written_again && (denies_the_call(&reply.text) || (is_json && support.enforces_schemas()))
            {
                return Ok(None);
            }
        }
        warn(match support.may_pass_calls_as_text() {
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
