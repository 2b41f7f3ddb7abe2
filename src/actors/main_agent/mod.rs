//! MainAgent: one for each loaded session. It gives requests and results to the goal machine, and runs the jobs that
//! the machine starts.

mod checkpointing;
mod command_writes;
mod compaction;
mod delegation;
mod folder_watch;
mod goal_jobs;
mod hints;
mod jobs;
mod live_session;
mod model_change;
mod recall;
mod review_trigger;
mod skill_watch;
mod spans;
mod standing_watch;
mod stopping;
mod structured_answer;
pub(super) mod supervisor;
mod waiting_call;
mod workspace_missing;

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, ActorContext, ActorFutureExt, AsyncContext, Context, Handler, WrapFuture};
use futures_util::FutureExt;
use futures_util::future::{AbortHandle, OptionFuture, abortable, join_all};
use tokio::sync::{oneshot, watch};

use crate::actors::shared::history::History;
use crate::actors::shared::messages::{Command, Permit, Receipt, Request, Waiter};
use crate::actors::shared::services::Services;
use crate::actors::shared::session_limiter::Eviction;
use crate::base::clock::Elapsed;
use crate::base::error::{Error, Result};
use crate::base::timeout::within;
use crate::events::EventKind;
use crate::goal::{GoalOutcome, GoalProgress};
use crate::journal::{Effect, Input, Job, MAX_QUEUED_MESSAGES, Record, Recovery, Refusal};
use crate::model::Progress;
use crate::tools::{ToolContext, Toolbox};
use crate::transcript::{Message, SessionUsage};
use compaction::Cause;
use hints::Hinter;
use live_session::LiveSession;
use spans::Spans;
use standing_watch::StandingWatch;

/// How long closing a session waits for the checkpoint that ends a cancelled turn. Ctrl-C must not feel slow.
const LAST_CHECKPOINT_WAIT: Duration = Duration::from_secs(1);

/// What the actor sends to its supervisor when it stops on purpose. A crashed actor sends nothing.
pub(super) struct Exit {
    /// Keeps commands away until the supervisor has released the session.
    pub(super) permit: Permit,
    /// The caller of `Close` and the outcome that it gets, if that is why the actor stopped.
    pub(super) closed: Option<(Waiter<Receipt>, Result<()>)>,
}

pub(crate) struct MainAgent {
    session: Rc<LiveSession>,
    services: Arc<Services>,
    tools: Toolbox,
    context: ToolContext,
    standing: Rc<StandingWatch>,
    spans: Spans,
    recovery: Recovery,
    /// The running job or compaction. Replacing it cancels that.
    work: Option<Task>,
    /// Wakes the goal or unloads the idle session. A plain timer stores its deadline, so that it can be
    /// reused while the deadline stays the same.
    timer: Option<(Option<Elapsed>, Task)>,
    /// The sender from a `Drain` request. It is dropped once the work has stopped.
    drained: Option<oneshot::Sender<()>>,
    /// Set once the journal has failed.
    failure: Option<Error>,
    exit: Option<oneshot::Sender<Exit>>,
    /// Whether a job that runs to its end is under way, so that a request can wait for it.
    is_finishing: watch::Sender<bool>,
}

/// A handle to a future in the actor's context. Dropping the handle cancels the future.
struct Task(AbortHandle);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Actor for MainAgent {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.session.resume_checkpointing();
        self.advance(Input::Recover(self.recovery), ctx);
        if let Some(lease) = self.session.lease() {
            // Even an idle session must find out that another node has taken it.
            let lost = async move {
                loop {
                    lease.lapsed_and_renewed().await?;
                    lease.regained().await?;
                }
            };
            ctx.spawn(
                lost.into_actor(self).map(|Err::<Infallible, _>(error), agent, ctx| agent.fail(error, ctx)),
            );
        }
    }
}

impl Handler<Command> for MainAgent {
    type Result = ();

