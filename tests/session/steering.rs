//! Tests messages that reach the model within the running turn.

use sedulo::TurnEnding;

use crate::support::{Answer, World, soon};

#[tokio::test]
async fn a_message_follows_the_results_of_the_calls_that_are_open() {
    let world = World::new().await;
    let session = world.session().await;
    let turn = session.send("first").await.unwrap();
    let (queued, exchange) = (session.send("queued").await.unwrap(), world.server.next("main").await);
    let steered = session.steer("use tabs").await.unwrap();
    assert_eq!((steered.number(), queued.number()), (1, 2));
    exchange.answer(Answer::shell("true")).await;

    let exchange = world.server.next("main").await;
    exchange.assert_calls_are_paired();
    assert_eq!(exchange.last_text(), "use tabs");
    // The model answers before it has read this one, so the turn goes on.
    drop(session.steer("and spaces").await.unwrap());
    exchange.answer(Answer::text("Done.")).await;
    assert_eq!(world.server.answer("main", Answer::text("Both.")).await.last_text(), "and spaces");
    assert_eq!(
        (soon(turn).await.unwrap().text, soon(steered).await.unwrap().text),
        ("Both.".into(), "Both.".into())
    );
    assert_eq!(world.server.next("main").await.last_text(), "queued");
}

#[tokio::test]
async fn a_message_outlasts_a_cancel_and_opens_a_turn_in_an_idle_session() {
    let world = World::new().await;
    let session = world.session().await;
    drop(session.send("first").await.unwrap());
    let _unanswered = world.server.next("main").await;
    let steered = session.steer("use tabs").await.unwrap();
    session.cancel().await.unwrap();
    assert_eq!(soon(steered).await.unwrap().ending, TurnEnding::Cancelled);
    session.close().await.unwrap();

    assert_eq!(session.steer("go on").await.unwrap().number(), 2);
    let request = world.server.next("main").await;
    assert_eq!(
        ["use tabs", "The user stopped your work"].map(|text| request.body.matches(text).count()),
        [1, 1]
    );
}

#[cfg(feature = "server")]
#[tokio::test]
async fn a_message_that_the_api_accepted_survives_a_kill() {
    use serde_json::json;

    let world = World::new().await;
    let server = world.serve(&[]).await;
    let session = server.open().await;
    server.post(&format!("{session}/goal"), json!({"text": "g"})).await.is(200);
    let _unanswered = world.server.next("main").await;
    let steering = json!({"text": "use tabs", "steer": true});
    assert_eq!(server.post(&format!("{session}/messages"), steering).await.is(202)["turn"], 1);
    server.process.kill().await;
    let _server = world.serve(&[]).await;
    assert_eq!(world.server.next("main").await.body.matches("use tabs").count(), 1);
}
