//! One turn: ask the model, run its calls, and ask again until it answers or a limit is reached.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};

use super::repeats::Repeats;
use super::written_calls::{self, CallRequests};
use crate::base::error::Result;
use crate::base::model_error::{ModelError, ModelErrorKind, Repair};
use crate::journal::TurnEnd;
use crate::model::{Call, Conversation, MAX_REPAIRS, Progress};
use crate::tools::{Outcome, ToolContext, Toolbox};
use crate::transcript::{Effort, Image, Message, Purpose, Reply, ToolCall, TurnEnding, Usage};

/// A model that cannot form a call seldom learns to by trying again.
const MAX_INVALID_REPLIES: u32 = 3;
const MAX_OVERFLOWS: u32 = 3;
const MAX_CONCURRENT_CALLS: usize = 16;

const CUT_OFF: &str =
    "the output limit cut this call off, so it was not run. Send it again in smaller pieces.";

/// Where a turn's messages go.
pub(crate) trait History {
    fn conversation<T>(&self, with: impl FnOnce(&mut Conversation) -> T) -> T;
    fn add(&self, message: Message);
    /// Counts tokens that no message stands for.
    fn spend(&self, usage: Usage);
    /// Stores the bytes of pictures, before the message that holds them is added.
    async fn keep_images(&self, _images: &[Image]) -> Result<()> {
        Ok(())
    }
    /// Mends the conversation after a server has refused it. Returns whether there was anything to mend.
    async fn repair(&self, repair: Repair) -> Result<bool> {
        Ok(self.conversation(|conversation| conversation.repair(repair)))
    }
    /// Compacts the conversation if it is near its limit, or has `overflowed`. Returns whether it did.
    async fn make_room(&self, _overflowed: bool) -> Result<bool> {
        Ok(false)
    }
    fn waited(&self, _for_model: Duration) {}
    /// Waits until all that was added is stored.
    async fn commit(&self) -> Result<()>;
    /// Whether words alone cannot help now, so that a small model should be made to call a tool.
    fn owes_a_tool_call(&self) -> bool {
        false
    }
    /// Whether the turn must stop before its next request.
    fn is_called_off(&self) -> bool {
        false
    }

    fn tokens_spent(&self) -> bool;
}

pub(crate) struct ToolLoop<'a> {
    pub(crate) tools: &'a Toolbox,
    pub(crate) context: &'a ToolContext,
    pub(crate) purpose: Purpose,
    pub(crate) effort: Option<Effort>,
    pub(crate) max_iterations: u32,
    pub(crate) observer: &'a (dyn Fn(Progress<'_>) + Sync),
    /// Told of each call just before it runs.
    pub(crate) on_call: &'a dyn Fn(&ToolCall),
}

