//! Tests what each route of the HTTP API does.

use reqwest::Method;
use serde_json::{Value, json};

use super::served::P;
use crate::support::{Answer, World, assert_has, remember, skill_text};

#[tokio::test]
async fn a_goal_is_started_paused_given_a_criterion_resumed_and_cleared() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let session = server.open().await;
    let (goal, mut events) = (format!("{session}/goal"), server.follow(&session).await);
    server.get(&goal).await.is(404);
    let started = server
        .post(&goal, json!({"text": "make it", "checks": ["test -e made"], "max_turns": 4}))
        .await
        .is(200);
    assert_eq!((&started["max_turns"], &started["outcome"]), (&json!(4), &Value::Null));
    assert_eq!(server.post(&goal, json!({"text": "another"})).await.is(409)["cause"], "goal_exists");

    let asked = world.server.next("main").await;
    assert_eq!(server.post(&format!("{goal}/pause"), json!({})).await.is(200)["outcome"]["status"], "paused");
    asked.abandoned().await;
    events.until("goal_finished").await;
    server.post(&format!("{goal}/criteria"), json!({"text": "it is blue"})).await.is(200);
    world.server.queue([
        Answer::shell("touch made"),
        Answer::text("Made."),
        Answer::verdict("done", "It is."),
    ]);
    assert_eq!(server.post(&format!("{goal}/resume"), json!({"max_turns": 2})).await.is(200)["max_turns"], 2);
    assert_eq!(events.until("goal_finished").await["status"], "done");
    assert!(world.served_folder("default/default/made").exists());
    assert_has!(world.server.seen("judge")[0].body, "it is blue");
    assert_eq!(server.get(&session).await.is(200)["goal"], "done");
    server.delete(&goal).await.is(204);
    assert_eq!(server.post(&format!("{goal}/pause"), json!({})).await.is(409)["cause"], "no_goal");
}

#[tokio::test]
async fn messages_are_sent_cancelled_read_found_and_erased() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let session = server.open().await;
    assert_eq!(
        server.post(&format!("{session}/messages"), json!({"text": "first"})).await.is(202)["turn"],
        1
    );
    let asked = world.server.next("main").await;
    server.post(&format!("{session}/cancel"), json!({})).await.is(204);
    asked.abandoned().await;
    world.server.always(|_| Answer::text("A zebra."));
    let keyed = server.with("idempotency-key", "k");
    assert_eq!(keyed.ask(&session, "name an animal").await["text"], "A zebra.");
    // The second message is the runtime's note that the user stopped the first turn.
    assert_eq!(server.items(&format!("{session}/messages")).await.len(), 4);
    assert_eq!(server.items(&format!("{P}/search?q=zebra")).await[0]["turn"], 2);
    let usage = server.get(&format!("{P}/usage")).await.is(200);
    assert!(
        usage["days"][0]["purpose"] == "main" && usage["days"][0]["usage"]["output_tokens"] == 2,
        "{usage}"
    );
    assert_eq!(server.metric(r#"sedulo_tokens_total{purpose="main",kind="output"}"#).await, 2);

    server.delete(&session).await.is(204);
    server.get(&session).await.is(404);
    keyed.post(&format!("{session}/messages"), json!({"text": "name an animal", "wait": true})).await.is(404);
}

#[tokio::test]
async fn lists_are_paged_with_nothing_lost_or_repeated() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    for number in 0..5 {
        server.open().await;
        server
            .post(&format!("{P}/memory"), json!({"target": "user", "text": format!("Fact {number}.")}))
            .await
            .is(200);
    }
    for list in ["sessions", "changes", "memory"] {
        let (mut items, mut query) = (Vec::new(), Some(String::new()));
        while let Some(after) = query {
            let page = server.get(&format!("{P}/{list}?limit=2{after}")).await.is(200);
            items.push(page["items"].as_array().unwrap().clone());
            query = page["next"].as_str().map(|next| format!("&after={next}"));
        }
        assert_eq!(Vec::from_iter(items.iter().map(Vec::len)), [2, 2, 1]);
        assert_eq!(items.concat(), server.items(&format!("{P}/{list}")).await);
    }
}

