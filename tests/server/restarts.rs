//! Tests how the server finishes its work before it stops, and which work goes on after a restart.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::served::{P, Served, until_true};
use crate::support::{Answer, World, assert_has, remember};

#[tokio::test]
async fn a_goal_goes_on_by_itself_after_sigterm_and_after_a_kill_and_loses_no_turn() {
    let world = World::new().await;
    let mut server = world.serve(&[]).await;
    let session = server.open().await;
    server.post(&format!("{session}/goal"), json!({"text": "x", "max_turns": 1})).await.is(200);
    for (signal, code) in [(Signal::TERM, Some(0)), (Signal::KILL, None)] {
        let _unanswered = world.server.next("main").await;
        server.process.signal(signal);
        assert_eq!(server.process.finish().await.code, code);
        assert_eq!(world.run(&["sessions", "list", "--json"]).await.json()[0]["goal"], "active");
        server = world.serve(&[]).await;
    }
    world.server.answer("main", Answer::text("Done.")).await;
    world.server.answer("judge", Answer::verdict("done", "Yes.")).await;
    let ended = server.follow(&session).await.until("goal_finished").await;
    assert_eq!((&ended["status"], &ended["turns"]), (&json!("done"), &json!(1)));
}

#[tokio::test]
async fn a_drain_lets_a_users_turn_and_a_running_tool_end_and_keeps_what_is_queued() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let (chat, goal) = (server.open().await, server.open().await);
    let folder = world.served_folder("default/default");
    server
        .post(&format!("{goal}/goal"), json!({"text": "x", "checks": ["true"], "checks_only": true}))
        .await
        .is(200);
    world
        .server
        .answer("main", Answer::shell("echo once >> ran; until [ -e go ]; do sleep 0.01; done; echo ended"))
        .await;
    until_true(async || folder.join("ran").exists()).await;
    let draining = async {
        let asked = world.server.next("main").await;
        server.post(&format!("{chat}/messages"), json!({"text": "second"})).await.is(202);
        server.process.signal(Signal::TERM);
        until_true(async || server.try_begin(reqwest::Method::GET, "/health", String::new()).await.is_err())
            .await;
        asked.answer(Answer::text("In time.")).await;
        std::fs::write(folder.join("go"), "").unwrap();
    };
    assert_eq!(tokio::join!(server.ask(&chat, "first"), draining).0["text"], "In time.");
    server.process.finish().await.exited(0);

    world.server.always(|seen| Answer::text(seen.last_text()));
    let server = world.serve(&[]).await;
    let mut events = server.follow(&chat).await;
    events.until("turn_finished").await;
    assert_eq!(events.until("turn_finished").await["text"], "second");
    let mut events = server.follow(&goal).await;
    assert_has!(events.until("tool_finished").await["text"], "ended");
    assert_eq!(events.until("goal_finished").await["status"], "done");
    assert_eq!(std::fs::read_to_string(folder.join("ran")).unwrap(), "once\n");
}

#[tokio::test]
async fn a_drain_ends_at_its_deadline_and_logs_are_json() {
    let world = World::new().await;
    let server =
        Served::start(world.serve_command(&["server.drain_timeout=2"]).env_remove("SEDULO_LOG")).await;
    let session = server.open().await;
    let terminate = async {
        let unanswered = world.server.next("main").await;
        server.process.signal(Signal::TERM);
        unanswered.abandoned().await;
    };
    assert_eq!(tokio::join!(server.ask(&session, "x"), terminate).0["ending"], "interrupted");
    let logs = server.process.finish().await.exited(0).err;
    let lines = Vec::from_iter(logs.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert!(
        lines.iter().any(|line| line["route"] == "/v1/profiles/{profile}/sessions" && line["status"] == 201),
        "{logs}"
    );
}

#[tokio::test]
async fn a_due_review_runs_after_a_restart_with_no_request() {
    let (world, settings) = (World::new().await, ["learning.schedule=auto", "memory.nudge_interval=1"]);
    let server = world.serve(&settings).await;
    world.server.queue([Answer::text("Noted.")]);
    server.ask(&server.open().await, "I like tea").await;
    let _unanswered = world.server.next("review").await;
    server.process.kill().await;

    let server = world.serve(&settings).await;
    world.server.answer("review", Answer::call("memory", remember("Likes tea."))).await;
    world.server.next("review").await;
    assert_eq!(server.items(&format!("{P}/memory")).await[0]["text"], "Likes tea.");
}

#[tokio::test]
async fn a_restarted_server_blocks_a_goal_with_no_workspace_and_leaves_a_commands_goal_paused() {
    let world = World::new().await;
    let mut command = world.spawn(&["goal", "from the terminal", "--json"]);
    let (theirs, _unanswered) = (command.session().await, world.server.next("main").await);
    command.kill().await;
    let server = world.serve(&[]).await;
    let session = server.open().await;
    server.post(&format!("{session}/goal"), json!({"text": "x"})).await.is(200);
    let _unanswered = world.server.next("main").await;
    server.process.kill().await;
    std::fs::remove_dir(world.served_folder("default/default")).unwrap();

    let server = world.serve(&[]).await;
    let ended = server.follow(&session).await.until("goal_finished").await;
    assert_has!(ended, "blocked", "workspace is missing");
    let theirs = format!("{P}/sessions/{theirs}");
    assert_eq!(server.get(&theirs).await.is(200)["goal"], "paused");
    assert_eq!(server.get(&format!("{theirs}/goal")).await.is(200)["outcome"]["status"], "paused");
    assert_eq!(world.server.seen("main").len(), 2);
}
