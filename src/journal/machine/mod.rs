//! The goal loop as a pure function: `(state, input, now) -> effects`.
//!
//! The machine decides everything that a session does next. It changes the state only through journal records, so a
//! reloaded session has exactly the state that the live one had.

mod goals;
mod input;
mod stopping;

use std::sync::Arc;

use super::approval::ApprovalRecord;
use super::job::{Generation, JobResult, TurnEnd};
use super::record::{Compaction, Record, UserMessage};
use super::rules::{Notice, Rules};
use super::standing::StandingUpdate;
use super::state::SessionState;
use super::timeline::{CheckpointRecord, RewindEnd, RewindTo};
use crate::base::clock::{Elapsed, Now};
use crate::base::error::Result;
use crate::base::id::GoalId;
use crate::base::model_error::{ModelError, ModelErrorKind};
use crate::goal::{Cause, GoalProgress, GoalRecord, GoalStatus, Phase, Prompt, Timers, Wait, WaitCause};
use crate::transcript::{Author, Message, ToolResult, TurnEnding, View};
pub(crate) use input::{Effect, Input, Recovery, Refusal};

pub(crate) const MAX_QUEUED_MESSAGES: usize = 64;

/// The reason of a goal that was found active with no process running it.
pub(crate) const PROCESS_STOPPED: &str = "paused because its process stopped";
const REWIND_CUT_OFF: &str =
    "the rewind was cut off when its process stopped; repeat it to finish, or undo it";
/// The result that the model gets for a call that was interrupted.
const OUTCOME_UNKNOWN: &str = "error: outcome unknown. The session was interrupted before this call returned, so it \
    may have run fully, partly or not at all. It was not run again. Look at the current state before repeating it.";
/// The result for a call that is known not to have begun, because it or an earlier one waited for approval.
const NOT_RUN: &str = "error: not run. The turn was stopped before this call could begin.";

/// Receives each effect along with the state just after it.
pub(crate) trait Effects: FnMut(Effect, &SessionState) {}
impl<F: FnMut(Effect, &SessionState)> Effects for F {}

/// The state machine of one session.
#[derive(Debug)]
pub(crate) struct Machine {
    state: SessionState,
    rules: Rules,
    /// What the next turn has to tell the model. A reloaded session works it out again.
    update: Option<StandingUpdate>,
    /// What the goal's next message says of the skills and notes that match. A reloaded session goes without it.
    hints: String,
    timers: Timers,
    generation: Generation,
    /// Whether the job of the current generation is running.
    busy: bool,
    /// Whether queued messages must wait for the host's next request, as they do after a load.
    held: bool,
    /// Whether the runtime is shutting down, so that no new job may start.
    draining: bool,
}

impl Machine {
    pub(crate) fn new(state: SessionState, rules: Rules) -> Self {
        Self {
            state,
            rules,
            update: None,
            hints: String::new(),
            timers: Timers::default(),
            generation: Generation::default(),
            busy: false,
            held: true,
            draining: false,
        }
    }

    pub(crate) fn state(&self) -> &SessionState {
        &self.state
    }

    pub(crate) fn set_hints(&mut self, hints: String) {
        self.hints = hints;
    }

    /// Adds a record that needs no decision, such as a message of the running turn.
    pub(crate) fn note(&mut self, record: Record, effects: &mut impl Effects) {
        self.record(record, effects);
    }

    /// Whether the session has no running job, no open turn and no active goal.
    pub(crate) fn is_idle(&self) -> bool {
        !self.busy && !self.state.in_turn() && self.state.active_goal().is_none()
    }

    pub(crate) fn is_drained(&self) -> bool {
        self.draining && !self.busy
    }

    /// Whether the running work should stop so that another runtime can go on with it. A turn that the user opened
    /// cannot be handed over, so it runs to its end.
    pub(crate) fn is_handing_over(&self) -> bool {
        self.draining && self.state.turn.as_ref().is_none_or(|turn| turn.author == Author::Runtime)
    }

    /// Returns when the machine next needs an [`Input::Tick`].
    pub(crate) fn wake_at(&self) -> Option<Elapsed> {
        let is_waiting = self.state.active_goal()?.phase == Phase::Waiting && !self.draining;
        is_waiting.then_some(self.timers.wait_ends).into_iter().chain(self.timers.budget_ends).min()
    }

