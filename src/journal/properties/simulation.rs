//! A simulated session, which drives the machine with generated actions and checks its invariants after each.

use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;

use crate::base::clock::{Elapsed, Now, later};
use crate::base::id::CheckpointId;
use crate::base::model_error::{ModelError, ModelErrorKind};
use crate::goal::{
    Assessment, Baseline, Budget, Cause, CheckResult, Goal, GoalProgress, GoalRecord, GoalStatus, Limits,
    Measurement, Observations, Opinion, Phase, ProtectedFiles, Standing, Verdict, WaitCause,
};
use crate::journal::approval::{Answer, ApprovalRecord, Question};
use crate::journal::job::{Generation, Job, JobResult, TurnEnd};
use crate::journal::machine::{Effect, Input, Machine, Recovery};
use crate::journal::record::Record;
use crate::journal::rules::{Notice, Rules};
use crate::journal::state::SessionState;
use crate::journal::timeline::{CheckpointRecord, RewindEnd, RewindTo};
use crate::transcript::{Author, Message, Reply, ToolResult, TurnEnding};

/// Stands for `goals.outage_patience`.
const MAX_OUTAGE: Duration = Duration::from_secs(100);
/// The reset time that a rate-limited server states.
const STATED_RESET: Duration = Duration::from_secs(70);
/// Stands for `agent.max_iterations`.
const MAX_REPLIES: u32 = 4;
const STEERING: &str = "steering";
/// How many outcomes a step of work can choose between.
pub(super) const CHOICES: u8 = 16;

#[derive(Clone, Debug)]
pub(super) enum Action {
    Send,
    Steer,
    Start {
        turns: u32,
        seconds: Option<u64>,
        replace: bool,
        /// Chooses a metric, a target, fresh contexts, or from 3 on none of them.
        kind: u8,
    },
    AddCriterion,
    Pause,
    Resume,
    Clear,
    Cancel,
    CancelAll,
    /// Someone answers the waiting call, and then someone else does.
    Answer(Answer),
    Rewind(RewindTo),
    /// The work in flight takes its next step.
    Work {
        choice: u8,
        check_fails: bool,
    },
    /// Work that was cancelled reports back anyway.
    StaleResult,
    Advance(u64),
    /// The time of day changes by this many hours, while no time passes.
    SetClock(i64),
    /// The background process with this number ends.
    Wake(u8),
    /// The runtime drains and shuts down, and another adopts the session.
    HandOver {
        steps_before_shutdown: u8,
    },
    /// The process dies; the last `lost` steps were never committed.
    Crash {
        lost: usize,
        recovery: Recovery,
    },
}

pub(super) fn action() -> impl Strategy<Value = Action> {
    let recovery = prop_oneof![
        Just(Recovery::Hold),
        Just(Recovery::CarryOn),
        Just(Recovery::Adopt),
        Just(Recovery::GiveUp)
    ];
    prop_oneof![
        3 => Just(Action::Send),
        2 => Just(Action::Steer),
        3 => (1..6u32, proptest::option::of(1..200u64), any::<bool>(), 0..6u8)
            .prop_map(|(turns, seconds, replace, kind)| Action::Start { turns, seconds, replace, kind }),
        1 => Just(Action::AddCriterion),
        2 => Just(Action::Pause),
        3 => Just(Action::Resume),
        1 => Just(Action::Clear),
        1 => Just(Action::Cancel),
        1 => Just(Action::CancelAll),
        8 => prop_oneof![3 => Just(Answer::Allowed), 1 => Just(Answer::Denied), 1 => Just(Answer::TimedOut)].prop_map(Action::Answer),
        6 => prop_oneof![(0..3u32).prop_map(RewindTo::Turn), Just(RewindTo::Undo)].prop_map(Action::Rewind),
        36 => (0..CHOICES, any::<bool>()).prop_map(|(choice, check_fails)| Action::Work { choice, check_fails }),
        2 => Just(Action::StaleResult),
        6 => (1..90u64).prop_map(Action::Advance),
        2 => (-48..48i64).prop_map(Action::SetClock),
        3 => (0..2u8).prop_map(Action::Wake),
        1 => (0..3u8).prop_map(|steps_before_shutdown| Action::HandOver { steps_before_shutdown }),
        2 => (0..3usize, recovery).prop_map(|(lost, recovery)| Action::Crash { lost, recovery }),
    ]
}

