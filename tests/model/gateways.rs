//! Tests the addresses, headers and extra request fields that gateways and Azure need.

use serde_json::json;

use crate::support::{Answer, Ran, Server, World, assert_has, soon};

const SECRET: &str = "a-secret-of-the-gateway";

fn write_settings(world: &World, name: &str, text: &str) {
    std::fs::create_dir_all(&world.home).unwrap();
    std::fs::write(world.home.join(name), text).unwrap();
}

#[tokio::test]
async fn headers_go_with_every_request_and_what_they_expand_is_hidden_like_a_key() {
    let world = World::new().await;
    write_settings(
        &world,
        "config.toml",
        "[model.headers]\nX-Team = 'blue'\nX-Gate = 'v1 ${GATE}'\nX-Home = '${HOME}'",
    );
    world.write("notes", SECRET);
    world.server.queue([
        Answer::shell("env; cat notes"),
        Answer::text("So."),
        Answer::verdict("done", "Yes."),
    ]);
    let ran = Ran::of(
        world.command(&["goal", "go", "--json"]).env("GATE", SECRET).env("SEDULO_MODEL__HEADERS__X_JOB", "7"),
    )
    .await;
    let output = ran.exited(0).only("tool_finished")["text"].as_str().unwrap().to_owned();
    assert!(!output.contains(SECRET) && !output.contains("GATE=") && output.contains("\nHOME="), "{output}");
    for seen in ["main", "judge", "window"].map(|purpose| world.server.seen(purpose).remove(0)) {
        assert_eq!(
            ["x-team", "x-gate", "x-job"].map(|name| &seen.headers[name]),
            ["blue", &format!("v1 {SECRET}"), "7"]
        );
    }
    assert_has!(world.run(&["ask", "hi"]).await.exited(2).err, "x-gate", "GATE, which is not set");
}

#[tokio::test]
async fn a_model_on_another_server_gets_none_of_the_headers() {
    let (world, other) = (World::new().await, Server::start().await);
    let (own, url) = (&world.server.url, &other.url);
    let settings = format!(
        "[model]\nbase_url = '{own}'\nheaders.X-Gate = 'blue'\n[auxiliary.goal_judge]\nbase_url = '{url}'\n[profiles.far.model]\nbase_url = '{url}'"
    );
    write_settings(&world, "config.toml", &settings);
    world.play([]);
    other.always(|_| Answer::verdict("done", "Yes."));
    for args in [&["goal", "go"][..], &["ask", "hi", "--profile", "far"]] {
        Ran::of(world.command(args).env_remove("SEDULO_MODEL__BASE_URL")).await.exited(0);
    }
    let has_header = |server: &Server, purpose| server.seen(purpose)[0].headers.contains_key("x-gate");
    assert_eq!(
        [has_header(&world.server, "main"), has_header(&other, "judge"), has_header(&other, "main")],
        [true, false, false]
    );
}

