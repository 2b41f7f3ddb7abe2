//! Tests that a goal waits out its model's outages and rate limits, and then goes on.

use std::time::Duration;

use rustix::process::Signal;
use sedulo::testing::{ManualClock, ScriptedModel};
use sedulo::{
    Budget, EventKind, Events, Goal, GoalOutcome, GoalStatus, ModelError, ModelErrorKind, Purpose, Reply,
    Running, RuntimeBuilder, Session, TurnEnding, WaitCause,
};
use serde_json::json;

use crate::support::{Answer, Process, World, assert_has, next_event, soon, until};

type Step = Result<Reply, ModelError>;

fn work() -> Step {
    Ok(Reply::call("read_file", json!({"path": "notes"})))
}

fn answer() -> Step {
    Ok(Reply::text("Done."))
}

fn failure(kind: ModelErrorKind) -> Step {
    Err(ModelError::new(kind, "the server's words"))
}

fn down() -> Step {
    failure(ModelErrorKind::Unavailable)
}

fn limited(seconds: u64) -> Step {
    Err(ModelError::new(ModelErrorKind::RateLimited, "slow down").retry_after(Duration::from_secs(seconds)))
}

fn one_turn() -> Goal {
    Goal::new("x").check("true").without_judge().budget(Budget::new().turns(1))
}

/// A session on a scripted model that is never retried, and on a clock that the test moves.
struct Rig {
    world: World,
    clock: ManualClock,
    model: ScriptedModel,
    session: Session,
    events: Events,
}

impl Rig {
    async fn new(settings: &[(&str, &str)], steps: impl IntoIterator<Item = Step>) -> Self {
        let (world, clock) = (World::new().await, ManualClock::new());
        world.write("notes", "Some notes.");
        let model =
            steps.into_iter().fold(ScriptedModel::new(), |model, step| model.then_for(Purpose::Main, step));
        let builder = builder(&world, &clock, &model);
        let session =
            world.open(settings.iter().fold(builder, |builder, (key, value)| builder.set(*key, value))).await;
        Self { events: session.events(), world, clock, model, session }
    }

    /// The length in seconds of the goal's next wait for its model, or `None` if the goal ends first.
    async fn next_wait(&mut self) -> Option<u64> {
        let until = next_event(&mut self.events, |event| match event {
            EventKind::GoalWaiting { until, cause, .. } => {
                assert_eq!(cause, WaitCause::Outage);
                Some(Some(until))
            }
            EventKind::GoalFinished(_) => Some(None),
            _ => None,
        });
        Some(until.await?.duration_since(self.clock.now()).as_secs() as u64)
    }

    /// Lets every wait pass, and returns their lengths.
    async fn finish(&mut self, running: Running<GoalOutcome>) -> (Vec<u64>, GoalOutcome) {
        let mut waits = Vec::new();
        while let Some(seconds) = self.next_wait().await {
            waits.push(seconds);
            self.clock.advance(Duration::from_secs(seconds));
        }
        (waits, soon(running).await.unwrap())
    }

    async fn run(&mut self, goal: Goal) -> (Vec<u64>, GoalOutcome) {
        let running = self.session.start_goal(goal).await.unwrap();
        self.finish(running).await
    }
}

fn builder(world: &World, clock: &ManualClock, model: &ScriptedModel) -> RuntimeBuilder {
    world
        .bare()
        .set("learning.enabled", false)
        .set("model.max_retries", 0)
        .clock(clock.clone())
        .model(model.clone())
}

#[tokio::test]
async fn waits_double_to_five_minutes_and_start_over_after_a_reply_and_spend_no_turn() {
    let steps = [vec![work()], vec![down(); 8], vec![work(), down(), down(), answer()]].concat();
    let mut rig = Rig::new(&[], steps).await;
    let (waits, outcome) = rig.run(one_turn()).await;
    assert_eq!(waits, [5, 10, 20, 40, 80, 160, 300, 300, 5, 10]);
    assert_eq!((outcome.status, outcome.turns, outcome.total_turns), (GoalStatus::Done, 1, 1));
    let requests = rig.model.requests(Purpose::Main);
    assert!(
        requests[1..10].iter().all(|retry| retry.messages == requests[1].messages),
        "a retry adds nothing"
    );
}