/// A job that the machine has started.
type Started = (Generation, Job);

/// Stands in for MainAgent: it keeps the journal as committed batches, and tracks the running job.
pub(super) struct World {
    pub(super) machine: Machine,
    pub(super) batches: Vec<Vec<Record>>,
    pub(super) work: Option<Started>,
    cancelled: Vec<Started>,
    pub(super) now: Now,
    sent: usize,
    is_draining: bool,
    /// The latest moments at which the wait and the time budget may end, worked out independently of the machine.
    wait_ends: Elapsed,
    budget_ends: Option<Elapsed>,
    /// Whether a reload may have made those moments earlier.
    was_reloaded: bool,
}

pub(super) fn machine_from(batches: &[Vec<Record>]) -> Machine {
    let mut state = SessionState::default();
    for record in batches.iter().flatten() {
        let stored = serde_json::to_string(record).unwrap();
        state.apply(&serde_json::from_str(&stored).unwrap());
    }
    let rules = Rules {
        stall_turns: 3,
        outage_patience: MAX_OUTAGE,
        zone: TimeZone::UTC,
        opening_day: Some(day_of(Timestamp::UNIX_EPOCH)),
        plateau_turns: 2,
        tools: Default::default(),
        wording: |notice| match notice {
            Notice::Goal { prompt, .. } => format!("{prompt:?}"),
            Notice::GoalDropped => "Dropped".to_owned(),
            Notice::Told(_) => "Told".to_owned(),
            Notice::TurnStopped => "Stopped".to_owned(),
            Notice::Rewound(_) => "Rewound".to_owned(),
            Notice::AnswerSchema(schema) => schema.to_string(),
            Notice::Today(now) => now.date().to_string(),
        },
    };
    Machine::new(state, rules)
}

/// The observations of a goal with one check, made while a process is running.
fn observed(passed: bool, opinion: Option<Assessment>) -> Observations {
    Observations {
        checks: vec![CheckResult::new("c", passed, String::new())],
        has_running_processes: true,
        opinion: opinion.map(|assessment| Opinion { assessment, names_unknown_process: false }),
        ..Observations::default()
    }
}

fn day_of(time: Timestamp) -> jiff::civil::Date {
    TimeZone::UTC.to_datetime(time).date()
}

impl World {
    pub(super) fn new() -> Self {
        Self {
            machine: machine_from(&[]),
            batches: vec![],
            work: None,
            cancelled: vec![],
            now: Now { time: Timestamp::UNIX_EPOCH, elapsed: Elapsed::default() },
            sent: 0,
            is_draining: false,
            wait_ends: Elapsed::default(),
            budget_ends: None,
            was_reloaded: false,
        }
    }

    /// Returns the cause of the wait, if the goal is waiting.
    fn parked_on(&self) -> Option<Cause> {
        let goal = self.machine.state().active_goal().filter(|goal| goal.phase == Phase::Waiting)?;
        Some(goal.wait.clone().expect("a parked goal has a wait").cause)
    }

    fn follow_timers(&mut self, batch: &[Record]) {
        for record in batch {
            match record {
                Record::Goal(GoalRecord::Started { limits, .. } | GoalRecord::Resumed { limits, .. }) => {
                    self.budget_ends = limits.time.map(|time| self.now.elapsed.plus(time));
                    self.was_reloaded = false;
                }
                Record::Goal(GoalRecord::Waiting { until, length, .. }) => {
                    assert_eq!(*until, later(self.now.time, length.unwrap()));
                    assert!(length.unwrap() <= MAX_OUTAGE);
                    self.wait_ends = self.now.elapsed.plus(length.unwrap());
                }
                Record::Goal(GoalRecord::Ending { reason, .. }) if reason.contains("time budget") => {
                    assert!(self.was_reloaded || self.now.elapsed >= self.budget_ends.unwrap());
                }
                _ => {}
            }
        }
    }