    /// Handles one input, and then starts the next job if there is one. A refused input has no effects.
    pub(crate) fn step(&mut self, input: Input, now: Now, effects: &mut impl Effects) -> Result<(), Refusal> {
        match input {
            Input::Message(_)
            | Input::Steer(_)
            | Input::Start { .. }
            | Input::Resume(_)
            | Input::ResumeWith(..)
                if let Some(spent) = self.state.spent_budget() =>
            {
                return Err(Refusal::Invalid(format!("{spent}; open a new session")));
            }
            Input::Steer(_) if self.state.steering.len() >= MAX_QUEUED_MESSAGES => {
                return Err(Refusal::QueueFull);
            }
            Input::Steer(message) if self.state.in_turn() => self.record(Record::Steering(message), effects),
            Input::Message(message) | Input::Steer(message) => self.accept_message(message, now, effects)?,
            Input::Start { goal, limits, protected, replaces } => {
                self.replace_or_refuse_goal(replaces, effects)?;
                self.finish_goal(None, effects);
                let id = GoalId(self.state.goals_started + 1);
                let (goal, protected) = (Arc::new(goal), Arc::new(protected));
                self.record_goal(GoalRecord::Started { id, goal, limits, protected, at: now.time }, effects);
                self.timers = Timers::for_new_run(limits, now);
                self.held = false;
            }
            Input::AddCriterion(text) => self.add_criterion(text, effects)?,
            Input::Pause => {
                self.state.goal.as_ref().ok_or(Refusal::NoGoal)?;
                self.end_goal(GoalStatus::Paused, "paused on request", now, effects);
            }
            Input::Resume(budget) => self.resume(budget, now, effects)?,
            Input::ResumeWith(addition, budget) => {
                self.add_to_goal(addition, effects)?;
                self.resume(budget, now, effects)?
            }
            Input::Clear => self.clear_goal(effects)?,
            Input::Rewind(to) => self.rewind(to, effects)?,
            Input::Cancel => self.cancel(now, effects),
            Input::CancelAll => {
                if self.state.queue.len() > self.state.withdrawn {
                    self.record(Record::Withdrawn, effects);
                }
                self.cancel(now, effects);
            }
            Input::Answer { id, answer } => self.answer(&id, answer, effects),
            Input::Drain => {
                self.draining = true;
                let calls_have_ended = self.state.turn.as_ref().is_none_or(|turn| turn.open.calls.is_empty());
                if self.is_handing_over() && calls_have_ended {
                    self.hand_over(effects);
                }
            }
            Input::ShutDown if self.draining || self.state.is_resumable() => {
                self.draining = true;
                self.hand_over(effects);
            }
            Input::ShutDown => {
                self.held = true;
                self.stop_everything("paused because the runtime shut down", now, effects);
            }
            Input::Update(update) => self.update = update,
            Input::Recover(recovery) => self.recover(recovery, now, effects),
            Input::Done(generation, result) if self.take_result(generation) => match result {
                JobResult::Baseline(baseline) => self.took_baseline(baseline, now, effects),
                JobResult::Conclude(files) => self.finish_goal(files, effects),
                JobResult::Turn(end) => self.turn_ended(end, now, effects),
                JobResult::Assess(observations) => self.assessed(observations, now, effects),
                JobResult::Restore(end) => {
                    let error = end.error.clone();
                    self.finish_rewind(end, effects);
                    self.stop_if_stuck(error, now, effects);
                }
            },
            Input::Wake { process, report } if self.state.awaited_process() == Some(&process) => self
                .record_goal(
                    report.map_or(GoalRecord::Woken, |report| GoalRecord::ProcessEnded { report }),
                    effects,
                ),
            Input::Done(..) | Input::Tick | Input::Wake { .. } => {}
        }
        self.start_next(now, effects);
        Ok(())
    }

    fn accept_message(
        &mut self,
        message: UserMessage,
        now: Now,
        effects: &mut impl Effects,
    ) -> Result<(), Refusal> {
        // A held queue accepts a message even when it is full, since otherwise no message could ever release it.
        if self.state.queue.len() >= MAX_QUEUED_MESSAGES && !self.held {
            return Err(Refusal::QueueFull);
        }
        self.held = false;
        if self.is_idle() && self.state.queue.is_empty() && !self.draining {
            self.start_turn(Author::User, Some(message), now, effects);
        } else {
            self.record(Record::Queued(message), effects);
        }
        Ok(())
    }

