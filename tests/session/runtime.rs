//! Tests the runtime as a program that embeds it would use it.

use std::time::Duration;

use parking_lot::Mutex;
use sedulo::testing::{ManualClock, ScriptedModel};
use sedulo::{
    Error, EventKind, Events, Goal, GoalOutcome, GoalStatus, Profile, Reply, Running, Runtime, Session, Tool,
    ToolContext, ToolError, TurnEnding,
};
use serde_json::json;

use crate::support::{Answer, Ran, World, assert_has, drain, soon, until};

const DEADLINE: Duration = Duration::from_secs(30);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct NoArgs {}

struct WhoAmI;

impl Tool for WhoAmI {
    const NAME: &str = "who_am_i";
    const DESCRIPTION: &str = "Names the caller.";
    type Args = NoArgs;
    type Output = String;

    async fn call(&self, _: NoArgs, context: &ToolContext) -> Result<String, ToolError> {
        Ok(format!("{}/{}", context.profile(), context.session()))
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn across_a_hundred_sessions_each_call_and_event_carries_its_own_identity() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(Runtime, Profile, Session, Events, Running<GoalOutcome>)>();

    let world = World::new().await;
    world.server.always(|seen| {
        if seen.follows_tool() { Answer::text(seen.last_text()) } else { Answer::call("who_am_i", "{}") }
    });
    let runtime = world.builder().set("runtime.threads", 2).tool(WhoAmI).build().await.unwrap();
    let mut tasks = tokio::task::JoinSet::new();
    for number in 0..100 {
        let (profile, workspace) =
            (runtime.profile(&format!("user{}", number % 7)).unwrap(), world.workspace.clone());
        tasks.spawn(async move {
            let session = profile.open_session(workspace).await.unwrap();
            let mut events = session.events();
            assert_eq!(
                session.ask("who?").await.unwrap().text,
                format!("{}/{}", profile.name(), session.id())
            );
            let seen: Vec<_> = std::iter::from_fn(|| events.try_next()).collect();
            assert!(seen.len() > 5 && seen.iter().all(|event| event.session == *session.id()));
        });
    }
    assert_eq!(soon(tasks.join_all()).await.len(), 100);
}

#[tokio::test]
async fn a_profile_cannot_reach_anothers_session() {
    let world = World::new().await;
    let runtime = world.builder().build().await.unwrap();
    let session = runtime.profile("ann").unwrap().open_session(&world.workspace).await.unwrap();
    let other = runtime.profile("bob").unwrap();
    assert!(matches!(other.resume_session(session.id()).await, Err(Error::SessionNotFound(_))));
    assert!(matches!(other.transcript(session.id()).await, Err(Error::SessionNotFound(_))));
    assert_eq!(other.sessions(None, 100).await.unwrap(), []);
    for name in ["", "../ann", "a b", ".", &"x".repeat(65)] {
        assert!(matches!(runtime.profile(name), Err(Error::InvalidInput(_))), "{name}");
    }
}

#[tokio::test]
async fn two_runtimes_with_different_settings_share_a_process() {
    let (one, two) = (World::new().await, World::new().await);
    let first = one.open(one.builder().set("model.name", "first")).await;
    let second = two.open(two.builder().set("model.name", "second")).await;
    for world in [&one, &two] {
        world.server.always(|seen| Answer::text(seen.json["model"].as_str().unwrap()));
    }
    let (first, second) = soon(async { tokio::join!(first.ask("hi"), second.ask("hi")) }).await;
    assert_eq!((first.unwrap().text, second.unwrap().text), ("first".to_owned(), "second".to_owned()));
}

#[tokio::test]
async fn a_subscriber_that_never_reads_stalls_nothing_and_is_told_what_it_missed() {
    let world = World::new().await;
    let model = ScriptedModel::new().then(Reply::text("word ".repeat(500)));
    let session = world.open(world.bare().model(model).set("runtime.event_buffer", 10)).await;
    let mut events = session.events();
    soon(session.ask("talk")).await.unwrap();

    let seen = drain(&mut events);
    assert!(matches!(seen[0], EventKind::SessionStarted { .. }));
    // There were 504 events: the turn's start, its message, 500 pieces of text, the reply and the end. The buffer keeps
    // 10.
    assert!(matches!(seen[1], EventKind::Lagged { missed: 494, .. }), "{:?}", seen[1]);
    assert!(matches!(seen[11..], [EventKind::TurnFinished(_)]));
}

#[tokio::test]
async fn cancelling_keeps_no_half_answer_and_the_session_goes_on() {
    let world = World::new().await;
    let session = world.session().await;
    let mut events = session.events();
    let turn = session.send("first").await.unwrap();
    let mut streaming = world.server.next("main").await;
    streaming.begin(Answer::unfinished([json!({"content": "Half an"})])).await;
    assert_eq!(until!(events, EventKind::Text { text, .. } => text), "Half an");
    session.cancel().await.unwrap();
    assert_eq!(soon(turn).await.unwrap().ending, TurnEnding::Cancelled);
    streaming.abandoned().await;

    let _next = session.send("second").await.unwrap();
    assert!(!world.server.next("main").await.body.contains("Half an"));
}

#[tokio::test]
async fn messages_beyond_the_limits_are_refused_and_change_nothing() {
    let world = World::new().await;
    let session = world.session().await;
    assert_has!(session.send("x".repeat(5 << 20)).await.unwrap_err(), "limit is 4 MiB");
    assert_has!(session.send(" \n").await.unwrap_err(), "empty");
    let mut turns = Vec::new();
    for number in 0..65 {
        turns.push(session.send(format!("message {number}")).await.unwrap());
    }
    assert!(matches!(session.send("one too many").await, Err(Error::Busy(_))));

    let first = world.server.next("main").await;
    world.server.always(|seen| Answer::text(seen.last_text()));
    first.answer(Answer::text("message 0")).await;
    for (number, turn) in turns.into_iter().enumerate() {
        assert_eq!(soon(turn).await.unwrap().text, format!("message {number}"));
    }
}

#[tokio::test]
async fn an_idle_session_unloads_and_comes_back_with_the_same_bytes() {
    let (world, clock) = (World::new().await, ManualClock::new());
    world.server.always(|_| Answer::text("Hi."));
    let runtime = world.builder().clock(clock.clone()).build().await.unwrap();
    let session = runtime.open_session(&world.workspace).await.unwrap();
    let (id, mut events) = (session.id().clone(), session.events());
    session.ask("first").await.unwrap();
    session.goal().await.unwrap();
    let elsewhere = world.builder().tool(WhoAmI).build().await.unwrap();
    assert!(matches!(elsewhere.resume_session(&id).await, Err(Error::SessionInUse(_))));

    drop(session);
    clock.advance(Duration::from_secs(300));
    while soon(events.next()).await.is_some() {}
    elsewhere.resume_session(&id).await.unwrap().ask("second").await.unwrap();
    let requests = world.server.seen("main");
    assert!(requests[1].body.starts_with(requests[0].body.rsplit_once(r#"],"stream""#).unwrap().0));
}

#[tokio::test]
async fn shutdown_pauses_goals_and_ends_subscriptions() {
    let world = World::new().await;
    let runtime = world.builder().build().await.unwrap();
    let session = runtime.open_session(&world.workspace).await.unwrap();
    let mut events = session.events();
    let run = session.start_goal(Goal::new("x")).await.unwrap();
    let hanging = world.server.next("main").await;
    runtime.shutdown(DEADLINE).await.unwrap();

    assert_eq!(soon(run).await.unwrap().status, GoalStatus::Paused);
    hanging.abandoned().await;
    while soon(events.next()).await.is_some() {}
    assert!(matches!(session.ask("hi").await, Err(Error::ShutDown)));
    assert!(matches!(runtime.open_session(&world.workspace).await, Err(Error::ShutDown)));
    runtime.shutdown(DEADLINE).await.unwrap();
}

/// A badly written tool, which blocks its thread until the test drops the sender.
struct Blocker(Mutex<std::sync::mpsc::Receiver<()>>);

impl Tool for Blocker {
    const NAME: &str = "block";
    const DESCRIPTION: &str = "Blocks.";
    type Args = NoArgs;
    type Output = bool;

    async fn call(&self, _: NoArgs, _: &ToolContext) -> Result<bool, ToolError> {
        Ok(self.0.lock().recv().is_ok())
    }
}

#[tokio::test]
async fn shutdown_meets_its_deadline_though_a_tool_blocks_its_thread() {
    let (world, (_release, held)) = (World::new().await, std::sync::mpsc::channel());
    let model = ScriptedModel::new().then(Reply::call("block", "{}"));
    let runtime = world.bare().model(model).tool(Blocker(held.into())).build().await.unwrap();
    let session = runtime.open_session(&world.workspace).await.unwrap();
    let mut events = session.events();
    let turn = session.send("go").await.unwrap();
    until!(events, EventKind::ToolStarted(_));
    assert!(matches!(soon(runtime.shutdown(Duration::from_millis(50))).await, Err(Error::ShutdownTimedOut)));
    assert!(matches!(soon(turn).await, Err(Error::ShutDown)));
}

#[tokio::test]
async fn spans_cover_session_turn_model_call_and_tool() {
    let world = World::new().await;
    world.server.queue([Answer::shell("true"), Answer::text("Done.")]);
    let log = Ran::of(world.command(&["ask", "go"]).env("SEDULO_LOG", "sedulo=info")).await.exited(0).err;
    for inner in ["model_call{", "tool{name=\"terminal\"}"] {
        assert!(
            log.lines()
                .any(|line| line.contains("session{id=")
                    && line.contains(&format!("}}:turn{{number=1}}:{inner}"))),
            "{log}"
        );
    }
}

#[tokio::test]
async fn the_first_request_stays_under_ten_kilobytes() {
    let world = World::new().await;
    world.server.always(|_| Answer::text("Hi."));
    world.run(&["ask", "hello"]).await.exited(0);
    let size = world.server.seen("main")[0].body.len();
    assert!(size < 10_000, "{size}");
}

#[tokio::test]
async fn a_message_that_the_provider_refused_is_left_out_of_later_requests() {
    let world = World::new().await;
    world.server.always(|seen| {
        if seen.body.contains("forbidden") { Answer::error(400, "filtered") } else { Answer::text("Hello.") }
    });
    let session = world.session().await;
    soon(session.ask("forbidden words")).await.unwrap_err();
    soon(session.ask("hello")).await.unwrap();
    session.close().await.unwrap();
    soon(session.ask("again")).await.unwrap();
    let seen = world.server.seen("main");
    assert_eq!(seen[2].messages()[..2], *seen[1].messages());
}

#[tokio::test]
async fn the_model_is_told_once_that_a_goal_which_was_cut_off_no_longer_stands() {
    let world = World::new().await;
    let session = world.session().await;
    let _goal = session.start_goal(Goal::new("delete things")).await.unwrap();
    let _unanswered = world.server.next("main").await;
    session.clear_goal().await.unwrap();
    world.server.always(|_| Answer::text("Friday."));
    for _ in 0..2 {
        soon(session.ask("what day is it")).await.unwrap();
        assert_eq!(
            world.server.seen("main").pop().unwrap().body.matches("The goal above was stopped").count(),
            1
        );
    }
}
