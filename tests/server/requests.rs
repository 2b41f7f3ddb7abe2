//! Tests that the server acts on all of a request or refuses it, and that an OpenAI client gets only its own answer.

use base64::Engine;
use reqwest::Method;
use serde_json::{Value, json};

use super::served::{Client, Got, OWNER, P, Served};
use crate::support::{Answer, World, assert_has};

/// Sends a conversation whose messages alternate between the user and the assistant, with more fields.
async fn complete(client: &Client, texts: &[&str], mut fields: Value) -> Got {
    let roles = ["user", "assistant"].into_iter().cycle();
    fields["model"] = json!("default");
    fields["messages"] =
        roles.zip(texts).map(|(role, text)| json!({"role": role, "content": text})).collect();
    client.post("/v1/chat/completions", fields).await
}

#[tokio::test]
async fn a_field_that_shapes_the_answer_is_refused_unless_it_asks_for_nothing() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let refused = json!({
        "tool_choice": "required", "function_call": {"name": "f"}, "functions": [{"name": "f"}], "stop": ["x"],
        "response_format": {"type": "json_object"}, "logprobs": true, "top_logprobs": 2, "seed": 0,
        "modalities": ["text", "audio"], "audio": {"voice": "a"}, "logit_bias": {"1": 5}, "presence_penalty": 1,
        "reasoning_effort": "high", "verbosity": "low", "web_search_options": {}, "guided_regex": "a+",
    });
    let choices = [json!("none"), json!({"type": "function", "function": {"name": "f"}})];
    let choices = choices.iter().map(|choice| ("tool_choice", choice));
    for (name, value) in
        refused.as_object().unwrap().iter().map(|(name, value)| (&**name, value)).chain(choices)
    {
        let problem = complete(&server, &["hi"], json!({name: value})).await.is(400);
        assert_has!(problem["error"]["message"], &format!("cannot honour `{name}`"));
    }
    assert!(server.items(&format!("{P}/sessions")).await.is_empty());

    world.server.always(|_| Answer::text("Hi."));
    let usual = json!({
        "temperature": 0.2, "max_tokens": 99, "tools": [{"type": "function", "function": {"name": "f"}}],
        "tool_choice": "auto", "parallel_tool_calls": false, "n": 1, "stop": [], "seed": null, "logprobs": false,
        "frequency_penalty": 0.0, "presence_penalty": 0, "response_format": {"type": "text"}, "modalities": ["text"],
        "logit_bias": {}, "store": false, "metadata": {"a": "b"},
    });
    let got = complete(&server, &["hi"], usual).await;
    assert_eq!(got.headers["x-sedulo-unused"], "temperature, max_tokens, tools");
    assert_eq!(got.is(200)["choices"][0]["message"]["content"], "Hi.");
}

#[tokio::test]
async fn a_stream_whose_model_call_is_retried_holds_only_the_final_text_or_ends_in_an_error() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    for (broken, expected, is_whole) in [
        ("Transfer 900", "Transfer 900", false),
        ("Transfer 1", "Transfer 100 euros.", true),
        ("Transfer ", "Transfer 100 euros.", true),
        ("", "Transfer 100 euros.", true),
    ] {
        world
            .server
            .queue([Answer::unfinished([json!({"content": broken})]), Answer::text("Transfer 100 euros.")]);
        let got = complete(&server, &["pay"], json!({"stream": true})).await;
        let frames = got.frames();
        let pieces = frames.iter().filter_map(|chunk| chunk["choices"][0]["delta"]["content"].as_str());
        assert_eq!(String::from_iter(pieces), expected);
        let ends_in_error = frames.last().unwrap()["error"]["message"].is_string();
        assert_eq!((got.text.contains("[DONE]"), ends_in_error), (is_whole, !is_whole), "{}", got.text);
    }
}

#[tokio::test]
async fn users_with_the_same_conversation_go_on_in_their_own_sessions() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    world.server.always(|_| Answer::text("Hello."));
    let session = async |texts: &[&str], field: &str, user: &str| {
        complete(&server, texts, json!({field: user})).await.headers["x-sedulo-session"].clone()
    };
    for field in ["user", "safety_identifier"] {
        let (ann, bob) = (session(&["hi"], field, "ann").await, session(&["hi"], field, "bob").await);
        assert_ne!(ann, bob);
        assert_eq!(session(&["hi", "Hello.", "more"], field, "ann").await, ann);
        assert_eq!(session(&["hi", "Hello.", "more"], field, "bob").await, bob);
    }
}

#[tokio::test]
async fn input_that_a_route_would_not_read_is_refused() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let session = server.open().await;
    let goal = format!("{session}/goal");
    let unjudged = r#"{"text": "x", "checks": ["true"], "checks_only": true, "criteria": ["tidy"]}"#;
    for (method, path, body, said) in [
        (Method::POST, goal.clone(), r#"{"text": "x", "protects": ["a"]}"#, "`protects`"),
        (Method::POST, goal.clone(), r#"{"text": "x", "check": "true"}"#, "`check`"),
        (Method::POST, goal.clone(), unjudged, "only the judge"),
        (Method::POST, format!("{P}/curator/run?dry_run=true"), "", "no query"),
        (Method::POST, format!("{P}/changes/1/undo"), r#"{"step": 2}"#, "`step`"),
        (Method::GET, format!("{P}/sessions?limt=1"), "", "`limt`"),
        (Method::GET, format!("{P}/memory?thraed=a"), "", "`thraed`"),
        (Method::GET, format!("{session}/events?since=1"), "", "`since`"),
        (Method::DELETE, format!("{session}?dry_run=true"), "", "`dry_run`"),
        (Method::DELETE, session.clone(), r#"{"dry_run": true}"#, "no body"),
    ] {
        assert_has!(server.send(method, &path, body).await.is(400)["detail"], said);
    }
    server.get(&session).await.is(200);
    server.get(&goal).await.is(404);
    server.get("/v1/models?api-version=1").await.is(200);
}

#[tokio::test]
async fn the_owners_token_can_come_from_a_variable() {
    let world = World::new().await;
    world.put("config.toml", "[server]\ntoken = '${NAME}'");
    let server =
        Served::start(world.serve_command(&[]).env_remove("SEDULO_SERVER__TOKEN").env("NAME", OWNER)).await;
    server.get("/v1/profiles").await.is(200);
    server.with_token("${NAME}").get("/v1/profiles").await.is(401);
}

#[tokio::test]
async fn the_largest_image_fits_in_a_request() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let mut image = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x03\x20\0\0\x02\x58\x08\x02\0\0\0".to_vec();
    image.resize(sedulo::Image::MAX_BYTES, 0);
    let data = base64::engine::general_purpose::STANDARD.encode(image);
    let message = json!({"text": "look", "images": [{"data": data}]});
    server.post(&format!("{}/messages", server.open().await), message).await.is(202);
}
