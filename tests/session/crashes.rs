//! Tests that a crash loses nothing that was acknowledged.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use sedulo::testing::ScriptedModel;
use sedulo::{
    Budget, Error, EventKind, Goal, GoalStatus, JudgeFailure, Model, ModelError, Purpose, Reply, Request,
    TurnEnding,
};

use crate::support::{Answer, Ran, Seen, World, assert_has, soon, until};

#[tokio::test]
async fn a_call_cut_off_by_kill_is_reported_as_unknown_and_never_run_again() {
    let world = World::new().await;
    let mut tether = world.tether("tether");
    world.server.queue([
        Answer::shell("echo first-$((1+1))"),
        Answer::shell("echo ran >> runs; exec > tether; echo; sleep 1000"),
        Answer::text("Finished."),
        Answer::verdict("done", "yes"),
    ]);
    let mut process = world.spawn(&["goal", "x", "--json"]);
    let id = process.session().await;
    tether.started().await;
    process.kill().await;
    tether.all_ended().await;

    let resumed = world.run(&["goal", "--resume", &id, "--json"]).await.exited(0);
    assert_eq!(resumed.only("goal_finished")["status"], "done");
    let requests = world.server.seen("main");
    assert_has!(requests[2].body, "first-2", "outcome unknown");
    assert!(requests[2].messages().starts_with(requests[1].messages()));
    requests[2].assert_calls_are_paired();
    assert_eq!(world.read("runs"), "ran\n");
}

#[tokio::test]
async fn a_kill_after_any_event_can_be_resumed_with_all_that_was_shown() {
    let moments = [
        "session_started",
        "turn_started",
        "text",
        "replied",
        "tool_started",
        "tool_finished",
        "turn_finished",
        "check",
        "verdict",
    ];
    for moment in moments {
        let world = World::new().await;
        let mut step = 0;
        world.server.always(move |seen| {
            step += 1;
            match seen.purpose() {
                "judge" => Answer::verdict(if step > 9 { "done" } else { "continue" }, "so it is"),
                _ if seen.follows_tool() => Answer::text(&format!("Answer {step}.")),
                _ => Answer::shell(&format!("echo {step} | tee -a runs")),
            }
        });
        let mut process = world.spawn(&["goal", "x", "--check", "true", "--json"]);
        let id = process.until(moment).await["session"].as_str().unwrap().to_owned();
        let before = process.kill().await;
        world.run(&["goal", "--resume", &id, "--json"]).await.exited(0);

        let stored = world.run(&["sessions", "show", &id, "--json"]).await.json();
        for event in before
            .events()
            .iter()
            .filter(|event| event["type"] == "tool_finished" || event["type"] == "replied")
        {
            let kept =
                |message: &serde_json::Value| message["text"].as_str().unwrap_or_default() == event["text"];
            assert!(stored["messages"].as_array().unwrap().iter().any(kept), "{moment}: {event} is lost");
        }
        world.server.seen("main").iter().for_each(Seen::assert_calls_are_paired);
        let runs = world.read("runs");
        assert!(
            runs.lines().map(|run| run.parse::<u32>().unwrap()).is_sorted_by(|a, b| a < b),
            "{moment}: {runs}"
        );
    }
}

#[tokio::test]
async fn a_second_process_is_told_that_the_session_is_in_use_but_can_read_it() {
    let world = World::new().await;
    let mut first = world.spawn(&["goal", "the aim", "--json"]);
    let id = first.session().await;
    let waiting = world.server.next("main").await;
    for args in [&["goal", "--resume", &id][..], &["ask", "hi", "--session", &id]] {
        assert_has!(world.run(args).await.exited(1).err, "in use");
    }
    assert_has!(world.run(&["sessions", "show", &id]).await.exited(0).out, "the aim", "goal active");

    waiting.answer(Answer::text("Done.")).await;
    world.server.answer("judge", Answer::verdict("done", "yes")).await;
    first.finish().await.exited(0);
}

#[tokio::test]
async fn many_processes_can_start_on_a_new_home_at_once() {
    let world = World::new().await;
    world.server.always(|_| Answer::text("Hi."));
    for process in Vec::from_iter((0..8).map(|_| world.spawn(&["ask", "hello"]))) {
        process.finish().await.exited(0);
    }
    assert_eq!(world.run(&["sessions", "list", "--json"]).await.json().as_array().unwrap().len(), 8);
}

#[tokio::test]
async fn a_full_disk_fails_the_goal_with_the_remedy_and_loses_nothing() {
    let world = World::new().await;
    world.server.always(|seen| match seen.purpose() {
        "judge" => Answer::verdict("continue", "more"),
        _ => Answer::text(&format!("answer-{}-{}", seen.messages().len(), "x".repeat(50_000))),
    });
    let limited = r#"trap '' XFSZ; ulimit -f 6000; SEDULO_COMPRESSION__ENABLED=false exec "$0" goal x --json --max-turns 100"#;
    let failed =
        Ran::of(world.program("sh").args(["-c", limited, env!("CARGO_BIN_EXE_sedulo")])).await.exited(1);
    assert_eq!(failed.only("goal_finished")["status"], "failed");
    assert_has!(failed.err, "disk may be full", "goal --resume");

    world.put("config.toml", "compression.enabled = false");
    world.server.queue([Answer::text("Done."), Answer::verdict("done", "yes")]);
    world.run(&["goal", "--resume", &failed.session()]).await.exited(0);
    let resumed = world.server.seen("main").pop().unwrap();
    let acknowledged: Vec<_> =
        failed.events().into_iter().filter(|event| event["type"] == "replied").collect();
    assert!(!acknowledged.is_empty());
    assert!(acknowledged.iter().all(|event| resumed.body.contains(event["text"].as_str().unwrap())));
}