impl ToolLoop<'_> {
    /// The error is the storage's. The last messages are added but left for the caller to commit.
    pub(crate) async fn run(&self, thread: &impl History) -> Result<TurnEnd> {
        let call = Call {
            observer: self.observer,
            effort: self.effort,
            ..Call::quiet(self.purpose, &self.context.profile, &self.context.session)
        };
        let (endpoint, tools) = (thread.conversation(|it| it.endpoint().clone()), self.tools.specs());
        endpoint.learn_window().await;
        let (mut context, mut invalid_replies) = (Cow::Borrowed(self.context), 0);
        let (mut repeats, mut requests) = (Repeats::default(), CallRequests::default());
        for _ in 0..self.max_iterations {
            if thread.tokens_spent() {
                return Ok(TurnEnd::Ended(TurnEnding::TokenBudget));
            } else if thread.is_called_off() {
                return Ok(TurnEnd::Ended(TurnEnding::Interrupted));
            }
            let must_call_tool = endpoint.may_pass_calls_as_text() && thread.owes_a_tool_call();
            let needs_json = thread.conversation(|conversation| conversation.needs_json_replies);
            let call = Call { must_call_tool, json_tools: if needs_json { tools } else { &[] }, ..call };
            let mut reply = match ask(thread, call).await? {
                Ok(reply) => reply,
                Err(error) => return Ok(TurnEnd::Failed(error)),
            };
            let has_written_call = written_calls::adopt(&mut reply, tools, &endpoint);
            if has_written_call || (must_call_tool && reply.calls.is_empty()) {
                let ending = ending_of(&reply);
                thread.add(Message::Assistant(reply));
                thread.commit().await?;
                let asked = Instant::now();
                let outcome = Box::pin(requests.ask_for_a_real_call(thread, call, tools)).await;
                thread.waited(asked.elapsed());
                reply = match outcome {
                    Ok(Some(reply)) => reply,
                    Ok(None) => return Ok(TurnEnd::Ended(ending)),
                    Err(error) if error.kind.is_transient() && error.repair.is_none() => {
                        return Ok(TurnEnd::Failed(error));
                    }
                    // An ordinary request makes room and repairs, and fails the turn if that does not help.
                    Err(_) => continue,
                };
            }
            thread.conversation(|conversation| conversation.make_call_ids_unique(&mut reply));
            reply.calls.iter_mut().for_each(|call| self.tools.normalise(call));
            let (calls, cut_off, ending) = (reply.calls.clone(), reply.cut_off, ending_of(&reply));
            thread.add(Message::Assistant(reply));
            if calls.is_empty() {
                return Ok(TurnEnd::Ended(ending));
            }
            // The window may have been learned from this very call.
            if context.room != endpoint.room_for_output() {
                context.to_mut().room = endpoint.room_for_output();
            }
            let (whole, cut) = calls.split_at(calls.len() - usize::from(cut_off));
            let any_ran = self.run_calls(whole, &context, &mut repeats, thread).await?;
            invalid_replies = if any_ran { 0 } else { invalid_replies + 1 };
            for call in cut {
                thread.add(Message::Tool(Outcome::not_run(call, &context, CUT_OFF.to_owned()).result));
            }
            if invalid_replies == MAX_INVALID_REPLIES {
                return Ok(TurnEnd::Ended(TurnEnding::InvalidCalls));
            } else if repeats.must_end_turn() {
                return Ok(TurnEnd::Ended(TurnEnding::RepeatedCalls));
            }
        }
        Ok(TurnEnd::Ended(TurnEnding::IterationLimit))
    }

    /// Neighbouring read-only calls run together; any other runs alone. Returns whether any tool ran.
    async fn run_calls(
        &self,
        calls: &[ToolCall],
        context: &ToolContext,
        repeats: &mut Repeats,
        thread: &impl History,
    ) -> Result<bool> {
        let (mut any_ran, mut calls_left) = (false, calls.len());
        for group in calls.chunk_by(|one, next| self.tools.is_read_only(one) && self.tools.is_read_only(next))
        {
            // A call is on record before it runs, so that a crash can never lead to it being run twice unseen.
            if !group.iter().all(|call| self.tools.is_read_only(call)) {
                thread.commit().await?;
            }
            let running = group.iter().map(|call| {
                (self.on_call)(call);
                self.tools.run(call, context)
            });
            let mut outcomes = stream::iter(running).buffered(MAX_CONCURRENT_CALLS).zip(stream::iter(group));
            while let Some((Outcome { mut result, ran }, call)) = outcomes.next().await {
                (any_ran, calls_left) = (any_ran || ran, calls_left - 1);
                repeats.observe(call, &mut result, calls_left == 0);
                if !result.images.is_empty() {
                    thread.keep_images(&result.images).await?;
                }
                thread.add(Message::Tool(result));
            }
        }
        Ok(any_ran)
    }
}

/// How a turn ends if this reply is its last.
fn ending_of(reply: &Reply) -> TurnEnding {
    if reply.cut_off { TurnEnding::CutOff } else { TurnEnding::Answered }
}

async fn ask(thread: &impl History, call: Call<'_>) -> Result<Result<Reply, ModelError>> {
    thread.make_room(false).await?;
    let (mut overflows, mut repairs) = (0..MAX_OVERFLOWS, 0..MAX_REPAIRS);
    loop {
        thread.commit().await?;
        let asked = Instant::now();
        let reply = thread.conversation(|conversation| conversation.request(call)).await;
        thread.waited(asked.elapsed());
        let is_mended = match &reply {
            Ok(reply) => {
                thread.conversation(|conversation| conversation.calibrate(reply.usage.input_tokens));
                false
            }
            Err(ModelError { repair: Some(repair), .. }) => {
                repairs.next().is_some() && Box::pin(thread.repair(*repair)).await?
            }
            Err(error) if error.kind == ModelErrorKind::ContextOverflow => {
                overflows.next().is_some() && thread.make_room(true).await?
            }
            Err(_) => false,
        };
        if !is_mended {
            return Ok(reply);
        }
    }
}
