//! Tests rare situations in a cluster, such as a slow reply, a full node and a damaged cache.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use super::world;
use crate::server::served::{P, until_true};
use crate::support::{Answer, World};

impl World {
    /// Makes the database run `statement` before each `event` on a row, such as `INSERT ON records`.
    fn on_row(&self, event: &str, statement: &str) {
        self.sql(&format!(
            "CREATE FUNCTION fault() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {statement}; RETURN NEW; END $$;
             CREATE TRIGGER fault BEFORE {event} FOR EACH ROW EXECUTE FUNCTION fault()"
        ));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_cache_that_is_removed_or_ahead_of_the_database_is_rebuilt() {
    let world = world().await;
    let (node, memory) = (world.serve(&[]).await, format!("{P}/memory"));
    let add = async |text: &str| node.post(&memory, json!({"target": "user", "text": text})).await.is(200);
    let texts =
        async || String::from_iter(node.items(&memory).await.iter().map(|it| it["text"].as_str().unwrap()));
    add("a").await;
    std::fs::remove_dir_all(world.home.join("cache")).unwrap();
    assert_eq!(texts().await, "a");
    add("b").await;
    assert_eq!(texts().await, "ab");

    world.sql("CREATE TABLE backup AS TABLE files; CREATE TABLE versions AS TABLE scopes");
    add("c").await;
    world.sql("TRUNCATE files, scopes; INSERT INTO files TABLE backup; INSERT INTO scopes TABLE versions");
    assert_eq!(texts().await, "ab");
    add("d").await;
    assert_eq!(texts().await, "abd");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_draining_node_waits_for_the_replies_to_requests_that_it_forwarded() {
    let world = world().await;
    let long_lease = ["storage.lease_seconds=3600"];
    let (one, two) = tokio::join!(world.node("one", &long_lease), world.node("two", &long_lease));
    let messages = format!("{}/messages", one.open().await);
    // Node one cannot store the message, and so cannot reply, until the test advances this sequence.
    world.sql("CREATE SEQUENCE released");
    world.on_row(
        "INSERT ON records",
        "WHILE NOT (SELECT is_called FROM released) LOOP PERFORM pg_sleep(0.01); END LOOP",
    );
    let stopping = async {
        until_true(async || world.sql("SELECT count(*) FROM inbox WHERE request LIKE '%message%'") == "1")
            .await;
        two.process.signal(Signal::TERM);
        // A node that refuses connections has begun to drain.
        until_true(async || two.try_begin(Method::GET, "/health", String::new()).await.is_err()).await;
        assert_eq!(world.sql("SELECT count(*) FROM inbox WHERE reply IS NULL"), "1");
        world.sql("SELECT nextval('released')");
    };
    tokio::join!(two.post(&messages, json!({"text": "hi"})), stopping).0.is(202);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_full_node_passes_requests_on_and_a_slow_reply_does_not_spoil_a_deletion() {
    let world = world().await;
    let full = ["runtime.max_live_sessions=1", "runtime.admission_wait=0"];
    let (one, two, three) =
        tokio::join!(world.node("one", &[]), world.node("two", &full), world.node("three", &[]));
    let (session, own) = (one.open().await, two.open().await);
    two.post(&format!("{own}/messages"), json!({"text": "hi"})).await.is(202);
    let _held = world.server.next("main").await;
    two.post(&format!("{session}/cancel"), json!({})).await.is(204);

    world.on_row("UPDATE ON inbox", "PERFORM pg_sleep(0.6)");
    three.delete(&session).await.is(204);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_idempotency_key_is_freed_once_the_storage_is_back() {
    let world = world().await;
    let node = world.node("one", &[]).await;
    let (client, sessions) = (node.with("idempotency-key", "k"), format!("{P}/sessions"));
    world.on_row("INSERT ON sessions", "RAISE 'away'");
    world.sql("CREATE TRIGGER fault BEFORE DELETE ON host_values FOR EACH ROW EXECUTE FUNCTION fault()");
    client.post(&sessions, json!({})).await.is(503);
    world.sql("DROP FUNCTION fault CASCADE");
    until_true(async || client.post(&sessions, json!({})).await.status == 201).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn following_a_served_goal_from_the_command_line_leaves_it_to_the_servers() {
    let world = world().await;
    let one = world.node("one", &[]).await;
    let session = one.open().await;
    one.post(&format!("{session}/goal"), json!({"text": "x"})).await.is(200);
    let _held = world.server.next("main").await;
    world.on_row("UPDATE ON inbox", "UPDATE sessions SET title = title || NEW.request");
    let follower = world.spawn(&["goal", "--resume", session.rsplit('/').next().unwrap(), "--json"]);
    until_true(async || world.sql("SELECT count(*) FROM sessions WHERE title LIKE '%resume%'") == "1").await;
    one.process.kill().await;
    world.until_nodes_alive(1).await;
    // This waits for two lease periods, which is long enough for the follower to take the session if it wrongly would.
    let later = format!("SELECT now() > timestamptz '{}' + interval '4 seconds'", world.sql("SELECT now()"));
    until_true(async || world.sql(&later) == "t").await;

    world.server.queue([Answer::text("Done."), Answer::verdict("done", "Yes.")]);
    let _two = world.node("two", &[]).await;
    follower.finish().await.exited(0);
}