#[tokio::test]
async fn every_transient_failure_parks_and_every_permanent_one_fails() {
    use ModelErrorKind::*;
    for kind in [RateLimited, Unreachable, TimedOut, Truncated, Malformed] {
        let (waits, outcome) = Rig::new(&[], [work(), failure(kind), answer()]).await.run(one_turn()).await;
        assert_eq!((waits, outcome.status), (vec![5], GoalStatus::Done), "{kind:?}");
    }
    for kind in [Unauthorized, QuotaExceeded, Rejected] {
        let stated = failure(kind).map_err(|error| error.retry_after(Duration::from_secs(600)));
        let (waits, outcome) = Rig::new(&[], [work(), stated]).await.run(one_turn()).await;
        assert_eq!((waits, outcome.status), (vec![], GoalStatus::Failed), "{kind:?}");
    }
}

#[tokio::test]
async fn a_goal_fails_after_outage_patience_and_a_resumed_run_waits_only_after_a_reply() {
    let steps = [vec![work()], vec![down(); 6], vec![answer()]].concat();
    let mut rig = Rig::new(&[("goals.outage_patience", "1m")], steps).await;
    let (waits, outcome) = rig.run(one_turn()).await;
    assert_eq!((waits, outcome.status), (vec![5, 10, 20, 25], GoalStatus::Failed));
    assert_has!(outcome.reason, "lasted 1m", "goals.outage_patience", "resume", "the server's words");

    for status in [GoalStatus::Failed, GoalStatus::Done] {
        let running = rig.session.resume_goal(Budget::new()).await.unwrap();
        let (waits, outcome) = rig.finish(running).await;
        assert_eq!((waits, outcome.status), (vec![], status));
    }
}

#[tokio::test]
async fn a_goal_fails_at_once_with_no_patience_or_before_any_reply() {
    for (patience, steps) in [("0", vec![work(), down()]), ("1h", vec![down()])] {
        let (waits, outcome) =
            Rig::new(&[("goals.outage_patience", patience)], steps).await.run(one_turn()).await;
        assert_eq!(
            (waits, outcome.status, &*outcome.reason),
            (vec![], GoalStatus::Failed, "the server's words")
        );
    }
}

#[tokio::test]
async fn a_stated_reset_is_awaited_before_any_reply_and_once_beyond_the_patience() {
    for (last, status) in [(answer(), GoalStatus::Done), (limited(7200), GoalStatus::Failed)] {
        let mut rig = Rig::new(&[], [limited(600), limited(7200), last]).await;
        let (waits, outcome) = rig.run(one_turn()).await;
        assert_eq!((waits, outcome.status, outcome.total_turns), (vec![600, 7200], status, 1));
        assert_eq!(rig.model.requests(Purpose::Main)[2].messages.len(), 1);
    }
}

#[tokio::test]
async fn a_server_that_fails_after_each_reply_still_uses_up_the_turns() {
    let mut rig = Rig::new(&[("agent.max_iterations", "3")], (0..20).flat_map(|_| [work(), down()])).await;
    let goal = Goal::new("x").check("false").without_judge().budget(Budget::new().turns(2));
    let (waits, outcome) = rig.run(goal).await;
    assert_eq!((waits.len(), outcome.status, outcome.total_turns), (5, GoalStatus::OutOfBudget, 2));
}

#[tokio::test]
async fn outages_neither_cause_a_stall_nor_hide_one() {
    let turn = [down(), down(), down(), work(), down(), answer()];
    let mut rig = Rig::new(&[], [&[work(), answer()], &turn[..], &turn[..]].concat()).await;
    let (waits, outcome) = rig.run(Goal::new("x").check("false").without_judge()).await;
    assert_eq!((waits.len(), outcome.status, outcome.turns), (8, GoalStatus::Stalled, 3));
}

