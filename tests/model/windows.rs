//! Tests where a model's context window comes from: the settings first, then its server, and then the catalogue.

use sedulo::RuntimeBuilder;
use serde_json::json;

use crate::support::{Answer, Api, Say, World, soon};

async fn window_after_two_turns(world: &World, builder: RuntimeBuilder) -> u64 {
    world.play([]);
    let session = world.open(builder).await;
    soon(session.ask("one")).await.unwrap();
    let asked = world.server.seen("window").len();
    soon(session.ask("two")).await.unwrap();
    assert_eq!(world.server.seen("window").len(), asked, "the server is not asked again");
    session.usage().await.unwrap().window_tokens
}

#[tokio::test]
async fn each_kind_of_server_is_asked_for_the_real_window() {
    let listed =
        |entry| json!({"data": [{"id": "other", "max_model_len": 999, "context_length": 999}, entry]});
    let studio = json!({"models": [{"key": "m", "max_context_length": 99_999, "loaded_instances": [{"config": {"context_length": 20_000}}]}]});
    let cases = [
        ("custom", "/v1/models", listed(json!({"id": "m", "max_model_len": 20_000}))),
        ("openrouter", "/v1/models", listed(json!({"id": "m", "context_length": 20_000}))),
        ("custom", "/v1/models", listed(json!({"id": "m", "max_context_length": 20_000}))),
        (
            "custom",
            "/v1/models",
            json!({"data": [{"id": "file.gguf", "meta": {"n_ctx": 20_000, "n_ctx_train": 99_999}}]}),
        ),
        ("custom", "/props?model=m", json!({"default_generation_settings": {"n_ctx": 20_000}})),
        ("custom", "/api/v1/models", studio),
        ("anthropic", "/v1/models/m", json!({"id": "m", "max_input_tokens": 20_000, "max_tokens": 4096})),
    ];
    for (provider, path, page) in cases {
        let world = World::new().await;
        world.server.page(path, page);
        let builder = world.builder().set("model.provider", provider).set("model.name", "m");
        assert_eq!(window_after_two_turns(&world, builder).await, 20_000, "{path}");
        if provider == "anthropic" {
            assert_eq!(world.server.seen("main")[0].json["max_tokens"], 4096);
        }
    }
}

#[tokio::test]
async fn ollama_is_asked_once_it_has_loaded_the_model_and_the_same_turn_keeps_to_its_window() {
    for provider in ["ollama", "custom"] {
        let world = World::new().await;
        world.write("big", "a line of text\n".repeat(450));
        let session =
            world.open(world.builder().set("model.provider", provider).set("model.name", "qwen3")).await;
        let turn = session.send("read big").await.unwrap();
        let first = world.server.next("main").await;
        world.server.page("/api/ps", json!({"models": [{"name": "qwen3:latest", "context_length": 8192}]}));
        first.answer(Answer::call("read_file", r#"{"path":"big"}"#)).await;
        let second = world.server.answer("main", Answer::text("Read.")).await;
        soon(turn).await.unwrap();
        assert_eq!(session.usage().await.unwrap().window_tokens, 8192);
        assert!(second.last_text().contains("Continue with offset"), "{provider}");
    }
}

#[tokio::test]
async fn a_server_that_was_still_loading_is_asked_again_after_its_first_answer() {
    let world = World::new().await;
    let session = world.session().await;
    let turn = session.send("hi").await.unwrap();
    let first = world.server.next("main").await;
    world.server.page("/props?model=default", json!({"default_generation_settings": {"n_ctx": 20_000}}));
    first.answer(Answer::recorded(503, "loading-503")).await;
    world.server.answer("main", Answer::text("Hi.")).await;
    soon(turn).await.unwrap();
    assert_eq!(session.usage().await.unwrap().window_tokens, 20_000);
}

#[tokio::test]
async fn the_setting_beats_the_server_which_beats_the_catalogue() {
    let world = World::new().await;
    let claude = || world.builder().set("model.provider", "anthropic").set("model.name", "claude-haiku-4-5");
    assert_eq!(window_after_two_turns(&world, claude().set("model.context_length", 50_000)).await, 50_000);
    assert!(world.server.seen("window").is_empty());
    assert_eq!(window_after_two_turns(&world, claude()).await, 200_000);
    assert_eq!(
        window_after_two_turns(&world, world.builder().set("model.name", "gpt-5.5-2026-04-23")).await,
        922_000
    );

    world.server.page("/props?model=default", json!({"default_generation_settings": {"n_ctx": 0}}));
    world.server.page("/v1/models", json!({"data": [{"id": "file.gguf", "meta": {"n_ctx_train": 99_999}}]}));
    assert_eq!(window_after_two_turns(&world, world.builder()).await, 128_000);
    world.server.page("/v1/models/claude-haiku-4-5", json!({"max_input_tokens": 70_000}));
    assert_eq!(window_after_two_turns(&world, claude()).await, 70_000);
}

#[tokio::test]
async fn a_known_model_gets_its_own_output_limit_in_the_messages_format() {
    let world = World::new().await;
    world.play([Say::text("Hi.")]);
    let builder =
        world.speaking(Api::Messages).set("model.provider", "anthropic").set("model.name", "claude-sonnet-5");
    soon(world.open(builder).await.ask("hi")).await.unwrap();
    assert_eq!(world.server.seen("main")[0].json["max_tokens"], 128_000);
}
