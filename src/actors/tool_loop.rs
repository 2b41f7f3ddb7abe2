//! One turn: ask the model, run its calls, and ask again until it answers or a limit is reached.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};

use crate::error::Result;
use crate::goal::TurnEnd;
use crate::model::{Call, Conversation, Progress, Purpose};
use crate::tools::{Outcome, ToolContext, Toolbox};
use crate::transcript::{Message, ModelError, ModelErrorKind, Reply, ToolCall, TurnEnding};

/// A model that cannot form a call seldom learns to by trying again.
const MAX_INVALID_REPLIES: u32 = 3;
const MAX_OVERFLOWS: u32 = 3;
const MAX_CONCURRENT_CALLS: usize = 16;

const CUT_OFF: &str =
    "the output limit cut this call off, so it was not run. Send it again in smaller pieces.";

/// Where a turn's messages go.
pub(super) trait Thread {
    fn conversation<T>(&self, with: impl FnOnce(&mut Conversation) -> T) -> T;
    fn add(&self, message: Message);
    /// Compacts the conversation if it is near its limit, or has `overflowed`. Returns whether it did.
    async fn make_room(&self, _overflowed: bool) -> Result<bool> {
        Ok(false)
    }
    fn waited(&self, _for_model: Duration) {}
    /// Waits until all that was added is stored.
    async fn commit(&self) -> Result<()>;
    /// Whether the turn must stop before its next request.
    fn is_called_off(&self) -> bool {
        false
    }

    fn tokens_spent(&self) -> bool;
}

pub(super) struct ToolLoop<'a> {
    pub(super) tools: &'a Toolbox,
    pub(super) context: &'a ToolContext,
    pub(super) purpose: Purpose,
    pub(super) max_iterations: u32,
    pub(super) observer: &'a (dyn Fn(Progress<'_>) + Sync),
    /// Told of each call just before it runs.
    pub(super) on_call: &'a dyn Fn(&ToolCall),
}

impl ToolLoop<'_> {
    /// The error is the storage's. The last messages are added but left for the caller to commit.
    pub(super) async fn run(&self, thread: &impl Thread) -> Result<TurnEnd> {
        let call = Call {
            observer: self.observer,
            ..Call::quiet(self.purpose, &self.context.profile, &self.context.session)
        };
        let mut invalid_replies = 0;
        for _ in 0..self.max_iterations {
            if thread.tokens_spent() {
                return Ok(TurnEnd::Ended(TurnEnding::TokenBudget));
            } else if thread.is_called_off() {
                return Ok(TurnEnd::Ended(TurnEnding::Interrupted));
            }
            let mut reply = match ask(thread, call).await? {
                Ok(reply) => reply,
                Err(error) => return Ok(TurnEnd::Failed(error)),
            };
            reply.calls.iter_mut().for_each(|call| self.tools.normalise(call));
            thread.conversation(|conversation| conversation.make_call_ids_unique(&mut reply));
            let (calls, cut_off) = (reply.calls.clone(), reply.cut_off);
            thread.add(Message::Assistant(reply));
            if calls.is_empty() {
                return Ok(TurnEnd::Ended(if cut_off { TurnEnding::CutOff } else { TurnEnding::Answered }));
            }
            let (whole, cut) = calls.split_at(calls.len() - usize::from(cut_off));
            invalid_replies = if self.run_calls(whole, thread).await? { 0 } else { invalid_replies + 1 };
            for call in cut {
                thread.add(Message::Tool(Outcome::not_run(call, self.context, CUT_OFF.to_owned()).result));
            }
            if invalid_replies == MAX_INVALID_REPLIES {
                return Ok(TurnEnd::Ended(TurnEnding::InvalidCalls));
            }
        }
        Ok(TurnEnd::Ended(TurnEnding::IterationLimit))
    }

    /// Neighbouring read-only calls run together; any other runs alone. Returns whether any tool ran.
    async fn run_calls(&self, calls: &[ToolCall], thread: &impl Thread) -> Result<bool> {
        let mut any_ran = false;
        for group in calls.chunk_by(|one, next| self.tools.is_read_only(one) && self.tools.is_read_only(next))
        {
            // A call is on record before it runs, so that a crash can never lead to it being run twice unseen.
            if !group.iter().all(|call| self.tools.is_read_only(call)) {
                thread.commit().await?;
            }
            let running = group.iter().map(|call| {
                (self.on_call)(call);
                self.tools.run(call, self.context)
            });
            let mut outcomes = stream::iter(running).buffered(MAX_CONCURRENT_CALLS);
            while let Some(outcome) = outcomes.next().await {
                any_ran |= outcome.ran;
                thread.add(Message::Tool(outcome.result));
            }
        }
        Ok(any_ran)
    }
}

async fn ask(thread: &impl Thread, call: Call<'_>) -> Result<Result<Reply, ModelError>> {
    thread.make_room(false).await?;
    let mut overflows = 0;
    loop {
        thread.commit().await?;
        let asked = Instant::now();
        let reply = thread.conversation(|conversation| conversation.ask(call)).await;
        thread.waited(asked.elapsed());
        match &reply {
            Ok(reply) => thread.conversation(|conversation| conversation.calibrate(reply.usage.input_tokens)),
            Err(error) if error.kind == ModelErrorKind::ContextOverflow && overflows < MAX_OVERFLOWS => {
                overflows += 1;
                if thread.make_room(true).await? {
                    continue;
                }
            }
            Err(_) => {}
        }
        return Ok(reply);
    }
}