#[tokio::test]
async fn a_post_with_a_key_takes_effect_once_even_across_a_restart() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let (session, keyed) = (server.open().await, server.with("idempotency-key", "one"));
    let (path, body) = (format!("{session}/messages"), json!({"text": "hello", "wait": true}));
    let meanwhile = async {
        let asked = world.server.next("main").await;
        assert_has!(keyed.post(&path, body.clone()).await.is(409)["detail"], "still running");
        asked.answer(Answer::text("Hello.")).await;
    };
    let (first, ()) = tokio::join!(keyed.post(&path, body.clone()), meanwhile);
    assert_eq!(keyed.post(&path, json!({"text": "other"})).await.is(422)["cause"], "key_reused");
    server.process.kill().await;

    let server = world.serve(&[]).await;
    let again = server.with("idempotency-key", "one").post(&path, body).await;
    assert_eq!(again.headers["idempotent-replayed"], "true");
    assert_eq!((again.is(200), world.server.seen("main").len()), (first.is(200), 1));
    let other = server.member("other").await.with("idempotency-key", "one");
    other.post("/v1/profiles/other/sessions", json!({})).await.is(201);

    let keyed = server.with("idempotency-key", "two");
    keyed.post("/v1/tokens", json!({"profile": "a"})).await.is(201);
    assert_has!(keyed.post("/v1/tokens", json!({"profile": "a"})).await.is(409)["detail"], "secret");
}

#[tokio::test]
async fn what_a_review_proposes_is_approved_shown_and_undone() {
    let world = World::new().await;
    let server = world.serve(&["learning.approval=true"]).await;
    let session = server.open().await;
    for (fact, decision, status) in [("Likes tea.", "approve", 200), ("Likes gin.", "reject", 204)] {
        world.server.queue([
            Answer::text("Noted."),
            Answer::call("memory", remember(fact)),
            Answer::text("Saved."),
        ]);
        server.ask(&session, fact).await;
        let id = server.post(&format!("{session}/review"), json!({})).await.is(200)["review"]["proposals"][0]
            .clone();
        let proposal = format!("{P}/proposals/{}", id.as_str().unwrap());
        assert_has!(server.get(&proposal).await.is(200)["diff"], fact);
        server.post(&format!("{proposal}/{decision}"), json!({})).await.is(status);
    }
    assert!(server.items(&format!("{P}/proposals")).await.is_empty());
    assert_eq!(
        server.get(&format!("{P}/memory/fill")).await.is(200)["memories"][1],
        json!({"target": "user", "used": 10, "limit": 1375})
    );
    let change =
        format!("{P}/changes/{}", server.items(&format!("{P}/changes")).await[0]["id"].as_str().unwrap());
    assert_has!(server.get(&change).await.is(200)["steps"][0]["diff"], "+Likes tea.");
    server.post(&format!("{change}/undo"), json!({})).await.is(200);
    server.post(&format!("{change}/undo"), json!({})).await.is(409);
    assert!(server.items(&format!("{P}/memory")).await.is_empty());
}

#[tokio::test]
async fn the_routes_for_skills_forks_and_the_curator_read_and_change_them() {
    let world = World::new().await;
    world.put("skills/deploy/SKILL.md", skill_text("deploy", "Ships it.", "Push.\nWait."));
    let server = world.serve(&[]).await;
    let skill = format!("{P}/skills/deploy");
    server.get(&format!("{skill}/drift")).await.is(404);
    let patch =
        json!({"action": "patch", "name": "deploy", "old_string": "Wait.", "new_string": "Watch.\nCheck."});
    world.server.queue([Answer::call("skill_manage", patch), Answer::text("Patched.")]);
    server.ask(&server.open().await, "improve it").await;
    assert_eq!(server.get(&skill).await.is(200)["origin"], "fork");
    world.put("skills/deploy/SKILL.md", skill_text("deploy", "Ships it well.", "Push.\nWait."));
    let drift = server.get(&format!("{skill}/drift")).await.is(200);
    assert_eq!(json!([drift["lines_added"], drift["lines_removed"], drift["behind"]]), json!([2, 1, true]));

    let is_behind = async || server.get(&format!("{skill}/drift")).await.is(200)["behind"] == true;
    assert_eq!(
        server.post(&format!("{P}/curator/run"), json!({"dry_run": true})).await.is(200)["actions"][0]["action"],
        "updated"
    );
    assert!(is_behind().await);
    server.post(&format!("{P}/curator/run"), json!({})).await.is(200);
    assert!(!is_behind().await);
    server.post(&format!("{P}/curator/rollback"), json!({})).await.is(200);
    assert!(is_behind().await);
    for (action, paused) in [("pause", true), ("resume", false)] {
        server.post(&format!("{P}/curator/{action}"), json!({})).await.is(204);
        assert_eq!(server.get(&format!("{P}/curator")).await.is(200)["paused"], paused);
    }
    for (action, field, value) in [
        ("pin", "pinned", json!(true)),
        ("unpin", "pinned", json!(false)),
        ("archive", "origin", json!("installed")),
        ("restore", "origin", json!("fork")),
    ] {
        server.post(&format!("{skill}/{action}"), json!({})).await.is(200);
        assert_eq!(server.items(&format!("{P}/skills")).await[0][field], value, "{action}");
    }
}