    pub(super) fn reload(&mut self, recovery: Recovery) {
        self.machine = machine_from(&self.batches);
        self.work = None;
        self.cancelled.clear();
        self.is_draining = false;
        self.was_reloaded = true;
        self.sent = self.machine.state().queue.len() + self.user_turns().len();
        if let Some(goal) = self.machine.state().active_goal() {
            self.budget_ends = goal.limits.time.map(|time| self.now.elapsed.plus(time));
            self.wait_ends =
                self.now.elapsed.plus(goal.wait.as_ref().map_or(Duration::ZERO, |wait| wait.length));
        }
        let was_assessing = self.machine.state().next_job() == Some(Job::Assess);
        let restore = self.machine.state().next_job().filter(|job| matches!(job, Job::Restore(_)));
        let (before, had_goal) = (self.machine.state().clone(), self.goal_is_active());
        let started = self.step(Input::Recover(recovery));
        if before.is_resumable() && recovery != Recovery::GiveUp && had_goal == self.goal_is_active() {
            assert_eq!(self.machine.state(), &before, "a call that was asked about outlasts a reload");
            return assert_eq!(started.is_some(), before.allowed_question().is_some());
        } else if before.is_resumable() && recovery != Recovery::GiveUp {
            return assert_eq!(self.machine.state().goal.as_ref().unwrap().limits.time.map(drop), Some(()));
        }
        let goes_on = matches!(recovery, Recovery::CarryOn | Recovery::Adopt);
        if restore.is_some() {
            assert_eq!(
                started.map(|(_, job)| job),
                restore.filter(|_| goes_on),
                "a takeover finishes a rewind"
            );
        }
        if was_assessing && self.goal_is_active() {
            assert!(matches!(started, Some((_, Job::Assess))), "a reload derives the unfinished job again");
        }
        assert!(goes_on || started.is_none(), "loading sends no request");
    }

    fn assert_changes_nothing(&mut self, input: Input) {
        let before = self.machine.state().clone();
        assert_eq!((self.step(input), self.machine.state()), (None, &before));
    }

    /// Gives an input to the machine, and returns the job that it started.
    fn step(&mut self, input: Input) -> Option<Started> {
        let (mut batch, mut started) = (Vec::new(), None);
        let doomed = self.work.filter(|_| self.machine.would_stop_turn(&input, self.now));
        let outcome = self.machine.step(input, self.now, &mut |effect, _: &SessionState| match effect {
            Effect::Record(record) => batch.push(record),
            Effect::CancelJob => {
                assert!(!matches!(self.work, Some((_, Job::Restore(_)))), "a rewind is never cancelled");
                self.cancelled.push(self.work.take().expect("only work in flight is cancelled"))
            }
            Effect::Run(generation, job) => assert_eq!(started.replace((generation, job)), None),
        });
        assert!(outcome.is_ok() || (batch.is_empty() && started.is_none()), "a refusal changes nothing");
        assert!(doomed.is_none() || self.work.is_none(), "a turn that was said to stop is cancelled");
        if started.is_some() {
            assert_eq!(std::mem::replace(&mut self.work, started), None, "one piece of work at a time");
        }
        assert!(!self.is_draining || started.is_none(), "a draining session starts nothing");
        self.follow_timers(&batch);
        self.batches.push(batch);
        started
    }

    fn add(&mut self, message: Message) {
        self.note(Record::Message(message));
    }

    fn note(&mut self, record: Record) {
        self.batches.push(vec![record.clone()]);
        self.machine.note(record, &mut |_, _: &SessionState| {});
    }

    /// Notes a checkpoint with an id that no other has.
    fn note_checkpoint(&mut self, record: impl FnOnce(CheckpointId) -> CheckpointRecord) {
        let id = CheckpointId(std::array::from_fn(|at| (self.batches.len() >> (at % 2 * 8)) as u8));
        self.note(Record::Checkpoint(record(id)));
    }

    fn must_run_to_its_end(&self) -> bool {
        matches!(self.work, Some((_, Job::Restore(_) | Job::Conclude)))
    }

