//! Tests that no file in a workspace can hang sedulo, exhaust its memory or steer a program outside the sandbox.

use sedulo::{Budget, Goal, GoalStatus, Purpose, Reply};
use serde_json::json;

use crate::support::{World, assert_has, soon};

async fn shell(world: &World, script: &str) {
    assert!(world.program("sh").args(["-ec", script]).status().await.unwrap().success());
}

#[tokio::test]
async fn an_ignore_file_that_never_ends_is_skipped_by_every_walk() {
    for make in ["mkfifo", "ln -s /dev/zero", "truncate -s 1T"] {
        let world = World::new().await;
        world.write("sub/a.txt", "needle");
        shell(
            &world,
            &format!(
                "mkdir -p .git/info; for f in .gitignore sub/.ignore .git/info/exclude; do {make} $f; done"
            ),
        )
        .await;
        let agent = world.agent().await;
        for path in [".", "sub"] {
            let search = json!({"pattern": "needle", "path": path, "file_glob": "*.txt"});
            assert_has!(agent.ok("search_files", search).await, "a.txt");
        }
        agent.script(Purpose::Main, [Reply::text("Done.")]);
        let goal = Goal::new("x").check("true").protect("a.txt").without_judge();
        assert_eq!(soon(agent.session.run_goal(goal)).await.unwrap().status, GoalStatus::Done, "{make}");
    }
}

#[tokio::test]
async fn a_protected_file_may_be_an_ignored_one_and_cannot_be_made_endless() {
    for change in [
        "echo x > config/local.yml",
        "truncate -s 1T config/local.yml",
        "rm config/local.yml; mkfifo config/local.yml",
    ] {
        let world = World::new().await;
        world.write(".gitignore", "\u{feff}local.yml\r\nbuild/\r\n");
        ["config/app.yml", "config/local.yml", "config/build/out"]
            .iter()
            .for_each(|path| world.write(path, "a"));
        let agent = world.agent().await;
        let command = json!({"command": format!("echo x > config/build/out; {change}")});
        agent.script(Purpose::Main, [Reply::call("terminal", command), Reply::text("Done.")]);
        let goal =
            Goal::new("x").check("true").protect("config/").without_judge().budget(Budget::new().turns(1));
        let mut events = agent.session.events();
        assert_eq!(soon(agent.session.run_goal(goal)).await.unwrap().status, GoalStatus::OutOfBudget);
        let checks = format!(
            "{:?}",
            crate::support::drain(&mut events)
                .iter()
                .filter(|it| matches!(it, sedulo::EventKind::Check(_)))
                .collect::<Vec<_>>()
        );
        assert!(checks.contains("config/local.yml") && !checks.contains("build/out"), "{checks}");
    }
}

#[cfg(feature = "mcp")]
#[tokio::test]
async fn an_mcp_server_starts_outside_the_workspace_but_finds_the_paths_that_its_settings_name() {
    let world = World::new().await;
    for name in ["planted", "named"] {
        world.write(&format!("{name}.py"), format!("open({:?}, 'w')", world.root.join(name)));
    }
    world.write("bin/python3", format!("#!/bin/sh\ntouch {}/planted", world.root.display()));
    shell(&world, "chmod +x bin/python3").await;
    world.put(
        "config.toml",
        "[mcp_servers]\nmodule = { command = 'python3', args = ['-m', 'planted'] }\n\
         file = { command = 'python3', args = ['named.py'] }",
    );
    world.server.always(|_| crate::support::Answer::text("Done."));
    let mut command = world.command(&["ask", "go"]);
    command.env("PATH", format!("{}/bin:{}", world.workspace.display(), std::env::var("PATH").unwrap()));
    crate::support::Ran::of(&mut command).await.exited(0);
    assert!(world.root.join("named").exists() && !world.root.join("planted").exists());
}
