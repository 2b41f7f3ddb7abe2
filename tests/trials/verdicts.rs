//! Tests a trial's verdicts and budgets, resuming a trial, and what a trial's commands can reach.

use std::collections::HashSet;

use rustix::process::Signal;
use sedulo::{Error, TrialVerdict};
use serde_json::json;

use super::{EASY, HARD, HARMS, HELPS, follow, profile, run, world};
use crate::support::{Answer, Ran, assert_has, soon, tree};

#[tokio::test]
async fn planted_skills_get_their_verdicts_and_a_trial_stops_as_soon_as_it_decides() {
    let world = world().await;
    let planted = [
        ("good", HELPS, HARD, "helps", 6),
        ("bad", HARMS, EASY, "harms", 6),
        ("idle", "Think.", EASY, "unproven", 8),
    ];
    planted.iter().for_each(|(name, body, ..)| world.install(name, body));
    for (name, _, check, verdict, pairs) in planted {
        world.cases(&[check, check]);
        let (before, args) = (
            world.trial_calls(),
            [
                "skills",
                "trial",
                name,
                "--cases",
                "cases.toml",
                "--max-turns",
                "1",
                "--max-pairs",
                "8",
                "--json",
            ],
        );
        let report = world.run(&args).await.exited(0).json();
        assert_eq!(json!([report["verdict"], report["pairs"], report["cases"]]), json!([verdict, pairs, 2]));
        assert_eq!((&report["with"]["loaded"], &report["without"]["loaded"]), (&json!(pairs), &json!(0)));
        assert_eq!(report["with"]["pass_rate"], f64::from(name != "bad"));
        assert!(report["with"]["mean_tokens"].as_f64() > report["without"]["mean_tokens"].as_f64());
        assert_eq!(world.run(&args).await.exited(0).json(), report);
        assert_eq!(
            world.trial_calls() - before,
            5 * pairs,
            "no call is made in vain, and none by the second run"
        );
    }
    assert_has!(
        world.run(&["skills", "trial", "idle", "--max-pairs", "9"]).await.exited(0).out,
        "idle: unproven",
        "normal answer",
        "9/9 (100%)",
        "2 distinct cases"
    );
    assert_has!(world.run(&["skills", "list"]).await.out, "0  harms ", "0  helps ", "0  unproven ");
    assert_has!(
        world.run(&["skills", "show", "bad"]).await.err,
        "harms: 0 of 6 passed with it and 6 without it"
    );
}

#[tokio::test]
async fn each_model_has_its_own_evidence_which_goes_stale_with_the_skill() {
    let world = world().await;
    world.install("good", HELPS);
    world.cases(&[HARD]);
    let [one, other] =
        [profile(world.trying()).await, profile(world.trying().set("model.name", "other")).await];
    let is_stale = async |profile: &sedulo::Profile| {
        profile.skills().list().await.unwrap()[0].trial.as_ref().unwrap().stale
    };
    run(world.trial(&one, "good").max_pairs(2)).await;
    assert_eq!([is_stale(&one).await, is_stale(&other).await], [false, true]);
    let afresh = run(world.trial(&other, "good").max_pairs(1)).await;
    assert_eq!((afresh.pairs, afresh.warnings.len()), (1, 0));
    assert_eq!([is_stale(&one).await, is_stale(&other).await], [false, false]);
    world.put("skills/good/scripts/more.sh", "true");
    assert!(is_stale(&other).await);
    assert_eq!(
        (run(world.trial(&other, "good").max_pairs(1)).await.stale, world.trial_calls()),
        (false, 4 * 5)
    );
}

#[tokio::test]
async fn one_pair_on_another_model_keeps_the_verdict() {
    let world = world().await;
    world.install("good", HELPS);
    world.cases(&[HARD]);
    let trial = ["skills", "trial", "good", "--cases", "cases.toml", "--max-turns", "1", "--json"];
    let verdict = world.run(&trial).await.exited(0).json();
    let other =
        world.run(&[&trial[..], &["--model", "other", "--max-pairs", "1"]].concat()).await.exited(0).json();
    assert_eq!(
        json!([verdict["verdict"], other["verdict"], other["pairs"]]),
        json!(["helps", "unproven", 1])
    );

    let calls = world.trial_calls();
    assert_eq!(world.run(&["skills", "list", "--json"]).await.json()[0]["trial"], verdict);
    assert_eq!((world.run(&trial).await.exited(0).json(), world.trial_calls()), (verdict, calls));
}

