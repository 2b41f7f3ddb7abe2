//! Tests the further folders that `--add-dir` gives a session.

use serde_json::json;

use super::sh;
use crate::support::{Agent, Answer, World, assert_has, soon};

async fn agent_with_folders(world: &World, folders: &[&str]) -> Agent {
    let agent = world.agent().await;
    agent.of(agent.profile.clone().with_folders(folders.iter().map(|it| world.root.join(it)))).await
}

#[tokio::test]
async fn file_tools_and_commands_work_there_also_after_a_resume() {
    let world = World::new().await;
    world.write("../notes/todo.md", "Buy milk.\n");
    world.write("../notes/.env", "DB_PASSWORD=correct-horse-9\n");
    world.write("../other/file", "x");
    sh(&world, "git init -q ../notes").await;
    let agent = agent_with_folders(&world, &["notes"]).await;
    let notes = world.root.join("notes").display().to_string();
    assert_has!(agent.prompt().await, &format!("full path: {notes}\n"));
    agent.session.close().await.unwrap();

    let todo = format!("{notes}/todo.md");
    assert_has!(agent.ok("read_file", json!({"path": todo})).await, "milk");
    assert_has!(agent.ok("search_files", json!({"pattern": "milk", "path": notes})).await, &todo);
    agent.ok("patch", json!({"path": "../notes/todo.md", "old_string": "milk", "new_string": "tea"})).await;
    let command = "echo Rest. >> todo.md; cut -d= -f2 .env";
    assert!(!agent.ok("terminal", json!({"command": command, "workdir": notes})).await.contains("horse"));
    assert_eq!(world.read("../notes/todo.md"), "Buy tea.\nRest.\n");

    assert_has!(agent.refused("read_file", json!({"path": "../other/file"})).await, &notes);
    agent.refused("terminal", json!({"command": "echo y > ../other/file"})).await;
    agent.call("terminal", json!({"command": "echo x > ../notes/.git/hooks/pre-commit"})).await;
    assert!(!world.root.join("notes/.git/hooks/pre-commit").exists());

    let plain = agent.of(agent.runtime.profile("default").unwrap()).await;
    plain.refused("read_file", json!({"path": todo})).await;
    plain.refused("terminal", json!({"command": "touch ../notes/new"})).await;
}

#[tokio::test]
async fn the_home_credentials_and_start_up_files_stay_closed_within_an_added_folder() {
    let world = World::new().await;
    for file in [".ssh/id_ed25519", ".config/gh/hosts.yml", ".bashrc", ".gitconfig", "notes/a"] {
        world.write(&format!("../{file}"), "# PRIVATE");
    }
    world.put("kept.txt", "PRIVATE");
    let agent = agent_with_folders(&world, &[".config", "."]).await;
    for path in ["../.ssh/id_ed25519", "../.config/gh/hosts.yml", "../home/kept.txt"] {
        agent.refused("read_file", json!({"path": path})).await;
        agent.refused("terminal", json!({"command": format!("cat {path}")})).await;
    }
    let found = agent.ok("search_files", json!({"pattern": "PRIVATE", "path": ".."})).await;
    assert!(found.contains("notes/a") && !found.contains(".ssh") && !found.contains("kept.txt"), "{found}");
    for path in ["../.bashrc", "../.gitconfig", "../.zshrc"] {
        agent.refused("write_file", json!({"path": path, "content": "x"})).await;
        agent.refused("terminal", json!({"command": format!("echo x >> {path}")})).await;
    }
    agent.ok("terminal", json!({"command": "touch own ../notes/b"})).await;
}

#[tokio::test]
async fn a_sub_agent_has_its_parents_folders() {
    let world = World::new().await;
    world.write("../notes/a", "");
    world.server.queue([
        Answer::call("delegate_task", json!({"goal": "Write."})),
        Answer::call("write_file", json!({"path": "../notes/b", "content": "x"})),
        Answer::shell("cp ../notes/b ../notes/c"),
        Answer::text("Written."),
        Answer::text("Done."),
    ]);
    let profile = world.builder().build().await.unwrap().profile("default").unwrap();
    let session =
        profile.with_folders([world.root.join("notes")]).open_session(&world.workspace).await.unwrap();
    soon(session.ask("go")).await.unwrap();
    assert_eq!(world.read("../notes/c"), "x");
}

#[tokio::test]
async fn the_flag_refuses_what_cannot_be_added_and_a_resume_says_what_it_cannot_do() {
    let world = World::new().await;
    world.server.always(|_| Answer::text("So."));
    for file in ["notes/a", "other/a", ".ssh/a"] {
        world.write(&format!("../{file}"), "");
    }
    let goal = ["goal", "x", "--check", "touch ../notes/b", "--no-judge", "--add-dir", "../notes", "--json"];
    let id = world.run(&goal).await.exited(0).session();
    for (folder, cause) in [
        ("none", "existing folder"),
        ("../notes/a", "is a file"),
        ("../home", "home"),
        ("../.ssh", "credentials"),
    ] {
        assert_has!(world.run(&["ask", "x", "--add-dir", folder]).await.exited(2).err, folder, cause);
    }
    world.run(&["ask", "x", "--session", &id, "--add-dir", "../notes"]).await.exited(0);
    for command in [["chat", "--session"], ["goal", "--resume"]] {
        let ran = world.run(&[command[0], command[1], &id, "--add-dir", "../other"]).await;
        assert_has!(ran.exited(2).err, "start a new session");
    }

    sh(&world, "rm -r ../notes && ln -s other ../notes").await;
    world.server.always(|seen| {
        if seen.follows_tool() { Answer::text("So.") } else { Answer::shell("touch ../other/b") }
    });
    assert_has!(world.run(&["ask", "x", "--session", &id]).await.exited(0).err, "is now a link");
    assert!(!world.root.join("other/b").exists());
}
