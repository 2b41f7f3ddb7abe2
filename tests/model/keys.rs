//! Tests that API keys never reach logs, events, the journal or a command.

use serde_json::json;

use crate::support::{Answer, Ran, World, assert_has};

const KEY: &str = "sk-test-0123456789abcdef";
const UNUSED_KEY: &str = "sk-unused-0123456789abcdef";

#[tokio::test]
async fn a_key_goes_only_into_its_header() {
    let world = World::new().await;
    world.write(".env", format!("KEY={KEY}\nPORT=1\n"));
    let (start, end) = KEY.split_at(9);
    world.server.queue([
        Answer::shell("env | cut -d= -f1; cat .env"),
        Answer::call("read_file", json!({"path": ".env"})),
        Answer::call("search_files", json!({"pattern": "KEY"})),
        Answer::call("write_file", json!({"path": ".env", "content": "KEY=[redacted key]\nPORT=2\n"})),
        Answer::error(500, &format!("failed for {KEY}")),
        Answer::unfinished([
            json!({"content": start}),
            json!({"content": end}),
            json!({"content": " or sk-"}),
        ])
        .finish("stop"),
        Answer::error(401, &format!("Incorrect API key provided: {KEY}")),
    ]);
    let mut command =
        world.command(&["goal", &format!("use {KEY}"), "--check", "env; cat .env; false", "--json"]);
    command.envs([("MY_KEY", KEY), ("COPY", KEY), ("ANTHROPIC_API_KEY", UNUSED_KEY), ("HARMLESS", "1")]);
    let ran = Ran::of(command.env("SEDULO_MODEL__API_KEY_ENV", "MY_KEY").env("SEDULO_LOG", "trace"))
        .await
        .exited(1);

    let requests = world.server.seen("main");
    assert_eq!(requests[0].headers["authorization"], format!("Bearer {KEY}"));
    assert_has!(requests[1].last_text(), "HARMLESS", "KEY=[redacted key]");
    assert!(
        ["MY_KEY", "COPY", "ANTHROPIC_API_KEY"].iter().all(|name| !requests[1].last_text().contains(name))
    );
    assert_eq!(world.read(".env"), format!("KEY={KEY}\nPORT=2\n"));
    let streamed: String = ran
        .events()
        .iter()
        .filter(|event| event["type"] == "text")
        .filter_map(|event| event["text"].as_str())
        .collect();
    assert_eq!(streamed, "[redacted key] or sk-");

    let stored =
        std::fs::read_dir(&world.home).unwrap().filter_map(|entry| std::fs::read(entry.unwrap().path()).ok());
    let stored = stored.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    for text in stored.chain(requests.into_iter().map(|seen| seen.body)).chain([ran.out, ran.err]) {
        assert!(!text.contains(KEY) && !text.contains(UNUSED_KEY));
    }
}

#[tokio::test]
async fn a_key_pasted_into_the_settings_is_not_echoed() {
    let world = World::new().await;
    for settings in [format!("[model]\napi_key_env = \"{KEY}\""), format!("[model]\napi_key = {KEY}")] {
        world.write("../home/config.toml", settings);
        assert!(!world.run(&["ask", "hi"]).await.exited(2).err.contains(KEY));
    }
}