    /// Records the intent to rewind, from which the job `Restore` follows. If the session has changed nothing since
    /// that moment, nothing is recorded.
    fn rewind(&mut self, to: RewindTo, effects: &mut impl Effects) -> Result<(), Refusal> {
        if !self.is_idle() || self.draining {
            return Err(Refusal::Working);
        }
        if let Some(target) = self.state.timeline.target_of(to, self.state.turns).map_err(Refusal::Invalid)? {
            self.record(Record::Checkpoint(CheckpointRecord::RewindStarted { to, target }), effects);
        }
        Ok(())
    }

    fn finish_rewind(&mut self, end: RewindEnd, effects: &mut impl Effects) {
        self.record(Record::Checkpoint(CheckpointRecord::RewindFinished(end)), effects);
    }

    fn cancel(&mut self, now: Now, effects: &mut impl Effects) {
        let stopped = if self.busy || self.state.in_turn() { "turn" } else { "wait" };
        self.stop_everything(&format!("paused because its {stopped} was cancelled"), now, effects);
    }

    fn stop_everything(&mut self, reason: &str, now: Now, effects: &mut impl Effects) {
        self.cancel_job(TurnEnding::Cancelled, effects);
        self.end_goal(GoalStatus::Paused, reason, now, effects);
    }

    /// Interrupts the running job, and leaves the goal active for the next runtime.
    fn hand_over(&mut self, effects: &mut impl Effects) {
        if self.state.is_resumable() {
            if std::mem::take(&mut self.busy) {
                effects(Effect::CancelJob, &self.state);
            }
            return;
        }
        let was_at_work = self.state.goal_at_work().is_some();
        self.cancel_job(TurnEnding::Interrupted, effects);
        if was_at_work {
            self.record_goal(GoalRecord::HandedOver, effects);
        }
    }

    fn recover(&mut self, recovery: Recovery, now: Now, effects: &mut impl Effects) {
        self.timers = self.state.active_goal().map(|goal| Timers::restored(goal, now)).unwrap_or_default();
        if self.state.is_resumable() && !matches!(recovery, Recovery::WorkspaceMissing | Recovery::GiveUp) {
            self.held &= self.state.waiting_call().is_some() && recovery == Recovery::Hold;
            return;
        }
        // The user may have edited files since, so merely loading a session must not finish its rewind.
        if self.state.is_rewinding() && !matches!(recovery, Recovery::CarryOn | Recovery::Adopt) {
            self.finish_rewind(
                RewindEnd { error: Some(REWIND_CUT_OFF.to_owned()), warnings: Vec::new() },
                effects,
            );
        }
        if recovery == Recovery::Adopt {
            self.hand_over(effects);
        }
        self.cancel_job(TurnEnding::Interrupted, effects);
        match recovery {
            Recovery::CarryOn | Recovery::Adopt => {
                self.held = false;
                // No background process outlives the actor that started it.
                if self.state.awaited_process().is_some() {
                    self.record_goal(GoalRecord::Woken, effects);
                }
            }
            Recovery::WorkspaceMissing => {
                let reason = "its workspace is missing on this machine; restore or mount it at the same path, then resume";
                self.end_goal(GoalStatus::Blocked, reason, now, effects);
            }
            Recovery::Hold => self.end_goal(GoalStatus::Paused, PROCESS_STOPPED, now, effects),
            Recovery::GiveUp => {
                let reason =
                    "the session crashed several times in a row; fix the panic shown in the log, then resume";
                self.end_goal(GoalStatus::Failed, reason, now, effects);
            }
        }
        // Merely loading a session starts no job, and the user may have edited files since.
        if !matches!(recovery, Recovery::CarryOn | Recovery::Adopt) {
            self.finish_goal(None, effects);
        }
    }

    /// Whether a result belongs to the running job. If so, that job is marked as ended.
    fn take_result(&mut self, generation: Generation) -> bool {
        let current = self.busy && generation == self.generation;
        self.busy &= !current;
        current
    }

