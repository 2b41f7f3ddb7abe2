//! Tests where the sandbox lets commands write, and who approves a command when there is no sandbox.

use std::sync::Arc;

use parking_lot::Mutex;
use sedulo::testing::ScriptedModel;
use sedulo::{Decision, Goal, GoalStatus, Reply};
use serde_json::json;

use crate::support::{Answer, World, assert_has, soon};

fn shell(command: &str) -> serde_json::Value {
    json!({"command": command})
}

#[tokio::test]
async fn a_command_writes_only_to_the_workspace_its_own_temporary_folder_and_caches() {
    let world = World::new().await;
    world.write("../outside/kept.txt", "kept");
    let agent = world.agent().await;
    let allowed = "echo a > a && mkdir d && mv a d/ && echo b > \"$(mktemp)\" && echo c > ../.cache/c && cat ../outside/kept.txt 2>/dev/null";
    assert_has!(agent.ok("terminal", shell(allowed)).await, "kept");
    for refused in [
        "echo x > ../outside/new",
        "echo x >> ../outside/kept.txt",
        "rm ../outside/kept.txt",
        "mv ../outside/kept.txt .",
        "ln -s ../outside link && echo x > link/new",
        "echo x > ../home/config.toml",
        "truncate -s 0 ../home/state.db",
    ] {
        assert_has!(agent.refused("terminal", shell(refused)).await, "ran in a sandbox");
    }
    assert_has!(
        agent.ok("terminal", shell("mkdir ../outside/lib 2>&1 | tail -5")).await,
        "`sandbox.writable`"
    );
    assert_eq!(
        (world.read("../outside/kept.txt"), world.root.join("outside/new").exists()),
        ("kept".to_owned(), false)
    );

    let scratch = agent.ok("terminal", shell("echo $TMPDIR")).await.lines().last().unwrap().to_owned();
    agent.next_session().await.refused("terminal", shell(&format!("touch {scratch}/theirs"))).await;
    agent.ok("memory", crate::support::remember("The runtime itself is not confined.")).await;
}

#[tokio::test]
async fn checks_are_confined_too_and_no_setting_opens_the_home() {
    let world = World::new().await;
    world.write("../extra/keep", "");
    let writable = format!("{0}/extra,{0},{0}/home", world.root.display());
    let agent = world.agent_with(world.bare().set("sandbox.writable", writable)).await;
    agent.ok("terminal", shell("touch ../extra/new")).await;
    agent.script(sedulo::Purpose::Main, [Reply::text("Done.")]);
    let goal =
        Goal::new("x").check("touch ../home/planted").without_judge().budget(sedulo::Budget::new().turns(1));
    assert_eq!(soon(agent.session.run_goal(goal)).await.unwrap().status, GoalStatus::OutOfBudget);
    assert!(!world.home.join("planted").exists());
}

#[tokio::test]
async fn the_network_can_be_switched_off() {
    let world = World::new().await;
    let port = world.server.url.rsplit(':').next().unwrap().trim_end_matches("/v1");
    let closed = || world.bare().set("sandbox.network", false);
    let connect = shell(&format!("exec 3<>/dev/tcp/127.0.0.1/{port}"));
    assert!(!world.call("terminal", &connect).await.failed);
    assert_has!(world.call_with(closed(), "terminal", &connect).await.text, "has no network");

    let listener = tokio::net::UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let send = |word: &str| {
        shell(&format!("printf {word} > /dev/udp/127.0.0.1/{}", listener.local_addr().unwrap().port()))
    };
    world.call_with(closed(), "terminal", send("shut")).await;
    world.call("terminal", send("open")).await;
    let mut first = [0; 4];
    soon(listener.recv(&mut first)).await.unwrap();
    assert_eq!(&first, b"open");
}

#[tokio::test]
async fn cargo_builds_and_tests_inside_the_sandbox() {
    let world = World::new().await;
    world.write("Cargo.toml", "[package]\nname = \"inside\"\nversion = \"0.1.0\"\nedition = \"2021\"\n");
    world.write("src/lib.rs", "#[test]\nfn works() {}\n");
    let command = format!("{} test --offline --lib --target-dir target", env!("CARGO"));
    for isolate in [false, true] {
        let toolchain = std::path::Path::new(env!("CARGO")).ancestors().nth(2).unwrap().display();
        let builder = world.bare().set("sandbox.isolate", isolate).set("sandbox.readable", &toolchain);
        let command = format!("rm -rf target; PATH={toolchain}/bin:/usr/bin:/bin {command}");
        assert_has!(
            world.call_with(builder, "terminal", shell(&command)).await.text,
            "exit code 0",
            "1 passed"
        );
    }
}