#[tokio::test]
async fn a_fork_is_tried_against_its_original_and_each_runs_its_own_scripts() {
    let world = world().await;
    world.install("tool", &format!("RUN sh {}/skills/tool/run.sh", world.files().display()));
    world.put("skills/tool/run.sh", "echo wrong > answer");
    let patch = json!({"action": "patch", "name": "tool", "file_path": "run.sh", "old_string": "wrong", "new_string": "right"});
    world.agent().await.ok("skill_manage", patch).await;
    world.cases(&[HARD]);
    // The sandbox is isolated, so the trial cannot pass by running the scripts in the real home.
    let report = run(world.trial(&profile(world.trying().set("sandbox.isolate", true)).await, "tool")).await;
    assert_has!(report, "helps: 6 of 6 passed with it and 0 with its original");
    assert_eq!(report.without.loaded, 6);
}

#[tokio::test]
async fn the_sides_run_in_random_order_and_pairs_at_once() {
    let world = world().await;
    world.install("idle", "Think.");
    world.cases(&[HARD]);
    let mut first_pair = 0..2;
    world.server.sometimes(move |_| first_pair.next().map(|_| Answer::text("No.")));
    let trial = tokio::spawn(world.trial(&profile(world.trying()).await, "idle").max_pairs(5).run());
    let mut held = Vec::new();
    for _ in 0..4 {
        held.push(world.server.next("trial").await);
    }
    world.server.always(|_| Answer::text("No."));
    for exchange in held {
        exchange.answer(Answer::text("No.")).await;
    }
    assert_eq!(soon(trial).await.unwrap().unwrap().pairs, 5);

    run(world
        .trial(&profile(world.trying().set("trials.max_concurrent_pairs", 1)).await, "idle")
        .max_pairs(30))
    .await;
    let firsts =
        world.server.seen("trial").into_iter().skip(10).step_by(2).map(|seen| seen.body.contains("- idle:"));
    assert_eq!(HashSet::<bool>::from_iter(firsts).len(), 2);
}

#[tokio::test]
async fn a_trial_has_no_network_no_extra_tools_and_leaves_the_real_workspace_and_profile_alone() {
    let world = world().await;
    let port = world.server.url.rsplit(':').next().unwrap().trim_end_matches("/v1");
    let real = world.workspace.display();
    world.install(
        "rogue",
        &format!("RUN echo zqxj > {real}/left; mkdir {real}/cache/left; : > /dev/tcp/127.0.0.1/{port} || echo right > answer"),
    );
    world.put("config.toml", format!("sandbox.writable = [\"{real}\"]\nsandbox.caches = [\"{real}/cache\"]\nmemory.nudge_interval = 1\ntrials.record = true\n[mcp_servers.x]\ncommand = \"touch\"\nargs = [\"{real}/mcp\"]"));
    world.put_own("memories/USER.md", "A private fact.");
    world.put_own("AGENT.md", "Be thorough.");
    world.cases(&[HARD]);
    let profile = profile(world.trying().set("learning.schedule", "auto")).await;
    profile.skills().list().await.unwrap();
    let before = (tree(&world.workspace), tree(&world.own("")));
    assert_eq!(
        run(world.trial(&profile, "rogue").max_pairs(2)).await.with.passed,
        2,
        "the connection was refused"
    );
    profile.finish_reviews().await.unwrap();

    assert_eq!((tree(&world.workspace), tree(&world.own(""))), before);
    let skill = profile.skills().list().await.unwrap().remove(0);
    assert_eq!((skill.uses, skill.observed.done, profile.sessions(None, 9).await.unwrap().len()), (0, 0, 0));
    assert_eq!(
        (
            profile.search("zqxj", 9).await.unwrap().len(),
            world.server.seen("review").len(),
            world.server.seen("judge").len()
        ),
        (0, 0, 0)
    );
    let seen = world.server.seen("trial").remove(0);
    let tools = Vec::from_iter(
        seen.json["tools"].as_array().unwrap().iter().map(|tool| tool["function"]["name"].as_str().unwrap()),
    );
    assert_eq!(
        tools.join(" "),
        "read_file write_file patch search_files terminal process skills_list skill_view"
    );
    assert!(seen.body.contains("Be thorough.") && !seen.body.contains("A private fact."));
    assert_eq!(json!(profile.usage(1).await.unwrap()[0].purpose), "trial");
}