    /// Saves the workspace, or ends the rewind. One choice stands for a failure.
    fn work_on_restore(&mut self, generation: Generation, choice: u8) {
        let last = self.batches.iter().flatten().rfind(|record| matches!(record, Record::Checkpoint(_)));
        if choice > 1 && !matches!(last, Some(Record::Checkpoint(CheckpointRecord::Saved(_)))) {
            return self.note_checkpoint(CheckpointRecord::Saved);
        }
        let error = choice.is_multiple_of(4).then(|| "e".to_owned());
        self.work = None;
        self.step(Input::Done(generation, JobResult::Restore(RewindEnd { error, warnings: Vec::new() })));
    }

    /// Runs the goal's metric, if it has one. The choice 0 gives no number.
    fn measure(&self, choice: u8) -> Option<Measurement> {
        self.machine.state().goal.as_ref()?.goal.metric()?;
        let score = Some(f64::from(choice)).filter(|_| choice > 0).ok_or_else(|| "e".to_owned());
        Some(Measurement { score, files: Some(CheckpointId([choice; _])), unit: None, is_unchanged: false })
    }

    fn goal_is_active(&self) -> bool {
        self.machine.state().active_goal().is_some()
    }

    pub(super) fn act(&mut self, action: Action) {
        match action {
            Action::Send => {
                self.sent += 1;
                self.step(Input::Message(self.sent.to_string().into()));
            }
            Action::Steer if self.machine.state().in_turn() => {
                assert_eq!(self.step(Input::Steer(STEERING.to_owned().into())), None)
            }
            Action::Steer => self.act(Action::Send),
            Action::Start { turns, seconds, replace, kind } => {
                let before = self.machine.state().active_goal().map(|goal| goal.id);
                let replaces = self.machine.state().goal.as_ref().map(|goal| goal.id).filter(|_| replace);
                let limits = Limits { time: seconds.map(Duration::from_secs), ..Limits::of_turns(turns) };
                let goal = Goal::new("g").check("c");
                let goal = match kind {
                    0 => goal.maximize("m"),
                    1 => goal.maximize("m").target(12.0).without_judge(),
                    2 => goal.fresh_context(),
                    _ => goal,
                };
                self.step(Input::Start { goal, limits, protected: ProtectedFiles::new(), replaces });
                if before.is_some() && !replace {
                    assert_eq!(self.machine.state().active_goal().map(|goal| goal.id), before);
                }
            }
            Action::AddCriterion => drop(self.step(Input::AddCriterion("c".into()))),
            Action::Pause => self.stop(Input::Pause),
            Action::Clear => self.stop(Input::Clear),
            Action::Cancel => self.stop(Input::Cancel),
            Action::CancelAll => {
                self.stop(Input::CancelAll);
                assert!(!self.machine.state().in_turn(), "no queued message starts");
            }
            Action::Answer(answer) => {
                let waiting = self.machine.state().waiting_call().map(|(question, _)| question.id.clone());
                self.assert_changes_nothing(Input::Answer { id: "another".to_owned(), answer });
                if let Some(id) = waiting {
                    assert!(matches!(
                        self.step(Input::Answer { id: id.clone(), answer }),
                        Some((_, Job::Turn))
                    ));
                    self.assert_changes_nothing(Input::Answer { id, answer: Answer::Allowed });
                }
            }
            Action::Rewind(to) => {
                let (was_idle, state) = (self.machine.is_idle(), self.machine.state());
                let target = state.timeline.target_of(to, state.turns).ok().flatten().filter(|_| was_idle);
                match target {
                    Some(target) => assert_eq!(self.step(Input::Rewind(to)).unwrap().1, Job::Restore(target)),
                    None => self.assert_changes_nothing(Input::Rewind(to)),
                }
            }
            Action::Resume => {
                let (was_active, was_busy) =
                    (self.goal_is_active(), self.work.is_some_and(|(_, job)| job != Job::Conclude));
                let was_busy = was_busy || self.machine.state().in_turn();
                let started = self.step(Input::Resume(Budget::new()));
                let expected = !was_active && !was_busy && self.goal_is_active();
                let started = started.map(|(generation, job)| {
                    (generation, if matches!(job, Job::Restore(_)) { Job::Baseline } else { job })
                });
                assert_eq!(
                    matches!(started, Some((_, Job::Baseline))),
                    expected,
                    "a resume starts with its baseline, or with the restore that it owes"
                );
            }
            Action::Work { choice, check_fails } => self.work_on(choice, check_fails),
            Action::StaleResult => {
                let before = self.machine.state().clone();
                let started = match self.cancelled.pop() {
                    Some((old, Job::Turn)) => {
                        self.step(Input::Done(old, JobResult::Turn(TurnEnd::Ended(TurnEnding::Answered))))
                    }
                    Some((old, Job::Assess)) => self.step(Input::Done(
                        old,
                        JobResult::Assess(observed(true, Some(Assessment::new(Verdict::Done, "late")))),
                    )),
                    Some((old, Job::Baseline)) => {
                        self.step(Input::Done(old, JobResult::Baseline(Box::default())))
                    }
                    Some((old, Job::Conclude)) => self.step(Input::Done(old, JobResult::Conclude(None))),
                    Some((_, Job::Restore(_))) | None => None,
                };
                assert_eq!(
                    (started, self.machine.state()),
                    (None, &before),
                    "a stale result changes nothing"
                );
            }
            Action::Advance(seconds) => {
                let (time, was_parked) = (Duration::from_secs(seconds), self.parked_on().is_some());
                self.now = Now { time: later(self.now.time, time), elapsed: self.now.elapsed.plus(time) };
                if self.machine.wake_at().is_some_and(|when| when <= self.now.elapsed) {
                    let started = self.step(Input::Tick);
                    let is_early = was_parked && self.goal_is_active() && self.now.elapsed < self.wait_ends;
                    assert!(started.is_none() || !is_early || self.was_reloaded, "a wait lasts its length");
                }
            }
            Action::SetClock(hours) => {
                self.now.time += SignedDuration::from_hours(hours);
                self.assert_changes_nothing(Input::Tick);
            }
            Action::Wake(number) => {
                let id = format!("proc_{number}");
                let wake = Input::Wake { process: id.clone(), report: Some("exit code 0".into()) };
                if self.parked_on() != Some(Cause::Process(id)) {
                    return self.assert_changes_nothing(wake);
                }
                assert!(matches!(self.step(wake), Some((_, Job::Turn))));
                let prompt = Record::Message(Message::from_runtime("ProcessEnded".into()));
                assert_eq!(self.batches.last().unwrap().last(), Some(&prompt));
            }
            Action::HandOver { steps_before_shutdown } => {
                let wait = self.parked_on();
                self.is_draining = true;
                self.step(Input::Drain);
                (0..steps_before_shutdown).for_each(|step| self.work_on(CHOICES - 1 - step, true));
                let was_resumable = self.machine.state().is_resumable();
                self.step(Input::ShutDown);
                assert_eq!(self.machine.state().is_resumable(), was_resumable);
                if self.must_run_to_its_end() {
                    assert!(
                        !self.machine.is_drained(),
                        "shutdown waits for a rewind, and for a goal's ending"
                    );
                    self.work_on(1, true);
                }
                assert!(self.machine.is_drained());
                assert!(wait.is_none() || self.parked_on() == wait, "a parked goal is handed over parked");
                self.reload(Recovery::Adopt);
            }
            Action::Crash { lost, recovery } => {
                self.batches.truncate(self.batches.len().saturating_sub(lost));
                self.reload(recovery);
            }
        }
    }