    fn handle(&mut self, command: Command, ctx: &mut Context<Self>) {
        let checking = self.standing.check_before(&command.request, &self.session, &self.context);
        let is_concluding = self.session.machine().state().is_concluding();
        if checking.is_none() && !is_concluding {
            return self.stop_and_obey(command, ctx);
        }
        let finished = is_concluding.then(|| self.finished());
        let hinting =
            Hinter::goal_without_baseline(&command.request).map(|goal| self.hinter().before_start(goal));
        let preparing = async move {
            // A request that came before a goal's ending is complete could cost that ending its list of files.
            OptionFuture::from(finished).await;
            OptionFuture::from(hinting).await;
            OptionFuture::from(checking).await.flatten()
        };
        // The command holds the permit, so no other command can pass it meanwhile.
        ctx.spawn(preparing.into_actor(self).map(|update, agent, ctx| {
            update.into_iter().for_each(|update| agent.advance(update, ctx));
            agent.stop_and_obey(command, ctx);
        }));
    }
}

impl MainAgent {
    fn obey(&mut self, Command { request, done, permit, caller }: Command, ctx: &mut Context<Self>) {
        let (inbox_key, request) = match request {
            Request::Forwarded(inbox_key, request) => (Some(inbox_key), *request),
            request => (None, request),
        };
        self.spans.keep(caller, &request, self.session.machine().state());
        self.session.collect_spent();
        let from = self.session.length();
        let steers = matches!(request, Request::Steer(..)) && self.session.machine().state().in_turn();
        let turn_of = |agent: &Self| {
            let machine = agent.session.machine();
            if steers { machine.state().turns } else { machine.state().last_promised_turn() }
        };
        let accepted = match (request, &self.failure) {
            (Request::Close, _) => return self.close(permit, done, ctx),
            (_, Some(error)) => Err(error.clone()),
            (Request::UserMessage(message, waiter), None) => self
                .step(Input::Message(message), ctx)
                .map(|()| self.session.entry.await_turn(turn_of(self), waiter)),
            (Request::Steer(message, waiter), None) => self
                .step(Input::Steer(message), ctx)
                .map(|()| self.session.entry.await_turn(turn_of(self), waiter)),
            (Request::RunGoal(input, waiter), None) => self.run_goal(*input, waiter, ctx),
            (Request::Compact(waiter), None) => self.compact(waiter, ctx),
            (Request::ChooseModel(choice), None) => self.choose_model(*choice),
            (Request::Forwarded(..), None) => Err(Error::Crashed),
            (Request::AddHistory(messages), None) => self.add_history(messages),
            (Request::Drain(waiter), None) => {
                self.drained = Some(waiter);
                self.step(Input::Drain, ctx)
            }
            (Request::ControlGoal(input), None) => self.step(*input, ctx),
        };
        match accepted {
            Ok(()) => {
                let goal = self.session.machine().state().goal.as_ref().map(GoalProgress::snapshot);
                let (context_tokens, window_tokens) = self.session.conversation(|conversation| {
                    (conversation.tokens(), conversation.endpoint().window().into())
                });
                let usage = SessionUsage {
                    spent: self.session.machine().state().usage,
                    context_tokens,
                    window_tokens,
                };
                let turn = turn_of(self);
                self.session.acknowledge(done, inbox_key, Receipt { goal, usage, turn, from });
                self.flush_and_set_timer(ctx);
            }
            Err(error) => drop(done.send(Err(error))),
        }
    }

    pub(super) fn new(
        session: Rc<LiveSession>,
        services: Arc<Services>,
        tools: Toolbox,
        context: ToolContext,
        standing: Rc<StandingWatch>,
        recovery: Recovery,
        exit: oneshot::Sender<Exit>,
    ) -> Self {
        let span =
            tracing::info_span!(parent: None, "session", id = %context.session, profile = &*context.profile);
        Self {
            session,
            services,
            tools,
            context,
            standing,
            spans: Spans::new(span),
            recovery,
            work: None,
            timer: None,
            drained: None,
            failure: None,
            exit: Some(exit),
            is_finishing: watch::Sender::new(false),
        }
    }

