//! Tests background processes, and goals that wait for them.

use std::time::Duration;

use sedulo::testing::ManualClock;
use sedulo::{EventKind, Goal, GoalStatus};
use serde_json::json;

use crate::support::{Answer, World, assert_has, soon, until};

/// A command that runs until the test writes the file `go`.
const JOB: &str = "echo working; until [ -e go ]; do sleep 0.01; done; echo finished; touch done";

fn id_in(text: &str) -> String {
    text[text.find("proc_").unwrap()..][..11].to_owned()
}

#[tokio::test]
async fn a_process_is_listed_read_awaited_and_ended_by_its_own_session_only() {
    let world = World::new().await;
    let agent = world.agent().await;
    let start = async |command: &str| {
        id_in(&agent.ok("terminal", json!({"command": command, "background": true})).await)
    };
    let (job, server) = (start(JOB).await, start("sleep 600").await);
    let act = |action: &str, id: &str| json!({"action": action, "session_id": id});
    assert_eq!(agent.ok("process", json!({"action": "list"})).await.matches("running").count(), 2);
    assert_has!(agent.next_session().await.refused("process", act("kill", &job)).await, "names no process");
    world.write("go", "");
    assert_has!(agent.ok("process", act("wait", &job)).await, "exit code 0", "working\nfinished");
    assert_has!(agent.ok("process", act("poll", &job)).await, "finished");
    assert_has!(agent.ok("process", act("kill", &server)).await, "ended on request");
}

#[tokio::test]
async fn processes_keep_an_idle_session_loaded_and_end_with_it() {
    let (world, clock) = (World::new().await, ManualClock::new());
    let (agent, mut tether) =
        (world.agent_with(world.bare().clock(clock.clone())).await, world.tether("pipe"));
    agent
        .ok("terminal", json!({"command": "exec > pipe; echo; sleep 600 & sleep 600", "background": true}))
        .await;
    tether.started().await;
    world.let_time_pass(&agent.runtime, &clock, Duration::from_secs(3600)).await;
    assert_has!(agent.ok("process", json!({"action": "list"})).await, "running");
    agent.session.close().await.unwrap();
    tether.all_ended().await;
}

#[tokio::test]
async fn a_wait_ends_with_its_process_or_at_its_deadline_and_makes_no_call_meanwhile() {
    for ends_by_itself in [true, false] {
        let (world, clock) = (World::new().await, ManualClock::new());
        let runtime = world.builder().clock(clock.clone()).build().await.unwrap();
        let session = runtime.open_session(&world.workspace).await.unwrap();
        let (mut events, running) =
            (session.events(), session.start_goal(Goal::new("x").check("test -e done")).await.unwrap());
        world
            .server
            .answer("main", Answer::call("terminal", json!({"command": JOB, "background": true})))
            .await;
        world.server.answer("main", Answer::text("Started it.")).await;
        let judge = world.server.next("judge").await;
        let id = id_in(judge.last_text().split("Background processes").nth(1).unwrap());
        judge.answer(Answer::text(&json!({"verdict": "wait", "wait_for_process": id}).to_string())).await;
        until!(events, EventKind::GoalWaiting { .. });
        world.let_time_pass(&runtime, &clock, Duration::from_secs(3000)).await;
        assert!(
            session.goal().await.unwrap().unwrap().outcome.is_none() && world.server.seen("main").len() == 2
        );

        if ends_by_itself {
            world.write("go", "")
        } else {
            clock.advance(Duration::from_secs(600))
        }
        let woken = world.server.answer("main", Answer::text("Looked.")).await;
        assert_has!(woken.last_text(), &id, if ends_by_itself { "has ended" } else { "still running" });
        world.server.answer("judge", Answer::verdict("done", "It is there.")).await;
        if ends_by_itself {
            assert_eq!(soon(running).await.unwrap().status, GoalStatus::Done);
        } else {
            assert_has!(world.server.next("main").await.last_text(), "`test -e done` FAILED");
        }
    }
}

#[tokio::test]
async fn a_goal_does_not_wait_for_a_process_that_its_session_did_not_start() {
    let world = World::new().await;
    let wait = Answer::text(r#"{"verdict": "wait", "wait_on_pid": 1}"#);
    world.server.queue([Answer::text("One."), wait, Answer::text("Two."), Answer::verdict("done", "yes")]);
    assert_eq!(soon(world.session().await.run_goal(Goal::new("x"))).await.unwrap().turns, 2);
}