    fn stop(&mut self, input: Input) {
        self.step(input);
        let author = self.machine.state().turn.as_ref().map(|turn| turn.author);
        assert!(!self.goal_is_active());
        let may_go_on = author == Some(Author::User) || self.must_run_to_its_end();
        assert!(self.work.is_none() || may_go_on, "only the user's own turn, or a rewind, goes on");
    }

    fn work_on(&mut self, choice: u8, check_fails: bool) {
        match self.work {
            None => {}
            Some((generation, job @ (Job::Baseline | Job::Conclude))) => {
                self.work = None;
                let result = match job {
                    Job::Baseline => JobResult::Baseline(Box::new(Baseline {
                        measurement: self.measure(choice.min(3)),
                        ..Baseline::default()
                    })),
                    _ => JobResult::Conclude(Some(Vec::new().into())),
                };
                self.step(Input::Done(generation, result));
            }
            Some((generation, Job::Turn)) => self.work_on_turn(generation, choice),
            Some((generation, Job::Restore(_))) => self.work_on_restore(generation, choice),
            Some((generation, Job::Assess)) => {
                let verdict = match choice {
                    0 | 1 => Verdict::Done,
                    2 => Verdict::Blocked,
                    3..8 => Verdict::Wait,
                    _ => Verdict::Continue,
                };
                let mut assessment = Assessment::new(verdict, "r");
                assessment.wait = Some(Duration::from_secs(60));
                assessment.process = (5..8).contains(&choice).then(|| format!("proc_{}", choice % 2));
                self.work = None;
                // The last choice stands for a judge that panicked.
                let observations = if choice == CHOICES - 1 {
                    Observations::default()
                } else {
                    Observations {
                        measurement: self.measure(choice),
                        ..observed(!check_fails, Some(assessment))
                    }
                };
                self.step(Input::Done(generation, JobResult::Assess(observations)));
            }
        }
    }