#[tokio::test]
async fn a_users_message_is_tried_at_once_and_ends_the_wait_only_if_it_is_answered() {
    let mut rig = Rig::new(&[], [work(), down(), down(), answer()]).await;
    let running = rig.session.start_goal(one_turn()).await.unwrap();
    assert_eq!(rig.next_wait().await, Some(5));
    rig.clock.advance(Duration::from_secs(2));
    assert_eq!(soon(rig.session.send("use tabs").await.unwrap()).await.unwrap().ending, TurnEnding::Failed);
    assert_eq!(rig.next_wait().await, Some(3));

    assert_eq!(soon(rig.session.ask("are you back?")).await.unwrap().text, "Done.");
    let outcome = soon(running).await.unwrap();
    assert_eq!((outcome.status, outcome.total_turns), (GoalStatus::Done, 1));
}

#[tokio::test]
async fn a_message_that_fails_during_a_long_rate_limit_does_not_fail_the_goal() {
    let mut rig = Rig::new(&[], [limited(10_000), answer()]).await;
    let running = rig.session.start_goal(one_turn()).await.unwrap();
    assert_eq!(rig.next_wait().await, Some(10_000));
    rig.clock.advance(Duration::from_secs(5000));
    assert_eq!(soon(rig.session.send("use tabs").await.unwrap()).await.unwrap().ending, TurnEnding::Failed);
    let (waits, outcome) = rig.finish(running).await;
    assert_eq!((waits, outcome.status), (vec![5000], GoalStatus::Done));
    assert_eq!(rig.model.requests(Purpose::Main)[1].messages.last().unwrap().text(), "use tabs");
}

#[tokio::test]
async fn the_time_budget_ends_a_parked_goal() {
    let mut rig = Rig::new(&[], [limited(600)]).await;
    let goal = Goal::new("x").budget(Budget::new().time(Duration::from_secs(60)));
    let running = rig.session.start_goal(goal).await.unwrap();
    assert_eq!(rig.next_wait().await, Some(600));
    rig.clock.advance(Duration::from_secs(60));
    assert_eq!(soon(running).await.unwrap().status, GoalStatus::OutOfBudget);
}

#[tokio::test]
async fn a_sub_agents_outage_is_a_failed_call_and_the_parents_parks_the_goal() {
    let delegate = Ok(Reply::call("delegate_task", json!({"tasks": [{"goal": "look"}]})));
    let mut rig = Rig::new(&[], [delegate, down(), down(), answer()]).await;
    let (waits, outcome) = rig.run(one_turn()).await;
    assert_eq!((waits, outcome.status), (vec![5], GoalStatus::Done));
    assert_has!(rig.model.requests(Purpose::Main)[3].messages.last().unwrap().text(), "the server's words");
}

