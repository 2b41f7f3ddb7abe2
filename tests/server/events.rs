//! Tests the streams of a session's events.

use sedulo::testing::ScriptedModel;
use sedulo::{EventKind, Reply};
use serde_json::json;

use super::served::P;
use crate::support::{Answer, World, soon};

#[tokio::test]
async fn a_stream_resumes_after_any_event_with_no_gap_and_no_repeat() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let session = server.open().await;
    let mut live = server.follow(&session).await;
    world.server.queue([
        Answer::text("Not yet."),
        Answer::shell("touch a"),
        Answer::text("Now it is."),
        Answer::verdict("done", "Yes."),
    ]);
    server
        .post(&format!("{session}/goal"), json!({"text": "x", "checks": ["true", "test -e a"]}))
        .await
        .is(200);
    live.until("goal_finished").await;
    let all = live.stored();
    assert_eq!(all.iter().filter(|(_, kind)| kind == "check").count(), 4);
    server.process.kill().await;

    let server = world.serve(&[]).await;
    for skipped in 0..all.len() {
        let last = skipped.checked_sub(1).map_or("", |index| &all[index].0);
        let mut resumed = server.with("last-event-id", last).follow(&session).await;
        resumed.until("goal_finished").await;
        assert_eq!(resumed.stored(), all[skipped..]);
    }
    assert_eq!(server.metric("sedulo_live_sessions").await, 0, "following loads nothing");
}

#[tokio::test]
async fn text_streams_live_and_another_process_is_followed_too() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let session = server.open().await;
    let mut events = server.follow(&session).await;
    server.post(&format!("{session}/messages"), json!({"text": "hi"})).await.is(202);
    events.until("user_message").await;
    let mut asked = world.server.next("main").await;
    asked.begin(Answer::unfinished([json!({"content": "So far"})])).await;
    assert_eq!(events.until("text").await["text"], "So far");

    let mut command = world.spawn(&["ask", "from the terminal", "--json"]);
    let mut events = server.follow(&format!("{P}/sessions/{}", command.session().await)).await;
    assert_eq!(events.until("user_message").await["text"], "from the terminal");
    world.server.answer("main", Answer::text("Later.")).await;
    assert_eq!(events.until("turn_finished").await["text"], "Later.");
}

#[tokio::test]
async fn a_feed_that_falls_far_behind_still_gives_every_stored_event_and_no_stale_text() {
    let (world, model) = (World::new().await, ScriptedModel::new());
    let runtime = world.builder().model(model.clone()).build().await.unwrap();
    let session = runtime.open_session(&world.workspace).await.unwrap();
    let mut feed = runtime.profile("default").unwrap().follow(session.id(), None).await.unwrap();
    let (mut finished, mut is_answered) = (Vec::new(), true);
    for turn in 1..=90 {
        let _ = model.clone().then(Reply::text("word ".repeat(20)));
        soon(session.ask("x".repeat(2000))).await.unwrap();
        // The reader keeps up at first, and then reads less and less often.
        while [1, 2, 3, 5, 40, 41, 90].contains(&turn) && finished.len() < turn {
            match soon(feed.next()).await.unwrap().unwrap().kind {
                EventKind::TurnStarted { .. } => is_answered = false,
                EventKind::Replied { .. } => is_answered = true,
                EventKind::Text { .. } => assert!(!is_answered),
                EventKind::TurnFinished(turn) => finished.push(turn.number),
                _ => {}
            }
        }
    }
    assert_eq!(finished, Vec::from_iter(1..=90));
}
