//! Tests that the model gets a deeper folder's instructions when it first works there.

use sedulo::Session;
use serde_json::{Value, json};

use super::assert_in_order;
use crate::support::{Answer, World, assert_has, soon};

/// Has the model make one call, and gives the request that follows it.
async fn after(world: &World, session: &Session, tool: &str, arguments: Value) -> String {
    let mut answers = vec![Answer::call(tool, arguments)];
    world.server.always(move |_| answers.pop().unwrap_or(Answer::text("So.")));
    soon(session.ask("go")).await.unwrap();
    let request = world.server.seen("main").pop().unwrap();
    request.assert_calls_are_paired();
    request.body
}

#[tokio::test]
async fn every_way_of_working_in_a_folder_brings_its_instructions_once() {
    let world = World::new().await;
    world.write("AGENTS.md", "ROOT RULE");
    let session = world.session().await;
    let calls = [
        ("read_file", json!({"path": "0/file"})),
        ("write_file", json!({"path": "1/new/file", "content": "x"})),
        ("patch", json!({"path": world.workspace.join("2/file"), "old_string": "a", "new_string": "b"})),
        ("patch", json!({"patch": "--- a/3/file\n+++ b/3/file\n@@ -1 +1 @@\n-a\n+b\n"})),
        ("search_files", json!({"pattern": "nothing", "path": "4"})),
        ("terminal", json!({"command": "true", "workdir": "./5/"})),
        ("terminal", json!({"command": "cd '6' && true"})),
    ];
    for (number, (tool, arguments)) in calls.into_iter().enumerate() {
        let rule = format!("RULE {number}");
        world.write(&format!("{number}/{}", ["AGENTS.md", "CLAUDE.md"][number % 2]), &rule);
        world.write(&format!("{number}/file"), "a\n");
        assert_has!(after(&world, &session, tool, arguments).await, &rule);
        let again = after(&world, &session, "read_file", json!({"path": format!("{number}/file")})).await;
        assert_eq!((again.matches(&rule).count(), again.matches("ROOT RULE").count()), (1, 1));
    }
    for pair in world.server.seen("main").windows(2) {
        assert!(pair[1].messages().starts_with(pair[0].messages()));
    }
}

#[tokio::test]
async fn the_folders_on_the_way_count_but_not_packages_or_links_to_known_files() {
    let world = World::new().await;
    for (file, text) in [
        ("AGENTS.md", "ROOT"),
        ("a/AGENTS.md", "OUTER"),
        ("a/b/c/AGENTS.md", "INNER"),
        ("a/b/c/node_modules/x/AGENTS.md", "FOREIGN"),
        ("a/d/AGENTS.md", "SIBLING"),
    ] {
        world.write(file, text);
    }
    std::os::unix::fs::symlink("../../AGENTS.md", world.workspace.join("a/b/AGENTS.md")).unwrap();
    let path = json!({"path": "a/b/c/node_modules/x/index.js"});
    let body = after(&world, &world.session().await, "read_file", path).await;
    assert_in_order(&body, &["OUTER", "INNER"]);
    assert!(body.matches("ROOT").count() == 1 && !body.contains("FOREIGN") && !body.contains("SIBLING"));
}

#[tokio::test]
async fn they_come_again_after_a_summary_or_a_change_but_not_after_a_resume() {
    let world = World::new().await;
    world.write("a/AGENTS.md", "FIRST RULE");
    let session = world.session().await;
    let work = async || after(&world, &session, "terminal", json!({"command": "true", "workdir": "a"})).await;
    assert_has!(work().await, "FIRST RULE");
    session.close().await.unwrap();
    assert_eq!(work().await.matches("FIRST RULE").count(), 1);

    for _ in 0..12 {
        soon(session.ask("Many words. ".repeat(300))).await.unwrap();
    }
    soon(session.compact()).await.unwrap();
    assert!(!after(&world, &session, "skills_list", json!({})).await.contains("FIRST RULE"));
    assert_eq!(work().await.matches("FIRST RULE").count(), 1);

    world.write("a/AGENTS.md", "SECOND RULE");
    assert_has!(work().await, "SECOND RULE");
    std::fs::remove_file(world.workspace.join("a/AGENTS.md")).unwrap();
    work().await;
    assert_eq!(work().await.matches("no longer apply").count(), 1);
}

#[tokio::test]
async fn in_a_small_window_the_model_gets_both_the_result_and_the_instructions() {
    let world = World::new().await;
    let mut numbers = 0..12;
    for number in numbers.clone() {
        world.write(&format!("{number}/AGENTS.md"), format!("RULE {number}. {}", "Be good. ".repeat(400)));
        world.write(
            &format!("{number}/file"),
            format!("Line\nLine\n{0}\nMIDDLE {number}.\n{0}", "x".repeat(900)),
        );
    }
    world.server.always(move |seen| {
        let number = (seen.purpose() == "main").then(|| numbers.next()).flatten();
        number.map_or(Answer::text("So."), |it| {
            Answer::call("read_file", json!({"path": format!("{it}/file")}))
        })
    });
    let session = world.open(world.builder().set("model.context_length", 10_000)).await;
    soon(session.ask("go")).await.unwrap();
    assert!(!world.server.seen("compression").is_empty());
    for (number, request) in world.server.seen("main")[1..].iter().enumerate() {
        assert_has!(request.body, &format!("RULE {number}."), &format!("MIDDLE {number}."));
    }
}