    fn run_goal(&mut self, input: Input, waiter: Waiter<GoalOutcome>, ctx: &mut Context<Self>) -> Result<()> {
        let before = self.session.length();
        self.step(input, ctx)?;
        let machine = self.session.machine();
        let goal = machine.state().goal.as_ref().ok_or(Error::NoGoal)?;
        self.session.entry.await_goal(goal.id, before, waiter);
        // Resuming a goal that is done writes no record, so its earlier ending is announced again.
        if let Some(outcome) = goal.outcome().filter(|_| self.session.length() == before) {
            self.session.repeat(EventKind::GoalFinished(outcome.clone()));
        }
        Ok(())
    }

    fn add_history(&self, messages: Vec<Message>) -> Result<()> {
        if self.session.length() > 0 {
            return Err(Error::InvalidInput(
                "this session already has messages; call `add_history` on a new session, before its first message".to_owned(),
            ));
        }
        messages.into_iter().for_each(|message| self.session.note(Record::Message(message)));
        Ok(())
    }

    fn compact(&mut self, mut waiter: Waiter<()>, ctx: &mut Context<Self>) -> Result<()> {
        if !self.session.machine().is_idle() {
            return Err(Error::Busy(
                "the session is at work, and compacts its conversation by itself when it must; try again when it is idle".to_owned(),
            ));
        }
        let session = self.session.clone();
        let compacting = async move {
            tokio::select! {
                outcome = compaction::compact(&session, Cause::Asked) => drop(waiter.send(outcome)),
                () = waiter.closed() => {}
            }
        };
        // Starting a job replaces `self.work`, which cancels the compaction.
        self.work = Some(self.launch(compacting, |(), agent, ctx| agent.flush_and_set_timer(ctx), ctx));
        Ok(())
    }

    /// Steps the machine with one of the actor's own inputs, which it never refuses, and stores the result.
    fn advance(&mut self, input: Input, ctx: &mut Context<Self>) {
        self.session.collect_spent();
        if self.failure.is_none() && self.step(input, ctx).is_ok() {
            self.flush_and_set_timer(ctx);
        }
    }

    /// Gives an input to the machine, and starts or cancels a job if the machine says so.
    fn step(&mut self, input: Input, ctx: &mut Context<Self>) -> Result<()> {
        let waiting_turn =
            self.open_turn().filter(|_| self.session.machine().state().waiting_call().is_some());
        for effect in self.session.step(input).map_err(refusal)? {
            self.work = match effect {
                Effect::Run(generation, Job::Baseline) => {
                    Some(self.start_job(generation, self.baseline(), ctx))
                }
                Effect::Run(generation, Job::Conclude) => {
                    Some(self.start_job(generation, self.conclude(), ctx))
                }
                Effect::Run(generation, Job::Turn) => Some(self.start_job(generation, self.turn(), ctx)),
                Effect::Run(generation, Job::Assess) => Some(self.start_job(generation, self.assess(), ctx)),
                Effect::Run(generation, Job::Restore(id)) => {
                    Some(self.start_job(generation, self.restore(id), ctx))
                }
                Effect::CancelJob => {
                    self.end_cancelled_turn(ctx);
                    None
                }
                Effect::Record(_) => None,
            };
        }
        if waiting_turn.is_some() && waiting_turn != self.open_turn() {
            self.end_cancelled_turn(ctx);
        }
        let machine = self.session.machine();
        self.spans.release_ended(machine.state());
        let is_finishing =
            self.work.is_some() && (machine.state().is_rewinding() || machine.state().is_concluding());
        self.is_finishing.send_replace(is_finishing && !machine.is_drained());
        Ok(())
    }

    /// Returns the number of the turn that has started and not finished.
    fn open_turn(&self) -> Option<u32> {
        let machine = self.session.machine();
        machine.state().in_turn().then_some(machine.state().turns)
    }

    /// Waits until no rewind and no ending of a goal is under way.
    fn finished(&self) -> impl Future<Output = ()> + use<> {
        let mut is_finishing = self.is_finishing.subscribe();
        async move { drop(is_finishing.wait_for(|is_finishing| !is_finishing).await) }
    }

