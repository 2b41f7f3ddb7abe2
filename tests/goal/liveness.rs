//! Tests that an active goal always moves on: it either has work in progress or waits for a timer.

use std::time::Duration;

use sedulo::testing::ManualClock;
use sedulo::{Author, Budget, Error, EventKind, Goal, GoalStatus, Message};

use crate::support::{Answer, World, assert_has, soon, until};

#[tokio::test]
async fn resuming_starts_exactly_one_turn() {
    let world = World::new().await;
    let session = world.session().await;
    let _first = session.start_goal(Goal::new("the goal")).await.unwrap();
    let hanging = world.server.next("main").await;
    session.pause_goal().await.unwrap();
    hanging.abandoned().await;

    let (one, two) = tokio::join!(session.resume_goal(Budget::new()), session.resume_goal(Budget::new()));
    assert_has!(world.server.answer("main", Answer::text("Done.")).await.last_text(), "resumes", "the goal");
    world.server.answer("judge", Answer::verdict("done", "yes")).await;
    let outcome = soon(one.unwrap()).await.unwrap();
    assert_eq!((outcome.status, outcome.turns), (GoalStatus::Done, 1));
    assert_eq!(soon(two.unwrap()).await.unwrap(), outcome);
    assert_eq!(soon(session.resume_goal(Budget::new()).await.unwrap()).await.unwrap(), outcome);
    assert_eq!(world.server.seen("main").len(), 2);
}

#[tokio::test]
async fn a_users_message_goes_first_and_causes_no_second_continuation() {
    let world = World::new().await;
    let runtime = world.builder().build().await.unwrap();
    let session = runtime.open_session(&world.workspace).await.unwrap();
    let run = session.start_goal(Goal::new("x")).await.unwrap();
    world.server.answer("main", Answer::text("One.")).await;
    let judging = world.server.next("judge").await;
    let turn = session.send("use tabs").await.unwrap();
    judging.answer(Answer::verdict("continue", "more")).await;

    assert_eq!(world.server.answer("main", Answer::text("Two.")).await.last_text(), "use tabs");
    assert_eq!(soon(turn).await.unwrap().text, "Two.");
    world.server.answer("judge", Answer::verdict("continue", "more")).await;
    world.server.answer("main", Answer::text("Three.")).await;
    world.server.answer("judge", Answer::verdict("done", "yes")).await;
    assert_eq!(soon(run).await.unwrap().turns, 3);

    let transcript = runtime.profile("default").unwrap().transcript(session.id()).await.unwrap();
    let authors = transcript
        .iter()
        .filter_map(|message| if let Message::User { author, .. } = message { Some(*author) } else { None });
    assert_eq!(authors.collect::<Vec<_>>(), [Author::Runtime, Author::User, Author::Runtime]);
}

#[tokio::test]
async fn a_wait_ends_at_its_deadline_with_no_client_and_no_call_meanwhile() {
    let (world, clock) = (World::new().await, ManualClock::new());
    let runtime = world.builder().clock(clock.clone()).build().await.unwrap();
    world
        .server
        .queue([Answer::text("Deploying."), Answer::text(r#"{"verdict":"wait","wait_for_seconds":3600}"#)]);
    let session = runtime.open_session(&world.workspace).await.unwrap();
    let (id, mut events) = (session.id().clone(), session.events());
    drop(session.start_goal(Goal::new("x")).await.unwrap());
    until!(events, EventKind::GoalWaiting { .. });
    drop((session, events));

    world.let_time_pass(&runtime, &clock, Duration::from_secs(3599)).await;
    assert_eq!(world.server.seen("main").len(), 1);
    assert_eq!(runtime.resume_session(&id).await.unwrap().goal().await.unwrap().unwrap().turns, 1);
    clock.advance(Duration::from_secs(1));
    assert_has!(world.server.next("main").await.last_text(), "not met yet");
}

#[tokio::test]
async fn a_long_retry_after_parks_the_goal() {
    let (world, clock) = (World::new().await, ManualClock::new());
    let limited = Answer::error(429, "slow down").header("retry-after", "900");
    world.server.queue([limited, Answer::text("Done."), Answer::verdict("done", "yes")]);
    let session = world.open(world.builder().clock(clock.clone())).await;
    let mut events = session.events();
    let run = session.start_goal(Goal::new("x")).await.unwrap();
    assert_has!(until!(events, EventKind::GoalWaiting { reason, .. } => reason), "slow down");
    clock.advance(Duration::from_secs(900));
    assert_eq!(soon(run).await.unwrap().status, GoalStatus::Done);
}

#[tokio::test]
async fn loading_a_session_sends_no_request() {
    let world = World::new().await;
    let mut process = world.spawn(&["goal", "x", "--json"]);
    let id = process.session().await;
    let _hanging = world.server.next("main").await;
    process.kill().await;

    world.run(&["sessions", "show", &id]).await.exited(0);
    let runtime = world.builder().build().await.unwrap();
    let goal = runtime.resume_session(id.as_str()).await.unwrap().goal().await.unwrap().unwrap();
    assert_eq!((goal.outcome.unwrap().status, goal.turns), (GoalStatus::Paused, 1));
    runtime.shutdown(Duration::from_secs(30)).await.unwrap();
    assert_eq!(world.server.seen("main").len(), 1);
}

#[tokio::test]
async fn a_goal_changes_nothing_in_another_session_of_the_same_folder() {
    let world = World::new().await;
    let runtime = world.builder().build().await.unwrap();
    let (busy, other) = (
        runtime.open_session(&world.workspace).await.unwrap(),
        runtime.open_session(&world.workspace).await.unwrap(),
    );
    let _run = busy.start_goal(Goal::new("a private aim")).await.unwrap();
    let _hanging = world.server.next("main").await;

    world.server.always(|_| Answer::text("Hi."));
    soon(other.ask("hello")).await.unwrap();
    assert_eq!(other.goal().await.unwrap(), None);
    assert!(matches!(other.pause_goal().await, Err(Error::NoGoal)));
    assert!(!world.server.seen("main")[1].body.contains("a private aim"));
    assert_eq!(busy.goal().await.unwrap().unwrap().outcome, None);
}

#[tokio::test]
async fn only_one_of_several_racing_goals_starts_and_replacing_it_needs_its_id() {
    let world = World::new().await;
    let session = world.session().await;
    let starts =
        futures_util::future::join_all((0..8).map(|n| session.start_goal(Goal::new(format!("goal {n}")))))
            .await;
    let (mut won, lost): (Vec<_>, Vec<_>) = starts.into_iter().partition(Result::is_ok);
    let old = session.goal().await.unwrap().unwrap().id;
    assert_eq!(won.len(), 1);
    assert!(lost.iter().all(|start| matches!(start, Err(Error::GoalExists(id)) if *id == old)));

    let _new = session.replace_goal(old, Goal::new("better")).await.unwrap();
    assert!(matches!(soon(won.remove(0).unwrap()).await, Err(Error::GoalCleared)));
    assert!(
        matches!(session.replace_goal(old, Goal::new("late")).await, Err(Error::GoalExists(id)) if id != old)
    );
    assert_eq!(session.goal().await.unwrap().unwrap().goal.text(), "better");
}