#[tokio::test]
async fn a_listed_tool_waits_for_consent() {
    let world = World::new().await;
    let server = world.serve(&["approvals.ask=terminal"]).await;
    let (session, other) = (server.open().await, server.member("other").await);
    let mut events = server.follow(&session).await;
    for allow in [false, true] {
        world.server.queue([Answer::shell("touch ran"), Answer::text("ok")]);
        server.post(&format!("{session}/messages"), json!({"text": "go"})).await.is(202);
        let id = events.until("approval_needed").await["id"].as_str().unwrap().to_owned();
        assert_has!(server.items(&format!("{P}/approvals")).await[0]["arguments"], "touch ran");
        assert!(other.items("/v1/profiles/other/approvals").await.is_empty());
        other.post(&format!("/v1/profiles/other/approvals/{id}"), json!({"allow": true})).await.is(404);
        server.post(&format!("{P}/approvals/{id}"), json!({"allow": allow})).await.is(204);
        server.post(&format!("{P}/approvals/{id}"), json!({"allow": true})).await.is(404);
        events.until("turn_finished").await;
        assert_eq!(world.served_folder("default/default/ran").exists(), allow);
    }
}

#[tokio::test]
async fn bad_requests_get_their_cause() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let session = server.open().await;
    for (method, path, body, status, cause) in [
        (Method::POST, format!("{session}/goal"), "{", 400, "EOF"),
        (Method::POST, format!("{session}/goal"), "[\"x\"]", 400, "not a JSON object"),
        (
            Method::POST,
            format!("{session}/goal"),
            r#"{"text": "x", "check": []}"#,
            400,
            "unknown field `check`",
        ),
        (Method::POST, format!("{session}/goal"), r#"{"text": "x", "max_turns": 0}"#, 400, "max_turns"),
        (Method::POST, format!("{session}/messages"), r#"{"text": " "}"#, 400, "empty"),
        (Method::GET, format!("{session}/events?after=9.9"), "", 400, "no event 9.9"),
        (Method::GET, format!("{P}/sessions?limit=x"), "", 400, "limit"),
        (Method::GET, format!("{P}/sessions/a%00b"), "", 404, "no session"),
        (Method::GET, format!("{P}/skills/%ff"), "", 400, "UTF-8"),
        (Method::GET, format!("{P}/changes/x"), "", 400, "not the id"),
        (Method::GET, "/v1/profiles/a.b/memory".to_owned(), "", 400, "not a profile name"),
        (Method::PUT, session.clone(), "", 405, "Allow"),
        (Method::GET, "/v2".to_owned(), "", 404, "openapi.json"),
    ] {
        assert_has!(server.send(method, &path, body).await.is(status)["detail"], cause);
    }
}

#[tokio::test]
async fn project_memory_is_named_by_a_workspace() {
    let world = World::new().await;
    let (server, memory) = (world.serve(&[]).await, format!("{P}/memory"));
    let entry = json!({"target": "project", "text": "Uses make.", "workspace": "site"});
    assert_has!(server.post(&memory, json!({"target": "project", "text": "x"})).await.is(400), "`workspace`");
    server.post(&memory, json!({"target": "project", "text": "x", "workspace": "/"})).await.is(403);
    server.post(&memory, entry.clone()).await.is(200);
    assert_eq!(server.items(&format!("{memory}?workspace=site")).await[0]["target"], "project");
    assert!(server.items(&format!("{memory}?workspace=shop")).await.is_empty());
    assert!(server.items(&memory).await.is_empty());
    assert_eq!(server.get(&format!("{memory}/fill?workspace=site")).await.is(200)["memories"][2]["used"], 10);
    server.post(&format!("{memory}/remove"), entry).await.is(200);
    assert!(server.items(&format!("{memory}?workspace=site")).await.is_empty());
}
