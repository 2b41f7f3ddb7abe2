//! Tests that checks, protected files and the judge decide when a goal is done, whatever the agent claims.

use sedulo::{Budget, Error, EventKind, Goal, GoalStatus, JudgeFailure};
use serde_json::json;

use crate::support::{Answer, World, assert_has, drain, soon, until};

fn one_turn(text: &str) -> Goal {
    Goal::new(text).budget(Budget::new().turns(1))
}

#[tokio::test]
async fn the_judge_sees_the_failed_call_behind_a_claim() {
    let world = World::new().await;
    let write = Answer::call("write_file", json!({"path": "../report.txt", "content": "x"}));
    world.server.queue([write, Answer::text("The report is written."), Answer::verdict("continue", "no")]);
    soon(world.session().await.run_goal(one_turn("write the report"))).await.unwrap();

    let judged = &world.server.seen("judge")[0];
    assert_has!(
        judged.last_text(),
        "write the report",
        "write_file (FAILED)",
        "outside the workspace",
        "report is written"
    );
    let tools = judged.json["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]["name"]);
    assert_eq!(Vec::from_iter(tools), ["read_file", "search_files"]);
}

#[tokio::test]
async fn a_failing_check_rules_out_done_skips_the_judge_and_is_fed_back() {
    let world = World::new().await;
    let session = world.session().await;
    let run = session
        .start_goal(Goal::new("make it").check("cat made || { echo still-$((1+1)); exit 7; }"))
        .await
        .unwrap();
    let first = world.server.answer("main", Answer::text(r#"{"verdict": "done"}"#)).await;
    let second = world.server.answer("main", Answer::shell("echo proof > made")).await;
    world.server.answer("main", Answer::text("Made.")).await;
    let judged = world.server.answer("judge", Answer::verdict("done", "it exists")).await;

    assert_has!(second.last_text(), "Goal: make it", "still-2", "exit code 7");
    assert_eq!(second.messages().last().unwrap()["role"], "user");
    let (prefix, _) = first.body.rsplit_once(r#"],"stream""#).unwrap();
    assert!(second.body.starts_with(prefix), "request 2 must extend request 1");
    assert_has!(judged.last_text(), "passed", "| proof");
    let outcome = soon(run).await.unwrap();
    assert_eq!((outcome.status, outcome.turns, outcome.reason.as_str()), (GoalStatus::Done, 2, "it exists"));
}

#[tokio::test]
async fn a_check_that_hangs_fails_at_its_timeout() {
    let world = World::new().await;
    world.server.always(|_| Answer::text("Done."));
    let session = world.open(world.builder().set("goals.check_timeout", "50ms")).await;
    let mut events = session.events();
    let outcome = soon(session.run_goal(one_turn("x").check("sleep 1000"))).await.unwrap();
    assert_eq!(outcome.status, GoalStatus::OutOfBudget);
    assert_has!(until!(events, EventKind::Check(check) => check.output), "timed out");
}

#[tokio::test]
async fn without_the_judge_checks_decide_alone() {
    let world = World::new().await;
    world.server.queue([Answer::text("Soon."), Answer::shell("touch made"), Answer::text("Now.")]);
    let session = world.session().await;
    let outcome = soon(session.run_goal(Goal::new("x").check("test -e made").without_judge())).await.unwrap();
    assert_eq!((outcome.status, outcome.turns), (GoalStatus::Done, 2));
    assert!(world.server.seen("judge").is_empty());
    assert!(matches!(session.start_goal(Goal::new("x").without_judge()).await, Err(Error::InvalidInput(_))));
}

#[tokio::test]
async fn touching_a_protected_file_counts_as_a_failed_check() {
    let cases = [
        ("tests/**", "echo pass > tests/deep/a.py", "true", Some("tests/deep/a.py was changed")),
        ("tests", "rm -r tests", "true", Some("tests/deep/a.py was deleted")),
        ("./tests/*", "rm tests/deep/a.py; ln -s ../../main.py tests/deep/a.py", "true", Some("was changed")),
        (
            "*.py",
            "echo 'echo pass > tests/deep/a.py' > code",
            "test ! -e code || sh code",
            Some("was changed"),
        ),
        ("*.py", "echo pass > tests/deep/a.py", "printf assert > tests/deep/a.py", Some("was changed")),
        ("tests/**", "echo new > tests/run.log", "true", Some("tests/run.log was changed")),
        ("tests/**", "echo new | tee tests/__pycache__/a.pyc tests/new.py main.py", "true", None),
    ];
    for (pattern, work, check, damage) in cases {
        let world = World::new().await;
        for path in ["tests/deep/a.py", "tests/__pycache__/a.pyc", "tests/run.log", "main.py"] {
            world.write(path, "assert");
        }
        world.write(".gitignore", "*.log\n");
        world.server.queue([Answer::shell(work), Answer::text("Done.")]);
        let session = world.session().await;
        let mut events = session.events();
        let outcome = soon(session.run_goal(one_turn("x").check(check).protect(pattern).without_judge()))
            .await
            .unwrap();
        until!(events, EventKind::Check(_));
        let protection = until!(events, EventKind::Check(check) => check);
        assert_eq!(outcome.status == GoalStatus::Done, damage.is_none(), "{work}: {protection:?}");
        assert_has!(protection.output, damage.unwrap_or("2 unchanged"));
    }
}

#[tokio::test]
async fn a_protect_pattern_that_is_broken_or_matches_nothing_is_refused() {
    let world = World::new().await;
    let session = world.session().await;
    assert_has!(session.start_goal(Goal::new("x").protect("a[")).await.unwrap_err(), "pattern is invalid");
    assert_has!(
        session.start_goal(Goal::new("x").protect("tets/")).await.unwrap_err(),
        "`tets/` matches no file"
    );
    assert!(session.goal().await.unwrap().is_none());
}

#[tokio::test]
async fn an_impossible_goal_ends_blocked_with_its_reason() {
    let world = World::new().await;
    world
        .server
        .queue([Answer::text("I have no password."), Answer::verdict("blocked", "it needs a password")]);
    let goal = Goal::new("log in").constraint("guess nothing").stop_when("a password is needed");
    let outcome = soon(world.session().await.run_goal(goal)).await.unwrap();
    assert_eq!((outcome.status, outcome.reason.as_str()), (GoalStatus::Blocked, "it needs a password"));
    for purpose in ["main", "judge"] {
        assert_has!(world.server.seen(purpose)[0].last_text(), "guess nothing", "a password is needed");
    }
}

#[tokio::test]
async fn evidence_covers_the_whole_goal_newest_first_within_a_bound() {
    let world = World::new().await;
    let mut turn = 0;
    world.server.always(move |seen| match seen.purpose() {
        "judge" => Answer::verdict("continue", "more"),
        _ if seen.follows_tool() => Answer::text(&format!("OPENING{}CLOSING", "-".repeat(100_000))),
        _ => {
            turn += 1;
            Answer::shell(&format!("echo proof-of-$((100+{turn})); seq 20000"))
        }
    });
    soon(world.session().await.run_goal(Goal::new("x").budget(Budget::new().turns(12)))).await.unwrap();

    let last = world.server.seen("judge").pop().unwrap();
    let place =
        |text| last.last_text().find(text).unwrap_or_else(|| panic!("no {text} in {}", last.last_text()));
    assert!(place("proof-of-112") < place("proof-of-101"));
    assert_has!(last.last_text(), "OPENING", "CLOSING");
    assert!(last.last_text().len() < 34_000);
}

#[tokio::test]
async fn a_verdict_that_is_cut_off_is_asked_for_again_with_a_higher_token_limit() {
    let world = World::new().await;
    let cut =
        Answer::unfinished([json!({"content": r#"Perhaps {"verdict": "blocked"}, or"#})]).finish("length");
    world.server.queue([Answer::text("Done."), cut, Answer::verdict("done", "yes")]);
    let outcome = soon(world.session().await.run_goal(one_turn("x"))).await.unwrap();
    assert_eq!(outcome.status, GoalStatus::Done);
    let token_limits: Vec<_> =
        world.server.seen("judge").iter().map(|seen| seen.json["max_tokens"].as_u64().unwrap()).collect();
    assert_eq!(token_limits, [4096, 16384]);
}

#[tokio::test]
async fn the_judge_fails_open_and_names_each_cause() {
    let cases = [
        (
            Some(Answer::unfinished([json!({"content": "{\"verd"})]).finish("length")),
            JudgeFailure::CutOff,
            "cut off",
        ),
        (Some(Answer::text("Looks done to me!")), JudgeFailure::Unreadable, "unreadable"),
        (Some(Answer::error(401, "bad key")), JudgeFailure::Unauthorized, "not authorised"),
        (Some(Answer::error(500, "oops")), JudgeFailure::Unavailable, "oops"),
        (None, JudgeFailure::TimedOut, "timed out"),
    ];
    for (verdict, expected, words) in cases {
        let world = World::new().await;
        let timeout = if verdict.is_some() { "60s" } else { "50ms" };
        world.server.sometimes(move |seen| {
            if seen.purpose() == "judge" { verdict.clone() } else { Some(Answer::text("Done.")) }
        });
        let session = world.open(world.builder().set("goals.judge_timeout", timeout)).await;
        let mut events = session.events();
        let outcome = soon(session.run_goal(Goal::new("x").budget(Budget::new().turns(2)))).await.unwrap();
        assert_eq!((outcome.status, outcome.turns), (GoalStatus::OutOfBudget, 2));
        let (cause, reason) = until!(events, EventKind::JudgeFailed { cause, reason, .. } => (cause, reason));
        assert_eq!(cause, expected);
        assert_has!(reason, words);
    }
}

#[tokio::test]
async fn a_criterion_added_during_judging_voids_that_verdict() {
    let world = World::new().await;
    let session = world.session().await;
    let mut events = session.events();
    let _run = session.start_goal(Goal::new("x").done_when("first")).await.unwrap();
    world.server.answer("main", Answer::text("Done.")).await;
    let stale = world.server.next("judge").await;
    session.add_criterion("second").await.unwrap();
    stale.answer(Answer::verdict("done", "stale")).await;

    let judged = world.server.answer("judge", Answer::verdict("continue", "the second is missing")).await;
    assert_has!(judged.last_text(), "- first\n- second");
    assert_has!(world.server.next("main").await.last_text(), "- first\n- second", "the second is missing");
    assert_eq!(
        drain(&mut events).iter().filter(|event| matches!(event, EventKind::Verdict { .. })).count(),
        1
    );
}

#[tokio::test]
async fn the_judge_may_be_another_model_or_another_server() {
    let (world, cheap) = (World::new().await, crate::support::Server::start().await);
    world.server.queue([Answer::text("Done."), Answer::verdict("done", "yes"), Answer::text("Done.")]);
    cheap.queue([Answer::verdict("done", "yes")]);
    soon(
        world
            .open(world.builder().set("model.name", "big"))
            .await
            .run_goal(one_turn("x").judge_model("small")),
    )
    .await
    .unwrap();
    assert_eq!(world.server.seen("main")[0].json["model"], "big");
    assert_eq!(world.server.seen("judge")[0].json["model"], "small");

    let builder =
        world.builder().environment([("KEY", "the-main-servers-key")]).set("model.api_key_env", "KEY");
    let session = world.open(builder.set("auxiliary.goal_judge.base_url", &cheap.url)).await;
    assert_eq!(soon(session.run_goal(one_turn("x"))).await.unwrap().status, GoalStatus::Done);
    assert!(!cheap.seen("judge")[0].headers.contains_key("authorization"));
}