    fn work_on_turn(&mut self, generation: Generation, choice: u8) {
        let state = self.machine.state();
        if !state.open_calls().calls.is_empty() && !state.timeline.has_step_in(state.turns) {
            self.note_checkpoint(|id| CheckpointRecord::Before(Some(id).filter(|_| choice > 0)));
        }
        let state = self.machine.state();
        if state.allowed_question().is_some() {
            return self.note(Record::Approval(ApprovalRecord::Started));
        } else if choice.is_multiple_of(2)
            && state.turn.as_ref().is_some_and(|turn| !turn.open.calls.is_empty() && turn.approval.is_none())
        {
            let (id, at) = (self.batches.len().to_string(), self.now.time);
            let question = Box::new(Question { id, unsandboxed: None, at, timeout: MAX_OUTAGE });
            self.work = None;
            return assert_eq!(
                self.step(Input::Done(generation, JobResult::Turn(TurnEnd::Asking(question)))),
                None
            );
        }
        if let Some(call) = self.machine.state().turn.as_ref().and_then(|turn| turn.open.calls.front()) {
            return self.add(Message::Tool(ToolResult::of(call, choice.to_string(), false)));
        }
        let mut delivered = Vec::new();
        self.machine.deliver_steering(&mut |effect, _: &SessionState| {
            delivered.extend(if let Effect::Record(record) = effect { Some(record) } else { None })
        });
        self.batches.push(delivered);
        let error = |kind| ModelError::new(kind, "e");
        let end = match choice {
            _ if self.machine.state().replies_so_far() >= MAX_REPLIES => {
                TurnEnd::Ended(TurnEnding::IterationLimit)
            }
            0..3 => {
                let mut reply = Reply::call("a", "{}").and_call("b", "{}");
                for call in &mut reply.calls {
                    call.id = format!("{}{}", call.name, self.batches.len());
                }
                return self.add(Message::Assistant(reply));
            }
            3 => TurnEnd::Failed(error(ModelErrorKind::Unauthorized)),
            4 => TurnEnd::Failed(error(ModelErrorKind::RateLimited).retry_after(STATED_RESET)),
            5 => TurnEnd::Ended(TurnEnding::IterationLimit),
            12.. => TurnEnd::Failed(error(ModelErrorKind::Unavailable)),
            _ => {
                self.add(Message::Assistant(Reply::text(choice.to_string())));
                TurnEnd::Ended(TurnEnding::Answered)
            }
        };
        if self.machine.state().timeline.unended_turn().is_some() {
            self.note_checkpoint(CheckpointRecord::After);
        }
        let before = self.machine.state().goal_at_work().cloned();
        let failure = if let TurnEnd::Failed(error) = &end { Some(error.clone()) } else { None };
        self.work = None;
        self.step(Input::Done(generation, JobResult::Turn(end)));
        if let Some((before, error)) = before.zip(failure) {
            self.check_failure(&before, &error);
        }
    }

