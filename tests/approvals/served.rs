//! Tests waiting calls and usage on a server that is killed or stopped.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::server::served::P;
use crate::support::{Answer, World};

const ASK: [&str; 1] = ["approvals.ask=terminal"];

#[tokio::test]
async fn calls_still_wait_after_a_kill_and_a_stop_and_then_run_at_most_once() {
    let world = World::new().await;
    world.server.always(|seen| match seen.follows_tool() {
        true => Answer::text("Done."),
        false => Answer::shell(&format!("echo {} >> ran", seen.last_text())),
    });
    let (mut server, mut sessions) = (world.serve(&ASK).await, Vec::new());
    for text in ["first", "second"] {
        let session = server.open().await;
        server.post(&format!("{session}/messages"), json!({"text": text})).await.is(202);
        server.follow(&session).await.until("approval_needed").await;
        sessions.push(session);
    }
    let listed = server.items(&format!("{P}/approvals")).await;
    assert_eq!(Vec::from_iter(listed.iter().map(|call| &call["title"])), ["first", "second"]);
    assert_eq!(listed[0]["workspace"].as_str(), world.served_folder("default/default").to_str());
    assert!(listed[0]["asked_at"].is_string());
    for signal in [Signal::TERM, Signal::KILL] {
        server.process.signal(signal);
        server.process.finish().await;
        server = world.serve(&ASK).await;
        assert_eq!(server.items(&format!("{P}/approvals")).await, listed);
    }
    for ((call, session), allow) in listed.iter().zip(&sessions).zip([true, false]) {
        let route = format!("{P}/approvals/{}", call["id"].as_str().unwrap());
        server.post(&route, json!({"allow": allow})).await.is(204);
        server.post(&route, json!({"allow": true})).await.is(404);
        let mut events = server.follow(session).await;
        assert_eq!(
            events.until("tool_finished").await["denied"],
            if allow { Value::Null } else { json!(true) }
        );
        assert_eq!(events.until("turn_finished").await["ending"], "answered");
    }
    assert_eq!(std::fs::read_to_string(world.served_folder("default/default/ran")).unwrap(), "first\n");
}

#[tokio::test]
async fn a_call_that_has_started_is_not_run_again_after_a_kill() {
    let world = World::new().await;
    let (server, ran) = (world.serve(&ASK).await, world.served_folder("default/default/ran"));
    let session = server.open().await;
    world.server.queue([Answer::shell("echo once >> ran; sleep 60")]);
    server.post(&format!("{session}/messages"), json!({"text": "go"})).await.is(202);
    let call = server.follow(&session).await.until("approval_needed").await;
    world.run(&["approvals", "allow", call["id"].as_str().unwrap()]).await.exited(0);
    crate::support::eventually(|| std::fs::read(&ran).is_ok_and(|bytes| !bytes.is_empty())).await;
    server.process.kill().await;

    let server = world.serve(&ASK).await;
    crate::support::assert_has!(
        server.follow(&session).await.until("tool_finished").await,
        "outcome unknown"
    );
    assert_eq!(std::fs::read_to_string(ran).unwrap(), "once\n");
}

#[tokio::test]
async fn every_stored_reply_is_counted_once_after_a_kill() {
    let world = World::new().await;
    world.server.always(|_| Answer::text("Hello there."));
    let mut spent = 0;
    for _ in 0..2 {
        let server = world.serve(&[]).await;
        let session = server.open().await;
        spent += server.ask(&session, "one").await["usage"]["input_tokens"].as_u64().unwrap();
        server.get(&format!("{P}/usage")).await.is(200);
        spent += server.ask(&session, "two").await["usage"]["input_tokens"].as_u64().unwrap();
        server.process.kill().await;
    }
    let report = world.serve(&[]).await.get(&format!("{P}/usage")).await.is(200);
    let days = report["days"].as_array().unwrap();
    assert_eq!(days.iter().map(|day| day["usage"]["input_tokens"].as_u64().unwrap()).sum::<u64>(), spent);
    assert_eq!(days[0]["usage"]["estimated"], true, "the model's server sent no usage");
}

#[tokio::test]
async fn the_cancel_route_can_stop_the_queue_too() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let session = server.open().await;
    for text in ["one", "two"] {
        server.post(&format!("{session}/messages"), json!({"text": text})).await.is(202);
    }
    let _unanswered = world.server.next("main").await;
    server.post(&format!("{session}/cancel"), json!({"all": true})).await.is(204);
    let mut events = server.follow(&session).await;
    for _ in 0..2 {
        assert_eq!(events.until("turn_finished").await["ending"], "cancelled");
    }
}
