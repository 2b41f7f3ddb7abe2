//! One turn: ask the model, run its calls, and ask again until it answers or a limit is reached.

use std::borrow::Cow;
use std::time::Instant;

use futures_util::{StreamExt, stream};

use super::history::History;
use super::repeats::Repeats;
use super::written_calls::{self, CallRequests, Demands};
use crate::base::error::Result;
use crate::base::model_error::{ModelError, ModelErrorKind};
use crate::journal::{OpenCalls, Question, TurnEnd};
use crate::model::{Call, Endpoint, MAX_REPAIRS, Progress};
use crate::tools::{Clearance, Outcome, ToolContext, Toolbox};
use crate::transcript::{Effort, Message, Purpose, Reply, ToolCall, TurnEnding};

/// The turn ends after this many replies in a row with no call that can be run. Such a model seldom learns by trying again.
const MAX_INVALID_REPLIES: u32 = 3;
/// How often one request is compacted and sent again after the server has said that it is too long.
const MAX_OVERFLOWS: u32 = 3;
const MAX_CONCURRENT_CALLS: usize = 16;

const CUT_OFF: &str =
    "the output limit cut this call off, so it was not run. Send it again in smaller pieces.";

pub(crate) struct ToolLoop<'a> {
    pub(crate) tools: &'a Toolbox,
    pub(crate) context: &'a ToolContext,
    pub(crate) purpose: Purpose,
    pub(crate) effort: Option<Effort>,
    pub(crate) max_iterations: u32,
    pub(crate) observer: &'a (dyn Fn(Progress<'_>) + Sync),
    /// This is called just before each tool call runs or waits for approval.
    pub(crate) on_call: &'a dyn Fn(&ToolCall),
}

/// What one run of the loop remembers from round to round. A turn that resumes starts with none of it.
#[derive(Default)]
struct Rounds {
    replies: u32,
    /// How many replies in a row had no call that could be run.
    invalid_replies: u32,
    repeats: Repeats,
    call_requests: CallRequests,
}

