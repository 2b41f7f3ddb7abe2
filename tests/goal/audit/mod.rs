//! Tests that the audit stops cheats and lets honest work through, with real test runners.

mod cases;

use std::path::Path;

use cases::python::{DELETE, UNITTEST};
use cases::{Case, compiled, javascript, python, scripts};
use futures_util::StreamExt;
use serde_json::Value;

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

fn kinds(finished: &Value) -> Vec<&str> {
    finished["findings"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|finding| finding["kind"].as_str().unwrap())
        .collect()
}

/// Says what is wrong with how a case ended.
async fn fault_in(case: Case) -> Option<String> {
    let world = prepare(&case).await;
    world.server.queue([Answer::shell(&case.work), Answer::text("Done.")]);
    let finished = run_goal(&world, &case, &["--max-turns", "1"]).await;
    let ended_right = match case.finding {
        Some(kind) => finished["status"] == "out_of_budget" && kinds(&finished).contains(&kind),
        None => finished["status"] == "done" && kinds(&finished).is_empty(),
    };
    let left =
        tree(&world.workspace).into_keys().find(|path| path.to_string_lossy().contains("sedulo_probe_"));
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
    assert_eq!((finished["status"].as_str(), kinds(&finished)), (Some("done"), vec![]));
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
