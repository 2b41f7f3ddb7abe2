//! Tests that a file with secrets can be edited, and that no marker gets into a file.

use serde_json::json;

use super::{PASSWORD, assert_hides, private_key, run, seen, token};
use crate::support::{World, assert_has};

const KEY: &str = "a-made-up-model-key";

fn env_file() -> String {
    format!("DB_PASSWORD={PASSWORD}\nADMIN_PASSWORD=postgres\nURL=postgres://app:swordfish@db/app\nPORT=1\n")
}

#[tokio::test]
async fn every_form_of_edit_keeps_the_secrets() {
    let world = World::new().await;
    world.write(".env", env_file());
    let agent = world.agent().await;
    let shown = seen(&agent, ".env").await;
    assert_hides(&shown, &[PASSWORD, "=postgres\n", "swordfish"]);
    let old = shown.lines().nth(2).unwrap();
    let new = old.replace("@db/", "@other/");
    let edits = [
        ("write_file", json!({"path": ".env", "content": shown.replace("@db/", "@other/")})),
        ("patch", json!({"path": ".env", "old_string": "@db/", "new_string": "@other/"})),
        ("patch", json!({"path": ".env", "old_string": old, "new_string": new})),
        ("patch", json!({"patch": format!("--- a/.env\n+++ b/.env\n@@\n-{old}\n+{new}\n PORT=1\n")})),
        (
            "patch",
            json!({"patch": format!("*** Begin Patch\n*** Update File: .env\n-{old}\n+{new}\n*** End Patch")}),
        ),
        (
            "patch",
            json!({"path": ".env", "patch": format!("<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE")}),
        ),
    ];
    for (tool, arguments) in edits {
        world.write(".env", env_file());
        assert_hides(&agent.ok(tool, arguments.clone()).await, &[PASSWORD, "swordfish"]);
        assert_eq!(world.read(".env"), env_file().replace("@db/", "@other/"), "{arguments}");
    }

    let first = shown.lines().next().unwrap().replace("DB_", "export PG_");
    agent.ok("write_file", json!({"path": ".env", "content": format!("PORT=2\n{first}\n")})).await;
    assert_eq!(world.read(".env"), format!("PORT=2\nexport PG_PASSWORD={PASSWORD}\n"));
}

#[tokio::test]
async fn a_marker_from_an_earlier_run_still_stands_for_its_line() {
    let world = World::new().await;
    world.write(".env", env_file());
    let shown = seen(&world.agent().await, ".env").await;
    let content = shown.replace("PORT=1", "PORT=2");
    world.agent().await.ok("write_file", json!({"path": ".env", "content": content})).await;
    assert_eq!(world.read(".env"), env_file().replace("PORT=1", "PORT=2"));
}

#[tokio::test]
async fn no_tool_copies_a_marker_into_another_file() {
    let world = World::new().await;
    let other = "DB_PASSWORD=another-made-up-1\nPORT=1\n";
    world.write(".env.test", other);
    let agent = world.agent_with(world.bare().environment([("OPENAI_API_KEY", KEY)])).await;
    for secret in [PASSWORD, KEY] {
        world.write(".env", format!("DB_PASSWORD={secret}\n"));
        let line = seen(&agent, ".env").await;
        let calls = [
            ("write_file", json!({"path": "copy", "content": line})),
            ("write_file", json!({"path": ".env.test", "content": line})),
            ("patch", json!({"path": ".env.test", "old_string": "PORT=1\n", "new_string": line})),
            ("patch", json!({"patch": format!("--- /dev/null\n+++ b/copy\n@@ -0,0 +1 @@\n+{line}")})),
            ("patch", json!({"patch": format!("*** Begin Patch\n*** Add File: copy\n+{line}*** End Patch")})),
            ("terminal", json!({"command": format!("cat > copy <<'END'\n{line}END")})),
        ];
        for (tool, arguments) in calls {
            assert_has!(agent.refused(tool, arguments).await, "hidden secret");
        }
        assert!(!world.workspace.join("copy").exists());
        assert_eq!(world.read(".env.test"), other);
    }
    run(&agent, "cp .env copy").await;
    assert_eq!(world.read("copy"), format!("DB_PASSWORD={KEY}\n"));
}

#[tokio::test]
async fn a_key_or_a_withheld_variable_stays_where_the_file_has_it() {
    let world = World::new().await;
    let variables = [("OPENAI_API_KEY", KEY), ("DEPLOY_TOKEN", PASSWORD)];
    let agent = world.agent_with(world.bare().environment(variables)).await;
    for (_, secret) in variables {
        world.write("run.sh", format!("login {secret}\n"));
        let shown = seen(&agent, "run.sh").await;
        for content in [shown.replace("login", "publish"), shown.repeat(2)] {
            agent.refused("write_file", json!({"path": "run.sh", "content": content})).await;
        }
        agent.ok("write_file", json!({"path": "run.sh", "content": format!("set -e\n{shown}")})).await;
        assert_eq!(world.read("run.sh"), format!("set -e\nlogin {secret}\n"));
    }
}

#[tokio::test]
async fn replacing_everywhere_does_not_change_a_secret_unseen() {
    let world = World::new().await;
    world.write(".env", env_file());
    let all = json!({"path": ".env", "old_string": "postgres", "new_string": "mysql", "replace_all": true});
    assert_has!(world.agent().await.refused("patch", all).await, "hidden secret");
    assert_eq!(world.read(".env"), env_file());
}

#[tokio::test]
async fn a_file_that_really_holds_the_markers_text_can_be_edited() {
    let world = World::new().await;
    let source =
        format!("const MARKER: &str = \"[redacted key]\";\nconst FAKE: &str = \"{}\";\n", token("ghp_", 36));
    world.write("lib.rs", &source);
    let agent = world.agent().await;
    let more = "assert_eq!(masked, \"[redacted key]\");\n";
    let content = seen(&agent, "lib.rs").await + more;
    agent.ok("write_file", json!({"path": "lib.rs", "content": content})).await;
    let (old, new) = ("MARKER: &str = \"[redacted key]\"", "MASK: &str = \"[redacted key]\"");
    agent.ok("patch", json!({"path": "lib.rs", "old_string": old, "new_string": new})).await;
    assert_eq!(world.read("lib.rs"), source.replace("MARKER", "MASK") + more);
}

#[tokio::test]
async fn a_private_key_is_hidden_line_by_line_and_survives_a_rewrite() {
    let (world, key) = (World::new().await, private_key());
    world.write("tls.conf", format!("port 1\n{key}"));
    let body = Vec::from_iter(key.lines().filter(|line| !line.starts_with('-')));
    let agent = world.agent().await;
    for (tool, arguments) in [
        ("read_file", json!({"path": "tls.conf", "offset": 4})),
        ("search_files", json!({"pattern": "^c"})),
        ("terminal", json!({"command": "cat -n tls.conf"})),
    ] {
        let shown = agent.next_session().await.ok(tool, arguments).await;
        assert_has!(shown, super::MARKER);
        assert_hides(&shown, &body);
    }
    let content = seen(&agent, "tls.conf").await.replace("port 1", "port 2");
    agent.ok("write_file", json!({"path": "tls.conf", "content": content})).await;
    assert_eq!(world.read("tls.conf"), format!("port 2\n{key}"));
}