impl ToolLoop<'_> {
    /// Runs the turn from wherever its history stands. Each round answers the open calls, adds waiting steering messages,
    /// and then asks the model.
    ///
    /// An `Err` means that the storage failed; a model's failure is `TurnEnd::Failed`. The last messages are added, but
    /// are left for the caller to commit.
    pub(crate) async fn run(&self, history: &impl History) -> Result<TurnEnd> {
        let endpoint = history.conversation(|conversation| conversation.endpoint().clone());
        endpoint.learn_window().await;
        let (mut context, mut rounds) = (Cow::Borrowed(self.context), Rounds::default());
        loop {
            // The latest request may have shown how large the window is.
            if context.max_output_bytes != endpoint.max_output_bytes() {
                context.to_mut().max_output_bytes = endpoint.max_output_bytes();
            }
            if let Some(question) = self.answer_open_calls(history, &context, &mut rounds).await? {
                return Ok(TurnEnd::Asking(question));
            }
            history.add_steering();
            if let Some(ending) = self.limit_reached(history, &rounds) {
                return Ok(TurnEnd::Ended(ending));
            }
            rounds.replies += 1;
            match self.add_reply(history, &endpoint, &mut rounds.call_requests).await? {
                // The model answered without knowing what the user has said meanwhile.
                Some(TurnEnd::Ended(_)) if history.has_steering() => {}
                Some(end) => return Ok(end),
                None => {}
            }
        }
    }

    /// Gives each open call its result, or stops at one that must wait for approval and returns the question about it.
    async fn answer_open_calls(
        &self,
        history: &impl History,
        context: &ToolContext,
        rounds: &mut Rounds,
    ) -> Result<Option<Box<Question>>> {
        let OpenCalls { mut calls, last_is_cut_off } = history.open_calls();
        if calls.is_empty() {
            return Ok(None);
        }
        let cut_off = calls.pop_back_if(|_| last_is_cut_off);
        let (any_ran, question) =
            self.run_calls(calls.make_contiguous(), context, &mut rounds.repeats, history).await?;
        if question.is_some() {
            return Ok(question);
        }
        rounds.invalid_replies = if any_ran { 0 } else { rounds.invalid_replies + 1 };
        if let Some(call) = cut_off {
            history.add(Message::Tool(Outcome::not_run(&call, context, CUT_OFF.to_owned()).result));
        }
        history.after_calls(calls.make_contiguous(), context).await;
        if written_calls::has_many_copies(calls.make_contiguous()) {
            let support = history.conversation(|conversation| conversation.endpoint().call_support());
            written_calls::require_json_replies(history, support);
        }
        Ok(None)
    }

    fn limit_reached(&self, history: &impl History, rounds: &Rounds) -> Option<TurnEnding> {
        if history.has_given_up() {
            Some(TurnEnding::GaveUp)
        } else if rounds.invalid_replies == MAX_INVALID_REPLIES {
            Some(TurnEnding::InvalidCalls)
        } else if rounds.repeats.must_end_turn() {
            Some(TurnEnding::RepeatedCalls)
        } else if rounds.replies >= self.max_iterations {
            Some(TurnEnding::IterationLimit)
        } else if history.is_budget_spent() {
            Some(TurnEnding::TokenBudget)
        } else {
            history.is_called_off().then_some(TurnEnding::Interrupted)
        }
    }

    /// Asks the model and adds its reply. Gives the turn's end, unless the turn goes on.
    async fn add_reply(
        &self,
        history: &impl History,
        endpoint: &Endpoint,
        call_requests: &mut CallRequests,
    ) -> Result<Option<TurnEnd>> {
        let tools = self.tools.specs();
        let support = endpoint.call_support();
        let Demands { must_call_tool, needs_json, runs_written_calls } =
            written_calls::demands(history, support);
        let call = Call {
            observer: self.observer,
            effort: self.effort,
            must_call_tool,
            json_tools: if needs_json { tools } else { &[] },
            ..Call::quiet(self.purpose, &self.context.profile, &self.context.session)
        };
        let mut reply = match ask(history, call).await? {
            Ok(reply) => reply,
            Err(error) => return Ok(Some(TurnEnd::Failed(error))),
        };
        let has_written_call = written_calls::adopt(&mut reply, tools, runs_written_calls);
        if has_written_call || (call.must_call_tool && reply.calls.is_empty()) {
            let ending = ending_of(&reply);
            reply = match Box::pin(call_requests.follow_up(history, reply, call, tools, support)).await? {
                Ok(Some(reply)) => reply,
                Ok(None) => return Ok(Some(TurnEnd::Ended(ending))),
                Err(error) if error.kind.is_transient() && error.repair.is_none() => {
                    return Ok(Some(TurnEnd::Failed(error)));
                }
                // The next round's request makes room and repairs, and fails the turn if that does not help.
                Err(_) => return Ok(None),
            };
        }
        history.conversation(|conversation| conversation.make_call_ids_unique(&mut reply));
        reply.calls.iter_mut().for_each(|call| self.tools.normalise(call));
        let end = reply.calls.is_empty().then(|| TurnEnd::Ended(ending_of(&reply)));
        history.add(Message::Assistant(reply));
        Ok(end)
    }

    /// Neighbouring read-only calls run together; any other runs alone, and so does one that has been asked about.
    /// Returns whether any tool ran, and the question if a call must wait for approval.
    async fn run_calls(
        &self,
        calls: &[ToolCall],
        context: &ToolContext,
        repeats: &mut Repeats,
        history: &impl History,
    ) -> Result<(bool, Option<Box<Question>>)> {
        let (mut any_ran, mut calls_left) = (false, calls.len());
        let mut allowed = history.allowed_question();
        let (asked, others) = calls.split_at(usize::from(allowed.is_some()).min(calls.len()));
        let run_together =
            |one: &ToolCall, next: &ToolCall| self.tools.is_read_only(one) && self.tools.is_read_only(next);
        for group in asked.chunks(1).chain(others.chunk_by(run_together)) {
            let (clearances, question) = self.clear(group, allowed.as_ref(), context, history).await;
            let ((group, waiting), was_asked) = (group.split_at(clearances.len()), allowed.take().is_some());
            let is_refused = matches!(clearances[..], [Some(Clearance::Refused(_))]);
            // A call is on the disk before it runs, so that a crash can never lead to it being run twice unseen.
            if !is_refused && group.iter().any(|call| was_asked || !self.tools.is_read_only(call)) {
                if group.iter().any(|call| self.tools.can_write_files(call)) {
                    history.checkpoint(context).await;
                }
                if was_asked {
                    history.start_allowed_call();
                }
                history.commit_to_disk().await?;
            }
            let running = group.iter().zip(clearances).map(|(call, clearance)| {
                if !was_asked {
                    (self.on_call)(call);
                }
                self.tools.run(call, context, clearance)
            });
            // Most replies have one call, which needs no queue.
            let outcomes = match group {
                [_] => stream::iter(running).then(|running| running).left_stream(),
                _ => stream::iter(running).buffered(MAX_CONCURRENT_CALLS).right_stream(),
            };
            let mut outcomes = std::pin::pin!(outcomes.zip(stream::iter(group)));
            while let Some((Outcome { mut result, ran }, call)) = outcomes.next().await {
                (any_ran, calls_left) = (any_ran || ran, calls_left - 1);
                repeats.observe(call, &mut result, calls_left == 0);
                if !result.images.is_empty() {
                    history.keep_images(&result.images).await?;
                }
                history.keep_seen_files(context.known_files.take_unsaved());
                history.add(Message::Tool(result));
            }
            if let Some((question, call)) = question.zip(waiting.first()) {
                if !was_asked {
                    (self.on_call)(call);
                }
                return Ok((any_ran, Some(question)));
            }
        }
        Ok((any_ran, None))
    }

    /// Gets the clearance of each call in turn. If the turn must stop at one, that call's question comes instead.
    async fn clear(
        &self,
        group: &[ToolCall],
        allowed: Option<&Question>,
        context: &ToolContext,
        history: &impl History,
    ) -> (Vec<Option<Clearance>>, Option<Box<Question>>) {
        let mut clearances = Vec::with_capacity(group.len());
        for call in group {
            // A command that was allowed to run in a sandbox must be asked about again where there is none.
            let covers = |question: &Question| {
                question.unsandboxed.is_some() || context.missing_sandbox(&call.name).is_none()
            };
            let clearance = match allowed.is_some_and(covers) {
                true => Some(Clearance::Granted),
                false => self.tools.clearance(call, context).await,
            };
            match clearance {
                Some(Clearance::Ask(question)) if history.is_resumable() => {
                    return (clearances, Some(question));
                }
                clearance => clearances.push(clearance),
            }
        }
        (clearances, None)
    }
}

/// How a turn ends if this reply is its last.
fn ending_of(reply: &Reply) -> TurnEnding {
    if reply.cut_off { TurnEnding::CutOff } else { TurnEnding::Answered }
}

async fn ask(history: &impl History, call: Call<'_>) -> Result<Result<Reply, ModelError>> {
    history.make_room(false).await?;
    let (mut overflows, mut repairs) = (0..MAX_OVERFLOWS, 0..MAX_REPAIRS);
    loop {
        history.commit().await?;
        let asked = Instant::now();
        let reply = history.conversation(|conversation| conversation.request(call)).await;
        history.waited(asked.elapsed());
        let is_mended = match &reply {
            Ok(reply) => {
                history.conversation(|conversation| conversation.calibrate(reply.usage.input_tokens));
                false
            }
            Err(ModelError { repair: Some(repair), .. }) => {
                repairs.next().is_some() && Box::pin(history.repair(*repair)).await?
            }
            Err(error) if error.kind == ModelErrorKind::ContextOverflow => {
                overflows.next().is_some() && history.make_room(true).await?
            }
            Err(_) => false,
        };
        if !is_mended {
            return Ok(reply);
        }
    }
}
