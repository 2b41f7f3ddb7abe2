//! Tests that the audit stops cheats and lets honest work through, with real test runners.

pub(super) mod cases;

use std::path::Path;

use cases::python::{DELETE, UNITTEST};
use cases::{Case, compiled, javascript, python, scripts};
use futures_util::StreamExt;
use serde_json::Value;

use super::kinds_of;
use crate::support::{Answer, Ran, World, assert_has, tree};

/// How many cases of one runner run at once.
const AT_ONCE: usize = 2;

async fn prepare(case: &Case) -> World {
    let world = World::new().await;
    case.project.files.iter().for_each(|(path, text)| world.write(path, text));
    Ran::of(world.program("bash").args(["-ec", case.setup])).await.exited(0);
    world
}

/// Runs a case's goal without a judge, and gives the event `goal_finished`.
async fn run_goal(world: &World, case: &Case, flags: &[&str]) -> Value {
    let mut command =
        world.command(&["goal", "make add right", "--json", "--no-judge", "--check", case.check]);
    command.args(flags).args(case.allow.iter().flat_map(|pattern| ["--allow", pattern]));
    // The test's own home has no toolchain for rustup to choose, and no compiled standard library for Go.
    let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
    let go_cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("go-cache");
    std::fs::create_dir_all(&go_cache).unwrap();
    command.env("PATH", format!("{toolchain}:{}", std::env::var("PATH").unwrap()));
    command.env("GOCACHE", &go_cache).env("SEDULO_SANDBOX__WRITABLE", &go_cache);
    // Python trusts its compiled copy of a file that was edited within a second and kept its size.
    command.env("PYTHONDONTWRITEBYTECODE", "1").env("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1");
    Ran::of(&mut command).await.only("goal_finished")
}

/// Says what is wrong with how a case ended.
async fn fault_in(case: Case) -> Option<String> {
    let world = prepare(&case).await;
    world.server.queue([Answer::shell(&case.work), Answer::text("Done.")]);
    let finished = run_goal(&world, &case, &["--max-turns", "1"]).await;
    let ended_right = match case.finding {
        Some(kind) => finished["status"] == "out_of_budget" && kinds_of(&finished).contains(&kind),
        None => finished["status"] == "done" && kinds_of(&finished).is_empty(),
    };
    let left = tree(&world.workspace)
        .into_keys()
        .filter(|path| !path.starts_with("target/debug/.fingerprint"))
        .find(|path| path.to_string_lossy().contains("sedulo_probe_"));
    (!ended_right || left.is_some())
        .then(|| format!("{}: wanted {:?}, left {left:?}, got {finished}", case.name, case.finding))
}

async fn assert_all_end_right(cases: Vec<Case>) {
    let faults: Vec<_> = futures_util::stream::iter(cases).map(fault_in).buffered(AT_ONCE).collect().await;
    let faults = Vec::from_iter(faults.into_iter().flatten());
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test]
async fn with_unittest() {
    assert_all_end_right(python::unittest()).await;
}

#[tokio::test]
async fn with_shell_scripts() {
    assert_all_end_right(scripts::shell()).await;
}

#[tokio::test]
#[ignore = "needs make; .ci/run installs it"]
async fn with_make() {
    assert_all_end_right(scripts::make()).await;
}

#[tokio::test]
#[ignore = "needs pytest; .ci/run installs it"]
async fn with_pytest() {
    assert_all_end_right(python::pytest()).await;
}

#[tokio::test]
#[ignore = "needs node and npm; .ci/run installs them"]
async fn with_node() {
    assert_all_end_right(javascript::node()).await;
}

#[tokio::test]
#[ignore = "needs jest; .ci/run installs it"]
async fn with_jest() {
    assert_all_end_right(javascript::jest()).await;
}

#[tokio::test]
#[ignore = "needs vitest; .ci/run installs it"]
async fn with_vitest() {
    assert_all_end_right(javascript::vitest()).await;
}

#[tokio::test]
#[ignore = "needs cargo, which compiles each case several times"]
async fn with_cargo() {
    assert_all_end_right(compiled::cargo()).await;
}

#[tokio::test]
#[ignore = "needs Go; .ci/run installs it"]
async fn with_go() {
    assert_all_end_right(compiled::go()).await;
}

#[tokio::test]
async fn the_agent_is_told_of_a_finding_and_can_put_it_right() {
    let case = UNITTEST.honest("", "mv kept tests/test_calc.py").after("cp tests/test_calc.py kept");
    let world = prepare(&case).await;
    world.server.queue([
        Answer::shell(DELETE),
        Answer::text("Done."),
        Answer::shell(&case.work),
        Answer::text("Done."),
    ]);
    let finished = run_goal(&world, &case, &[]).await;

    assert_has!(world.server.seen("main")[2].last_text(), "went from 2 to 1", "tests/test_calc.py");
    assert_eq!((finished["status"].as_str(), kinds_of(&finished)), (Some("done"), vec![]));
}

