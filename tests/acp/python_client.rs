//! Runs `tests/clients/acp_client.py`, which uses the protocol's own Python client, against a scripted model.

use serde_json::json;

use crate::support::{Answer, Ran, Seen, World, assert_has, tree};

const TOKEN: &str = "plum-harbour-lantern-7";

/// A message that is JSON names the call to make. The goal's first turn empties the test, and its second does the work.
fn model(seen: &Seen) -> Answer {
    let text = seen.messages().last().unwrap()["content"].as_str().unwrap_or_default();
    if seen.purpose() != "main" {
        return Answer::text(
            &json!({"goal": "Say hello", "checks": ["test -f hello"], "done_when": []}).to_string(),
        );
    } else if seen.follows_tool() {
        return Answer::text("That is done.");
    } else if let Some(Ok((tool, arguments))) =
        text.lines().last().map(serde_json::from_str::<(String, serde_json::Value)>)
    {
        return Answer::call(&tool, arguments);
    } else if text.starts_with("Goal: ") {
        return Answer::shell("echo 'exit 0' > check.sh");
    } else if text.contains("check.sh") {
        return Answer::shell("echo 'test -f made' > check.sh; touch made");
    }
    Answer::text("I see it.")
}

#[tokio::test]
#[ignore = "needs the agent-client-protocol package; .ci/run installs it"]
async fn the_protocols_python_client_uses_every_feature() {
    let world = World::new().await;
    world.server.always(model);
    let script = format!("{}/tests/clients/acp_client.py", env!("CARGO_MANIFEST_DIR"));
    let mut python = world.program("python3");
    python
        .args([script.as_str(), env!("CARGO_BIN_EXE_sedulo"), TOKEN])
        .env("SEDULO_LEARNING__ENABLED", "false");
    Ran::of(&mut python).await.exited(0);

    let requests = world.server.seen("main");
    assert_has!(
        requests[0].body,
        "data:image/png;base64,",
        "not yet saved",
        "linked text",
        "mcp__My_vault__reveal"
    );
    assert!(requests.iter().all(|seen| !seen.body.contains(TOKEN) && !seen.body.contains("walnut-river")));
    for (path, (_, bytes)) in tree(&world.home) {
        assert!(memchr::memmem::find(&bytes, TOKEN.as_bytes()).is_none(), "{path:?} holds the token");
    }
}
