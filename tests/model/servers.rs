//! Tests recorded replies, retries, timeouts and size limits against a model server on loopback.

use std::time::Duration;

use sedulo::testing::ManualClock;
use sedulo::{Error, EventKind, ModelErrorKind, Session};
use serde_json::json;

use crate::support::{Answer, Server, World, assert_has, drain, soon, until};

async fn failure(session: &Session) -> (ModelErrorKind, String) {
    match soon(session.ask("hi")).await {
        Err(Error::Model(error)) => (error.kind(), error.to_string()),
        other => panic!("expected a model error, found {other:?}"),
    }
}

#[tokio::test]
async fn llama_cpps_recordings_replay_through_chat_completions() {
    let world = World::new().await;
    let recorded = Answer::recorded;
    world.server.queue([
        recorded(503, "loading-503"),
        recorded(200, "openai-tool-call"),
        recorded(200, "openai-text"),
    ]);
    let turn = soon(world.session().await.ask("write it")).await.unwrap();
    assert_eq!(world.read("hello.txt"), "hi");
    assert_eq!(
        (turn.usage.input_tokens, turn.usage.cached_tokens, turn.usage.output_tokens),
        (385 + 28, 384 + 5, 39 + 8)
    );
    let last = world.server.seen("main").pop().unwrap();
    assert_eq!(
        (last.path.as_str(), &last.json["stream_options"]),
        ("/v1/chat/completions", &json!({"include_usage": true}))
    );
    last.assert_calls_are_paired();
}

#[tokio::test]
async fn llama_cpps_recordings_replay_through_anthropic_messages_with_cache_markers() {
    let world = World::new().await;
    world.server.queue([
        Answer::recorded(200, "anthropic-tool-call"),
        Answer::recorded(400, "anthropic-context-overflow"),
    ]);
    let builder = world
        .builder()
        .set("compression.enabled", false)
        .set("model.provider", "anthropic")
        .environment([("ANTHROPIC_API_KEY", "the-key")]);
    assert_eq!(failure(&world.open(builder).await).await.0, ModelErrorKind::ContextOverflow);
    assert_eq!(world.read("hello.txt"), "hi");

    let last = world.server.seen("main").pop().unwrap();
    assert_eq!((last.path.as_str(), last.headers["x-api-key"].as_str()), ("/v1/messages", "the-key"));
    assert_eq!(last.headers["anthropic-version"], "2023-06-01");
    assert!(last.json["max_tokens"].is_u64() && last.json["tools"][0]["input_schema"].is_object());
    let (call, result) = (&last.messages()[1]["content"][0], &last.messages()[2]["content"][0]);
    assert_eq!(
        (&call["input"], &call["id"]),
        (&json!({"path": "hello.txt", "content": "hi"}), &result["tool_use_id"])
    );
    assert!(last.json["system"][0]["cache_control"].is_object() && result["cache_control"].is_object());
    assert_eq!(last.body.matches("cache_control").count(), 2);
}

#[tokio::test]
async fn temporary_faults_are_retried_and_only_the_whole_answer_is_kept() {
    let world = World::new().await;
    world.server.queue([
        Answer::error(500, "oops"),
        Answer::unfinished([json!({"content": "Half an"})]),
        Answer::raw(200, "data: {\"error\": {\"code\": 502, \"message\": \"upstream\"}}\n\n"),
        Answer::raw(200, "<html>proxy</html>"),
        Answer::error(429, "slow down"),
        Answer::text("Whole."),
    ]);
    let session = world.session().await;
    let mut events = session.events();
    assert_eq!(soon(session.ask("hi")).await.unwrap().text, "Whole.");
    assert_eq!(
        drain(&mut events).iter().filter(|event| matches!(event, EventKind::Retrying { .. })).count(),
        5
    );
    let requests = world.server.seen("main");
    assert!(requests.iter().all(|request| request.body == requests[0].body));
}

#[tokio::test]
async fn each_lasting_fault_names_its_cause_and_remedy_after_bounded_tries() {
    let redirect = Answer::raw(307, "").header("location", "http://127.0.0.1:1/");
    let cases = [
        (Answer::error(500, "oops"), ModelErrorKind::Unavailable, 6, "try again later"),
        (Answer::error(404, "no such model"), ModelErrorKind::Rejected, 1, "`model.name`"),
        (Answer::error(401, "who?"), ModelErrorKind::Unauthorized, 1, "`model.api_key_env`"),
        (
            Answer::error(429, "You exceeded your current quota"),
            ModelErrorKind::QuotaExceeded,
            1,
            "add credit",
        ),
        (
            Answer::recorded(400, "openai-context-overflow"),
            ModelErrorKind::ContextOverflow,
            1,
            "larger window",
        ),
        (Answer::text(""), ModelErrorKind::EmptyAnswer, 3, "empty"),
        (redirect, ModelErrorKind::Rejected, 1, "`model.base_url`"),
    ];
    for (answer, kind, tries, remedy) in cases {
        let world = World::new().await;
        world.server.always(move |_| answer.clone());
        let (found, message) = failure(&world.session().await).await;
        assert_eq!((found, world.server.seen("main").len()), (kind, tries), "{message}");
        assert_has!(message, remedy);
    }
}

#[tokio::test]
async fn an_unreachable_server_is_named() {
    let world = World::new().await;
    // The socket is bound but does not listen, so connections are refused and no other program can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = format!("http://{}", socket.local_addr().unwrap());
    let (kind, message) = failure(&world.open(world.builder().set("model.base_url", &address)).await).await;
    assert_eq!(kind, ModelErrorKind::Unreachable);
    assert_has!(message, &address, "check that the server is running");
}

