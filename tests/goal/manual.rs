//! Runs the worked examples of `docs/long-goals.md`, in as bare an environment as cron gives, and that of `docs/ci.md`.

use std::path::Path;

use serde_json::json;

use crate::support::{Answer, Ran, World, assert_has};

const PAGE: &str = include_str!("../../docs/long-goals.md");

/// Runs the page's shell example that has this text. `answers` are the model's, and then the webhook's.
async fn run_example(world: &World, text: &str, answers: impl IntoIterator<Item = Answer>) -> Ran {
    let mut examples = PAGE.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let example = examples.find(|example| example.contains(text)).unwrap();
    let folder = Path::new(env!("CARGO_BIN_EXE_sedulo")).parent().unwrap().display();
    let url = &world.server.url;
    let variables = format!("export PATH={folder}:{} WEBHOOK={url}/hook\n", std::env::var("PATH").unwrap());
    world.write("../.config/sedulo.env", &variables);
    let settings = format!(
        "[model]\nbase_url = '{url}'\nprice = {{ input = 1, output = 1 }}\n[learning]\nenabled = false\n"
    );
    world.write("../.sedulo/config.toml", settings);
    std::os::unix::fs::symlink(&world.workspace, world.root.join("project")).unwrap();
    world.server.queue(answers);
    let script = if example.starts_with("#!") { example.to_owned() } else { variables + example };
    Ran::of(world.program("/bin/sh").env_clear().env("HOME", &world.root).args(["-c", &script])).await
}

fn turn(command: &str) -> [Answer; 2] {
    [Answer::shell(command), Answer::text("Done.")]
}

fn agreed() -> [Answer; 1] {
    [Answer::verdict("done", "It is met.")]
}

#[tokio::test]
async fn a_migration_in_fresh_contexts() {
    let world = World::on(None).await;
    ["src/a", "src/b"].iter().for_each(|path| world.write(path, "old_log"));
    let turns = [turn("echo log > src/a"), turn("echo log > src/b")].into_iter().flatten();
    assert_has!(
        run_example(&world, "--fresh-context", turns.chain(agreed())).await.exited(0).out,
        "done after 2 turns"
    );
}

#[tokio::test]
async fn a_judge_that_looks() {
    let world = World::on(None).await;
    let look = Answer::call("read_file", json!({"path": "README.md"}));
    run_example(
        &world,
        "--done-when",
        turn("echo add > README.md").into_iter().chain([look]).chain(agreed()),
    )
    .await
    .exited(0);
    assert_has!(world.server.seen("judge")[1].last_text(), "1|add");
}

#[tokio::test]
async fn a_number_to_improve() {
    let world = World::on(None).await;
    world.write("primes.py", "def is_prime(n):\n    return n > 1 and all(n % d for d in range(2, n))\n");
    world.write("test_primes.py", "from primes import is_prime\nassert is_prime(7) and not is_prime(9)\n");
    let count_steps = "import sys, primes\nsteps = []\nsys.setprofile(lambda *_: steps.append(1))\nprimes.is_prime(997)\nprint(len(steps))\n";
    world.write("bench.py", count_steps);
    let turns = [
        turn("sed -i 's/2, n)/2, 3)/' primes.py"),
        turn("sed -i 's/2, n)/2, int(n ** 0.5) + 1)/' primes.py"),
    ];
    let give_up = Answer::call("give_up", json!({"reason": "It is as fast as I can make it."}));
    let ran = run_example(&world, "--minimize", turns.into_iter().flatten().chain([give_up])).await.exited(0);
    assert_has!(ran.err, "put back: check failed", "kept: the score went from");
    assert_has!(world.read("primes.py"), "0.5");
}

#[tokio::test]
async fn a_limit_on_cost() {
    let world = World::on(None).await;
    assert_has!(
        run_example(&world, "--max-cost", turn("true").into_iter().chain(agreed())).await.exited(0).err,
        "$0.00"
    );
}

#[tokio::test]
#[ignore = "needs curl; .ci/run installs it"]
async fn a_nightly_goal_posts_its_outcome_and_prints_only_if_it_is_not_done() {
    for (verdict, code) in [("done", 0), ("blocked", 4)] {
        let world = World::on(None).await;
        world.write("check.sh", "test -e updated\n");
        let answers = turn("touch updated")
            .into_iter()
            .chain([Answer::verdict(verdict, "So it is."), Answer::raw(200, "")]);
        let ran = run_example(&world, "WEBHOOK", answers).await.exited(code);
        assert_eq!(world.server.seen("").pop().unwrap().json["status"], verdict);
        assert_eq!(
            (ran.out.contains("**blocked**"), ran.out.is_empty() && ran.err.is_empty()),
            (code != 0, code == 0),
            "{ran:?}"
        );
    }
}

#[tokio::test]
async fn a_weekly_report_prints_only_the_answer() {
    let world = World::on(None).await;
    let ran = run_example(&world, "weekly.log", [Answer::shell("git log"), Answer::text("A quiet week.")])
        .await
        .exited(0);
    assert_eq!((&*ran.out, &*ran.err), ("A quiet week.\n", ""));
}

#[tokio::test]
async fn a_step_in_ci_leaves_a_patch_and_a_report() {
    let world = World::on(None).await;
    let page = include_str!("../../docs/ci.md");
    world.write("fix.sh", page.split("```sh\n").nth(1).unwrap().split("```").next().unwrap());
    world.write("test.sh", "grep -q right answer");
    world.write("answer", "wrong\n");
    world.server.queue(turn("echo right > answer").into_iter().chain(agreed()));
    let folder = Path::new(env!("CARGO_BIN_EXE_sedulo")).parent().unwrap().display();
    let script =
        format!("PATH={folder}:$PATH sh fix.sh ../results && git apply --reverse ../results/fix.patch");
    Ran::of(world.program("sh").args(["-c", &script])).await.exited(0);
    assert_eq!(world.read("answer"), "wrong\n");
    assert_has!(world.read("../results/report.md"), "make the tests pass", "sh test.sh");
}