    fn check_failure(&self, before: &GoalProgress, error: &ModelError) {
        let parks = |record: &Record| matches!(record, Record::Goal(GoalRecord::Waiting { .. }));
        let is_first = before.wait.as_ref().is_none_or(|wait| wait.cause() != WaitCause::Outage);
        let may_wait = error.kind.is_transient() && (before.has_had_a_reply || error.retry_after.is_some());
        let parked = self.batches.last().unwrap().iter().any(parks);
        assert!(!is_first || parked == may_wait, "the first failure parks if it may, and else fails");
        let after = self.machine.state().goal.as_ref().unwrap();
        if !parked {
            return assert_eq!(after.outcome().map(|outcome| outcome.status), Some(GoalStatus::Failed));
        }
        // A queued message may have begun the next turn already.
        let begun = u32::from(after.phase == Phase::Working);
        assert_eq!(
            (after.turns + 1 - begun, after.total_turns + 1 - begun, after.repeats),
            (before.turns, before.total_turns, before.repeats),
            "an outage spends no turn, and does not count towards a stall"
        );
        let length = after.wait.as_ref().unwrap().length;
        assert!(!is_first || length == error.retry_after.unwrap_or(Duration::from_secs(5)));
    }

    fn user_turns(&self) -> Vec<String> {
        let texts = self.batches.iter().flatten().filter_map(|record| match record {
            Record::Message(Message::User { text, author: Author::User, .. }) if text != STEERING => {
                Some(text.clone())
            }
            _ => None,
        });
        texts.collect()
    }

    pub(super) fn check_moment(&self) {
        let state = self.machine.state();
        assert_eq!(
            self.work.map(|(_, job)| job),
            state.next_job(),
            "the running job is the one that the state calls for"
        );
        if let Some(goal) = state.active_goal() {
            let parked = goal.phase == Phase::Waiting;
            assert!(
                (self.work.is_some() || state.waiting_call().is_some()) != parked,
                "an active goal has work in flight, waits for approval or is parked"
            );
            let is_in_time = |when| self.now.elapsed < when && when <= self.wait_ends;
            assert!(!parked || self.machine.wake_at().is_some_and(is_in_time));
            assert!(
                self.budget_ends.is_none_or(|end| self.machine.wake_at().is_some_and(|when| when <= end))
            );
            assert!(self.budget_ends.is_none_or(|end| self.now.elapsed < end));
        }
        assert!(state.in_turn() || state.steering.is_empty(), "no steering message outlasts its turn");
        assert!(state.goal.as_ref().is_none_or(|goal| goal.turns <= goal.limits.turns));
        let seen: Vec<_> = self
            .user_turns()
            .into_iter()
            .chain(state.queue.iter().map(|queued| queued.text.clone()))
            .collect();
        let sent: Vec<_> = (1..=self.sent).map(|number| number.to_string()).collect();
        assert_eq!(seen, sent, "each message has run or is waiting, once and in order");
    }

    /// Checks that a retry adds no message, and that any other turn has one and tells the date exactly when it has
    /// changed.
    fn check_messages(&self) {
        let (records, mut known) = (self.batches.concat(), day_of(Timestamp::UNIX_EPOCH));
        for (position, record) in records.iter().enumerate() {
            if let Record::Compacted(_) = record {
                known = day_of(Timestamp::UNIX_EPOCH);
            }
            let Record::TurnStarted { author, at, .. } = record else { continue };
            let before = records[..position]
                .iter()
                .rfind(|record| !matches!(record, Record::Goal(GoalRecord::CriterionAdded { .. })));
            assert!(!matches!(before, Some(Record::Compacted(_))) || *author == Author::Runtime);
            let is_retry = *author == Author::Runtime
                && matches!(
                    before,
                    Some(Record::Goal(GoalRecord::Waiting { cause: Some(Cause::Outage(_)), .. }))
                );
            let first = match records.get(position + 1) {
                Some(Record::Message(Message::User { text, .. })) => Some(text),
                _ => None,
            };
            assert_eq!(first.is_none(), is_retry);
            if let Some(first) = first {
                assert_eq!(*first == day_of(*at).to_string(), known != day_of(*at));
                known = day_of(*at);
            }
        }
    }

