//! Tests the server's limits on large bodies, many connections and slow clients.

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
    let held = (server.connect("").await, server.connect("").await);
    let refused = server.get("/health").await;
    assert_eq!(refused.headers["retry-after"], "2");
    assert_has!(refused.is(429)["detail"], "server.max_connections");
    drop(held);
    until_true(async || server.get("/health").await.status == 200).await;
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
