//! Tests `sedulo import hermes` against a home that Hermes Agent 0.19.0 wrote.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{World, assert_has, skill_text, tree};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/hermes-home");

#[tokio::test]
async fn the_import_matches_what_hermes_reports_and_a_repeat_changes_nothing() {
    let (world, source) = (World::new().await, tree(Path::new(SOURCE)));
    let expected: Value = serde_json::from_str(include_str!("../fixtures/hermes-expected.json")).unwrap();
    assert_has!(world.run(&["import", "hermes", SOURCE]).await.exited(0).out, "Left", "approvals.mode");

    let memory = world.run(&["memory", "list", "--json"]).await.json();
    for target in ["memory", "user"] {
        let entries = memory.as_array().unwrap().iter().filter(|entry| entry["target"] == target);
        assert_eq!(Value::from_iter(entries.map(|entry| entry["text"].clone())), expected[target]);
    }
    let skills = world.run(&["skills", "list", "--all", "--json"]).await.json();
    assert_eq!(skills.as_array().unwrap().len(), 6);
    for theirs in expected["skills"].as_array().unwrap() {
        let ours = skills.as_array().unwrap().iter().find(|skill| skill["name"] == theirs["name"]).unwrap();
        for (our_key, their_key) in [
            ("state", "state"),
            ("pinned", "pinned"),
            ("category", "category"),
            ("uses", "use_count"),
            ("edits", "patch_count"),
        ] {
            assert_eq!(ours[our_key], theirs[their_key], "{our_key} of {ours}");
        }
        assert_eq!(ours["origin"], if theirs["agent_created"] == true { "learned" } else { "installed" });
    }
    assert!(world.own("learned/csv-cleanup/scripts/dedupe.sh").is_file());
    let settings = std::fs::read_to_string(world.home.join("config.toml")).unwrap();
    assert_has!(
        settings,
        "stale_after_days = 30",
        "archive_after_days = 90",
        "max_turns = 12",
        "name = \"mock-judge\""
    );

    let (profiles, again) =
        (tree(&world.files().join("profiles")), world.run(&["import", "hermes", SOURCE, "--json"]).await);
    assert_eq!((&again.json()["change"], again.err.as_str()), (&Value::Null, ""));
    assert_eq!(world.run(&["skills", "list", "--all", "--json"]).await.json(), skills);
    assert_eq!((tree(&world.files().join("profiles")), tree(Path::new(SOURCE))), (profiles, source));

    world.run(&["skills", "restore", "ftp-mirror-sync"]).await.exited(0);
    world.run(&["changes", "undo", "2"]).await.exited(0);
    world.run(&["changes", "undo", "1"]).await.exited(0);
    assert_eq!(world.run(&["skills", "list", "--all", "--json"]).await.json(), json!([]));
    assert!(!world.home.join("config.toml").exists());
}

#[tokio::test]
async fn the_import_keeps_existing_settings_in_toml_and_in_yaml() {
    for (name, text, added) in [
        (
            "config.toml",
            "# mine\n[goals]\nmax_turns = 5 # few\n[model]\nname = \"own\"\n",
            "creation_nudge_interval = 15",
        ),
        (
            "config.yaml",
            "# mine\ngoals:\n    max_turns: 5 # few\nmodel:\n    name: own\nskills:\n    index_char_limit: 9\n",
            "9\n    creation_nudge_interval: 15",
        ),
    ] {
        let world = World::new().await;
        world.put(name, text);
        world.put_own("memories/USER.md", "Mine.");
        world.put("skills/sqlite-backup/SKILL.md", skill_text("sqlite-backup", "Mine.", "Text"));
        let ran = world.run(&["import", "hermes", SOURCE]).await.exited(0);
        assert_has!(
            ran.out,
            "goals.max_turns: it is set here",
            "model.base_url: a model is set",
            "sqlite-backup: one with that name"
        );
        let settings = std::fs::read_to_string(world.home.join(name)).unwrap();
        assert!(settings.starts_with(text) && !settings.contains("mock"), "{settings}");
        assert_has!(settings, added);
        assert!(world.read_own("memories/USER.md").starts_with("Mine.\n§\nPrefers short"));
        assert_eq!(world.run(&["skills", "list", "--json"]).await.exited(0).err, "");
    }
}

