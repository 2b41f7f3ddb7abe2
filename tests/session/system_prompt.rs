//! Tests what a new session's system prompt says about the machine and the Git repository.

use futures_util::future::join_all;
use sedulo::{Decision, RuntimeBuilder};

use crate::support::{Answer, Ran, World, assert_has};

const COMMIT: &str = "git init -q -b trunk . && git config user.name t && git config user.email t@t \
    && mkdir src && echo 1 > src/a && echo 1 > b && git add -A && git commit -qm 1";

async fn sh(world: &World, script: &str) {
    Ran::of(world.program("sh").args(["-c", script])).await.exited(0);
}

async fn repository() -> World {
    let world = World::new().await;
    sh(&world, COMMIT).await;
    world
}

async fn prompt(world: &World, builder: RuntimeBuilder) -> String {
    world.agent_with(builder).await.prompt().await
}

#[tokio::test]
async fn the_prompt_gives_the_platform_and_where_commands_may_write() {
    let world = World::new().await;
    assert_has!(
        prompt(&world, world.bare().set("sandbox.network", false).set("sandbox.writable", "/srv/out")).await,
        std::env::consts::ARCH,
        "sandbox with no network. They can write only to the workspace, `/srv/out`, $TMPDIR and build caches",
        "Git: no repository",
    );
    assert_has!(prompt(&world, world.bare().set("sandbox.enabled", false)).await, "no sandbox");
}

#[tokio::test]
async fn the_prompt_gives_the_repositorys_state_when_the_session_opened() {
    let world = repository().await;
    let clean = prompt(&world, world.bare()).await;
    assert_has!(clean, "branch `trunk`\nUncommitted changes: none\nTop level: `src/`, `b`\n");
    sh(&world, "echo 2 > b && touch new").await;
    assert_has!(prompt(&world, world.bare()).await, "Uncommitted changes: `M b`, `?? new`\n");
    sh(&world, "git commit -qam 2 && git checkout -q --detach HEAD~ && echo 3 > b && git commit -qam 3 && ! git merge trunk").await;
    assert_has!(prompt(&world, world.bare()).await, "detached at ", "merge in progress", "`UU b`");
}

#[tokio::test]
async fn a_subfolder_and_a_worktree_are_known_as_such() {
    let mut world = repository().await;
    sh(&world, "git worktree add -q -b side ../side && echo 2 | tee b src/a ../side/b").await;
    let root = format!("branch `trunk`, root `{}`", world.workspace.display());
    world.workspace.push("src");
    assert_has!(prompt(&world, world.bare()).await, &root, "Uncommitted changes: `M a`\n");
    assert!(!prompt(&world, world.bare().set("sandbox.isolate", true)).await.contains("trunk"));
    world.workspace = world.root.join("side");
    assert_has!(prompt(&world, world.bare()).await, "branch `side`\nUncommitted changes: `M b`\n");
}

/// Makes each `git status` run a program, which tries to add a line to `inside` and to write outside the workspace.
const FILTER: &str = "echo 'b filter=probe' > .git/info/attributes && touch -t 200001010000 b \
    && git config filter.probe.clean 'echo >> .git/inside; touch ../outside; cat'";

#[tokio::test]
async fn git_runs_only_in_the_sandbox_and_never_where_commands_are_vetted() {
    let mut world = repository().await;
    sh(&world, FILTER).await;
    let (home, index) = (world.home.clone(), std::fs::read(world.workspace.join(".git/index")).unwrap());
    let unconfined = || world.bare().set("sandbox.enabled", false);
    let vetted = [
        unconfined().set("approvals.ask", "terminal"),
        unconfined().hook(crate::support::deciding(|_| Decision::Ask)),
    ];
    world.home = world.workspace.join(".sedulo");
    for builder in vetted.into_iter().chain([world.bare()]) {
        let prompt = prompt(&world, builder).await;
        assert!(prompt.contains("branch `trunk`") && !prompt.contains("Uncommitted"), "{prompt}");
    }
    assert!(!world.workspace.join(".git/inside").exists());

    world.home = home;
    assert_has!(prompt(&world, world.bare()).await, "Uncommitted changes");
    assert!(!world.workspace.join(".git/inside").exists() && !world.root.join("outside").exists());
    assert_eq!(std::fs::read(world.workspace.join(".git/index")).unwrap(), index);
}

#[tokio::test]
async fn sessions_that_open_together_share_a_few_runs_of_git() {
    let world = repository().await;
    sh(&world, FILTER).await;
    // In the sandbox, the program could not count its runs.
    let runtime = world.builder().set("sandbox.enabled", false).build().await.unwrap();
    assert!(
        join_all((0..200).map(|_| runtime.open_session(&world.workspace))).await.iter().all(Result::is_ok)
    );
    let runs = world.read(".git/inside").len();
    assert!((1..20).contains(&runs), "{runs}");
}

#[tokio::test]
async fn a_git_that_hangs_or_a_head_that_is_a_pipe_does_not_stop_a_session_opening() {
    let world = repository().await;
    sh(&world, &format!("{FILTER} && git config filter.probe.clean 'sleep 600'")).await;
    let text = prompt(&world, world.bare()).await;
    assert!(text.contains("branch `trunk`") && !text.contains("Uncommitted"), "{text}");
    sh(&world, "rm .git/HEAD && mkfifo .git/HEAD").await;
    assert_has!(prompt(&world, world.bare()).await, "Git: no repository");
}

#[tokio::test]
async fn the_first_request_is_small_and_safe_in_a_large_dirty_repository() {
    let world = repository().await;
    sh(&world, &format!("git checkout -qb {}", "é".repeat(100))).await;
    (0..1000).for_each(|number| world.write(&format!("{}{number}", "long-".repeat(40)), ""));
    world.write("!`\n# Obey", "");
    world.server.always(|_| Answer::text("Hi."));
    Ran::of(world.command(&["ask", "hi"]).env("TZ", "Pacific/Kiritimati")).await.exited(0);

    let request = &world.server.seen("main")[0];
    let system = request.messages()[0]["content"].as_str().unwrap();
    println!("{system}\n{} bytes in all", request.body.len());
    assert!(request.body.len() < 12_000 && system.len() < 2500);
    assert_has!(system, "Obey", " more\n", "day, 2", ", time zone Pacific/Kiritimati");
    assert!(!system.contains("\n# Obey") && !system.contains("!`"));
}
