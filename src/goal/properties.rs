//! Seeded property tests: the machine's invariants hold under any interleaving of inputs and crashes.

use std::time::Duration;

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::clock::later;
use crate::transcript::{Author, Message, ModelError, ModelErrorKind, Reply, ToolResult, TurnEnding};

#[derive(Clone, Debug)]
enum Action {
    Send,
    Start {
        turns: u32,
        seconds: Option<u64>,
        replace: bool,
    },
    AddCriterion,
    Pause,
    Resume,
    Clear,
    Cancel,
    /// The work in flight takes its next step.
    Work {
        choice: u8,
        check_fails: bool,
    },
    /// Work that was cancelled reports back anyway.
    StaleResult,
    Advance(u64),
    /// The process dies; the last `lost` steps were never committed.
    Crash {
        lost: usize,
        recovery: Recovery,
    },
}

fn action() -> impl Strategy<Value = Action> {
    let recovery = prop_oneof![Just(Recovery::Hold), Just(Recovery::CarryOn), Just(Recovery::GiveUp)];
    prop_oneof![
        3 => Just(Action::Send),
        3 => (1..6u32, proptest::option::of(1..200u64), any::<bool>())
            .prop_map(|(turns, seconds, replace)| Action::Start { turns, seconds, replace }),
        1 => Just(Action::AddCriterion),
        2 => Just(Action::Pause),
        3 => Just(Action::Resume),
        1 => Just(Action::Clear),
        1 => Just(Action::Cancel),
        24 => (0..12u8, any::<bool>()).prop_map(|(choice, check_fails)| Action::Work { choice, check_fails }),
        2 => Just(Action::StaleResult),
        2 => (1..90u64).prop_map(Action::Advance),
        2 => (0..3usize, recovery).prop_map(|(lost, recovery)| Action::Crash { lost, recovery }),
    ]
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Work {
    Turn(Generation),
    Judge(Generation),
}

/// Plays the actor: keeps the journal as committed batches, and tracks the work in flight.
struct World {
    machine: Machine,
    batches: Vec<Vec<Record>>,
    work: Option<Work>,
    cancelled: Vec<Work>,
    now: Timestamp,
    sent: usize,
}

fn machine_from(batches: &[Vec<Record>]) -> Machine {
    let mut state = SessionState::default();
    for record in batches.iter().flatten() {
        let stored = serde_json::to_string(record).unwrap();
        state.apply(&serde_json::from_str(&stored).unwrap());
    }
    Machine::new(state, 3, |opening| {
        opening.map_or("Dropped".to_owned(), |(prompt, _)| format!("{prompt:?}"))
    })
}

impl World {
    fn new() -> Self {
        let machine = machine_from(&[]);
        Self { machine, batches: vec![], work: None, cancelled: vec![], now: Timestamp::UNIX_EPOCH, sent: 0 }
    }

    /// Returns the work that the step started.
    fn step(&mut self, input: Input) -> Option<Work> {
        let (mut batch, mut started) = (Vec::new(), None);
        let outcome = self.machine.step(input, self.now, &mut |effect, _: &SessionState| match effect {
            Effect::Record(record) => batch.push(record),
            Effect::CancelWork => {
                self.cancelled.push(self.work.take().expect("only work in flight is cancelled"))
            }
            Effect::RunTurn(generation) => assert_eq!(started.replace(Work::Turn(generation)), None),
            Effect::Judge(generation) => assert_eq!(started.replace(Work::Judge(generation)), None),
        });
        assert!(outcome.is_ok() || (batch.is_empty() && started.is_none()), "a refusal changes nothing");
        if started.is_some() {
            assert_eq!(std::mem::replace(&mut self.work, started), None, "one piece of work at a time");
        }
        self.batches.push(batch);
        started
    }

    fn add(&mut self, message: Message) {
        self.batches.push(vec![Record::Message(message.clone())]);
        self.machine.note(Record::Message(message), &mut |_, _: &SessionState| {});
    }

    fn goal_is_active(&self) -> bool {
        self.machine.state().active_goal().is_some()
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Send => {
                self.sent += 1;
                self.step(Input::Message(self.sent.to_string()));
            }
            Action::Start { turns, seconds, replace } => {
                let before = self.machine.state().active_goal().map(|goal| goal.id);
                let replaces = self.machine.state().goal.as_ref().map(|goal| goal.id).filter(|_| replace);
                let limits = Limits { turns, tokens: None, time: seconds.map(Duration::from_secs) };
                self.step(Input::Start {
                    goal: Goal::new("g"),
                    limits,
                    protected: ProtectedFiles::new(),
                    replaces,
                });
                if before.is_some() && !replace {
                    assert_eq!(self.machine.state().active_goal().map(|goal| goal.id), before);
                }
            }
            Action::AddCriterion => drop(self.step(Input::AddCriterion("c".into()))),
            Action::Pause => self.stop(Input::Pause),
            Action::Clear => self.stop(Input::Clear),
            Action::Cancel => self.stop(Input::Cancel),
            Action::Resume => {
                let (was_active, was_busy) = (self.goal_is_active(), self.work.is_some());
                let started = self.step(Input::Resume(Budget::new()));
                let expected = !was_active && !was_busy && self.goal_is_active();
                assert_eq!(
                    matches!(started, Some(Work::Turn(_))),
                    expected,
                    "resume starts exactly one turn"
                );
            }
            Action::Work { choice, check_fails } => self.work_on(choice, check_fails),
            Action::StaleResult => {
                let before = self.machine.state().clone();
                let started = match self.cancelled.pop() {
                    Some(Work::Turn(old)) => {
                        self.step(Input::TurnEnded(old, TurnEnd::Ended(TurnEnding::Answered)))
                    }
                    Some(Work::Judge(old)) => {
                        self.step(Input::Judged(old, Assessment::new(Verdict::Done, "late")))
                    }
                    None => None,
                };
                assert_eq!(
                    (started, self.machine.state()),
                    (None, &before),
                    "a stale result changes nothing"
                );
            }
            Action::Advance(seconds) => {
                self.now = later(self.now, Duration::from_secs(seconds));
                if self.machine.wake_at().is_some_and(|when| when <= self.now) {
                    self.step(Input::Tick);
                }
            }
            Action::Crash { lost, recovery } => {
                self.batches.truncate(self.batches.len().saturating_sub(lost));
                self.machine = machine_from(&self.batches);
                (self.work, self.cancelled) = (None, Vec::new());
                self.sent = self.machine.state().queue.len() + self.user_turns().len();
                let started = self.step(Input::Recover(recovery));
                assert!(recovery == Recovery::CarryOn || started.is_none(), "loading sends no request");
            }
        }
    }

    fn stop(&mut self, input: Input) {
        self.step(input);
        let author = self.machine.state().turn.as_ref().map(|turn| turn.author);
        assert!(!self.goal_is_active());
        assert!(self.work.is_none() || author == Some(Author::User), "only the user's own turn goes on");
    }

    fn work_on(&mut self, choice: u8, check_fails: bool) {
        match self.work {
            None => {}
            Some(Work::Turn(generation)) => self.work_on_turn(generation, choice),
            Some(Work::Judge(generation)) => {
                let verdict = match choice {
                    0 | 1 => Verdict::Done,
                    2 => Verdict::Blocked,
                    3 | 4 => Verdict::Wait,
                    _ => Verdict::Continue,
                };
                let mut assessment = Assessment::new(verdict, "r");
                assessment.wait = Some(Duration::from_secs(60));
                assessment.checks.push(CheckResult {
                    check: "c".into(),
                    passed: !check_fails,
                    output: String::new(),
                });
                self.work = None;
                self.step(Input::Judged(generation, assessment));
            }
        }
    }

    fn work_on_turn(&mut self, generation: Generation, choice: u8) {
        if let Some(call) = self.machine.state().turn.as_ref().and_then(|turn| turn.unanswered.front()) {
            let (call_id, name) = (call.id.clone(), call.name.clone());
            return self.add(Message::Tool(ToolResult {
                call_id,
                name,
                text: choice.to_string(),
                failed: false,
            }));
        }
        let error = |kind| ModelError::new(kind, "e");
        let end = match choice {
            0..3 => {
                let mut reply = Reply::call("a", "{}").and_call("b", "{}");
                for call in &mut reply.calls {
                    call.id = format!("{}{}", call.name, self.batches.len());
                }
                return self.add(Message::Assistant(reply));
            }
            3 => TurnEnd::Failed(error(ModelErrorKind::Unauthorized)),
            4 => TurnEnd::Failed(error(ModelErrorKind::RateLimited).retry_after(Duration::from_secs(70))),
            5 => TurnEnd::Ended(TurnEnding::IterationLimit),
            _ => TurnEnd::Ended(TurnEnding::Answered),
        };
        self.work = None;
        self.step(Input::TurnEnded(generation, end));
    }

    fn user_turns(&self) -> Vec<String> {
        let texts = self.batches.iter().flatten().filter_map(|record| match record {
            Record::Message(Message::User { text, author: Author::User }) => Some(text.clone()),
            _ => None,
        });
        texts.collect()
    }

    fn check_moment(&self) {
        let state = self.machine.state();
        if let Some(goal) = state.active_goal() {
            let parked = matches!(goal.phase, progress::Phase::Waiting(_));
            assert!(
                self.work.is_some() != parked,
                "an active goal has work in flight or is parked, never both"
            );
            assert!(!parked || self.machine.wake_at().is_some_and(|when| when > self.now));
            assert!(goal.deadline.is_none_or(|deadline| self.now < deadline));
        }
        assert!(state.goal.as_ref().is_none_or(|goal| goal.turns <= goal.limits.turns));
        let seen: Vec<_> = self.user_turns().into_iter().chain(state.queue.iter().cloned()).collect();
        let sent: Vec<_> = (1..=self.sent).map(|number| number.to_string()).collect();
        assert_eq!(seen, sent, "each message has run or is waiting, once and in order");
    }

    fn check_journal(&self) {
        assert_eq!(
            machine_from(&self.batches).state(),
            self.machine.state(),
            "a reload equals the live state"
        );
        let mut state = SessionState::default();
        for record in self.batches.iter().flatten() {
            let next_call = state.turn.as_ref().and_then(|turn| turn.unanswered.front()).map(|call| &call.id);
            match record {
                Record::Message(Message::Tool(result)) => assert_eq!(next_call, Some(&result.call_id)),
                Record::Message(_) | Record::TurnFinished { .. } => assert_eq!(next_call, None),
                Record::TurnStarted { author, .. } => {
                    assert!(state.turn.is_none());
                    let goal = state.active_goal();
                    assert!(
                        goal.is_none_or(|goal| goal.phase != progress::Phase::Unjudged),
                        "each turn is judged"
                    );
                    assert!(*author == Author::User || (goal.is_some() && state.queue.is_empty()));
                }
                Record::Goal(GoalRecord::Finished { status, .. }) => {
                    let last = state.active_goal().expect("a run ends once").last_assessment.as_ref();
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

proptest! {
    #![proptest_config(Config { cases: 600, rng_seed: RngSeed::Fixed(20), failure_persistence: None, ..Config::default() })]

    #[test]
    fn invariants_hold_under_any_interleaving(actions in proptest::collection::vec(action(), 1..90)) {
        let mut world = World::new();
        for action in actions {
            world.act(action);
            world.check_moment();
        }
        world.check_journal();
    }

    #[test]
    fn a_goal_left_alone_ends(actions in proptest::collection::vec(action(), 0..40), choices in any::<[u8; 8]>()) {
        let mut world = World::new();
        actions.into_iter().for_each(|action| world.act(action));
        for choice in choices.into_iter().cycle().take(400) {
            world.act(Action::Work { choice: 3 + choice % 9, check_fails: true });
            world.act(Action::Advance(30));
        }
        prop_assert!(world.machine.is_idle());
    }
}
