//! Tests which source of a setting wins, and the errors that a broken settings file gets.

use crate::support::{Answer, Ran, World, assert_has};

async fn model_used(world: &World, command: &mut tokio::process::Command) -> String {
    world.server.always(|seen| Answer::text(seen.json["model"].as_str().unwrap()));
    Ran::of(command).await.exited(0).out.trim().to_owned()
}

#[tokio::test]
async fn flags_beat_the_environment_which_beats_the_profile_which_beats_the_top_level() {
    let files = [
        ("config.toml", "[model]\nname = \"top\"\n[profiles.work.model]\nname = \"profile\"\n"),
        ("config.yaml", "model:\n  name: top\nprofiles:\n  work:\n    model:\n      name: profile\n"),
    ];
    for (name, content) in files {
        let world = World::new().await;
        world.write(&format!("../home/{name}"), content);
        assert_eq!(model_used(&world, &mut world.command(&["ask", "hi"])).await, "top");
        let mut command = world.command(&["ask", "hi", "--profile", "work"]);
        assert_eq!(model_used(&world, &mut command).await, "profile");
        assert_eq!(model_used(&world, command.env("SEDULO_MODEL__NAME", "environment")).await, "environment");
        assert_eq!(model_used(&world, command.args(["--model", "flag"])).await, "flag");
    }
}

#[tokio::test]
async fn a_file_reads_the_same_however_it_was_saved() {
    let text = "# mine\n[model]\nname = \"café\"\n";
    let wide = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\u{feff}{text}").into_bytes(), text.replace('\n', "\r\n").into_bytes(), wide] {
        let world = World::new().await;
        world.write("../home/config.toml", bytes);
        assert_eq!(model_used(&world, &mut world.command(&["ask", "hi"])).await, "café");
    }
}

#[tokio::test]
async fn a_broken_file_is_named_with_line_and_key() {
    let cases: [(&str, &[u8], &[&str]); 7] = [
        ("config.toml", b"[goals]\n\nmax_turns = \"many\"\n", &["line 3", "goals.max_turns"]),
        ("config.toml", b"[goals]\nmax_turns = 0\n", &["line 2", "goals.max_turns"]),
        ("config.toml", b"[model]\nname = unquoted\n", &["line 2", "`name`"]),
        (
            "config.toml",
            b"[profiles.a.model]\nprovider = \"opnai\"\n",
            &["line 2", "profiles.a.model.provider", "openai"],
        ),
        ("config.toml", b"\n# caf\xe9\n", &["line 2", "UTF-8"]),
        ("config.yaml", b"goals:\n  check_timeout: soon\n", &["line 2", "goals.check_timeout", "30m"]),
        ("config.yaml", b"model: gpt\n", &["line 1", "is a section"]),
    ];
    for (name, content, words) in cases {
        let world = World::new().await;
        world.write(&format!("../home/{name}"), content);
        let ran = world.run(&["ask", "hi"]).await.exited(2);
        words.iter().for_each(|word| assert_has!(ran.err, name, word));
    }
}

#[tokio::test]
async fn an_unrelated_key_is_reported_with_the_nearest_known_one() {
    let world = World::new().await;
    world.write("../home/config.toml", "[goals]\nmax_rounds = 3\n");
    let ran =
        Ran::of(world.command(&["sessions", "list"]).env("SEDULO_MODEL__NICKNAME", "x")).await.exited(0);
    assert_has!(
        ran.err,
        "line 2",
        "`goals.max_rounds`",
        "`goals.max_turns`",
        "SEDULO_MODEL__NICKNAME",
        "`model.name`"
    );
}

#[tokio::test]
async fn with_no_model_or_no_key_the_command_says_what_to_set_and_stores_nothing() {
    let world = World::new().await;
    let cases: [(&[&str], &str); 3] = [
        (&["goal", "x"], "none of ANTHROPIC_API_KEY"),
        (&["ask", "x", "--provider", "openai"], "OPENAI_API_KEY is not set"),
        (&["ask", "x", "--base-url", "localhost:80"], "not an http or https address"),
    ];
    for (args, words) in cases {
        assert_has!(
            Ran::of(world.command(args).env_remove("SEDULO_MODEL__BASE_URL")).await.exited(2).err,
            words
        );
    }
    assert_eq!(world.run(&["sessions", "list", "--json"]).await.out, "[]\n");
}