    /// Takes the last checkpoint of a turn that was cancelled, so that the user's later changes are not taken for its own.
    fn end_cancelled_turn(&self, ctx: &mut Context<Self>) {
        if self.session.owes_last_checkpoint() && !self.session.machine().state().is_resumable() {
            let (session, context) = (self.session.clone(), self.context.clone());
            let taking = async move { session.take_last_checkpoint(&context).await };
            ctx.spawn(taking.into_actor(self).map(|(), agent, ctx| agent.advance(Input::Tick, ctx)));
        }
    }

    /// Stores and announces what the last step did, and sets the timer that it needs.
    fn flush_and_set_timer(&mut self, ctx: &mut Context<Self>) {
        ctx.spawn(self.session.flush().into_actor(self).map(|stored, agent, ctx| {
            if let Err(error) = stored {
                agent.fail(error, ctx);
            }
        }));
        self.drained.take_if(|_| self.session.machine().is_drained());
        // A session whose call waits for approval may unload like an idle one, even if its goal has a time budget.
        let is_asking = self.session.machine().state().waiting_call().is_some();
        let (wake_at, budget_ends) = match self.session.machine().wake_at() {
            time if is_asking => (None, time),
            time => (time, None),
        };
        let idle = self.session.machine().is_idle() || is_asking;
        self.session.entry.profile.note_running(&self.session.entry.id, !idle);
        let clock = self.services.clock.clone();
        let processes = &self.context.commands.processes;
        let on_timer = |input, agent: &mut Self, ctx: &mut Context<Self>| {
            agent.timer = None;
            agent.stop_and_advance(input, ctx);
        };
        self.timer = match (wake_at, self.timer.take()) {
            (Some(time), _) if let Some(id) = self.session.machine().state().awaited_process() => {
                // A process that cannot be found has ended, so the wait then ends at once.
                let process = processes.find(id);
                let (id, secrets) = (id.to_owned(), self.context.secrets.clone());
                let waiting = async move {
                    let ended = OptionFuture::from(process.as_deref().map(|process| process.ended()));
                    tokio::select! {
                        biased;
                        _ = ended => Input::Wake { process: id, report: process.as_ref().map(|it| it.last_words(&secrets)) },
                        () = clock.sleep_until_elapsed(time) => Input::Tick,
                    }
                };
                Some((None, self.launch(waiting, on_timer, ctx)))
            }
            (Some(time), Some((set, task))) if set == Some(time) => Some((set, task)),
            (Some(time), _) => {
                let waiting = async move { clock.sleep_until_elapsed(time).map(|()| Input::Tick).await };
                Some((wake_at, self.launch(waiting, on_timer, ctx)))
            }
            (None, _) if idle => {
                let time = clock.elapsed().plus(self.context.settings.runtime.idle_unload.0);
                let stored = self.session.flush();
                let actor = self.session.entry.actor.clone();
                let evicted = self.services.limiter.evicted(self.context.profile.clone());
                let sandbox_evicted =
                    self.context.commands.have_run().then(|| self.services.limiter.sandbox_evicted());
                let running = processes.running();
                let unused = async move {
                    let _ = stored.await;
                    // Unloading would end the background processes, so the session stays while any is running.
                    let unneeded = async {
                        join_all(running.iter().map(|process| process.ended())).await;
                        tokio::select! {
                            Some(()) = OptionFuture::from(sandbox_evicted) => {}
                            () = clock.sleep_until_elapsed(time) => {}
                        }
                    };
                    let out_of_time =
                        OptionFuture::from(budget_ends.map(|end| clock.sleep_until_elapsed(end)));
                    let eviction = tokio::select! {
                        Some(()) = out_of_time => return None,
                        () = unneeded => None,
                        eviction = evicted => eviction,
                    };
                    Some((actor.lock_owned().await, eviction))
                };
                let unload = move |unused: Option<(_, Option<Eviction>)>,
                                   agent: &mut Self,
                                   ctx: &mut Context<Self>| {
                    let Some((permit, eviction)) = unused else { return on_timer(Input::Tick, agent, ctx) };
                    eviction.into_iter().for_each(Eviction::accept);
                    agent.unload(permit, None, ctx);
                };
                Some((None, self.launch(unused, unload, ctx)))
            }
            (None, _) => None,
        };
    }

