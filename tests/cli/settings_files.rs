//! Tests that a settings file is read as it was written, and that no file or variable can hang or mislead sedulo.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::{Value, json};

use crate::support::{Ran, World, assert_has};

async fn settings_of(name: &str, text: &str, keys: &[&str]) -> Value {
    let world = World::new().await;
    world.put(name, text);
    let runtime = world.bare().build().await.unwrap();
    assert_eq!(runtime.warnings(), [""; 0]);
    keys.iter().map(|key| runtime.setting::<Value>(key).unwrap()).collect()
}

#[tokio::test]
async fn text_is_taken_as_it_was_written() {
    let world = World::new().await;
    for name in ["4.10", "no", "0755", "1e3", "0x1F", "True", ".inf", "2024-01-02"] {
        let text = format!(
            "model:\n  name: {name}\n  headers:\n    x-a: {name}\nserver:\n  allowed_hosts: [{name}]"
        );
        let read =
            settings_of("config.yaml", &text, &["model.name", "model.headers", "server.allowed_hosts"]);
        assert_eq!(read.await, json!([name, {"x-a": name}, [name]]));
        let runtime = world.bare().environment([("SEDULO_MODEL__NAME", name)]).build().await.unwrap();
        assert_eq!(runtime.setting::<String>("model.name").unwrap(), name);
    }
    assert_eq!(settings_of("config.toml", "model.name = 4.10", &["model.name"]).await, json!(["4.10"]));
}

#[tokio::test]
async fn numbers_and_flags_keep_their_meaning() {
    let text = "base: &base\nmodel:\n  context_length: 2e5\n  max_output_tokens: 32_000\n  temperature: 0.50\n  \
        provider: auto\n  extra_body: {a: 1.50, b: no, c: true}\ncurator:\n  enabled: no\n";
    let keys = ["context_length", "max_output_tokens", "temperature", "provider", "extra_body"];
    let read = settings_of("config.yaml", text, &["model", "curator.enabled"]).await;
    assert_eq!(
        json!([keys.map(|key| &read[0][key]), read[1]]),
        json!([[200_000, 32_000, 0.5, null, {"a": 1.5, "b": "no", "c": true}], false])
    );
    let world = World::new().await;
    for value in ["yes", "2.5"] {
        world.put("config.yaml", format!("goals:\n  max_turns: {value}"));
        assert_has!(world.bare().build().await.unwrap_err(), "line 2", "`goals.max_turns` is invalid");
    }
}

#[tokio::test]
async fn pasted_spaces_are_read_as_spaces_and_curly_quotes_are_named() {
    let keys = ["model.name", "goals.max_turns"];
    for space in ["\u{a0}", "\u{202f}", " \u{200b}"] {
        for (name, text) in [
            ("config.toml", "[model]\nname = 'm' # mine\n[goals]\n  max_turns = 3"),
            ("config.yaml", "model:\n  name: m \ngoals:\n  max_turns: 3"),
        ] {
            assert_eq!(settings_of(name, &text.replace(' ', space), &keys).await, json!(["m", 3]));
        }
    }
    assert_eq!(settings_of("config.toml", "model.name = 'a\u{a0}b'", &keys[..1]).await, json!(["a\u{a0}b"]));
    for (name, text) in [("config.toml", "model.name = “m”"), ("config.yaml", "model:\n  name: “m”")]
    {
        let world = World::new().await;
        world.put(name, text);
        assert_has!(world.bare().build().await.unwrap_err(), "curly quote");
    }
}

#[tokio::test]
async fn a_file_that_would_exhaust_the_memory_or_the_stack_is_refused() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let dotted = ["a"; 78].join(".");
    let long_name = "k".repeat(100_000);
    for (name, text, said) in [
        ("config.yaml", "a0: &a0 [x]\n".to_owned() + &String::from_iter((1..10).map(level)), "aliases"),
        ("config.yaml", format!("a: &a {long_name}\nb: [{}]", "*a,".repeat(20_000)), "aliases"),
        ("config.yaml", format!("a: {}{}", "[".repeat(50_000), "]".repeat(50_000)), "nested"),
        ("config.yaml", format!("a:\n{}x", "- ".repeat(50_000)), "nested"),
        ("config.toml", format!("a = {}{}", "[".repeat(50_000), "]".repeat(50_000)), "line 1"),
        ("config.toml", format!("{}b = 1{}", format!("{dotted} = {{").repeat(78), "}".repeat(78)), "nested"),
        ("config.toml", format!("[{long_name}]\na = 1"), "shorten"),
        ("config.toml", "#".repeat(5 << 20), "larger than"),
    ] {
        let world = World::new().await;
        world.put(name, text);
        assert_has!(world.run(&["sessions", "list"]).await.exited(2).err, name, said);
    }
}

#[tokio::test]
async fn a_pipe_or_a_device_in_place_of_the_file_is_refused() {
    let world = World::new().await;
    std::fs::create_dir_all(&world.home).unwrap();
    let _pipe = world.tether("pipe");
    let file = world.home.join("config.toml");
    for target in [world.workspace.join("pipe"), "/dev/zero".into()] {
        std::os::unix::fs::symlink(target, &file).unwrap();
        assert_has!(world.run(&["sessions", "list"]).await.exited(2).err, "is not a readable file");
        std::fs::remove_file(&file).unwrap();
    }
}

#[tokio::test]
async fn a_variable_or_an_argument_that_is_not_utf8_is_refused_where_it_is_needed() {
    let world = World::new().await;
    let latin1 = world.root.join(OsStr::from_bytes(b"caf\xe9"));
    world.put("config.toml", "model.name = '${MINE}'");
    for name in ["SEDULO_HOME", "SEDULO_SANDBOX__NETWORK", "OPENAI_BASE_URL", "OPENAI_API_KEY", "MINE"] {
        let mut command = world.command(&["ask", "hi"]);
        command
            .env_remove("SEDULO_MODEL__BASE_URL")
            .env("OPENAI_BASE_URL", &world.server.url)
            .env("MINE", "m");
        assert_has!(Ran::of(command.env(name, &latin1)).await.exited(2).err, name, "not UTF-8");
    }
    assert!(!world.root.join(".sedulo").exists());
    assert_has!(Ran::of(world.command(&["ask"]).arg(&latin1)).await.exited(2).err, "UTF-8");
    let mut command = world.command(&["sessions", "list"]);
    Ran::of(command.env("MINE", "m").env("UNRELATED", &latin1).env("HOME", &latin1)).await.exited(0);
}