    fn turn_ended(&mut self, end: TurnEnd, now: Now, effects: &mut impl Effects) {
        let error = match end {
            TurnEnd::Ended(TurnEnding::Interrupted) => return self.hand_over(effects),
            TurnEnd::Ended(ending) => return self.finish_turn(ending, None, effects),
            TurnEnd::Asking(question) => {
                return self.record(Record::Approval(ApprovalRecord::Asked(question)), effects);
            }
            TurnEnd::Failed(error) => error,
        };
        let counted = self.state.goal_at_work().is_some();
        self.finish_turn(TurnEnding::Failed, Some(error.clone()), effects);
        // A model that gives an empty answer may well have finished, so that turn is judged like any other.
        if !counted || error.kind == ModelErrorKind::EmptyAnswer {
            return;
        }
        if error.kind == ModelErrorKind::OverBudget {
            return self.end_goal(GoalStatus::OutOfBudget, &error.message, now, effects);
        }
        let Some(goal) = self.state.active_goal() else { return };
        match self.timers.after_failure(goal, &error, self.rules.outage_patience, now.elapsed) {
            Ok((length, outage)) => {
                self.start_wait(Cause::Outage(outage), length, error.message, now, effects)
            }
            Err(reason) => self.end_goal(GoalStatus::Failed, &reason, now, effects),
        }
    }

    /// Starts the next job, if there is one. Afterwards an active goal has a running job or a timer, unless the session
    /// is draining or a call waits for approval.
    fn start_next(&mut self, now: Now, effects: &mut impl Effects) {
        if self.timers.budget_ends.is_some_and(|end| now.elapsed >= end) {
            let wait = self.state.active_goal().and_then(|goal| goal.wait.as_ref());
            let reason = match wait.map(Wait::cause) {
                Some(WaitCause::Outage) => "the time budget is spent, and the model was still unavailable",
                _ => "the time budget is spent",
            };
            self.end_goal(GoalStatus::OutOfBudget, reason, now, effects);
        }
        if self.draining && !self.busy {
            self.finish_goal(None, effects);
        }
        if self.busy || self.draining || self.state.waiting_call().is_some() {
            return;
        }
        let is_between_turns = |goal: &GoalProgress| matches!(goal.phase, Phase::Ready(_) | Phase::Ending(_));
        if self.state.goal.as_ref().is_some_and(is_between_turns) {
            self.start_owed_restore(effects);
        }
        self.end_withdrawn_turns(now, effects);
        if self.state.next_job().is_none() {
            self.open_next_turn(now, effects);
        }
        if let Some(job) = self.state.next_job() {
            self.busy = true;
            self.generation.0 += 1;
            effects(Effect::Run(self.generation, job), &self.state);
        }
    }

    /// Opens a turn for the oldest queued message, or else for the goal unless that is waiting.
    fn open_next_turn(&mut self, now: Now, effects: &mut impl Effects) {
        if let Some(message) = self.state.queue.front().filter(|_| !self.held) {
            self.start_turn(Author::User, Some(message.clone()), now, effects);
        } else if let Some(goal) = self.state.active_goal() {
            let prompt = match goal.phase {
                Phase::Ready(prompt) => prompt,
                Phase::Waiting if now.elapsed < self.timers.wait_ends => return,
                Phase::Waiting if goal.awaited_process().is_some() => Prompt::ProcessRunning,
                Phase::Waiting => Prompt::Continue,
                _ => return,
            };
            let hints = std::mem::take(&mut self.hints);
            let opening = (!goal.is_cut_short).then(|| UserMessage {
                text: (self.rules.wording)(Notice::Goal { prompt, progress: goal, tools: self.rules.tools })
                    + &hints,
                images: if prompt == Prompt::Begin || goal.goal.fresh_context {
                    goal.goal.images.clone()
                } else {
                    Vec::new()
                },
                schema: None,
            });
            if opening.is_some() && goal.goal.fresh_context {
                self.start_afresh(effects);
            }
            self.start_turn(Author::Runtime, opening, now, effects);
        }
    }

    /// Leaves all the messages so far out of what the model sees.
    fn start_afresh(&mut self, effects: &mut impl Effects) {
        let SessionState { calendar, told, turns, .. } = &self.state;
        if calendar.messages > 0 {
            let opening =
                if told.is_empty() { String::new() } else { (self.rules.wording)(Notice::Told(told)) };
            let view = View::after(calendar.messages, opening);
            let fresh = Compaction {
                view,
                turn: *turns,
                summarised: false,
                tokens_before: 0,
                tokens_after: 0,
                is_fresh: true,
            };
            self.record(Record::Compacted(Box::new(fresh)), effects);
        }
    }

