//! Tests the server's limits on large bodies, many connections and slow clients, and each profile's own limits.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;
use tokio::io::AsyncReadExt;

use super::served::{OWNER, P, rest_of, until_true};
use crate::support::{Answer, World, assert_has, soon};

fn head(request: &str, more: &str) -> String {
    format!("{request} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {OWNER}\r\n{more}\r\n")
}

#[tokio::test]
async fn a_large_body_and_a_slow_request_are_refused() {
    let world = World::new().await;
    let server = world.serve(&["server.max_body_bytes=100", "server.client_timeout=300ms"]).await;
    let post = format!("POST {P}/memory");
    let chunked = head(&post, "transfer-encoding: chunked\r\n") + &format!("80\r\n{}\r\n", "x".repeat(128));
    for (sent, answer) in [
        (head(&post, "content-length: 9999999999\r\n"), " 413 "),
        (chunked, " 413 "),
        (head(&post, "content-length: 50\r\n") + "{", " 408 "),
    ] {
        assert_has!(rest_of(server.connect(&sent).await).await, answer, "application/problem+json");
    }
    assert!(!rest_of(server.connect("GET /health HTTP/1.1\r\nhost: loc").await).await.contains("200"));
}

#[tokio::test]
async fn connections_beyond_the_limit_are_told_when_to_come_back() {
    let world = World::new().await;
    let server = world.serve(&["server.max_connections=2"]).await;
    let session = server.with("connection", "close").open().await;
    let mut held = Vec::new();
    until_true(async || {
        let response =
            server.try_begin(Method::GET, &format!("{session}/events"), String::new()).await.unwrap();
        held.extend((response.status() == 200).then_some(response));
        held.len() == 2
    })
    .await;
    let refused = server.get(&session).await;
    assert_eq!(refused.headers["retry-after"], "2");
    assert_has!(refused.is(429)["detail"], "`server.max_connections`");
    drop(held);
    until_true(async || server.get(&session).await.status == 200).await;
}

#[tokio::test]
async fn idle_connections_with_no_token_keep_no_token_out_and_the_oldest_are_closed() {
    let world = World::new().await;
    let server = world.serve(&["server.max_connections=4", "server.client_timeout=1h"]).await;
    let (session, mut idle) = (server.open().await, Vec::new());
    let mut events = server.follow(&session).await;
    for number in 0..200 {
        let sent = ["", "GET /health HTTP/1.1\r\nhost: localhost\r\n\r\n", "GET /v1/pro"][number % 3];
        idle.push(server.connect(sent).await);
    }
    let request = head(&format!("GET {session}"), "connection: close\r\n");
    assert_has!(rest_of(server.connect(&request).await).await, " 200 ");
    assert_eq!(rest_of(idle.remove(0)).await, "");
    world.server.always(|_| Answer::text("Still here."));
    server.ask(&session, "hello").await;
    assert_eq!(events.until("replied").await["text"], "Still here.");
}

#[tokio::test]
async fn a_profiles_connections_are_limited_and_leave_room_for_others() {
    for (setting, allowed) in [("server.max_connections_per_profile=3", 3), ("server.max_connections=24", 21)]
    {
        let world = World::new().await;
        let server = world.serve(&[setting]).await;
        let owner = server.with("connection", "close");
        let (session, ann, bob) =
            (owner.open_in("ann").await, owner.member("ann").await, owner.member("bob").await);
        let mut held = Vec::new();
        until_true(async || {
            let response =
                ann.try_begin(Method::GET, &format!("{session}/events"), String::new()).await.unwrap();
            held.extend((response.status() == 200).then_some(response));
            held.len() == allowed
        })
        .await;
        assert_has!(
            ann.get(&session).await.is(429)["detail"],
            &format!("`{}`", setting.split('=').next().unwrap())
        );
        bob.get("/v1/profiles/bob/sessions").await.is(200);
        owner.get(&session).await.is(200);
        held.pop();
        until_true(async || ann.get(&session).await.status == 200).await;
    }
}

#[tokio::test]
async fn a_profiles_tokens_share_one_request_rate_which_binds_nobody_else() {
    let world = World::new().await;
    let server = world.serve(&["server.max_request_rate_per_profile=1"]).await;
    let (laptop, phone, bob) =
        (server.member("ann").await, server.member("ann").await, server.member("bob").await);
    let sessions = "/v1/profiles/ann/sessions";
    for _ in 0..10 {
        laptop.get(sessions).await.is(200);
    }
    let answers = join_all((0..9).map(|_| phone.get(sessions))).await;
    let refused = answers.into_iter().find(|got| got.status != 200).unwrap();
    assert!(refused.headers.contains_key("retry-after"));
    assert_has!(refused.is(429)["detail"], "server.max_request_rate_per_profile");
    bob.get("/v1/profiles/bob/sessions").await.is(200);
    for _ in 0..20 {
        server.get(sessions).await.is(200);
    }
    until_true(async || phone.get(sessions).await.status == 200).await;
}