#[tokio::test]
async fn an_outage_that_reaches_the_judge_first_fails_open_and_then_parks() {
    let mut rig = Rig::new(&[], [answer(), down(), answer()]).await;
    drop(rig.model.clone().then_for(Purpose::Judge, down()).then_judge(Reply::text(r#"{"verdict":"done"}"#)));
    let (waits, outcome) = rig.run(Goal::new("x")).await;
    assert_eq!((waits, outcome.status, outcome.turns), (vec![5], GoalStatus::Done, 2));
}

#[tokio::test]
async fn the_next_runtime_goes_on_with_a_parked_goal_even_if_the_clock_was_set_back() {
    let mut rig = Rig::new(&[], [work(), down(), down(), answer()]).await;
    let serve =
        async |rig: &Rig| builder(&rig.world, &rig.clock, &rig.model).serving().build().await.unwrap();
    let first = serve(&rig).await;
    let session = first.open_session(&rig.world.workspace).await.unwrap();
    rig.events = session.events();
    let _running = session.start_goal(one_turn()).await.unwrap();
    assert_eq!(rig.next_wait().await, Some(5));
    first.shutdown(Duration::from_secs(30)).await.unwrap();

    rig.clock.set(rig.clock.now() - Duration::from_secs(86_400));
    let second = serve(&rig).await;
    let session = second.resume_session(session.id()).await.unwrap();
    rig.events = session.events();
    let running = session.resume_goal(Budget::new()).await.unwrap();
    assert_eq!(rig.model.requests(Purpose::Main).len(), 2);
    rig.clock.advance(Duration::from_secs(5));
    let (waits, outcome) = rig.finish(running).await;
    assert_eq!((waits, outcome.status, outcome.total_turns), (vec![10], GoalStatus::Done, 1));
}

#[tokio::test]
async fn a_process_that_ended_earlier_does_not_end_a_rate_limits_wait() {
    let (world, clock) = (World::new().await, ManualClock::new());
    let session = world.open(world.builder().clock(clock.clone())).await;
    let (mut events, running) = (session.events(), session.start_goal(Goal::new("x")).await.unwrap());
    let job = json!({"command": "until [ -e go ]; do sleep 0.01; done", "background": true});
    world.server.answer("main", Answer::call("terminal", job)).await;
    let started = world.server.answer("main", Answer::text("Started it.")).await;
    let id = &started.last_text()[started.last_text().find("proc_").unwrap()..][..11];
    let verdict = json!({"verdict": "wait", "wait_for_process": id});
    world.server.answer("judge", Answer::text(&verdict.to_string())).await;
    assert_eq!(until!(events, EventKind::GoalWaiting { cause, .. } => cause), WaitCause::Process);

    world.write("go", "");
    let woken =
        world.server.answer("main", Answer::error(429, "slow down").header("retry-after", "600")).await;
    assert_has!(woken.last_text(), id, "has ended");
    assert_eq!(until!(events, EventKind::GoalWaiting { cause, .. } => cause), WaitCause::Outage);
    clock.advance(Duration::from_secs(599));
    assert_eq!(session.goal().await.unwrap().unwrap().turns, 1);
    clock.advance(Duration::from_secs(1));
    assert_eq!(world.server.answer("main", Answer::text("Done.")).await.body, woken.body);
    world.server.answer("judge", Answer::verdict("done", "yes")).await;
    assert_eq!(soon(running).await.unwrap().turns, 2);
}

#[tokio::test]
async fn the_command_says_why_it_waits_and_until_when_and_ctrl_c_pauses_it() {
    let world = World::new().await;
    world.server.queue([Answer::error(429, "slow down").header("retry-after", "86400")]);
    let mut command = world.command(&["goal", "x"]);
    let log = world.root.join("log");
    let mut child = command
        .env("TZ", "AAA-9")
        .stderr(std::fs::File::create(&log).unwrap())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    crate::support::eventually(|| std::fs::read_to_string(&log).unwrap().contains("slow down")).await;
    let shown = std::fs::read_to_string(&log).unwrap();
    let time = &shown.split_once("waiting for the model, to try again at ").unwrap().1[..19];
    let until: jiff::Timestamp = format!("{time}+09:00").parse().unwrap();
    assert!((86_300..=86_400).contains(&until.duration_since(jiff::Timestamp::now()).as_secs()), "{shown}");

    let pid = rustix::process::Pid::from_raw(child.id().unwrap() as i32).unwrap();
    rustix::process::kill_process(pid, Signal::INT).unwrap();
    assert_eq!(soon(child.wait()).await.unwrap().code(), Some(130));
}

#[tokio::test]
async fn a_goal_that_is_killed_while_parked_can_be_resumed() {
    let world = World::new().await;
    world.server.queue([Answer::shell("touch made"), Answer::error(503, "overloaded")]);
    let mut command = world.command(&["goal", "x", "--check", "test -e made", "--no-judge", "--json"]);
    let mut process = Process::spawn(command.env("SEDULO_MODEL__MAX_RETRIES", "0"));
    let (id, waiting) = (process.session().await, process.until("goal_waiting").await);
    assert_eq!(waiting["cause"], "outage");
    assert_has!(waiting["reason"], "overloaded");
    process.kill().await;

    world.server.always(|_| Answer::text("Done."));
    world.run(&["goal", "--resume", &id]).await.exited(0);
    assert_has!(world.server.seen("main").pop().unwrap().last_text(), "resumes");
}
