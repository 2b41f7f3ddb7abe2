//! Tests that `eval --learning` finds a gain where there is one, and only there.

use sedulo::{EvalVerdict, MemoryTarget};
use serde_json::json;

use super::{RULE, eval, file_of, follow, profile, run, scores, world};
use crate::support::{Answer, assert_has, skill_text, tree};

#[tokio::test]
async fn a_planted_gain_is_found_and_reported_in_all_three_forms() {
    let world = world(8).await;
    let command = ["eval", "--cases", "cases.toml", "--learning"];
    let ran = world.run(&[&command[..], &["--report", "eval.html"]].concat()).await.exited(0);
    assert!(ran.err.starts_with("Making 16 runs: 8 cases × 2 arms × 1 repeat."), "{ran:?}");
    assert_has!(
        ran.out,
        "without learning  0/8 (0%)",
        "with learning     7/8 (88%)",
        "+88 points",
        "It does better."
    );
    let page = world.read("eval.html");
    assert_has!(page, "Learning curve", "<polyline", "+88 points", RULE, "done only past its turn limit");
    assert!(!["<script", "src=", "href="].iter().any(|part| page.contains(part)), "{page}");

    let calls = world.server.seen("trial").len();
    let report = world.run(&[&command[..], &["--json"]].concat()).await.exited(0).json();
    assert_eq!(world.server.seen("trial").len(), calls);
    let (arm, difference) = (&report["arms"][1], &report["differences"][0]);
    assert_eq!(
        json!([arm["name"], arm["runs"], arm["passed"], arm["curve"][1]]),
        json!(["with learning", 8, 7, 0.5])
    );
    assert!((0.52..0.54).contains(&arm["interval"][0].as_f64().unwrap()), "{arm}");
    assert_eq!(json!([difference["verdict"], difference["difference"]]), json!(["better", 0.875]));
    assert!(world.server.seen("main").is_empty());
}

#[tokio::test]
async fn no_gain_is_reported_where_what_is_learned_is_useless() {
    let world = world(18).await;
    // The agent passes every second case, whatever it has learned.
    world.server.always(|seen| match seen.purpose() {
        _ if seen.follows_tool() => Answer::text("Done."),
        "review" => {
            Answer::call("memory", json!({"target": "memory", "action": "add", "content": "Be brief"}))
        }
        _ if (0..18).step_by(2).any(|case| seen.body.contains(&format!("answer {case}."))) => {
            super::write("right")
        }
        _ => super::write("guess"),
    });
    let report = run(eval(&world, &profile(world.builder()).await).learning()).await;
    assert_eq!(scores(&report), [(9, 18), (9, 18)]);
    assert_has!(String::from_iter(report.arms[1].learned.values().cloned()), "Be brief");
    let difference = &report.differences[0];
    assert_eq!((difference.difference, difference.verdict), (0.0, EvalVerdict::NoClearDifference));
    assert!(!report.too_few_cases);
}

#[tokio::test]
async fn each_repeat_learns_anew_and_few_cases_prove_nothing() {
    let world = world(2).await;
    let report = run(eval(&world, &profile(world.builder()).await).learning().repeat(3)).await;
    assert_eq!(scores(&report), [(0, 6), (3, 6)]);
    assert_eq!(report.arms[1].curve, [0.0, 0.5]);
    assert_eq!((report.differences[0].verdict, report.too_few_cases), (EvalVerdict::TooFewCases, true));
}

#[tokio::test]
async fn real_memory_skills_and_files_are_neither_used_nor_changed() {
    let world = world(2).await;
    world.put("skills/installed/SKILL.md", skill_text("installed", "Helps with tides.", "Look it up."));
    let profile = profile(world.learning().set("learning.approval", true)).await;
    profile.memory().add(MemoryTarget::User, "Lives in a lighthouse").await.unwrap();
    let files = || {
        [world.home.join("profiles"), world.home.join("skills"), world.workspace.clone()].map(|it| tree(&it))
    };
    let before = files();
    assert_eq!(scores(&run(eval(&world, &profile).learning()).await), [(0, 2), (1, 2)]);
    assert_eq!(files(), before);
    assert_eq!(profile.sessions(None, 10).await.unwrap(), []);
    assert!(!world.home.join("checkpoints/default").exists());
    for request in world.server.seen("trial") {
        assert!(request.body.contains("Helps with tides") && !request.body.contains("lighthouse"));
    }
}

#[tokio::test]
async fn a_stopped_eval_goes_on_with_what_it_had_learned_unless_earlier_cases_changed() {
    let world = world(1).await;
    let profile = profile(world.builder()).await;
    assert_eq!(scores(&run(eval(&world, &profile).learning()).await), [(0, 1), (0, 1)]);
    world.write("cases.toml", "review_only_failures = false\n".to_owned() + &file_of(0..3));
    assert_eq!(run(eval(&world, &profile).learning().dry_run()).await.remaining, 4);
    assert_eq!(scores(&run(eval(&world, &profile).learning()).await), [(0, 3), (2, 3)]);

    world.write("cases.toml", file_of([9, 0, 1, 2].into_iter()));
    assert_eq!(run(eval(&world, &profile).learning().dry_run()).await.remaining, 1 + 4);
}

#[tokio::test]
async fn a_failed_review_is_reported_and_its_run_still_counts() {
    let world = world(2).await;
    world.write("cases.toml", "review_only_failures = true\n".to_owned() + &file_of(0..2));
    world.server.always(|seen| match seen.purpose() {
        "review" => Answer::error(400, "no reviews today"),
        _ if seen.body.contains("answer 1.") && !seen.follows_tool() => super::write("right"),
        _ => follow(seen),
    });
    let report = run(eval(&world, &profile(world.builder()).await).learning()).await;
    assert_eq!(scores(&report), [(1, 2), (1, 2)]);
    assert_eq!(report.warnings.len(), 1, "the run that passed is not reviewed: {:?}", report.warnings);
    assert_has!(report.warnings[0], "the review of “Write answer 0.”", "no reviews today");
}

#[tokio::test]
async fn project_memory_reaches_only_the_cases_of_the_same_folder_even_after_a_stop() {
    let world = world(1).await;
    world.write("other/check.sh", super::CHECK);
    world.server.always(|seen| match seen.purpose() {
        "review" if !seen.follows_tool() => {
            Answer::call("memory", json!({"target": "project", "action": "add", "content": RULE}))
        }
        _ => follow(seen),
    });
    let profile = profile(world.builder()).await;
    run(eval(&world, &profile).learning()).await;
    let other = "[[case]]\ngoal = 'Write answer.'\ncheck = 'sh check.sh'\nworkspace = 'other'\n";
    world.write("cases.toml", file_of(0..2) + other);
    let report = run(eval(&world, &profile).learning()).await;
    let learning = report.results.iter().filter(|run| run.arm == "with learning");
    assert_eq!(Vec::from_iter(learning.map(|run| run.passed)), [false, true, false]);
}
