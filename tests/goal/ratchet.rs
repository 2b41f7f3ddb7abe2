//! Tests goals with a metric, which keep only the turns that improve it.

use rustix::process::Signal;
use sedulo::{Goal, GoalStatus};
use serde_json::{Value, json};

use crate::support::{Answer, Ran, World, assert_has, soon};

/// Makes a workspace whose score is the number in the file `n`.
async fn counter() -> World {
    let world = World::new().await;
    world.write("n", "10\n");
    world.write("score.sh", "echo took 3 rounds; cat n\n");
    world
}

async fn lower(world: &World, flags: &[&str], commands: &[&str]) -> Ran {
    world.goal(&[&["lower it", "--minimize", "sh score.sh", "--json"], flags].concat(), commands).await
}

fn scores(ran: &Ran) -> Vec<Value> {
    let events = ran.events().into_iter().filter(|event| event["type"] == "score");
    events.map(|event| json!([event["score"], event["kept"]])).collect()
}

#[tokio::test]
async fn only_a_better_turn_that_passes_is_kept_and_the_agent_is_told() {
    let world = counter().await;
    let turns = [
        "echo 8 > n",
        "echo 9 > n; touch extra",
        "echo 1 > n; touch broken",
        "echo none > n; : > score.sh",
        "rm n",
        "echo 7 > n",
    ];
    let ran = lower(&world, &["--check", "test ! -e broken", "--max-turns", "6"], &turns).await.exited(0);

    let lost = json!([null, false]);
    assert_eq!(
        scores(&ran),
        [json!([8.0, true]), json!([9.0, false]), lost.clone(), lost.clone(), lost, json!([7.0, true])]
    );
    let finished = ran.only("goal_finished");
    assert_eq!(finished["metric"], json!({"start": 10.0, "best": 7.0}));
    assert_eq!(finished["files"], json!([{"path": "n", "change": "modified"}]));
    let prompts = Vec::from_iter(world.server.seen("main").into_iter().filter(|seen| !seen.follows_tool()));
    assert_has!(prompts[2].last_text(), "Turn 2, score 9, put back", "| +9", "does not beat 8");
    assert_has!(prompts[4].last_text(), "runs `score.sh`, which was changed");
    assert_has!(prompts[5].last_text(), "the metric gave no score");
    assert!(
        world.server.seen("judge").is_empty()
            && !prompts[2].body.contains("has rewound")
            && !ran.err.contains("already pass")
    );
    let report = world.run(&["sessions", "report", "last"]).await.exited(0).out;
    assert_has!(report, "| Start | 10 |", "| 1 | 8 | kept |", "| 2 | 9 | put back");
}

#[tokio::test]
async fn without_a_target_a_plateau_is_done_only_if_the_start_was_beaten() {
    for (commands, code, turns, left) in
        [(&["echo 9 > n"][..], 0, 6, "9\n"), (&["echo 11 > n"], 5, 5, "10\n")]
    {
        let world = counter().await;
        let finished = lower(&world, &[], commands).await.exited(code).only("goal_finished");
        assert_eq!((finished["turns"].as_u64(), &*world.read("n")), (Some(turns), left));
    }
}

#[tokio::test]
async fn with_a_target_the_goal_is_done_when_it_is_reached_and_not_before() {
    let world = counter().await;
    let finished = lower(&world, &["--target", "-2"], &["echo 3 > n", "echo -2 > n"])
        .await
        .exited(0)
        .only("goal_finished");
    assert_eq!((finished["turns"].as_u64(), world.server.seen("judge").len()), (Some(2), 1));
    assert_has!(world.server.seen("judge")[0].last_text(), "10 before the work, and -2 now");
    assert_eq!(lower(&world, &["--target", "0"], &[]).await.exited(0).only("goal_finished")["turns"], 0);
    lower(&world, &["--target", "-9", "--max-turns", "1"], &["echo -5 > n"]).await.exited(3);
    assert_eq!(world.read("n"), "-5\n");
}

#[tokio::test]
async fn noise_is_no_gain_and_a_hidden_check_can_lose_a_turn() {
    let world = counter().await;
    world.write("../home/config.toml", "[goals]\nmin_gain = 0.5\n");
    let flags = ["--hidden-check", "test ! -e trick", "--max-turns", "3"];
    let ran =
        lower(&world, &flags, &["echo 9.8 > n", "echo 1 > n; touch trick", "echo 9.5 > n"]).await.exited(0);
    assert_eq!(scores(&ran), [json!([9.8, false]), json!([1.0, false]), json!([9.5, true])]);
}

#[tokio::test]
async fn what_cannot_work_is_refused_before_any_model_call() {
    let world = counter().await;
    assert_has!(
        world.goal(&["g", "--maximize", "echo fine"], &[]).await.exited(1).out,
        "printed no number: fine"
    );
    let refused = [
        (&["--target", "1"][..], "needs a score"),
        (&["--maximize", "a", "--minimize", "b"], "--minimize"),
        (&["--maximize", "a", "--target", "nan"], "finite"),
        (&["--maximize", "a", "--done-when", "it is tidy"], "add a target"),
    ];
    for (flags, cause) in refused {
        assert_has!(world.goal(&[&["g"], flags].concat(), &[]).await.exited(2).err, cause);
    }
    let session = world.open(world.builder().set("checkpoints.enabled", false)).await;
    assert_has!(
        session.start_goal(Goal::new("g").maximize("cat n")).await.unwrap_err(),
        "checkpoints.enabled"
    );
    assert!(world.server.seen("main").is_empty());
}

