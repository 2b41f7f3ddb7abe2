//! Tests the OpenAI-compatible routes. `clients.rs` also tests them with the official Python package.

use serde_json::{Value, json};

use super::served::{Client, Got, P};
use crate::support::{Answer, World, assert_has};

async fn complete(client: &Client, texts: &[&str], stream: bool) -> Got {
    let roles = ["user", "assistant"].into_iter().cycle();
    let said = roles.zip(texts).map(|(role, text)| json!({"role": role, "content": text}));
    let messages =
        Vec::from_iter([json!({"role": "system", "content": "Be brief."})].into_iter().chain(said));
    client
        .post("/v1/chat/completions", json!({"model": "default", "messages": messages, "stream": stream}))
        .await
}

fn streamed(got: &Got) -> String {
    got.frames().iter().filter_map(|chunk| chunk["choices"][0]["delta"]["content"].as_str()).collect()
}

#[tokio::test]
async fn a_resent_history_goes_on_in_one_session_and_an_edited_one_branches_without_being_learned_again() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let look = json!({"index": 0, "id": "c", "function": {"name": "skills_list", "arguments": "{}"}});
    let narrated = Answer::unfinished([json!({"content": "Let me look."}), json!({"tool_calls": [look]})])
        .finish("tool_calls");
    world.server.queue([
        Answer::text("One. "),
        narrated,
        Answer::text("Two of them."),
        Answer::text("Three."),
        Answer::text("Other."),
    ]);
    let first = complete(&server, &["I like tea"], false).await;
    let second = complete(&server, &["I like tea", "One.", "b"], true).await;
    assert_eq!(streamed(&second), "Let me look.\n\nTwo of them.");
    assert!(second.text.ends_with("data: [DONE]\n\n"));
    let third = complete(&server, &["I like tea", "One.", "b", &streamed(&second), "c"], false).await;
    assert_eq!(first.headers["x-sedulo-session"], third.headers["x-sedulo-session"]);
    assert_eq!(
        third.is(200)["choices"][0],
        json!({"index": 0, "message": {"role": "assistant", "content": "Three."}, "finish_reason": "stop"})
    );

    complete(&server, &["I like tea", "One.", "edited"], false).await.is(200);
    let sent = world.server.seen("main").pop().unwrap();
    assert_has!(sent.messages()[0]["content"], "Be brief.");
    assert_eq!(
        Vec::from_iter(sent.messages()[1..].iter().map(|message| &message["content"])),
        ["I like tea", "One.", "edited"]
    );
    let sessions = server.items(&format!("{P}/sessions")).await;
    assert_eq!(Vec::from_iter(sessions.iter().map(|session| &session["turns"])), [1, 3]);

    world.server.always(|_| Answer::text("Nothing."));
    server
        .post(&format!("{P}/sessions/{}/review", sessions[0]["id"].as_str().unwrap()), json!({}))
        .await
        .is(200);
    let review = world.server.seen("review").pop().unwrap();
    assert!(review.body.contains("edited") && !review.body.contains("I like tea"), "{}", review.body);
}

#[tokio::test]
async fn failures_reach_the_client_and_hanging_up_stops_the_turn() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let user = |content: Value| json!([{"role": "user", "content": content}]);
    for (body, status, cause) in [
        (json!({"model": "gpt-4", "messages": user(json!("x"))}), 404, "must be a profile"),
        (json!({"model": "default", "messages": []}), 400, "must end with"),
        (json!({"model": "default", "messages": user(json!([{"type": "image_url"}]))}), 400, "images"),
        (json!({"model": "default", "messages": user(json!("x")), "n": 2}), 400, "one choice"),
    ] {
        assert_has!(server.post("/v1/chat/completions", body).await.is(status)["error"]["message"], cause);
    }
    world.server.queue([Answer::error(401, "bad key"), Answer::error(401, "bad key")]);
    assert_has!(complete(&server, &["x"], false).await.is(502)["detail"], "bad key");
    assert_has!(complete(&server, &["x"], true).await.frames().pop().unwrap()["error"]["message"], "bad key");
    for stream in [false, true] {
        let asked = tokio::select! {
            got = complete(&server, &["x"], stream) => panic!("{got:?}"),
            asked = world.server.next("main") => asked,
        };
        asked.abandoned().await;
    }
}