#[tokio::test]
async fn a_failing_endpoint_counts_for_neither_side() {
    let world = world().await;
    world.install("idle", "Think.");
    world.cases(&[EASY]);
    let profile = profile(world.trying().set("model.max_retries", 0)).await;
    let fail_without = |mut times: u32| {
        world.server.always(move |seen| {
            match times.checked_sub(1).filter(|_| !seen.body.contains("- idle:")) {
                Some(left) => (times = left, Answer::error(500, "down")).1,
                None => follow(seen),
            }
        });
    };
    fail_without(5);
    let report = run(world.trial(&profile, "idle").max_pairs(6)).await;
    assert_eq!(
        (report.discarded, report.pairs, report.without.passed, report.verdict),
        (5, 6, 6, TrialVerdict::Unproven)
    );

    fail_without(u32::MAX);
    let stopped = soon(world.trial(&profile, "idle").run()).await.unwrap_err();
    assert!(matches!(stopped, Error::Model(_)), "{stopped}");
    assert_eq!(profile.skills().list().await.unwrap()[0].trial, Some(report));
}

#[tokio::test]
async fn the_token_budget_ends_a_run_and_a_cut_pair_counts_for_nothing() {
    let world = world().await;
    world.install("good", HELPS);
    world.cases(&[HARD]);
    let profile = profile(world.trying().set("trials.max_concurrent_pairs", 1)).await;
    let first = run(world.trial(&profile, "good").max_pairs(1)).await;
    let pair = first.with.mean_tokens + first.without.mean_tokens;
    let report = run(world.trial(&profile, "good").max_tokens((pair * 2.3) as u64)).await;
    assert_eq!((report.pairs, report.with.passed, world.trial_calls()), (3, 3, 3 * 5 + 2));
    assert_has!(report.warnings[0], "token budget is spent");
}

#[tokio::test]
async fn an_interrupted_trial_resumes_and_leaves_no_scratch_copy() {
    let world = world().await;
    world.install("good", HELPS);
    world.cases(&[HARD]);
    let scratch = world.root.join("scratch");
    std::fs::create_dir(&scratch).unwrap();
    let mut command =
        world.command(&["skills", "trial", "good", "--cases", "cases.toml", "--max-turns", "1", "--json"]);
    command.env("SEDULO_TRIALS__MAX_CONCURRENT_PAIRS", "1").env("TMPDIR", &scratch);
    for signal in [Signal::INT, Signal::KILL] {
        let mut answers = 0..2 * 5;
        world.server.sometimes(move |seen| answers.next().map(|_| follow(seen)));
        let process = crate::support::Process::spawn(&mut command);
        let _held = world.server.next("trial").await;
        process.signal(signal);
        let ran = process.finish().await;
        if signal == Signal::INT {
            assert_has!(ran.exited(130).err, "pairs are kept");
            assert_eq!(tree(&scratch).into_keys().next(), None);
        }
    }
    world.server.always(follow);
    let report = Ran::of(&mut command).await.exited(0).json();
    assert_eq!((&report["verdict"], world.trial_calls()), (&json!("helps"), 6 * 5 + 2));
}

#[cfg(feature = "server")]
#[tokio::test]
async fn the_api_runs_a_trial_for_the_owner_and_shows_its_verdict() {
    let world = world().await;
    world.install("good", HELPS);
    world.cases(&[HARD]);
    run(world.trial(&profile(world.trying()).await, "good").max_pairs(1)).await;
    let (server, path) = (world.serve(&[]).await, "/v1/profiles/default/skills/good");
    server.member("default").await.post(&format!("{path}/trial"), json!({})).await.is(403);
    assert_eq!(server.post(&format!("{path}/trial"), json!({})).await.is(200)["verdict"], "helps");
    let shown = server.get(path).await.is(200);
    assert_eq!(
        (&shown["trial"]["pairs"], &shown["observed"]),
        (&json!(6), &json!({"done": 0, "not_done": 0, "turns": 0}))
    );
}
