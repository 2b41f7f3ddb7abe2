//! Tests that OpenAI's clients, which repeat a failed request by themselves, do not run a turn twice.

use serde_json::json;

use super::served::{OWNER, Served};
use crate::support::{Answer, World};

/// Starts a server whose model runs one command in each turn, and then fails.
async fn failing_server(world: &World) -> Served {
    world.server.always(|seen| match seen.follows_tool() {
        true => Answer::error(500, "Broken."),
        false => Answer::shell("echo ran >> log"),
    });
    world.serve(&["model.max_retries=0"]).await
}

fn log(world: &World) -> String {
    std::fs::read_to_string(world.served_folder("default/default/log")).unwrap()
}

#[tokio::test]
async fn a_failure_after_the_turn_has_begun_says_not_to_retry() {
    let world = World::new().await;
    let client = failing_server(&world).await;
    let request = json!({"model": "default", "messages": [{"role": "user", "content": "go"}]});
    for _ in 0..2 {
        let failed =
            client.with("idempotency-key", "once").post("/v1/chat/completions", request.clone()).await;
        assert_eq!(failed.headers["x-should-retry"], "false");
        failed.is(502);
    }
    assert_eq!(log(&world), "ran\n");
}

#[tokio::test]
#[ignore = "needs the openai package; .ci/run installs it"]
async fn the_openai_package_does_not_repeat_a_turn_that_failed() {
    let world = World::new().await;
    let server = failing_server(&world).await;
    let script = "import sys, openai
client: openai.OpenAI = openai.OpenAI(base_url=sys.argv[1] + '/v1', api_key=sys.argv[2])
client.chat.completions.create(model='default', messages=[{'role': 'user', 'content': 'go'}])";
    let mut python = tokio::process::Command::new("python3");
    let ran =
        python.env("NO_PROXY", "127.0.0.1").args(["-c", script, &server.url, OWNER]).output().await.unwrap();
    assert!(String::from_utf8_lossy(&ran.stderr).contains("Error code: 502"), "{ran:?}");
    assert_eq!(log(&world), "ran\n");
}