#[tokio::test]
async fn extra_fields_keep_their_case_and_types_and_win_with_no_key_twice() {
    let files = [
        (
            "config.toml",
            "[model]\ntemperature = 1\n[model.extra_body]\ntemperature = 0.25\ntopK = 40\nProvider = { Order = ['a.b'], 'x.y' = false, empty = '' }",
        ),
        (
            "config.yaml",
            "model:\n  temperature: 1\n  extra_body:\n    temperature: 0.25\n    topK: 40\n    Provider:\n      Order: [a.b]\n      x.y: false\n      empty: ''",
        ),
    ];
    for (name, text) in files {
        let world = World::new().await;
        write_settings(&world, name, text);
        world.server.always(|_| Answer::text("Hi."));
        let mut command = world.command(&["ask", "hi"]);
        command
            .env("SEDULO_MODEL__EXTRA_BODY", r#"{"Seed": 3}"#)
            .env("SEDULO_MODEL__EXTRA_BODY__THINKING__TYPE", "adaptive");
        assert!(!Ran::of(&mut command).await.exited(0).err.contains("warning"));
        let seen = world.server.seen("main").remove(0);
        let sent =
            json!(["temperature", "topK", "Provider", "Seed", "thinking"].map(|name| &seen.json[name]));
        assert_eq!(
            sent,
            json!([0.25, 40, {"Order": ["a.b"], "x.y": false, "empty": ""}, 3, {"type": "adaptive"}]),
            "{name}"
        );
        assert_eq!(seen.body.matches(r#""temperature":"#).count(), 1);
    }
}

#[tokio::test]
async fn a_header_or_field_that_cannot_be_sent_is_refused_by_name() {
    let cases = [
        ("[model.extra_body]\nmessages = []", "sedulo writes `messages` itself"),
        ("[model]\nextra_body = 3", "expected a table"),
        ("[model.headers]\n'two words' = 'x'", "cannot be a header's name"),
        ("[model.headers]\nX-A = \"one\\ntwo\"", "holds a line break"),
    ];
    for (text, cause) in cases {
        let world = World::new().await;
        write_settings(&world, "config.toml", text);
        assert_has!(world.run(&["ask", "hi"]).await.exited(2).err, cause);
    }
}

#[tokio::test]
async fn each_providers_own_variable_gives_its_address_and_no_other_providers() {
    let world = World::new().await;
    world.play([]);
    let (url, origin) = (world.server.url.as_str(), world.server.url.trim_end_matches("/v1"));
    let unused = "http://127.0.0.1:1";
    let cases = [
        (
            vec![("OPENAI_API_KEY", "k"), ("OPENAI_BASE_URL", url), ("ANTHROPIC_BASE_URL", unused)],
            "/v1/chat/completions",
            "authorization",
        ),
        (
            vec![("ANTHROPIC_API_KEY", "k"), ("ANTHROPIC_BASE_URL", origin), ("OPENAI_BASE_URL", unused)],
            "/v1/messages",
            "x-api-key",
        ),
        (
            vec![
                ("OPENAI_API_KEY", "k"),
                ("OPENAI_BASE_URL", unused),
                ("SEDULO_MODEL__PROVIDER", "openai"),
                ("SEDULO_MODEL__BASE_URL", url),
            ],
            "/v1/chat/completions",
            "authorization",
        ),
        (
            vec![
                ("AZURE_OPENAI_API_KEY", "k"),
                ("AZURE_OPENAI_ENDPOINT", origin),
                ("SEDULO_MODEL__NAME", "m"),
            ],
            "/openai/v1/chat/completions",
            "api-key",
        ),
    ];
    for (variables, path, key_header) in cases {
        Ran::of(world.command(&["ask", "hi"]).env_remove("SEDULO_MODEL__BASE_URL").envs(variables))
            .await
            .exited(0);
        let seen = world.server.seen("main").pop().unwrap();
        let keys = ["authorization", "x-api-key", "api-key"]
            .into_iter()
            .filter(|name| seen.headers.contains_key(*name));
        assert_eq!((seen.path.as_str(), Vec::from_iter(keys)), (path, vec![key_header]));
    }
}

#[tokio::test]
async fn an_azure_deployment_keeps_its_query_in_both_formats() {
    let world = World::new().await;
    world.play([]);
    let address = world.server.url.replace("/v1", "/openai/deployments/mine?api-version=2026-01-01");
    for (api, path) in
        [("chat", "/openai/deployments/mine/chat/completions"), ("responses", "/openai/responses")]
    {
        let builder = world
            .builder()
            .set("model.provider", "azure")
            .set("model.base_url", &address)
            .set("model.api", api);
        soon(world.open(builder.environment([("AZURE_OPENAI_API_KEY", "k")])).await.ask("hi")).await.unwrap();
        let seen = world.server.seen("main").pop().unwrap();
        assert_eq!(seen.path, format!("{path}?api-version=2026-01-01"));
        assert_eq!((seen.headers["api-key"].as_str(), &seen.json["model"]), ("k", &json!("mine")));
    }
}

#[tokio::test]
async fn only_claude_behind_openrouter_gets_cache_markers_on_the_system_and_the_last_message() {
    for (provider, model, markers) in [
        ("openrouter", "anthropic/claude-sonnet-5", 2),
        ("openrouter", "openai/gpt-5.5", 0),
        ("custom", "anthropic/claude-sonnet-5", 0),
    ] {
        let world = World::new().await;
        world.server.queue([Answer::shell("true"), Answer::text("So.")]);
        soon(
            world
                .open(world.builder().set("model.provider", provider).set("model.name", model))
                .await
                .ask("hi"),
        )
        .await
        .unwrap();
        for seen in world.server.seen("main") {
            let ends = [&seen.messages()[0], seen.messages().last().unwrap()];
            let marked = ends
                .iter()
                .filter(|message| message["content"][0]["cache_control"]["type"] == "ephemeral")
                .count();
            assert_eq!((marked, seen.body.matches("cache_control").count()), (markers, markers), "{model}");
        }
    }
}
