//! Runs the manual's example of a review that keeps a folder of notes.

use serde_json::json;

use crate::support::{Answer, Ran, World, assert_has};

const PAGE: &str = include_str!("../../docs/learning.md");

fn block(language: &str) -> &'static str {
    let section = PAGE.split_once("### Keeping a folder of notes").unwrap().1;
    section.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0
}

/// Asks one question and has it reviewed, with the example's prompt and these settings.
async fn ask_and_review(world: &World, settings: &str, calls: Vec<Answer>) -> Ran {
    world.put("vault.md", block("markdown"));
    world.put("config.toml", settings);
    world.server.queue([Answer::text("Port 8123.")].into_iter().chain(calls).chain([Answer::text("Noted.")]));
    world.run(&["ask", "Which port does the site use?"]).await.exited(0);
    world.run(&["review"]).await.exited(0)
}

#[tokio::test]
async fn the_example_keeps_the_folder_current_with_or_without_the_workspace() {
    for has_workspace in [false, true] {
        let world = World::new().await;
        world.write("../vault/index.md", "# Index\n");
        world.write("plan.txt", "PRIVATE");
        let (vault, plan) = (world.root.join("vault"), world.workspace.join("plan.txt"));
        let calls = vec![
            Answer::call("read_file", json!({"path": plan})),
            Answer::call("read_file", json!({"path": "~/vault/index.md"})),
            Answer::call("read_file", json!({"path": vault.join("index.md")})),
            Answer::call("write_file", json!({"path": vault.join("site.md"), "content": "Port 8123.\n"})),
            Answer::call(
                "write_file",
                json!({"path": vault.join("index.md"), "content": "# Index\nsite.md\n"}),
            ),
        ];
        let settings = block("toml").replace(if has_workspace { "use_workspace = false" } else { "\0" }, "");
        assert_has!(ask_and_review(&world, &settings, calls).await.out, "site.md created", "index.md edited");

        let (seen, vault) = (world.server.seen("review"), vault.to_str().unwrap());
        assert_has!(seen[0].last_text(), "Keep my folder of notes current", &format!("\n- {vault}\n"));
        assert_eq!(seen[1].last_text().contains("PRIVATE"), has_workspace);
        assert_has!(seen[2].last_text(), "use a path within", vault);
        assert_eq!(world.read("../vault/site.md"), "Port 8123.\n");
        world.run(&["changes", "undo", "1"]).await.exited(0);
        assert_eq!(world.read("../vault/index.md"), "# Index\n");
    }
}

#[tokio::test]
async fn a_missing_folder_is_named_and_leaves_the_workspace_closed() {
    let world = World::new().await;
    let write = Answer::call("write_file", json!({"path": world.workspace.join("note.md"), "content": "x"}));
    assert_has!(ask_and_review(&world, block("toml"), vec![write]).await.err, "vault, which is no folder");
    assert!(!world.workspace.join("note.md").exists());
}
