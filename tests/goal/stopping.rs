//! Tests that budgets, stalls and pauses stop a goal, whatever the model does.

use std::time::Duration;

use sedulo::testing::ManualClock;
use sedulo::{Budget, Error, EventKind, Goal, GoalStatus, TurnEnding};
use serde_json::json;

use crate::support::{Answer, Seen, World, assert_has, soon, until};

/// Scripts an agent that never repeats itself, and a judge that always answers `continue`.
fn endless() -> impl FnMut(&Seen) -> Answer {
    |seen| match seen.purpose() {
        "judge" => Answer::verdict("continue", "not yet"),
        _ => Answer::text(&format!("Attempt {}.", seen.messages().len())),
    }
}

fn failing_tools(seen: &Seen) -> Answer {
    match seen.purpose() {
        "judge" => Answer::verdict("continue", "not yet"),
        _ => Answer::call("read_file", json!({"path": format!("missing-{}", seen.messages().len())})),
    }
}

#[tokio::test]
async fn three_identical_turns_end_the_goal_stalled_unless_that_is_off() {
    for (stall_turns, ending) in [(3, (GoalStatus::Stalled, 3)), (0, (GoalStatus::OutOfBudget, 5))] {
        let world = World::new().await;
        world.server.always(|seen| match seen.purpose() {
            "judge" => Answer::verdict("continue", "not yet"),
            _ if seen.follows_tool() => Answer::text("All done!"),
            _ => Answer::shell("echo same"),
        });
        let session =
            world.open(world.builder().set("goals.stall_turns", stall_turns).set("goals.max_turns", 5)).await;
        let outcome = soon(session.run_goal(Goal::new("x"))).await.unwrap();
        assert_eq!((outcome.status, outcome.turns), ending);
    }
}

#[tokio::test]
async fn the_same_call_with_a_new_result_is_no_stall() {
    let world = World::new().await;
    world.server.always(|seen| {
        if seen.follows_tool() { Answer::text("More.") } else { Answer::shell("echo >> n; wc -l n") }
    });
    let goal = Goal::new("x").check("[ $(wc -l < n) = 5 ]").without_judge();
    assert_eq!(soon(world.session().await.run_goal(goal)).await.unwrap().status, GoalStatus::Done);
}

#[tokio::test]
async fn the_budget_is_twenty_turns_and_resuming_grants_a_fresh_one() {
    let world = World::new().await;
    world.server.always(endless());
    let session = world.session().await;
    let outcome = soon(session.run_goal(Goal::new("x"))).await.unwrap();
    assert_eq!((outcome.status, outcome.turns), (GoalStatus::OutOfBudget, 20));
    let outcome = soon(session.resume_goal(Budget::new().turns(2)).await.unwrap()).await.unwrap();
    assert_eq!((outcome.status, outcome.turns, outcome.total_turns), (GoalStatus::OutOfBudget, 2, 22));

    let requests = world.server.seen("main");
    assert_eq!((requests.len(), world.server.seen("judge").len()), (22, 22));
    for request in &requests {
        assert_eq!(
            (&request.json["tools"], &request.messages()[0]),
            (&requests[0].json["tools"], &requests[0].messages()[0])
        );
    }
}

#[tokio::test]
async fn a_turn_that_hits_the_iteration_cap_is_still_judged() {
    let world = World::new().await;
    world.server.always(failing_tools);
    let session = world.open(world.builder().set("agent.max_iterations", 4)).await;
    let mut events = session.events();
    let outcome = soon(session.run_goal(Goal::new("x").budget(Budget::new().turns(2)))).await.unwrap();
    assert_eq!(outcome.status, GoalStatus::OutOfBudget);
    assert_eq!(until!(events, EventKind::TurnFinished(turn) => turn.ending), TurnEnding::IterationLimit);
    assert_eq!((world.server.seen("main").len(), world.server.seen("judge").len()), (8, 2));
    world.server.seen("main").iter().for_each(Seen::assert_calls_are_paired);
}

#[tokio::test]
async fn the_token_budget_holds_within_a_turn_when_the_server_reports_no_usage() {
    let world = World::new().await;
    world.server.always(failing_tools);
    let outcome = soon(world.session().await.run_goal(Goal::new("x").budget(Budget::new().tokens(3000))))
        .await
        .unwrap();
    assert_eq!((outcome.status, outcome.turns), (GoalStatus::OutOfBudget, 1));
    assert!(outcome.usage.estimated && outcome.usage.total() >= 3000);
    assert!(world.server.seen("main").len() <= 5);
}

#[tokio::test]
async fn the_time_budget_ends_a_call_in_flight() {
    let (world, clock) = (World::new().await, ManualClock::new());
    let session = world.open(world.builder().clock(clock.clone())).await;
    let run =
        session.start_goal(Goal::new("x").budget(Budget::new().time(Duration::from_secs(60)))).await.unwrap();
    let hanging = world.server.next("main").await;
    clock.advance(Duration::from_secs(60));
    let outcome = soon(run).await.unwrap();
    assert_eq!(
        (outcome.status, outcome.reason.as_str()),
        (GoalStatus::OutOfBudget, "the time budget is spent")
    );
    hanging.abandoned().await;
}

#[tokio::test]
async fn after_a_pause_or_clear_no_request_is_sent_even_with_a_verdict_in_flight() {
    for clear in [false, true] {
        let world = World::new().await;
        let session = world.session().await;
        let run = session.start_goal(Goal::new("x")).await.unwrap();
        world.server.answer("main", Answer::text("Step one.")).await;
        let in_flight = world.server.next("judge").await;
        if clear { session.clear_goal().await } else { session.pause_goal().await }.unwrap();
        in_flight.answer(Answer::verdict("continue", "go on")).await;
        match soon(run).await {
            Ok(outcome) => assert!(!clear && outcome.status == GoalStatus::Paused),
            Err(error) => assert!(clear && matches!(error, Error::GoalCleared)),
        }

        world.server.always(|_| Answer::text("Hi."));
        assert_eq!(soon(session.ask("hello")).await.unwrap().number, 2);
        session.close().await.unwrap();
        assert_eq!(world.server.seen("main")[1].last_text(), "hello");
        assert_eq!((world.server.seen("main").len(), world.server.seen("judge").len()), (2, 1));
    }
}

#[tokio::test]
async fn a_pause_ends_a_running_check() {
    let world = World::new().await;
    let mut tether = world.tether("tether");
    world.server.always(|_| Answer::text("Done."));
    let session = world.session().await;
    let _run = session.start_goal(Goal::new("x").check("exec > tether; echo; sleep 1000")).await.unwrap();
    tether.started().await;
    session.pause_goal().await.unwrap();
    tether.all_ended().await;
}

#[tokio::test]
async fn a_wrong_key_fails_the_run_at_once_and_it_can_be_resumed() {
    let world = World::new().await;
    world.server.queue([
        Answer::error(401, "Incorrect key"),
        Answer::text("Done."),
        Answer::verdict("done", "yes"),
    ]);
    let session = world
        .open(world.builder().environment([("MY_KEY", "wrong")]).set("model.api_key_env", "MY_KEY"))
        .await;
    let outcome = soon(session.run_goal(Goal::new("x"))).await.unwrap();
    assert_eq!(outcome.status, GoalStatus::Failed);
    assert_has!(outcome.reason, "401", "Incorrect key", "check the key in MY_KEY");
    assert_eq!((world.server.seen("main").len(), world.server.seen("judge").len()), (1, 0));
    assert_eq!(
        soon(session.resume_goal(Budget::new()).await.unwrap()).await.unwrap().status,
        GoalStatus::Done
    );
}