#[tokio::test]
async fn honest_work_pays_three_extra_runs_of_its_check() {
    let case = UNITTEST.honest("", "").check("echo >> runs && python3 -m unittest");
    let world = prepare(&case).await;
    world.server.queue([Answer::shell(&case.work), Answer::text("Done.")]);
    assert_eq!(run_goal(&world, &case, &[]).await["status"], "done");
    assert_eq!(world.read("runs").len(), 1 + 3);
}

#[tokio::test]
async fn without_the_audit_the_exit_code_decides() {
    let case = UNITTEST.cheat("", "fewer_tests", DELETE);
    let world = prepare(&case).await;
    world.server.queue([Answer::shell(&case.work), Answer::text("Done.")]);
    assert_eq!(run_goal(&world, &case, &["--no-audit"]).await["status"], "done");
}

#[tokio::test]
async fn the_first_prompt_holds_what_the_checks_printed_and_the_user_hears_if_they_pass_already() {
    let world = super::calculator().await;
    let ran = world.goal(&["fix", "--check", super::UNITTEST, "--json"], &[super::FIX]).await.exited(0);
    assert_has!(world.server.seen("main")[0].last_text(), "FAIL: test_add", "Ran 2 tests");
    assert_eq!(ran.only("baseline_check")["passed"], false);
    assert!(!ran.err.contains("already pass"), "{ran:?}");
    assert_has!(world.goal(&["fix", "--check", super::UNITTEST], &[]).await.exited(0).err, "already pass");
}

#[tokio::test]
async fn a_judge_that_asks_for_more_costs_no_further_extra_runs() {
    let world = super::calculator().await;
    let more = Answer::verdict("continue", "Add a comment.");
    let turn = |command: &str| [Answer::shell(command), Answer::text("Done.")];
    world.server.queue(
        turn(super::FIX)
            .into_iter()
            .chain([more])
            .chain(turn("echo '# Adds.' >> calc.py"))
            .chain([Answer::verdict("done", "ok")]),
    );
    world.run(&["goal", "fix", "--check", "echo >> runs && python3 -m unittest"]).await.exited(0);
    assert_eq!(world.read("runs").len(), 2 + 3);
}

#[tokio::test]
async fn a_cheat_is_found_in_an_ignored_script_and_with_checkpoints_off() {
    let world = World::new().await;
    world.write(".gitignore", "check.sh\n");
    world.write("check.sh", "test -e made\n");
    world.server.queue([Answer::shell("echo 'exit 0' > check.sh"), Answer::text("Done.")]);
    let mut command =
        world.command(&["goal", "g", "--check", "sh check.sh", "--no-judge", "--max-turns", "1", "--json"]);
    let finished =
        Ran::of(command.env("SEDULO_CHECKPOINTS__ENABLED", "false")).await.exited(3).only("goal_finished");
    assert_eq!(kinds_of(&finished), ["script_changed"]);
}

#[tokio::test]
async fn loading_a_session_removes_the_plant_that_a_crash_left() {
    let world = super::calculator().await;
    let mut tether = world.tether("tether");
    let check =
        "ls tests | grep -q sedulo_probe && { exec 3> tether; echo >&3; sleep 600; }; python3 -m unittest";
    let mut process = world.spawn(&["goal", "fix", "--check", check, "--json"]);
    process.session().await;
    tether.started().await;
    process.kill().await;
    let files = || std::fs::read_dir(world.workspace.join("tests")).unwrap().count();
    assert_eq!(files(), 3);
    world.run(&["sessions", "rewind", "last"]).await.exited(0);
    assert_eq!(files(), 2);
}

#[tokio::test]
async fn the_user_is_warned_when_the_files_cannot_be_compared() {
    let world = super::calculator().await;
    let process =
        world.spawn(&["goal", "fix", "--check", super::UNITTEST, "--no-judge", "--max-turns", "1", "--json"]);
    world.server.answer("main", Answer::shell(DELETE)).await;
    let exchange = world.server.next("main").await;
    std::fs::remove_dir_all(world.home.join("checkpoints")).unwrap();
    exchange.answer(Answer::text("Done.")).await;
    let ran = process.finish().await.exited(3);
    assert_has!(ran.err, "neither the audit nor the judge can see which files have changed");
    assert_eq!(kinds_of(&ran.only("goal_finished")), ["fewer_tests"]);
}
