//! The goal loop as a pure function: `(state, input, now) -> effects`.
//!
//! The machine decides everything that a session does next. It changes the state only through journal records, so a
//! reloaded session has exactly the state that the live one had.

use std::sync::Arc;
use std::time::Duration;

use super::job::{Generation, Job, JobResult, TurnEnd};
use super::record::{Record, UserMessage};
use super::rules::{Notice, Rules};
use super::standing::StandingUpdate;
use super::state::SessionState;
use super::timeline::{CheckpointRecord, RewindEnd, RewindTo};
use crate::base::clock::{Elapsed, Now, later};
use crate::base::error::Result;
use crate::base::id::GoalId;
use crate::base::model_error::{ModelError, ModelErrorKind};
use crate::goal::{
    Budget, Cause, Goal, GoalRecord, GoalStatus, Limits, Observations, Phase, Prompt, ProtectedFiles, Timers,
    Verdict, Wait, WaitCause, decide,
};
use crate::transcript::{Author, Message, ToolResult, TurnEnding};

pub(crate) const MAX_QUEUED_MESSAGES: usize = 64;

/// The reason of a goal that was found active with no process running it.
pub(crate) const PROCESS_STOPPED: &str = "paused because its process stopped";
const REWIND_CUT_OFF: &str =
    "the rewind was cut off when its process stopped; repeat it to finish, or undo it";
/// The result that the model gets for a call that was interrupted.
const OUTCOME_UNKNOWN: &str = "error: outcome unknown. The session was interrupted before this call returned, so it \
    may have run fully, partly or not at all. It was not run again. Look at the current state before repeating it.";

/// Something that happens to a session: a host's request, the end of a job, or the passing of time.
#[derive(Debug)]
pub(crate) enum Input {
    Message(UserMessage),
    Start {
        goal: Goal,
        limits: Limits,
        protected: ProtectedFiles,
        replaces: Option<GoalId>,
    },
    AddCriterion(String),
    Pause,
    Resume(Budget),
    Clear,
    /// Puts the workspace's files back. It is refused while the session works.
    Rewind(RewindTo),
    /// Stops the running turn, and the goal with it.
    Cancel,
    /// Starts nothing more, and leaves the goal active for the next runtime.
    Drain,
    /// Stops all work. It pauses the goal, unless a `Drain` came first.
    ShutDown,
    /// The first input after the journal has been replayed.
    Recover(Recovery),
    /// A job has ended.
    Done(Generation, JobResult),
    /// The time from [`Machine::wake_at`] may have come. A request that only reads the session sends this too.
    Tick,
    /// The background process with this id has ended.
    Wake(String),
    /// Sets what the next turn tells the model about the texts of its system prompt, in place of any earlier update.
    Update(Option<StandingUpdate>),
}

/// What to do with work that the journal shows as unfinished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recovery {
    /// Pause the goal, and start nothing until the host asks.
    Hold,
    /// Go on with the work, because the session's actor has been reloaded after a crash.
    CarryOn,
    /// Go on with the work that another runtime left.
    Adopt,
    /// Block the goal, because it was to be adopted but its workspace is not on this machine.
    WorkspaceMissing,
    /// Fail the goal, because the session keeps crashing.
    GiveUp,
}

/// What the machine tells its actor to do.
#[derive(Debug, PartialEq)]
pub(crate) enum Effect {
    /// Append this record to the journal. The state includes it already. A job acts only once it is committed.
    Record(Record),
    /// Drop the job that is running.
    CancelJob,
    /// Start this job, and report its result with the same generation.
    Run(Generation, Job),
}

