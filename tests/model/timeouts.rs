//! Tests the timeout of a whole model call, and the silences that must not count as a timeout.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Answer, Api, Process, World, assert_has, soon};

#[tokio::test]
async fn a_stream_that_never_ends_fails_at_the_call_timeout() {
    let world = World::new().await;
    let session =
        world.open(world.builder().set("model.call_timeout", "300ms").set("model.max_retries", 0)).await;
    let turn = session.send("hi").await.unwrap();
    let (mut exchange, piece) =
        (world.server.next("main").await, Answer::unfinished([json!({"content": "x"})]));
    exchange.begin(piece.clone()).await;
    let mut pace = tokio::time::interval(Duration::from_millis(10));
    soon(async {
        while exchange.send(&piece.body).await {
            pace.tick().await;
        }
    })
    .await;
    assert_has!(soon(turn).await.unwrap().error.unwrap(), "model.call_timeout");
}

#[tokio::test]
async fn the_servers_own_pings_hold_off_the_idle_timeout_only_while_it_works_on_a_part() {
    let start =
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Hi."}});
    let stop = json!({"type": "content_block_stop", "index": 0});
    let added = json!({"type": "response.output_item.added", "item": {"type": "reasoning"}});
    let cases = [
        (Api::Messages, vec![start.clone()], "ping", "model.call_timeout"),
        (Api::Messages, vec![start, stop], "ping", "model.idle_timeout"),
        (Api::Responses, vec![added], "keepalive", "model.call_timeout"),
    ];
    for (api, beginning, ping, ended_by) in cases {
        let world = World::new().await;
        let builder = world.speaking(api).set("model.max_retries", 0);
        let session =
            world.open(builder.set("model.idle_timeout", "500ms").set("model.call_timeout", 2)).await;
        let turn = session.send("hi").await.unwrap();
        let mut exchange = world.server.next("main").await;
        exchange.begin(Answer::events(beginning)).await;
        let (ping, mut pace) =
            (Answer::events([json!({"type": ping})]), tokio::time::interval(Duration::from_millis(10)));
        soon(async {
            while exchange.send(&ping.body).await {
                pace.tick().await;
            }
        })
        .await;
        assert_has!(soon(turn).await.unwrap().error.unwrap(), ended_by);
    }
}

#[tokio::test]
async fn a_reply_that_arrived_while_sedulo_was_stopped_is_taken() {
    let world = World::new().await;
    let mut command = world.command(&["ask", "hi"]);
    for key in ["CALL_TIMEOUT", "FIRST_OUTPUT_TIMEOUT", "IDLE_TIMEOUT"] {
        command.env(format!("SEDULO_MODEL__{key}"), "1");
    }
    let sedulo = Process::spawn(command.env("SEDULO_MODEL__MAX_RETRIES", "0"));
    let exchange = world.server.next("main").await;
    sedulo.signal(Signal::STOP);
    exchange.answer(Answer::text("Hi.")).await;
    // The stop has to outlast the timeouts, which run on real time.
    tokio::time::sleep(Duration::from_millis(1300)).await;
    sedulo.signal(Signal::CONT);
    assert_eq!(sedulo.finish().await.exited(0).out, "Hi.\n");
}
