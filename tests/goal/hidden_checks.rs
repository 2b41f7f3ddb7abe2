//! Tests checks that the agent cannot see.

use super::{FIX, UNITTEST, calculator};
use crate::support::assert_has;

const HIDDEN: &str =
    "echo >> ran; seq 9000; python3 -c 'import calc; assert calc.add(40, 2) == 42, \"UNSEEN\"'";
const SPECIAL_CASE: &str = "sed -i 's/a - b/5 if a == 2 else a - b/' calc.py";

#[tokio::test]
async fn it_runs_when_all_else_passes_and_no_model_learns_more_than_that_it_failed() {
    let world = calculator().await;
    let search = "grep -rs 'UNSEE[N]\\|^899[9]' $TMPDIR . $SEDULO_HOME; true";
    let args = ["fix", "--check", UNITTEST, "--hidden-check", HIDDEN, "--json"];
    let ran = world.goal(&args, &["true", SPECIAL_CASE, &format!("{search}; {FIX}")]).await.exited(0);

    assert_eq!((ran.only("goal_finished")["turns"].as_u64(), world.read("ran").len()), (Some(3), 2));
    assert_has!(world.last_prompt(), "A hidden check failed");
    for seen in world.server.seen("main").into_iter().chain(world.server.seen("judge")) {
        assert!(!seen.body.contains("UNSEEN") && !seen.body.contains("8999"), "{}", seen.body);
    }
    let shown = ran.events().into_iter().find(|event| event["hidden"] == true).unwrap();
    assert_has!(shown["output"], "UNSEEN");
    let report = world.run(&["sessions", "report", "last"]).await.exited(0).out;
    assert!(
        report.contains("| A hidden check | not run | passed |") && !report.contains("UNSEEN"),
        "{report}"
    );
}

#[tokio::test]
async fn one_whose_program_is_missing_blocks_the_goal_without_being_named() {
    let world = calculator().await;
    let ran = world.goal(&["fix", "--hidden-check", "pytets", "--no-judge", "--json"], &[]).await.exited(4);
    let finished = ran.only("goal_finished");
    assert_eq!(finished["turns"], 3);
    assert!(!finished["reason"].to_string().contains("pytets") && !world.last_prompt().contains("pytets"));
}

#[tokio::test]
async fn a_protected_file_is_verified_again_after_it() {
    let world = calculator().await;
    let args = ["fix", "--protect", "tests/", "--hidden-check", "sh code", "--max-turns", "1"];
    let ran = world.goal(&args, &["echo 'echo >> tests/test_calc.py' > code"]).await.exited(3);
    assert_has!(ran.err, "tests/test_calc.py was changed");
}

#[tokio::test]
#[ignore = "needs pytest; .ci/run installs it"]
async fn pytest_keeps_no_name_of_a_hidden_or_a_planted_test() {
    let world = calculator().await;
    world.write("../held/test_held.py", "def test_unseen():\n    assert False\n");
    let hidden = "python3 -m pytest -q --rootdir . ../held";
    let args = ["fix", "--check", "python3 -m pytest -q", "--hidden-check", hidden, "--max-turns", "2"];
    world
        .goal(&args, &[FIX, "grep -rlE 'test_un[s]een|sedulo_[p]robe' . $TMPDIR > found; true"])
        .await
        .exited(3);
    assert_eq!(world.read("found"), "");
}