/// Why an input changed nothing.
#[derive(Debug, PartialEq)]
pub(crate) enum Refusal {
    QueueFull,
    /// The input needs an idle session.
    Working,
    NoGoal,
    /// The session has an active or paused goal, and the input did not name it.
    GoalExists(GoalId),
    Invalid(String),
}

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

    /// Adds a record that needs no decision, such as a message of the running turn.
    pub(crate) fn note(&mut self, record: Record, effects: &mut impl Effects) {
        self.record(record, effects);
    }

    /// Whether the session has neither a running job nor an active goal.
    pub(crate) fn is_idle(&self) -> bool {
        !self.busy && self.state.active_goal().is_none()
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
            Input::Message(message) => self.accept_message(message, now, effects)?,
            Input::Start { goal, limits, protected, replaces } => {
                self.replace_or_refuse_goal(replaces, effects)?;
                let id = GoalId(self.state.goals_started + 1);
                let (goal, protected) = (Arc::new(goal), Arc::new(protected));
                self.record_goal(GoalRecord::Started { id, goal, limits, protected, at: now.time }, effects);
                self.timers = Timers::for_new_run(limits, now);
                self.held = false;
            }
            Input::AddCriterion(text) => self.add_criterion(text, effects)?,
            Input::Pause => {
                self.state.goal.as_ref().ok_or(Refusal::NoGoal)?;
                self.end_goal(GoalStatus::Paused, "paused on request", effects);
            }
            Input::Resume(budget) => self.resume(budget, now, effects)?,
            Input::Clear => self.clear_goal(effects)?,
            Input::Rewind(to) => self.rewind(to, effects)?,
            Input::Cancel if self.busy => {
                self.stop_everything("paused because its turn was cancelled", effects)
            }
            Input::Cancel => self.stop_everything("paused because its wait was cancelled", effects),
            Input::Drain => {
                self.draining = true;
                let calls_have_ended = self.state.turn.as_ref().is_none_or(|turn| turn.open.calls.is_empty());
                if self.is_handing_over() && calls_have_ended {
                    self.hand_over(effects);
                }
            }
            Input::ShutDown if self.draining => self.hand_over(effects),
            Input::ShutDown => {
                self.held = true;
                self.stop_everything("paused because the runtime shut down", effects);
            }
            Input::Update(update) => self.update = update,
            Input::Recover(recovery) => self.recover(recovery, now, effects),
            Input::Done(generation, result) if self.take_result(generation) => match result {
                JobResult::Turn(end) => self.turn_ended(end, now, effects),
                JobResult::Assess(observations) => self.assessed(observations, now, effects),
                JobResult::Restore(end) => self.finish_rewind(end, effects),
            },
            Input::Wake(process) if self.state.awaited_process() == Some(&process) => {
                self.record_goal(GoalRecord::Woken, effects)
            }
            Input::Done(..) | Input::Tick | Input::Wake(_) => {}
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

    /// Clears the old goal if `replaces` names it, and otherwise refuses while that goal is active or paused.
    fn replace_or_refuse_goal(
        &mut self,
        replaces: Option<GoalId>,
        effects: &mut impl Effects,
    ) -> Result<(), Refusal> {
        match &self.state.goal {
            Some(old) if replaces == Some(old.id) => self.clear_goal(effects),
            Some(old) if old.outcome().is_none_or(|outcome| outcome.status == GoalStatus::Paused) => {
                Err(Refusal::GoalExists(old.id))
            }
            _ => Ok(()),
        }
    }

    fn add_criterion(&mut self, text: String, effects: &mut impl Effects) -> Result<(), Refusal> {
        let goal = self.state.goal.as_ref().ok_or(Refusal::NoGoal)?;
        if goal.outcome().is_some_and(|outcome| outcome.status == GoalStatus::Done) {
            return Err(Refusal::Invalid("the goal is already done; start a new one".into()));
        }
        Goal::clone(&goal.goal).done_when(&text).validate().map_err(Refusal::Invalid)?;
        // A running judge does not know the new criterion, so it is cancelled and starts again.
        if goal.phase == Phase::Unjudged {
            self.cancel_job(TurnEnding::Cancelled, effects);
        }
        self.record_goal(GoalRecord::CriterionAdded { text }, effects);
        Ok(())
    }

    fn resume(&mut self, budget: Budget, now: Now, effects: &mut impl Effects) -> Result<(), Refusal> {
        let goal = self.state.goal.as_ref().ok_or(Refusal::NoGoal)?;
        if goal.outcome().is_some_and(|outcome| outcome.status != GoalStatus::Done) {
            let limits = budget.or(goal.limits);
            self.record_goal(GoalRecord::Resumed { limits, at: now.time }, effects);
            self.timers = Timers::for_new_run(limits, now);
            self.held = false;
        }
        Ok(())
    }

    fn clear_goal(&mut self, effects: &mut impl Effects) -> Result<(), Refusal> {
        let id = self.state.goal.as_ref().ok_or(Refusal::NoGoal)?.id;
        self.cancel_goal_job(effects);
        self.record_goal(GoalRecord::Cleared { id }, effects);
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

    fn stop_everything(&mut self, reason: &str, effects: &mut impl Effects) {
        self.cancel_job(TurnEnding::Cancelled, effects);
        self.end_goal(GoalStatus::Paused, reason, effects);
    }

    /// Interrupts the running job, and leaves the goal active for the next runtime.
    fn hand_over(&mut self, effects: &mut impl Effects) {
        let was_at_work = self.state.goal_at_work().is_some();
        self.cancel_job(TurnEnding::Interrupted, effects);
        if was_at_work {
            self.record_goal(GoalRecord::HandedOver, effects);
        }
    }

    fn recover(&mut self, recovery: Recovery, now: Now, effects: &mut impl Effects) {
        self.timers = self.state.active_goal().map(|goal| Timers::restored(goal, now)).unwrap_or_default();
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
                self.end_goal(GoalStatus::Blocked, reason, effects);
            }
            Recovery::Hold => self.end_goal(GoalStatus::Paused, PROCESS_STOPPED, effects),
            Recovery::GiveUp => {
                let reason =
                    "the session crashed several times in a row; fix the panic shown in the log, then resume";
                self.end_goal(GoalStatus::Failed, reason, effects);
            }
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
            TurnEnd::Failed(error) => error,
        };
        let counted = self.state.goal_at_work().is_some();
        self.finish_turn(TurnEnding::Failed, Some(error.clone()), effects);
        // A model that gives an empty answer may well have finished, so that turn is judged like any other.
        if !counted || error.kind == ModelErrorKind::EmptyAnswer {
            return;
        }
        let Some(goal) = self.state.active_goal() else { return };
        match self.timers.after_failure(goal, &error, self.rules.outage_patience, now.elapsed) {
            Ok((length, outage)) => {
                self.start_wait(Cause::Outage(outage), length, error.message, now, effects)
            }
            Err(reason) => self.end_goal(GoalStatus::Failed, &reason, effects),
        }
    }

    /// Makes the goal wait for `length`.
    fn start_wait(
        &mut self,
        cause: Cause,
        length: Duration,
        reason: String,
        now: Now,
        effects: &mut impl Effects,
    ) {
        self.timers.wait_ends = now.elapsed.plus(length);
        let until = later(now.time, length);
        self.record_goal(
            GoalRecord::Waiting { until, reason, cause: Some(cause), length: Some(length) },
            effects,
        );
    }

    /// Records the verdict on a turn, and ends the goal or makes it wait if the verdict calls for that.
    fn assessed(&mut self, observations: Observations, now: Now, effects: &mut impl Effects) {
        let Some(goal) = self.state.active_goal() else { return };
        let assessment = decide(&goal.goal, observations);
        let (verdict, reason, wait) = (assessment.verdict, assessment.reason.clone(), assessment.wait);
        let cause = Cause::of_verdict(assessment.process.clone());
        self.record_goal(GoalRecord::Judged(assessment), effects);
        let repeats = self.state.active_goal().and_then(|goal| goal.repeats).map_or(0, |(_, count)| count);
        match verdict {
            Verdict::Done => self.end_goal(GoalStatus::Done, &reason, effects),
            Verdict::Blocked => self.end_goal(GoalStatus::Blocked, &reason, effects),
            _ if self.rules.stall_turns > 0 && repeats >= self.rules.stall_turns => {
                let reason = format!("{repeats} turns in a row were identical; last verdict: {reason}");
                self.end_goal(GoalStatus::Stalled, &reason, effects);
            }
            _ if self.end_if_budget_spent(effects) => {}
            Verdict::Wait => self.start_wait(cause, wait.unwrap_or_default(), reason, now, effects),
            Verdict::Continue => {}
        }
    }

    /// Ends the goal if its turns or tokens are used up. Returns whether it did.
    fn end_if_budget_spent(&mut self, effects: &mut impl Effects) -> bool {
        let Some(goal) = self.state.active_goal() else { return false };
        let mut reason = if goal.turns >= goal.limits.turns {
            format!("the turn budget of {} is spent", goal.limits.turns)
        } else if goal.tokens_spent() {
            format!("the token budget is spent, after {} tokens", goal.usage.total())
        } else {
            return false;
        };
        if let Some(last) = &goal.last_assessment {
            reason = format!("{reason}; last verdict: {}", last.reason);
        }
        self.end_goal(GoalStatus::OutOfBudget, &reason, effects);
        true
    }

    /// Starts the next job, if there is one. Afterwards an active goal has a running job or a timer, unless the session
    /// is draining.
    fn start_next(&mut self, now: Now, effects: &mut impl Effects) {
        if self.timers.budget_ends.is_some_and(|end| now.elapsed >= end) {
            let wait = self.state.active_goal().and_then(|goal| goal.wait.as_ref());
            let reason = match wait.map(Wait::cause) {
                Some(WaitCause::Outage) => "the time budget is spent, and the model was still unavailable",
                _ => "the time budget is spent",
            };
            self.end_goal(GoalStatus::OutOfBudget, reason, effects);
        }
        if self.busy || self.draining {
            return;
        }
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
            let opening = (!goal.is_cut_short).then(|| UserMessage {
                text: (self.rules.wording)(Notice::Goal(prompt, goal)),
                images: if prompt == Prompt::Begin { goal.goal.images.clone() } else { Vec::new() },
            });
            self.start_turn(Author::Runtime, opening, now, effects);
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
        self.record(Record::TurnStarted { author, at: now.time, date }, effects);
        let notices =
            [date.map(|_| Notice::Today(&today)), rewound, must_drop_goal.then_some(Notice::GoalDropped)];
        for notice in notices.into_iter().flatten() {
            self.record(Record::Message(Message::from_runtime(wording(notice))), effects);
        }
        if let Some(StandingUpdate { texts, message }) = self.update.take_if(|_| opening.is_some()) {
            self.record(Record::Told(texts), effects);
            self.record(Record::Message(Message::from_runtime(message)), effects);
        }
        if let Some(UserMessage { text, images }) = opening {
            self.record(Record::Message(Message::User { text, author, images }), effects);
        }
    }

    /// Ends the goal if it is active.
    fn end_goal(&mut self, status: GoalStatus, reason: &str, effects: &mut impl Effects) {
        if self.state.active_goal().is_some() {
            self.cancel_goal_job(effects);
            self.record_goal(GoalRecord::Finished { status, reason: reason.to_owned() }, effects);
        }
    }

    /// Stops the judge, or a turn that the runtime opened. A turn that the user opened goes on.
    fn cancel_goal_job(&mut self, effects: &mut impl Effects) {
        if self.state.turn.as_ref().is_none_or(|turn| turn.author == Author::Runtime) {
            self.cancel_job(TurnEnding::Cancelled, effects);
        }
    }

    fn cancel_job(&mut self, ending: TurnEnding, effects: &mut impl Effects) {
        // A workspace that is half rewound is of no use to anyone, so a rewind runs to its end.
        if self.state.is_rewinding() {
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
        while let Some(call) = self.state.turn.as_ref().and_then(|turn| turn.open.calls.front()) {
            let result = ToolResult::of(call, OUTCOME_UNKNOWN.to_owned(), true);
            self.record(Record::Message(Message::Tool(result)), effects);
        }
        self.record(Record::TurnFinished { ending, error }, effects);
    }

    fn record_goal(&mut self, record: GoalRecord, effects: &mut impl Effects) {
        self.record(Record::Goal(record), effects);
    }

    fn record(&mut self, record: Record, effects: &mut impl Effects) {
        self.state.apply(&record);
        effects(Effect::Record(record), &self.state);
    }
}