#[tokio::test]
#[ignore = "needs pytest and npm; .ci/run installs them"]
async fn pytest_and_npm_work_inside_the_sandbox() {
    let world = World::new().await;
    world.write("test_it.py", "def test_it(tmp_path):\n    (tmp_path / 'a').write_text('a')\n");
    world.write("lib/package.json", r#"{"name": "lib", "version": "1.0.0"}"#);
    world.write(
        "package.json",
        r#"{"dependencies": {"lib": "file:lib"}, "scripts": {"test": "echo passed"}}"#,
    );
    world.server.always(|_| Answer::text("Done."));
    let npm = "npm install --offline --no-audit --no-update-notifier && npm test --no-update-notifier";
    // The sandbox must be able to read the folders in which this machine keeps its programs.
    let programs = Vec::from_iter(
        std::env::split_paths(&std::env::var_os("PATH").unwrap())
            .filter_map(|bin| Some(bin.parent()?.display().to_string()))
            .filter(|folder| folder != "/"),
    );
    for isolate in ["false", "true"] {
        let mut command = world.command(&[
            "goal",
            "x",
            "--no-judge",
            "--max-turns",
            "1",
            "--check",
            "pytest -q",
            "--check",
            npm,
        ]);
        command.env("SEDULO_SANDBOX__ISOLATE", isolate).env("SEDULO_SANDBOX__READABLE", programs.join(","));
        crate::support::Ran::of(&mut command).await.exited(0);
    }
}

#[tokio::test]
async fn with_the_home_in_the_workspace_an_unattended_command_is_refused_unless_the_user_opts_out() {
    let world = World::new().await;
    world.server.always(|seen| {
        if seen.follows_tool() { Answer::text(seen.last_text()) } else { Answer::shell("touch ran") }
    });
    let ran = world.run(&["ask", "go", "--workspace", ".."]).await.exited(0);
    assert_has!(ran.err, "there is no sandbox, since the workspace contains sedulo's home");
    assert_has!(ran.out, "nobody is there to approve", "--no-sandbox");
    assert_has!(
        world.run(&["goal", "go", "--workspace", "..", "--check", "true"]).await.exited(2).err,
        "the checks cannot run"
    );
    assert!(!world.root.join("ran").exists());
    world.run(&["ask", "go", "--workspace", "..", "--no-sandbox"]).await.exited(0);
    assert!(world.root.join("ran").exists());
}

#[tokio::test]
async fn an_approval_listener_is_asked_before_each_unconfined_command() {
    let world = World::new().await;
    let calls = Reply::call("terminal", shell("touch first")).and_call("terminal", shell("touch second"));
    let runtime =
        world.bare().model(ScriptedModel::new().then(calls).then(Reply::text("ok"))).build().await.unwrap();
    let session = runtime.open_session(&world.root).await.unwrap();
    let (mut approvals, running) = (session.approvals(), session.send("go").await.unwrap());
    let first = soon(approvals.next()).await.unwrap();
    assert!(first.request.unsandboxed.is_some() && !world.root.join("first").exists());
    first.allow();
    drop(soon(approvals.next()).await);
    soon(running).await.unwrap();
    assert!(world.root.join("first").exists() && !world.root.join("second").exists());
}

#[tokio::test]
async fn only_an_answer_that_says_so_lets_a_hook_run_a_command_without_a_sandbox() {
    for (decision, runs) in [(Decision::Allow, false), (Decision::AllowUnsandboxed, true)] {
        let world = World::new().await;
        let model =
            ScriptedModel::new().then(Reply::call("terminal", shell("touch ran"))).then(Reply::text("ok"));
        let runtime = world
            .bare()
            .model(model)
            .hook(crate::support::deciding(move |_| decision.clone()))
            .build()
            .await
            .unwrap();
        soon(runtime.open_session(&world.root).await.unwrap().ask("go")).await.unwrap();
        assert_eq!(world.root.join("ran").exists(), runs);
    }
}

#[tokio::test]
async fn a_hosts_hook_allows_denies_or_asks_for_each_session_and_call() {
    let (world, asked) = (World::new().await, Arc::new(Mutex::new(Vec::new())));
    let log = asked.clone();
    let builder =
        world.bare().set("approvals.timeout", "10ms").hook(crate::support::deciding(move |request| {
            log.lock().push(request.session.clone());
            match request.tool.as_str() {
                "terminal" => Decision::Deny("not on Fridays".to_owned()),
                "write_file" => Decision::Ask,
                "patch" => panic!("the hook broke"),
                _ => Decision::Allow,
            }
        }));
    let (agent, write) = (world.agent_with(builder).await, json!({"path": "a", "content": "a"}));
    agent.ok("skills_list", json!({})).await;
    assert_has!(agent.refused("terminal", shell("touch a")).await, "not on Fridays");
    assert_has!(agent.refused("write_file", write.clone()).await, "nobody is there");
    let _never_answers = agent.session.approvals();
    assert_has!(agent.refused("write_file", write).await, "approvals.timeout");
    assert_has!(agent.refused("patch", json!({})).await, "the hook broke");
    assert!(!world.workspace.join("a").exists());
    assert_eq!(*asked.lock(), vec![agent.session.id().clone(); 5]);
}

#[tokio::test]
async fn a_granted_folder_that_a_command_replaces_with_a_link_opens_nothing_more() {
    let world = World::new().await;
    ["../outside/kept.txt", "output/old", "../.ssh/key"].iter().for_each(|path| world.write(path, "kept"));
    let path = |name: &str| world.workspace.join(name).display().to_string();
    let builder =
        || world.bare().set("sandbox.writable", path("output")).set("sandbox.readable", path("keys"));
    let plant = "rm -r output && ln -s ../outside output && ln -s ../.ssh keys";
    world.agent_with(builder()).await.ok("terminal", shell(plant)).await;
    let later = world.agent_with(builder()).await;
    for refused in ["echo x > output/kept.txt", "cat keys/key"] {
        later.refused("terminal", shell(refused)).await;
    }
    assert_eq!(world.read("../outside/kept.txt"), "kept");
}
