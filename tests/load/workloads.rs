//! Tests the goals that edit, the user's own cases, and what a load test leaves behind.

use rustix::process::Signal;
use serde_json::json;

use super::{assert_about, assert_figures, assert_within, command, figure, load};
use crate::support::{Answer, Process, World, assert_has, tree};

#[tokio::test]
async fn a_goal_that_edits_has_a_workspace_of_its_own_and_a_check_that_fails_first() {
    let world = World::new().await.with_reviews();
    let flags = "--edits --rate 10 --sessions 3 --turns 2 --tool-calls 1 --latency-ms 0 \
        --workspace . --home ../home --keep";
    let report = load(&world, flags).await.exited(0).json();
    assert_figures(
        &report,
        json!({"endings": {"done": 3}, "goals_checked": 3, "turns": 6, "reviews_share_at_end": 1.0, "errors": {}}),
    );
    assert_eq!(report["messages_acknowledged"], report["messages_stored"]);
    assert_about(&report, "goals_per_hour", 3.0 * 3600.0 / figure(&report, "seconds"));
    assert!(tree(&world.workspace).is_empty());

    let profile =
        world.bare().build().await.unwrap().profile(report["kept_profiles"][0].as_str().unwrap()).unwrap();
    let sessions = profile.sessions(None, 10).await.unwrap();
    assert!(sessions.len() == 3 && sessions[0].workspace != sessions[1].workspace);
    let outcome = profile.goal(&sessions[0].id).await.unwrap().unwrap().outcome.unwrap();
    assert_eq!((outcome.checks[0].before, outcome.checks[0].after), (Some(false), Some(true)));
    assert_eq!(json!(outcome.files), json!([{"path": "steps.txt", "change": "modified"}]));
}

#[tokio::test]
async fn cases_run_on_copies_and_only_those_that_pass_their_checks_count() {
    let world = World::new().await;
    world.write("start/given.txt", "given");
    world.write(
        "cases.toml",
        "max_turns = 1\n[[case]]\ngoal = 'Make it.'\ncheck = 'test -f made -a -f given.txt'\nworkspace = 'start'\n\
         [[case]]\ngoal = 'Make it too.'\ncheck = 'test -f made'\nhidden_check = 'false'",
    );
    world.server.always(|seen| {
        if seen.follows_tool() {
            Answer::text("Made.")
        } else {
            Answer::shell("mkdir only-once && touch made")
        }
    });
    let flags = format!(
        "--cases cases.toml --no-reviews --sessions 4 --slo failed=50% --base-url {}",
        world.server.url
    );
    let report = load(&world, &flags).await.exited(0).json();
    assert_figures(&report, json!({"endings": {"done": 2, "out_of_budget": 2}, "goals_checked": 2}));
    assert_about(&report, "goals_per_hour", 2.0 * 3600.0 / figure(&report, "seconds"));
    assert!(!world.workspace.join("start/made").exists());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_cpu_time_of_checks_is_counted_apart() {
    let world = World::new().await;
    // The kernel ends the loop when it has used a second. The check runs before the goal's turn, and after it.
    world.write("cases.toml", "[[case]]\ngoal = 'Rest.'\ncheck = '(ulimit -t 1; while :; do :; done); true'");
    let report = load(&world, "--cases cases.toml --no-reviews --sessions 1 --tool-calls 0 --latency-ms 0")
        .await
        .exited(0)
        .json();
    // That limit is kept by clock ticks, which on a busy machine charge a process for more than it has used.
    assert_within(&report, "cpu.commands_seconds", 1.1..);
    assert_within(&report, "cpu.sedulo_seconds", 0.001..1.1);
}

#[tokio::test]
async fn a_home_is_left_as_it_was_even_after_an_interrupt() {
    let world = World::new().await.with_reviews();
    let flags = "--edits --sessions 2 --profiles 2 --turns 1 --tool-calls 0 --latency-ms 0 --home ../home";
    load(&world, flags).await.exited(0);
    assert_eq!(world.home.exists(), world.database.is_some());

    world.run(&["memory", "add", "A real fact."]).await.exited(0);
    let memory = world.run(&["memory", "list", "--json"]).await.json();
    assert_within(&load(&world, flags).await.exited(0).json(), "reviews_run", 2.0..);
    let process = Process::spawn(&mut command(
        &world,
        &format!("--edits --sessions 1 --home ../home --base-url {}", world.server.url),
    ));
    let _unanswered = world.server.next("main").await;
    process.signal(Signal::INT);
    assert_has!(process.finish().await.exited(130).out, "0 of 1 completed, 0 failed, and 1 interrupted");

    assert_eq!(world.run(&["memory", "list", "--json"]).await.json(), memory);
    assert_eq!(world.run(&["skills", "list", "--json"]).await.json(), json!([]));
    let runtime = world.bare().build().await.unwrap();
    assert_eq!(runtime.profiles().await.unwrap(), ["default"]);
    // A runtime that is only dropped removes its files while they are being read.
    runtime.shutdown(std::time::Duration::from_secs(30)).await.unwrap();
    for (path, (_, bytes)) in tree(&world.home) {
        assert!(memchr::memmem::find(&bytes, b"Load test fact").is_none(), "{path:?}");
    }
}

#[tokio::test]
async fn a_new_home_stays_if_someone_has_begun_to_use_it() {
    let world = World::new().await;
    let flags = format!("--sessions 1 --turns 1 --home ../home --base-url {}", world.server.url);
    let (ran, ()) = tokio::join!(load(&world, &flags), async {
        let call = world.server.next("main").await;
        world.run(&["memory", "add", "A real fact."]).await.exited(0);
        call.answer(Answer::text("Read.")).await;
    });
    ran.exited(0);
    assert_has!(world.run(&["memory", "list"]).await.out, "A real fact.");
}