    /// Records the start of a turn. Without an `opening`, the turn adds no message and repeats the request that failed
    /// in an outage.
    fn start_turn(
        &mut self,
        author: Author,
        opening: Option<UserMessage>,
        now: Now,
        effects: &mut impl Effects,
    ) {
        // If the goal was stopped before the model answered its prompt, the model must be told not to work on it.
        let must_drop_goal = self.state.has_open_prompt && self.state.active_goal().is_none();
        let today = now.time.to_zoned_datetime(self.rules.zone.clone());
        let wording = self.rules.wording;
        let known = self.state.calendar.date_told().or(self.rules.opening_day);
        let date = Some(today.date()).filter(|date| opening.is_some() && known != Some(*date));
        let rewound = self.state.timeline.untold.map(Notice::Rewound);
        let stopped = self.state.was_stopped.then_some(Notice::TurnStopped);
        self.record(Record::TurnStarted { author, at: now.time, date }, effects);
        let notices = [
            date.map(|_| Notice::Today(&today)),
            rewound,
            stopped,
            must_drop_goal.then_some(Notice::GoalDropped),
        ];
        for notice in notices.into_iter().flatten() {
            self.record(Record::Message(Message::from_runtime(wording(notice))), effects);
        }
        if let Some(StandingUpdate { texts, message }) = self.update.take_if(|_| opening.is_some()) {
            self.record(Record::Told(texts), effects);
            self.record(Record::Message(Message::from_runtime(message)), effects);
        }
        if let Some(UserMessage { text, images, schema }) = opening {
            if let Some(schema) = schema {
                let request = Message::from_runtime(wording(Notice::AnswerSchema(&schema)));
                self.record(Record::AnswerSchema(schema), effects);
                self.record(Record::Message(request), effects);
            }
            self.record(Record::Message(Message::User { text, author, images }), effects);
        }
    }

    /// Stops the judge, or a turn that the runtime opened. A turn that the user opened goes on, unless a ratchet must
    /// take it back.
    fn cancel_goal_job(&mut self, effects: &mut impl Effects) {
        let owes_restore = self.state.active_goal().is_some_and(|goal| goal.owed_restore().is_some());
        if owes_restore || self.state.turn.as_ref().is_none_or(|turn| turn.author == Author::Runtime) {
            self.cancel_job(TurnEnding::Cancelled, effects);
        }
    }

    fn cancel_job(&mut self, ending: TurnEnding, effects: &mut impl Effects) {
        // A workspace that is half rewound is of no use to anyone, so a rewind runs to its end. So does the brief
        // job that concludes a goal.
        if self.state.is_rewinding() || self.state.is_concluding() {
            return;
        }
        if std::mem::take(&mut self.busy) {
            effects(Effect::CancelJob, &self.state);
        }
        if self.state.turn.is_some() {
            self.finish_turn(ending, None, effects);
        }
    }

    /// Records the end of the turn. Each open call gets a result first, since providers refuse a history in which a
    /// call has none.
    fn finish_turn(&mut self, ending: TurnEnding, error: Option<ModelError>, effects: &mut impl Effects) {
        // A call that has been asked about runs alone, so none after it has begun.
        let was_asked = self.state.turn.as_ref().is_some_and(|turn| turn.approval.is_some());
        let mut may_have_run = !self.state.is_resumable();
        while let Some(call) = self.state.turn.as_ref().and_then(|turn| turn.open.calls.front()) {
            let result =
                ToolResult::of(call, if may_have_run { OUTCOME_UNKNOWN } else { NOT_RUN }.to_owned(), true);
            may_have_run = !was_asked;
            self.record(Record::Message(Message::Tool(result)), effects);
        }
        self.deliver_steering(effects);
        self.record(Record::TurnFinished { ending, error }, effects);
    }

    /// Adds the waiting steering messages to the conversation. Every call must have its result by now.
    pub(crate) fn deliver_steering(&mut self, effects: &mut impl Effects) {
        while let Some(UserMessage { text, images, .. }) = self.state.steering.front().cloned() {
            self.record(Record::Steered, effects);
            self.record(Record::Message(Message::User { text, author: Author::User, images }), effects);
        }
    }

    fn record_goal(&mut self, record: GoalRecord, effects: &mut impl Effects) {
        self.record(Record::Goal(record), effects);
    }

    fn record(&mut self, record: Record, effects: &mut impl Effects) {
        self.state.apply(&record);
        effects(Effect::Record(record), &self.state);
    }
}