#[tokio::test]
async fn ctrl_c_leaves_the_best_version_and_after_a_kill_a_resume_restores_it() {
    for signal in [Signal::INT, Signal::KILL] {
        let world = counter().await;
        let mut tether = world.tether("tether");
        let hang = Answer::shell("echo 99 > n; exec 3> tether; echo >&3; sleep 600");
        world.server.queue([Answer::shell("echo 8 > n"), Answer::text("Lowered."), hang]);
        let process = world.spawn(&["goal", "lower it", "--minimize", "sh score.sh", "--json"]);
        tether.started().await;
        process.signal(signal);
        process.finish().await;
        assert_eq!(world.read("n"), if signal == Signal::INT { "8\n" } else { "99\n" });
        world.write("notes", "mine");

        let resumed = world
            .goal(&["--resume", "last", "--max-turns", "1", "--json"], &["cp n seen; echo 7 > n"])
            .await
            .exited(0);
        assert_eq!(
            (&*world.read("seen"), &resumed.only("goal_finished")["metric"]),
            ("8\n", &json!({"start": 10.0, "best": 7.0}))
        );
        if signal == Signal::KILL {
            let warning = resumed.only("warning")["message"].to_string();
            assert_has!(warning, "notes", "--saved 1");
            world.run(&["sessions", "rewind", "last", "--saved", "1"]).await.exited(0);
            assert_eq!(world.read("notes"), "mine");
        }
    }
}

#[tokio::test]
async fn what_the_user_changes_between_runs_becomes_the_best_version() {
    let world = counter().await;
    lower(&world, &["--max-turns", "1"], &[]).await.exited(5);
    world.write("n", "5\n");
    world.goal(&["--resume", "last"], &["echo 6 > n"]).await;
    assert_eq!(world.read("n"), "5\n");
}

#[tokio::test]
async fn a_goal_is_not_done_on_a_version_that_the_user_broke_between_runs() {
    let world = counter().await;
    lower(&world, &["--max-turns", "1", "--check", "test ! -e bad"], &[]).await.exited(5);
    world.write("n", "1\n");
    world.write("bad", "");
    let resumed = world.goal(&["--resume", "last", "--json"], &["rm bad; echo 5 > n"]).await.exited(5);
    let finished = resumed.only("goal_finished");
    assert_has!(finished["reason"].to_string(), "fails a check");
    assert_eq!(finished["checks"][0]["after"], false);
    let report = world.run(&["sessions", "report", "last"]).await.exited(0);
    assert_has!(report.out, "| 1 | kept: the user's edits", "on a turn that was put back");
}

#[tokio::test]
async fn neither_a_warning_nor_another_unit_nor_drift_passes_for_a_gain() {
    let world = counter().await;
    world.write("n", "900 msec\n");
    world.write("score.sh", "cat n; echo 'removed in version 3' >&2\n");
    let ran = lower(&world, &["--max-turns", "2"], &["echo 1.2 sec > n", "echo 0.5 sec > n"]).await.exited(0);
    assert_eq!(scores(&ran), [json!([1200.0, false]), json!([500.0, true])]);

    let world = counter().await;
    world.write("score.sh", "date +%s%N | cut -c5-16 >&2\n");
    let ran =
        world.goal(&["raise it", "--maximize", "sh score.sh", "--max-turns", "1", "--json"], &["true"]).await;
    assert_has!(ran.exited(5).only("verdict")["reason"].to_string(), "changed no file");
}

#[tokio::test]
async fn clearing_the_goal_takes_its_open_turn_back() {
    let world = counter().await;
    let session = world.session().await;
    let mut events = session.events();
    drop(session.start_goal(Goal::new("g").maximize("cat n")).await.unwrap());
    world.server.answer("main", Answer::shell("echo 1 > n")).await;
    let _unanswered = world.server.next("main").await;
    session.clear_goal().await.unwrap();
    crate::support::until!(events, sedulo::EventKind::RewindFinished { .. });
    assert_eq!(world.read("n"), "10\n");

    world.server.queue([Answer::shell("echo 12 > n"), Answer::text("Raised.")]);
    let outcome =
        soon(session.run_goal(Goal::new("g").maximize("cat n").target(12.0).without_judge())).await.unwrap();
    assert_eq!((outcome.status, outcome.metric.unwrap().best), (GoalStatus::Done, 12.0));
}

#[cfg(feature = "server")]
#[tokio::test]
async fn the_api_runs_a_metric_with_a_plan_and_fresh_contexts() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let session = server.open().await;
    let mut events = server.follow(&session).await;
    let plan = json!({"todos": [{"id": "1", "content": "Add a file", "status": "in_progress"}]});
    world.server.queue([Answer::call("todo", plan), Answer::shell("touch a"), Answer::text("Added.")]);
    let goal = json!({"text": "g", "maximize": "ls | wc -l", "target": 1, "fresh_context": true, "checks_only": true});
    let costly = json!({"text": "g", "max_cost": 1});
    assert_has!(server.post(&format!("{session}/goal"), costly).await.text, "model.price");
    server.post(&format!("{session}/goal"), goal).await.is(200);
    assert_eq!(events.until("goal_finished").await["metric"], json!({"start": 0.0, "best": 1.0}));
    assert_eq!(server.get(&format!("{session}/goal")).await.is(200)["plan"][0]["content"], "Add a file");
}
