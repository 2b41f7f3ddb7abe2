//! Tests outages, the limit on cost and interruptions, and going on after each.

use rustix::process::Signal;
use sedulo::EvalStop;
use serde_json::json;

use super::{eval, follow, profile, run, scores, world};
use crate::support::{Answer, Ran, assert_has};

#[tokio::test]
async fn an_outage_is_not_a_failed_case() {
    let world = world(4).await;
    let profile = profile(world.builder().set("model.name", "strong").set("model.max_retries", 0)).await;
    world.server.always(|_| Answer::error(503, "down"));
    let report = run(eval(&world, &profile)).await;
    assert_eq!(
        (scores(&report), report.stopped, report.discarded),
        (vec![(0, 0)], Some(EvalStop::Outage), 6)
    );

    // One case keeps failing, after its work is done.
    let is_spoiled = |seen: &crate::support::Seen| seen.body.contains("answer 1.") && seen.follows_tool();
    world.server.always(move |seen| if is_spoiled(seen) { Answer::error(503, "down") } else { follow(seen) });
    let report = run(eval(&world, &profile)).await;
    assert_eq!((scores(&report), report.stopped, report.discarded), (vec![(3, 3)], None, 2));
    assert_has!(report.warnings[0], "“Write answer 1.” (strong) is not counted");

    world.server.always(follow);
    let calls = world.server.seen("trial").len();
    assert_eq!(scores(&run(eval(&world, &profile)).await), [(4, 4)]);
    assert_eq!(world.server.seen("trial").len(), calls + 2);
    assert_eq!(scores(&run(eval(&world, &profile).fresh()).await), [(4, 4)]);
    assert_eq!(world.server.seen("trial").len(), calls + 2 + 8);
}

#[tokio::test]
async fn it_keeps_to_max_cost_and_does_not_count_the_run_that_was_cut() {
    let world = world(4).await;
    let priced = async |flags: &[&str]| {
        let mut command = world
            .command(&[&["eval", "--cases", "cases.toml", "--json", "--model", "strong"], flags].concat());
        Ran::of(command.env("SEDULO_MODEL__PRICE__INPUT", "10").env("SEDULO_MODEL__PRICE__OUTPUT", "0")).await
    };
    let whole = priced(&[]).await.exited(0).json();
    let per_run = whole["spent"]["cost_usd"].as_f64().unwrap() / 4.0;
    let ran = priced(&["--fresh", "--max-cost", &(per_run * 2.2).to_string()]).await.exited(3);
    assert_has!(ran.err, "Stopped at --max-cost");
    let report = ran.json();
    assert_eq!(
        json!([report["stopped"], report["arms"][0]["runs"], report["remaining"]]),
        json!(["max_cost", 2, 2])
    );
    assert!((2.2..2.6).contains(&(report["spent"]["cost_usd"].as_f64().unwrap() / per_run)), "{report}");
    let ran = priced(&[]).await.exited(0);
    assert_has!(ran.err, "Making 2 runs, and using 2 from earlier");
    assert_eq!(ran.json()["arms"][0]["passed"], 4);
}

#[tokio::test]
async fn an_interrupted_eval_reports_its_whole_pairs_and_a_killed_one_goes_on() {
    let world = world(3).await;
    let command = ["eval", "--cases", "cases.toml", "--learning", "--json", "--report", "r.html"];
    // The review of the third case never gets an answer.
    world.server.sometimes(|seen| {
        (seen.purpose() != "review" || !seen.body.contains("answer 2.")).then(|| follow(seen))
    });
    let process = world.spawn(&command);
    let _held = world.server.next("review").await;
    process.signal(Signal::INT);
    let report = process.finish().await.exited(130).json();
    let [without, with] = [&report["arms"][0], &report["arms"][1]];
    assert_eq!(
        json!([report["finished"], without["runs"], with["runs"], with["passed"]]),
        json!([5, 2, 2, 1])
    );
    assert_has!(world.read("r.html"), "Counted 4 of 6 runs");

    let process = world.spawn(&command);
    let _held = world.server.next("review").await;
    process.kill().await;
    world.server.always(follow);
    let ran = world.run(&command).await.exited(0);
    assert_has!(ran.err, "Making 1 run, and using 5 from earlier");
    assert_eq!(ran.json()["arms"][1]["passed"], 2);
}

#[tokio::test]
async fn a_case_that_the_learning_arm_has_gone_past_is_named_and_costs_no_further_run() {
    let world = world(2).await;
    let profile = profile(world.builder().set("model.max_retries", 0)).await;
    world.server.always(|seen| {
        if seen.body.contains("answer 0.") { Answer::error(503, "down") } else { follow(seen) }
    });
    assert_eq!(run(eval(&world, &profile).learning()).await.finished, 2);

    world.server.always(follow);
    let calls = world.server.seen("trial").len();
    let report = run(eval(&world, &profile).learning()).await;
    assert_has!(report.warnings[0], "“Write answer 0.” is left out");
    assert_eq!(world.server.seen("trial").len(), calls);
}