#[tokio::test]
async fn retry_after_is_honoured() {
    let (world, clock) = (World::new().await, ManualClock::new());
    world.server.queue([Answer::error(429, "slow down").header("retry-after", "7"), Answer::text("Hi.")]);
    let session = world.open(world.builder().clock(clock.clone())).await;
    let mut events = session.events();
    let turn = session.send("hi").await.unwrap();
    assert_eq!(until!(events, EventKind::Retrying { delay, .. } => delay), Duration::from_secs(7));
    clock.advance(Duration::from_secs(7));
    assert_eq!(soon(turn).await.unwrap().text, "Hi.");
}

#[tokio::test]
async fn heartbeats_do_not_hold_off_a_timeout_or_a_finished_answer() {
    let finished = Answer::raw(
        200,
        "data: {\"choices\":[{\"delta\":{\"content\":\"Hi.\"},\"finish_reason\":\"stop\"}]}\n\n",
    );
    let cases = [
        ("model.first_output_timeout", Answer::raw(200, ""), false),
        ("model.idle_timeout", Answer::unfinished([json!({"content": "Hi"})]), false),
        ("model.idle_timeout", finished, true),
    ];
    for (key, start, succeeds) in cases {
        let world = World::new().await;
        let session = world.open(world.builder().set(key, "500ms").set("model.max_retries", 0)).await;
        let turn = session.send("hi").await.unwrap();
        let mut exchange = world.server.next("main").await;
        exchange.begin(start).await;
        let mut pace = tokio::time::interval(Duration::from_millis(10));
        soon(async {
            while exchange.send(b": alive\n\ndata:\n\n").await {
                pace.tick().await;
            }
        })
        .await;
        let error = soon(turn).await.unwrap().error;
        assert_eq!(error.is_none(), succeeds);
        error.inspect(|error| assert_has!(error, key));
    }
}

#[tokio::test]
async fn an_endless_event_or_response_is_refused_at_its_limit() {
    let piece = Answer::unfinished([json!({"content": "x".repeat(1 << 16)})]).body;
    for (piece, words) in
        [(vec![b'x'; 1 << 16], "a stream event is larger"), (piece, "the response is larger")]
    {
        let world = World::new().await;
        let turn = world.session().await.send("hi").await.unwrap();
        let mut exchange = world.server.next("main").await;
        exchange.begin(Answer::raw(200, "")).await;
        soon(async { while exchange.send(&piece).await {} }).await;
        assert_has!(soon(turn).await.unwrap().error.unwrap(), words);
    }
}

#[tokio::test]
async fn one_limit_holds_for_every_session_on_an_endpoint() {
    let world = World::new().await;
    let runtime =
        world.builder().set("model.max_concurrency", 1).set("runtime.threads", 2).build().await.unwrap();
    let mut turns = Vec::new();
    for _ in 0..5 {
        turns.push(runtime.open_session(&world.workspace).await.unwrap().send("hi").await.unwrap());
    }
    for sent in 1..=5 {
        let exchange = world.server.next("main").await;
        assert_eq!(world.server.seen("main").len(), sent);
        exchange.answer(Answer::text("Hi.")).await;
    }
    assert!(soon(futures_util::future::try_join_all(turns)).await.is_ok());
}

#[tokio::test]
async fn a_refused_parameter_name_is_switched_once_and_remembered() {
    let world = World::new().await;
    world.server.always(|seen| match seen.json.get("max_tokens") {
        Some(_) => {
            Answer::error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        }
        None => Answer::text("Hi."),
    });
    let session = world.open(world.builder().set("model.max_output_tokens", 99)).await;
    soon(session.ask("one")).await.unwrap();
    soon(session.ask("two")).await.unwrap();
    let sent: Vec<_> =
        world.server.seen("main").iter().map(|seen| seen.json["max_completion_tokens"].as_u64()).collect();
    assert_eq!(sent, [None, Some(99), Some(99)]);
}

#[tokio::test]
async fn reasoning_goes_back_to_its_own_model_after_a_restart_and_to_no_other() {
    let world = World::new().await;
    world.server.always(|_| {
        Answer::unfinished([json!({"reasoning_content": "Hmm."}), json!({"content": "Hi."})]).finish("stop")
    });
    let id = world.run(&["ask", "one", "--model", "thinker", "--json"]).await.exited(0).session();
    world.run(&["ask", "two", "--model", "thinker", "--session", &id]).await.exited(0);
    assert_eq!(world.server.seen("main")[1].messages()[2]["reasoning_content"], "Hmm.");

    let other = Server::start().await;
    other.queue([Answer::text("Hi.")]);
    world
        .run(&["ask", "three", "--model", "plain", "--base-url", &other.url, "--session", &id])
        .await
        .exited(0);
    assert!(!other.seen("main")[0].body.contains("Hmm."));
}

#[tokio::test]
async fn a_server_that_counts_far_fewer_tokens_than_were_sent_draws_a_warning() {
    let world = World::new().await;
    world.server.always(|_| Answer::recorded(200, "openai-text"));
    let session = world.session().await;
    let mut events = session.events();
    soon(session.ask("long ".repeat(10_000))).await.unwrap();
    assert_has!(until!(events, EventKind::Warning { message, .. } => message), "may be cutting the prompt");
}
