//! Tests that waits, budgets and timeouts stay right when someone sets the clock or stops the process.

use std::time::Duration;

use jiff::SignedDuration;
use rustix::process::Signal;
use sedulo::testing::ManualClock;
use sedulo::{Budget, EventKind, Goal, GoalStatus, WaitCause};

use crate::support::{Answer, Process, World, eventually, soon, until};

const JUMPS: [SignedDuration; 2] = [SignedDuration::from_hours(-24), SignedDuration::from_hours(24)];

#[tokio::test]
async fn a_wait_and_the_time_budget_count_elapsed_time_whichever_way_the_clock_is_set() {
    for jump in JUMPS {
        let (world, clock) = (World::new().await, ManualClock::new());
        world
            .server
            .queue([Answer::text("Deploying."), Answer::text(r#"{"verdict":"wait","wait_for_seconds":30}"#)]);
        let session = world.open(world.builder().clock(clock.clone())).await;
        let goal = Goal::new("x").budget(Budget::new().time(Duration::from_secs(60)));
        let (mut events, running) = (session.events(), session.start_goal(goal).await.unwrap());
        assert_eq!(until!(events, EventKind::GoalWaiting { cause, .. } => cause), WaitCause::Judge);

        clock.set(clock.now() + jump);
        for turns in [1, 2] {
            clock.advance(Duration::from_secs(29));
            let goal = session.goal().await.unwrap().unwrap();
            assert_eq!((goal.turns, goal.outcome), (turns, None));
            clock.advance(Duration::from_secs(1));
            if turns == 1 {
                until!(events, EventKind::TurnStarted { .. });
            }
        }
        assert_eq!(soon(running).await.unwrap().status, GoalStatus::OutOfBudget);
    }
}

#[tokio::test]
async fn an_idle_session_unloads_on_time_after_the_clock_is_set_back() {
    let (world, clock) = (World::new().await, ManualClock::new());
    let runtime = world.builder().clock(clock.clone()).build().await.unwrap();
    let session = runtime.open_session(&world.workspace).await.unwrap();
    let (id, mut events) = (session.id().clone(), session.events());
    session.goal().await.unwrap();
    drop(session);
    clock.set(clock.now() + JUMPS[0]);
    clock.advance(Duration::from_secs(300));
    while soon(events.next()).await.is_some() {}
    world.builder().build().await.unwrap().resume_session(&id).await.unwrap();
}

#[tokio::test]
async fn a_check_that_passes_while_sedulo_is_stopped_for_longer_than_its_timeout_has_passed() {
    let world = World::new().await;
    world.server.always(|_| Answer::text("Done."));
    // The check outlasts its timeout of two seconds, but only while sedulo is stopped.
    let check = "touch began; until [ -e go ]; do sleep 0.01; done; sleep 2.2; echo fine; touch ended";
    let mut command = world.command(&[
        "goal",
        "x",
        "--check",
        check,
        "--no-judge",
        "--no-audit",
        "--max-turns",
        "1",
        "--json",
    ]);
    let process = Process::spawn(command.env("SEDULO_GOALS__CHECK_TIMEOUT", "2"));
    eventually(|| world.workspace.join("began").exists()).await;
    process.signal(Signal::STOP);
    world.write("go", "");
    eventually(|| world.workspace.join("ended").exists()).await;
    process.signal(Signal::CONT);
    assert_eq!(process.finish().await.exited(0).only("check")["output"], "exit code 0\nfine");
}

#[tokio::test]
async fn a_command_that_never_stops_writing_still_times_out() {
    let world = World::new().await;
    let result = world.call("terminal", r#"{"command": "yes", "timeout": 1}"#).await;
    assert!(result.text.contains("timed out"), "{}", result.text);
}