    /// Checks that nothing else runs during a rewind, and that the next turn tells of it exactly if it changed files.
    fn check_rewinds(&self) {
        let (records, told) =
            (self.batches.concat(), Record::Message(Message::from_runtime("Rewound".into())));
        let (mut is_open, mut is_users, mut must_tell) = (false, false, false);
        for (position, record) in records.iter().enumerate() {
            match record {
                Record::Checkpoint(
                    start @ (CheckpointRecord::RewindStarted { .. } | CheckpointRecord::RestoreStarted(_)),
                ) => {
                    assert!(!std::mem::replace(&mut is_open, true));
                    is_users = matches!(start, CheckpointRecord::RewindStarted { .. });
                }
                Record::Checkpoint(CheckpointRecord::RewindFinished(_)) => {
                    assert!(std::mem::take(&mut is_open))
                }
                Record::Checkpoint(CheckpointRecord::Saved(_)) => must_tell |= is_users,
                Record::TurnStarted { .. } => {
                    let mut opening = records[position + 1..].iter().take_while(|record| record.is_message());
                    assert!(!is_open);
                    assert_eq!(opening.any(|record| *record == told), std::mem::take(&mut must_tell));
                }
                _ => {}
            }
        }
    }

    pub(super) fn check_journal(&self) {
        assert_eq!(
            machine_from(&self.batches).state(),
            self.machine.state(),
            "a reload equals the live state"
        );
        self.check_messages();
        self.check_rewinds();
        super::approvals::check(&self.batches.concat());
        let mut state = SessionState::default();
        for record in self.batches.iter().flatten() {
            // A turn can resume from any point of the journal, since its open calls are known there.
            let open = state.open_calls().calls;
            let next_call = open.front().map(|call| &call.id);
            match record {
                Record::Message(Message::Tool(result)) => assert_eq!(next_call, Some(&result.call_id)),
                Record::Message(_) | Record::TurnFinished { .. } => assert_eq!(next_call, None),
                Record::TurnStarted { author, .. } => {
                    assert!(state.turn.is_none());
                    let goal = state.active_goal();
                    assert!(goal.is_none_or(|goal| goal.phase != Phase::Unjudged), "each turn is judged");
                    assert!(*author == Author::User || (goal.is_some() && state.queue.is_empty()));
                    let is_ready = goal.filter(|goal| matches!(goal.phase, Phase::Ready(_)));
                    assert_eq!(
                        is_ready.and_then(GoalProgress::owed_restore),
                        None,
                        "a turn starts from the best version"
                    );
                }
                Record::Goal(GoalRecord::Ending { .. }) => assert!(state.active_goal().is_some()),
                Record::Goal(GoalRecord::Judged(found))
                    if let Some((attempt, _)) = found.score.as_deref() =>
                {
                    let best = state.goal.as_ref().unwrap().ratchet.as_ref().unwrap().scores.best;
                    let is_better =
                        attempt.score.is_some_and(|score| score > best || score >= 12.0 && attempt.kept);
                    assert_eq!(
                        attempt.kept,
                        is_better && found.checks[0].passed,
                        "only a better turn that passes is kept"
                    );
                }
                Record::Goal(GoalRecord::Finished { status, reason, .. })
                    if let Some(GoalProgress { ratchet: Some(ratchet), goal, .. }) = &state.goal =>
                {
                    let (is_best, scores) = (ratchet.standing == Standing::Best, ratchet.scores);
                    let is_met = goal
                        .metric()
                        .unwrap()
                        .target
                        .map_or(scores.best > scores.start, |target| scores.best >= target);
                    assert!(
                        *status != GoalStatus::Done || (is_best && is_met),
                        "done means the best version, and a good one"
                    );
                    assert!(
                        is_best || *status == GoalStatus::Failed || reason.contains("not back"),
                        "{reason}"
                    );
                }
                Record::Goal(
                    GoalRecord::Started { .. } | GoalRecord::Resumed { .. } | GoalRecord::Cleared { .. },
                ) => {
                    assert!(!state.is_concluding(), "every ending is announced")
                }
                Record::Goal(GoalRecord::Finished { status, .. }) => {
                    assert!(state.active_goal().is_some() || state.is_concluding(), "a run ends once");
                    let last = state.goal.as_ref().unwrap().last_assessment.as_ref();
                    let proven =
                        last.is_some_and(|last| last.verdict == Verdict::Done && last.checks[0].passed);
                    assert_eq!(*status == GoalStatus::Done, proven);
                }
                _ => {}
            }
            state.apply(record);
        }
    }
}
