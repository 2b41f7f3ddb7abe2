//! What a turn does about a tool call that the model wrote in its text.
//!
//! A reply that is nothing but calls is run. A call with prose around it may be quoted from a file or a page, so it is
//! never run: the model is asked whether it meant it.

use super::tool_loop::Thread;
use crate::model::text_calls::{self, WrittenCalls};
use crate::model::{Call, Endpoint, Progress};
use crate::prompts;
use crate::transcript::{Message, ModelError, ModelErrorKind, Reply, ToolSpec};

/// A model that says it only quoted a call needs few words for that.
const MAX_DENIAL_BYTES: usize = 300;

/// Turns a reply that is nothing but written calls into one with real calls, where its server may have failed to parse
/// them. Returns whether the reply still holds something like a call that will not be run.
pub(super) fn adopt(reply: &mut Reply, tools: &[ToolSpec], endpoint: &Endpoint) -> bool {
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

/// Asks again after a reply with a written call.
#[derive(Default)]
pub(super) struct CallRequests {
    /// Set once only a forced request has brought a call. Asking freely first would then waste a request each time.
    needs_force: bool,
}

impl CallRequests {
    /// Gives a reply with real calls, or `None` if the model makes none.
    ///
    /// The first request leaves the model free, since forcing a call on one that only quoted it would run what it never
    /// meant. Requests that bring no call stay out of the conversation, so the reply before them is still the answer.
    pub(super) async fn ask_for_a_real_call(
        &mut self,
        thread: &impl Thread,
        call: Call<'_>,
        tools: &[ToolSpec],
    ) -> Result<Option<Reply>, ModelError> {
        let warn = |message: &str| (call.observer)(Progress::Warning(message.to_owned()));
        warn("the model wrote a tool call as text, which is not run; asking it for a real call");
        let request = Message::from_runtime(prompts::WRITTEN_CALL.trim_end().to_owned());
        let mut aside = thread.conversation(|conversation| conversation.clone());
        aside.push(&request);
        let without_text = |progress: Progress<'_>| match progress {
            Progress::Text(_) => {}
            other => (call.observer)(other),
        };
        for must_call_tool in [false, true].into_iter().skip(usize::from(self.needs_force)) {
            if thread.tokens_spent() {
                return Ok(None);
            }
            let mut reply =
                match aside.request(Call { must_call_tool, observer: &without_text, ..call }).await {
                    Ok(reply) => reply,
                    Err(error) if error.kind == ModelErrorKind::EmptyAnswer => continue,
                    // The turn goes on with the request in place, after a repair or an outage.
                    Err(error) => {
                        thread.add(request);
                        return Err(error);
                    }
                };
            let is_written_again = adopt(&mut reply, tools, aside.endpoint());
            if !reply.calls.is_empty() {
                self.needs_force = must_call_tool;
                thread.add(request);
                return Ok(Some(reply));
            }
            thread.spend(reply.usage);
            if !is_written_again && denies_the_call(&reply.text) {
                return Ok(None);
            }
        }
        warn(
            "the model made no real call; check that its server parses tool calls (llama.cpp needs --jinja)",
        );
        Ok(None)
    }
}

fn denies_the_call(answer: &str) -> bool {
    answer.len() <= MAX_DENIAL_BYTES
        && ["example", "quot"].into_iter().any(|word| answer.to_lowercase().contains(word))
}
