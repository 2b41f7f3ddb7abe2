//! Tests several nodes that share one database.

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;

use super::own_server::OwnServer;
use super::world;
use crate::server::served::{P, until_true};
use crate::support::{Answer, Ran, assert_has, remember, skill_text};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn any_node_takes_any_request_and_follows_any_session() {
    let world = world().await;
    let (one, two) = tokio::join!(world.node("one", &["approvals.ask=terminal"]), world.node("two", &[]));
    let session = one.open().await;
    let (goal, mut events) = (format!("{session}/goal"), two.follow(&session).await);
    world.server.queue([Answer::text("Hello there."), Answer::text("And again.")]);
    assert_eq!(two.ask(&session, "hi").await["text"], "Hello there.");
    assert_eq!(two.post(&format!("{goal}/pause"), json!({})).await.is(409)["cause"], "no_goal");
    assert_eq!(two.ask(&session, "more").await["turn"], 2);

    two.post(&goal, json!({"text": "x"})).await.is(200);
    let asked = world.server.next("main").await;
    two.post(&format!("{goal}/criteria"), json!({"text": "blue"})).await.is(200);
    assert_eq!(two.post(&format!("{goal}/pause"), json!({})).await.is(200)["goal"]["criteria"][0], "blue");
    asked.abandoned().await;
    events.until("goal_finished").await;
    world.server.queue([Answer::shell("true"), Answer::text("Done."), Answer::verdict("done", "Yes.")]);
    assert_eq!(two.post(&format!("{goal}/resume"), json!({"max_turns": 3})).await.is(200)["max_turns"], 3);
    let waiting = events.until("approval_needed").await;
    two.post(&format!("{P}/approvals/{}", waiting["id"].as_str().unwrap()), json!({"allow": true}))
        .await
        .is(204);
    assert_eq!(events.until("goal_finished").await["status"], "done");
    assert_eq!(world.sql("SELECT epoch FROM sessions"), "0", "it never changed hands");

    let mut again = one.follow(&session).await;
    while again.until("goal_finished").await["status"] != "done" {}
    assert_eq!(again.stored(), events.stored());
    two.delete(&session).await.is(204);
    one.get(&session).await.is(404);
    assert_eq!(world.sql("SELECT count(*) FROM records"), "0");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_killed_nodes_goal_goes_on_elsewhere_and_its_tool_is_not_run_again() {
    let world = world().await;
    let (one, two) = tokio::join!(world.node("one", &[]), world.node("two", &[]));
    let (session, ran) = (one.open().await, world.served_folder("default/default/ran"));
    one.post(&format!("{session}/goal"), json!({"text": "x"})).await.is(200);
    world.server.answer("main", Answer::shell("echo once >> ran; sleep 600")).await;
    until_true(async || ran.exists()).await;
    one.process.kill().await;
    // This request waits in the inbox until the killed node's lease has run out.
    two.post(&format!("{session}/goal/criteria"), json!({"text": "blue"})).await.is(200);
    assert_has!(world.server.answer("main", Answer::text("Done.")).await.body, "outcome unknown");
    assert_eq!(
        world.server.answer("judge", Answer::verdict("done", "Yes.")).await.body.matches("blue").count(),
        1
    );
    assert_eq!(two.follow(&session).await.until("goal_finished").await["status"], "done");
    assert_eq!(std::fs::read_to_string(ran).unwrap(), "once\n");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_node_that_wakes_after_a_takeover_writes_nothing_and_runs_nothing() {
    let world = world().await;
    let (one, two) = tokio::join!(world.node("one", &[]), world.node("two", &[]));
    let (session, idle) = (one.open().await, one.open().await);
    let mut events = one.follow(&session).await;
    one.post(&format!("{session}/goal"), json!({"text": "x"})).await.is(200);
    let stale = world.server.next("main").await;
    one.process.signal(Signal::STOP);
    let fresh = world.server.next("main").await;
    stale.answer(Answer::shell("touch stale")).await;
    world.server.queue([Answer::text("First.")]);
    two.ask(&idle, "one").await;

    one.process.signal(Signal::CONT);
    until_true(async || one.metric("sedulo_live_sessions").await == 0).await;
    world.server.queue([Answer::text("Second."), Answer::verdict("done", "Yes.")]);
    assert_eq!(one.ask(&idle, "two").await["turn"], 2);
    fresh.answer(Answer::text("Done.")).await;
    assert_eq!(events.until("goal_finished").await["status"], "done");
    assert!(
        !world.served_folder("default/default/stale").exists()
            && !one.get(&format!("{session}/messages")).await.text.contains("touch stale")
    );
    assert_eq!(world.server.seen("main").len(), 4);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_draining_node_hands_over_without_waiting_for_its_lease() {
    let (world, long) = (world().await, ["storage.lease_seconds=3600"]);
    let (one, _two) = tokio::join!(world.node("one", &long), world.node("two", &long));
    one.post(&format!("{}/goal", one.open().await), json!({"text": "x"})).await.is(200);
    let _unanswered = world.server.next("main").await;
    one.process.signal(Signal::TERM);
    world.server.next("main").await;
    one.process.finish().await.exited(0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn while_the_database_is_away_requests_get_503_and_sessions_wait() {
    let (database, world) = OwnServer::with_world().await;
    let node = world.node("one", &[]).await;
    let (session, ran) = (node.open().await, world.served_folder("default/default/ran"));
    node.post(&format!("{session}/goal"), json!({"text": "x"})).await.is(200);
    let asked = world.server.next("main").await;
    database.control("stop -m immediate").await;
    asked.answer(Answer::shell("echo once >> ran")).await;
    let refusals = [
        node.get(&session).await,
        node.get("/health").await,
        node.get(&format!("{P}/memory")).await,
        node.post(&format!("{session}/messages"), json!({"text": "x"})).await,
    ];
    let ran_early = ran.exists();
    database.control("start").await;
    assert!(
        !ran_early && refusals.iter().all(|got| got.status == 503 && got.headers.contains_key("retry-after")),
        "{refusals:?}"
    );

    assert_has!(world.server.answer("main", Answer::text("Done.")).await.last_text(), "exit code 0");
    world.server.answer("judge", Answer::verdict("done", "Yes.")).await;
    assert_eq!(node.follow(&session).await.until("goal_finished").await["total_turns"], 1);
    assert_eq!(std::fs::read_to_string(ran).unwrap(), "once\n");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn nodes_that_write_memory_at_once_lose_nothing_and_share_skills_and_tokens() {
    let world = world().await;
    let nodes = join_all(["one", "two", "three"].map(|name| world.node(name, &[]))).await;
    let add = async |number: usize| {
        nodes[number % 3]
            .post(&format!("{P}/memory"), json!({"target": "memory", "text": format!("Fact {number}.")}))
            .await
            .is(200)
    };
    join_all((0..45).map(add)).await;
    for node in &nodes {
        assert_eq!(node.items(&format!("{P}/memory")).await.len(), 45);
    }

    world.write("tool/SKILL.md", skill_text("tool", "Greets.", "Run skills/tool/run.sh"));
    world.write("tool/run.sh", "#!/bin/sh\necho greetings\n");
    std::fs::set_permissions(
        world.workspace.join("tool/run.sh"),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    world.run(&["skills", "install", "tool"]).await.exited(0);
    world.server.queue([
        Answer::call(
            "skill_manage",
            json!({"action": "patch", "name": "tool", "old_string": "Greets.", "new_string": "Greets all."}),
        ),
        Answer::text("ok"),
    ]);
    nodes[0].ask(&nodes[0].open().await, "fork it").await;

    let token = nodes[0].post("/v1/tokens", json!({"profile": "default"})).await.is(201);
    let member = nodes[1].with_token(token["token"].as_str().unwrap());
    let text = member.get(&format!("{P}/skills/tool")).await.is(200)["text"].as_str().unwrap().to_owned();
    let script = text.split_once("Run ").unwrap().1.trim();
    assert!(script.starts_with(world.root.join("two/cache").to_str().unwrap()), "{script}");
    world.server.queue([Answer::shell(script), Answer::text("ok")]);
    member.ask(&member.open().await, "run it").await;
    assert_has!(world.server.seen("main").pop().unwrap().last_text(), "greetings");

    // A node's cache is rebuilt from the database.
    std::fs::remove_dir_all(world.root.join("two/cache")).unwrap();
    Ran::of(world.command(&["skills", "list"]).env("SEDULO_HOME", world.root.join("two"))).await.exited(0);
    assert_has!(std::fs::read_to_string(script).unwrap(), "greetings");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn one_curator_runs_at_a_time_and_a_paused_nodes_review_is_finished_by_another() {
    let (world, learning) = (
        world().await,
        ["learning.schedule=auto", "memory.nudge_interval=1", "learning.memory_consolidation=true"],
    );
    let one = world.node("one", &learning).await;
    world.server.queue([Answer::text("Noted.")]);
    one.ask(&one.open().await, "I like tea").await;
    let stale = world.server.next("review").await;
    let two = world.node("two", &learning).await;
    one.process.signal(Signal::STOP);
    world.server.answer("review", Answer::call("memory", remember("Likes tea."))).await;
    let unfinished = world.server.next("review").await;
    stale.answer(Answer::call("memory", remember("From the node that slept."))).await;
    one.process.signal(Signal::CONT);
    assert_has!(world.server.answer("review", Answer::text("Oh.")).await.last_text(), "taken this work over");
    unfinished.answer(Answer::text("Saved.")).await;
    assert_eq!(one.items(&format!("{P}/memory")).await, [json!({"target": "user", "text": "Likes tea."})]);

    world.until_nodes_alive(2).await;
    let run = format!("{P}/curator/run");
    let rival = async {
        let asked = world.server.next("curator").await;
        assert_has!(two.post(&run, json!({})).await.is(429)["detail"], "another process is curating");
        asked.answer(Answer::text("{}")).await;
    };
    tokio::join!(one.post(&run, json!({})), rival).0.is(200);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_killed_goal_resumes_from_the_command_line_and_one_that_runs_elsewhere_is_followed() {
    let world = world().await;
    let mut first = world.spawn(&["goal", "x", "--json"]);
    let (id, _unanswered) = (first.session().await, world.server.next("main").await);
    first.kill().await;
    let second = world.spawn(&["goal", "--resume", &id, "--json"]);
    let asked = world.server.next("main").await;
    let mut third = world.spawn(&["goal", "--resume", &id, "--json"]);
    third.session().await;
    asked.answer(Answer::text("Done.")).await;
    world.server.answer("judge", Answer::verdict("done", "Yes.")).await;
    for process in [second, third] {
        assert_eq!(process.finish().await.exited(0).only("goal_finished")["status"], "done");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_longer_list_of_changes_takes_no_more_statements() {
    let world = world().await;
    let mut counts = Vec::new();
    for facts in [&["one"][..], &["two", "three", "four"]] {
        for fact in facts {
            world.run(&["memory", "add", fact]).await.exited(0);
        }
        world.sql("CREATE EXTENSION IF NOT EXISTS pg_stat_statements; SELECT pg_stat_statements_reset()");
        let listed = world.run(&["changes", "list", "--json"]).await.exited(0).json();
        let statements = world.sql(
            "SELECT sum(calls) FROM pg_stat_statements JOIN pg_database ON oid = dbid
             WHERE datname = current_database() AND query LIKE '%steps%'",
        );
        counts.push((listed.as_array().unwrap().len(), statements.parse::<u32>().unwrap()));
    }
    assert_eq!(counts, [(1, counts[0].1), (4, counts[0].1)]);
}