#[tokio::test]
async fn what_cannot_be_imported_is_listed_and_no_key_is_copied() {
    let world = World::new().await;
    world.write(
        "hermes/config.yaml",
        "model:\n  provider: nous\n  default: theirs\n  api_key: sk-secret-123456\ngoals:\n  max_turns: lots\n",
    );
    world.write("hermes/memories/USER.md", format!("Fine.\n§\nBad\u{200B}.\n§\n{}", "x".repeat(2000)));
    world.write("hermes/skills/.usage.json", "{,}");
    world.write("hermes/skills/one/SKILL.md", skill_text("one", "One.", "Text"));
    world.write("hermes/state.db", "");
    let ran = world.run(&["import", "hermes", "hermes", "--profile", "work"]).await.exited(0);
    assert_has!(
        ran.out,
        "model.api_key: keys are not",
        "no provider \"nous\"",
        "goals.max_turns",
        "U+200B",
        "limit is 1375",
        ".usage.json",
        "state.db"
    );
    let settings = std::fs::read_to_string(world.home.join("config.toml")).unwrap();
    assert_eq!(settings, "[profiles.work.curator]\narchive_after_days = 90\nstale_after_days = 30\n");
    assert!(!ran.out.contains("sk-secret"));
    assert_has!(world.run(&["import", "hermes", "."]).await.exited(2).err, "~/.hermes");
}

#[tokio::test]
async fn a_second_import_restores_nothing_removed_and_another_profile_gets_the_state_of_shared_skills() {
    let world = World::new().await;
    world.write("hermes/config.yaml", "skills:\n  disabled: [unused]\n  external_dirs: [extra]\n");
    world.write("hermes/memories/USER.md", "Unwanted.");
    world.write("hermes/skills/.usage.json", r#"{"shared": {"pinned": true, "use_count": 7}}"#);
    for (folder, name) in [("skills", "shared"), ("skills", "unused"), ("extra", "outside")] {
        world.write(&format!("hermes/{folder}/{name}/SKILL.md"), skill_text(name, "Theirs.", "Text"));
    }
    for command in
        [&["import", "hermes", "hermes"], &["memory", "remove", "Unwanted"], &["import", "hermes", "hermes"]]
    {
        world.run(command).await.exited(0);
    }
    assert_eq!(world.run(&["memory", "list", "--json"]).await.json(), json!([]));
    world.run(&["import", "hermes", "hermes", "--profile", "other"]).await.exited(0);
    let skills = world.run(&["skills", "list", "--json", "--profile", "other"]).await.json();
    assert_eq!(
        [&skills[0]["name"], &skills[1]["name"], &skills[1]["uses"], &skills[1]["pinned"]],
        [&json!("outside"), &json!("shared"), &json!(7), &json!(true)]
    );
}

#[tokio::test]
async fn named_profiles_arrive_with_their_own_memory_skills_and_model() {
    let world = World::new().await;
    world.write("hermes/active_profile", "work\r\n");
    world.write("hermes/profiles/not valid/memories/USER.md", "Lost.");
    for (folder, name, model) in [("hermes", "top", "4.10"), ("hermes/profiles/work", "work", "007")] {
        world.write(&format!("{folder}/config.yaml"), format!("model:\n  default: {model}\n"));
        world.write(&format!("{folder}/memories/USER.md"), format!("Fact of {name}."));
        for (skill, body) in [(name, "Own."), ("bundled", "Same."), ("edited", name)] {
            world.write(&format!("{folder}/skills/{skill}/SKILL.md"), skill_text(skill, "Theirs.", body));
        }
    }
    let ran = world.run(&["import", "hermes", "hermes"]).await.exited(0);
    assert_has!(ran.out, "Profile work", "sedulo chat --profile work", "profile not valid: ");
    let settings = std::fs::read_to_string(world.home.join("config.toml")).unwrap();
    assert_has!(settings, "[model]\nname = \"4.10\"", "[profiles.work.model]\nname = \"007\"");
    for (profile, name, other) in [("default", "top", "work"), ("work", "work", "top")] {
        let memory = world.run(&["memory", "list", "--profile", profile]).await.out;
        assert!(memory.contains(&format!("of {name}")) && !memory.contains(&format!("of {other}")));
        let edited = world.run(&["skills", "show", "edited", "--profile", profile]).await.out;
        assert_has!(edited, &format!("\n{name}\n"));
        world.run(&["skills", "show", name, "--profile", profile]).await.exited(0);
    }
    assert_ne!(world.run(&["skills", "show", "work"]).await.code, Some(0));
    assert!(!world.files().join("profiles/work/learned/bundled").exists());
    let again = world.run(&["import", "hermes", "hermes", "--json"]).await.json();
    assert_eq!([&again["change"], &again["profiles"][0]["change"]], [&Value::Null; 2]);
    assert_eq!(again["profiles"][0]["is_active"], true);
}