#[tokio::test]
async fn a_database_that_is_damaged_or_newer_is_refused_and_left_alone() {
    let world = World::new().await;
    world.run(&["sessions", "list"]).await.exited(0);
    let path = world.home.join("state.db");
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 999).unwrap();
    let newer = std::fs::read(&path).unwrap();
    for (content, words) in [(newer, "upgrade sedulo"), (b"not a database ".repeat(100), "backup")] {
        std::fs::write(&path, &content).unwrap();
        assert_has!(world.run(&["ask", "hi"]).await.exited(1).err, "state.db", words);
        assert_eq!(std::fs::read(&path).unwrap(), content);
    }
}

/// A model that panics when the last message contains "boom". The number says how many more times it will do so.
struct Fragile(AtomicU32);

impl Model for Fragile {
    fn name(&self) -> &str {
        "fragile"
    }

    async fn reply(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        let provoked = request.messages().last().unwrap().text().contains("boom");
        assert!(
            !provoked || self.0.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_err(),
            "a planted bug"
        );
        Ok(Reply::text(format!("I have read {} messages.", request.messages().len())))
    }
}

#[tokio::test]
async fn a_session_that_panics_reloads_from_its_journal_and_disturbs_no_other() {
    let world = World::new().await;
    let runtime = world.bare().model(Fragile(2.into())).build().await.unwrap();
    let (session, other) = (
        runtime.open_session(&world.workspace).await.unwrap(),
        runtime.open_session(&world.workspace).await.unwrap(),
    );
    let mut events = session.events();
    session.ask("one").await.unwrap();
    let error = soon(session.ask("boom")).await.unwrap_err();
    assert!(matches!(&error, Error::Panicked(cause) if cause == "a planted bug"), "{error}");
    assert_has!(error, "a planted bug");
    assert_has!(until!(events, EventKind::Warning { message, .. } => message), "a planted bug");
    assert_eq!(until!(events, EventKind::TurnFinished(turn) => turn.ending), TurnEnding::Interrupted);
    assert_eq!(soon(other.ask("hi")).await.unwrap().text, "I have read 1 messages.");
    assert_eq!(soon(session.ask("two")).await.unwrap().text, "I have read 4 messages.");

    let outcome = soon(session.run_goal(Goal::new("boom").check("true").without_judge())).await.unwrap();
    assert_eq!(outcome.status, GoalStatus::Done);
}

#[tokio::test]
async fn a_goal_that_keeps_crashing_fails_and_can_be_resumed() {
    let world = World::new().await;
    let session = world.open(world.bare().model(Fragile(3.into()))).await;
    let outcome =
        soon(session.run_goal(Goal::new("boom").check("test -e fixed").without_judge())).await.unwrap();
    assert_eq!((outcome.status, outcome.turns), (GoalStatus::Failed, 3));
    world.write("fixed", "");
    assert_eq!(
        soon(session.resume_goal(Budget::new()).await.unwrap()).await.unwrap().status,
        GoalStatus::Done
    );
}

#[tokio::test]
async fn a_judge_that_panics_fails_open() {
    let world = World::new().await;
    let agent = ScriptedModel::new().then(Reply::text("One.")).then(Reply::text("Two."));
    let session = world.open(world.bare().model(agent).model_for(Purpose::Judge, Fragile(9.into()))).await;
    let mut events = session.events();
    let outcome = soon(session.run_goal(Goal::new("boom").budget(Budget::new().turns(2)))).await.unwrap();
    assert_eq!((outcome.status, outcome.turns), (GoalStatus::OutOfBudget, 2));
    assert_eq!(until!(events, EventKind::JudgeFailed { cause, .. } => cause), JudgeFailure::Crashed);
}

#[tokio::test]
async fn a_queued_message_survives_a_restart() {
    let world = World::new().await;
    let session = world.session().await;
    let _first = session.send("first").await.unwrap();
    let _hanging = world.server.next("main").await;
    let second = session.send("second").await.unwrap();
    session.close().await.unwrap();
    assert!(matches!(soon(second).await, Err(Error::Closed)));

    world.server.always(|seen| Answer::text(&format!("You said {}", seen.last_text())));
    let resumed = world.builder().build().await.unwrap().resume_session(session.id()).await.unwrap();
    assert_eq!(soon(resumed.ask("third")).await.unwrap().text, "You said third");
    let continued = world.server.seen("main")[1].last_text().to_owned();
    assert!(continued.starts_with("first\n\n") && continued.ends_with("\n\nsecond"), "{continued}");
}