#[tokio::test]
async fn a_profile_at_its_limit_of_running_sessions_starts_no_more_until_one_ends() {
    let world = World::new().await;
    let server = world.serve(&["server.max_running_sessions_per_profile=2"]).await;
    let (ann, bob) = (server.member("ann").await, server.member("bob").await);
    let sessions = join_all((0..6).map(|_| ann.open_in("ann"))).await;
    let send = async |session: &String| ann.post(&format!("{session}/messages"), json!({"text": "go"})).await;
    let answers = join_all(sessions.iter().map(send)).await;
    let (running, refused): (Vec<_>, Vec<_>) =
        sessions.iter().zip(answers).partition(|(_, got)| got.status == 202);
    assert_eq!(running.len(), 2);
    let (running, idle) = (running[0].0, refused[0].0);
    let _calls = (world.server.next("main").await, world.server.next("main").await);

    let chat = json!({"model": "ann", "messages": [{"role": "user", "content": "hi"}]});
    for (path, body) in [
        (format!("{idle}/messages"), json!({"text": "go"})),
        (format!("{idle}/goal"), json!({"text": "go"})),
        (format!("{idle}/goal/resume"), json!({})),
        ("/v1/chat/completions".to_owned(), chat),
    ] {
        assert_has!(ann.post(&path, body).await.is(429)["detail"], "server.max_running_sessions_per_profile");
    }
    assert_eq!(ann.items("/v1/profiles/ann/sessions").await.len(), 6);
    ann.post(&format!("{running}/messages"), json!({"text": "also", "steer": true})).await.is(202);
    world.server.always(|_| Answer::text("Done."));
    assert_eq!(bob.ask(&bob.open_in("bob").await, "go").await["ending"], "answered");
    ann.post(&format!("{running}/cancel"), json!({})).await.is(204);
    until_true(async || send(idle).await.status == 202).await;
}

#[tokio::test]
async fn a_profile_sends_only_a_few_large_bodies_at_once() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let mut tokens = Vec::new();
    for profile in ["ann", "bob"] {
        let issued = server.post("/v1/tokens", json!({"profile": profile})).await.is(201);
        tokens.push(issued["token"].as_str().unwrap().to_owned());
    }
    // The server answers `100 Continue` when it begins to read the body.
    let begin = async |profile: &str, token: &str| {
        let more = "content-length: 1000000\r\nexpect: 100-continue\r\n";
        server
            .connect(&head(&format!("POST /v1/profiles/{profile}/memory"), more).replace(OWNER, token))
            .await
    };
    let mut reading = Vec::new();
    for _ in 0..8 {
        let mut stream = begin("ann", &tokens[0]).await;
        soon(stream.read_u8()).await.unwrap();
        reading.push(stream);
    }
    let mut waiting = begin("ann", &tokens[0]).await;
    soon(begin("bob", &tokens[1]).await.read_u8()).await.unwrap();
    server.with_token(&tokens[0]).get("/v1/profiles/ann/sessions").await.is(200);
    assert!(waiting.try_read(&mut [0]).is_err());
    reading.pop();
    soon(waiting.read_u8()).await.unwrap();
}

#[tokio::test]
async fn a_servers_commands_yield_the_processor_and_memory_to_it() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    world.server.queue([Answer::shell("nice > seen; sleep 100")]);
    let session = server.open().await;
    server.post(&format!("{session}/messages"), json!({"text": "go"})).await.is(202);
    let workspace = world.served_folder("default/default");
    let seen = || std::fs::read_to_string(workspace.join("seen")).unwrap_or_default();
    until_true(async || seen().ends_with('\n')).await;
    assert!(seen().trim().parse::<i32>().unwrap() >= 10, "{}", seen());
    let processes = std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    let commands =
        processes.filter(|process| process.join("cwd").read_link().is_ok_and(|cwd| cwd == workspace));
    let scores =
        Vec::from_iter(commands.flat_map(|process| std::fs::read_to_string(process.join("oom_score_adj"))));
    assert!(!scores.is_empty() && scores.iter().all(|score| score == "1000\n"), "{scores:?}");
}

#[tokio::test]
async fn streams_that_are_never_read_hold_nothing_up_and_are_dropped() {
    let world = World::new().await;
    let server = world.serve(&["server.client_timeout=1", "compression.enabled=false"]).await;
    let (session, mut unread) = (server.open().await, Vec::new());
    for _ in 0..3 {
        let mut stream = server.connect(&head(&format!("GET {session}/events"), "")).await;
        soon(stream.read_u8()).await.unwrap();
        unread.push(stream);
    }
    assert_eq!(server.metric("sedulo_event_streams").await, 3);
    world.server.always(|_| Answer::unfinished([json!({"content": "x".repeat(2 << 20)})]).finish("stop"));
    for _ in 0..3 {
        assert_eq!(server.with("connection", "close").ask(&session, "more").await["ending"], "answered");
    }
    until_true(async || server.metric("sedulo_event_streams").await == 0).await;
}