    /// Runs a future in the actor's context, and calls `then` with its output unless it is cancelled first.
    fn launch<T: 'static>(
        &self,
        future: impl Future<Output = T> + 'static,
        then: impl FnOnce(T, &mut Self, &mut Context<Self>) + 'static,
        ctx: &mut Context<Self>,
    ) -> Task {
        let (future, handle) = abortable(future);
        ctx.spawn(future.into_actor(self).map(|outcome, agent, ctx| {
            if let Ok(value) = outcome {
                then(value, agent, ctx);
            }
        }));
        Task(handle)
    }

    /// Stops the actor after the journal or the lease has failed. Its memory may be ahead of the journal, so the next
    /// request reloads what was stored.
    fn fail(&mut self, error: Error, ctx: &mut Context<Self>) {
        if self.failure.is_none() {
            tracing::error!(parent: &self.spans.session, %error, "the session stops");
            (self.failure, self.work, self.timer) = (Some(error), None, None);
            self.is_finishing.send_replace(false);
            let permit = self.session.entry.actor.clone().lock_owned();
            ctx.spawn(permit.into_actor(self).map(|permit, agent, ctx| agent.unload(permit, None, ctx)));
        }
    }

    /// Stops all work, stores the last records, and then stops the actor.
    fn close(&mut self, permit: Permit, done: Waiter<Receipt>, ctx: &mut Context<Self>) {
        if self.session.entry.tree.depth > 0 {
            // Nothing resumes a sub-agent, so its call must not go on waiting for approval.
            self.advance(Input::Cancel, ctx);
        }
        self.advance(Input::ShutDown, ctx);
        self.timer = None;
        let (session, context) = (self.session.clone(), self.context.clone());
        let finished = self.finished();
        let finishing = async move {
            finished.await;
            if session.owes_last_checkpoint() && !session.machine().state().is_resumable() {
                within(LAST_CHECKPOINT_WAIT, session.take_last_checkpoint(&context)).await;
            }
            session.flush().await
        };
        ctx.spawn(finishing.into_actor(self).map(|stored, agent, ctx| {
            agent.failure = agent.failure.take().or(stored.err());
            agent.unload(permit, Some(done), ctx);
        }));
    }

    /// Ends the session's processes, hands the permit to the supervisor and stops the actor.
    fn unload(&mut self, permit: Permit, closed: Option<Waiter<Receipt>>, ctx: &mut Context<Self>) {
        if let Some(error) = &self.failure {
            self.session.announce_failure(error);
        }
        self.context.commands.processes.end_all();
        self.session.hand_in_correction(closed.is_none() && self.failure.is_none());
        let closed = closed.map(|done| (done, self.failure.clone().map_or(Ok(()), Err)));
        if let Some(exit) = self.exit.take() {
            let _ = exit.send(Exit { permit, closed });
        }
        ctx.stop();
    }
}

/// Turns the machine's refusal into the error that the caller gets.
fn refusal(refusal: Refusal) -> Error {
    match refusal {
        Refusal::QueueFull => Error::Busy(format!(
            "{MAX_QUEUED_MESSAGES} messages already wait in this session; send more when a turn has ended"
        )),
        Refusal::Working => Error::Conflict(
            "the session is at work; wait for it, or cancel its turn, and then rewind".to_owned(),
        ),
        Refusal::NoGoal => Error::NoGoal,
        Refusal::GoalExists(id) => Error::GoalExists(id),
        Refusal::Invalid(cause) => Error::InvalidInput(cause),
    }
}

/// Returns the event that tells subscribers how a model call is going, if they need to know.
fn event_of(progress: &Progress<'_>) -> Option<EventKind> {
    Some(match *progress {
        Progress::Text(text) => EventKind::Text { text: text.to_owned() },
        Progress::Retrying { attempt, delay, error } => {
            EventKind::Retrying { attempt, delay, reason: error.to_string() }
        }
        Progress::Warning(ref message) => EventKind::Warning { message: message.clone() },
        Progress::Queued | Progress::Admitted | Progress::Received(_) | Progress::Lost(_) => return None,
    })
}
