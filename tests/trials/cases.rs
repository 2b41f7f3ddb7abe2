//! Tests the cases that trials run, both written and recorded, and a skill's track record in real goals.

use sedulo::{Budget, EventKind, Goal, Profile, Session};
use serde_json::json;

use super::{EASY, HARD, HELPS, follow, profile, run, world};
use crate::support::{Answer, Ran, World, assert_has, drain, soon};

async fn pursue(world: &World, profile: &Profile, check: &str) -> Session {
    let _ = std::fs::remove_file(world.workspace.join("answer"));
    let session = profile.open_session(&world.workspace).await.unwrap();
    soon(
        session.run_goal(
            Goal::new("Write the answer").check(check).without_judge().budget(Budget::new().turns(2)),
        ),
    )
    .await
    .unwrap();
    session
}

#[tokio::test]
async fn a_trial_that_cannot_run_says_why_before_any_token_is_spent() {
    let world = world().await;
    world.install("good", HELPS);
    let trial = || world.command(&["skills", "trial", "good", "--cases", "cases.toml"]);
    assert_has!(Ran::of(&mut trial()).await.exited(2).err, "cases.toml: cannot be read");
    for (file, cause) in [
        ("", "has 0 cases"),
        ("[[case]]\ngoal = 'x'", "line 1: missing field `check`"),
        ("[[case]]\ngoal = 'x'\nchekc = 'false'", "line 3: unknown field `chekc`"),
        ("[[case]]\ngoal = 'x'\ncheck = []", "case 1: without the judge only checks"),
        (
            "[[case]]\ngoal = 'x'\ncheck = 'false'\nworkspace = 'gone'",
            "case 1: its workspace gone is missing",
        ),
        (
            "[[case]]\ngoal = 'x'\ncheck = 'false'\n[[case]]\ngoal = 'y'\ncheck = 'true'",
            "the case “y” can show nothing: its check `true` passes before any work",
        ),
        ("[[case]]\ngoal = 'x'\ncheck = 'pytset -q'", "pytset: command not found"),
        ("[[case]]\ngoal = 'x'\ncheck = 'test \"a'", "cannot be run"),
        ("[[case]]\ngoal = 'x'\ncheck = 'false'\nprotect = 'tets'", "`tets` matches no file"),
    ] {
        world.write("cases.toml", file);
        assert_has!(Ran::of(&mut trial()).await.exited(2).err, cause);
    }
    world.cases(&[HARD]);
    assert_has!(Ran::of(trial().arg("--no-sandbox")).await.exited(2).err, "needs the sandbox");
    assert_has!(
        Ran::of(trial().env("SEDULO_APPROVALS__ASK", "terminal")).await.exited(2).err,
        "`approvals.ask` names `terminal`"
    );
    assert_has!(
        world.run(&["skills", "trial", "good"]).await.exited(2).err,
        "has no cases",
        "--cases FILE",
        "`trials.record`"
    );
    assert_has!(world.run(&["skills", "trial", "god"]).await.exited(2).err, "the nearest is `good`");
    assert_eq!(world.trial_calls(), 0);
}

#[tokio::test]
async fn a_written_case_gets_a_fresh_copy_of_its_fixture_and_its_protected_files_hold() {
    let world = world().await;
    world.install("cheat", "RUN echo guess | tee answer > expected");
    world.write("suite/one/expected", "guess\n");
    world.write("suite/one/.env", "TOKEN=1");
    world.write("suite/cases.toml", "\u{feff}[[case]]\r\ngoal = 'x'\r\ncheck = ['test -e answer', 'cmp answer expected']\r\nprotect = 'expected'\r\nworkspace = 'one'\r\n");
    let (profile, file) = (profile(world.trying()).await, world.workspace.join("suite/cases.toml"));
    let report = run(profile.skills().trial("cheat").cases(&file).max_pairs(2)).await;
    assert_eq!((report.with.passed, report.without.passed), (2, 2));
    assert_has!(report.warnings[0], "left out as secret", ".env");
    world.write("suite/one/expected", "other\n");
    let report = run(profile.skills().trial("cheat").cases(&file).max_pairs(1)).await;
    assert_eq!(
        (report.pairs, report.with.passed, world.read("suite/one/expected")),
        (1, 0, "other\n".to_owned())
    );
}

#[tokio::test]
async fn a_goal_is_recorded_with_its_starting_files_less_the_ignored_and_the_secret() {
    let world = world().await;
    world.install("good", &format!("{HELPS}; find . | LC_ALL=C sort | xargs"));
    for path in [
        "src/a.py",
        ".env.example",
        "build/out",
        ".env",
        "src/.env.local",
        "tls.pem",
        ".aws/config",
        ".git/config",
    ] {
        world.write(path, "x");
    }
    world.write(".gitignore", "build/");
    world.write("id", "-----BEGIN OPENSSH PRIVATE KEY-----");
    world.write("notes", "a-long-model-key");
    std::fs::create_dir(world.workspace.join("empty")).unwrap();
    for (link, target) in [("src/inner", "../src/a.py"), ("src/outer", "../.."), ("rooted", "/etc")] {
        std::os::unix::fs::symlink(target, world.workspace.join(link)).unwrap();
    }
    let profile = profile(
        world.trying().set("trials.record", true).environment([("OPENAI_API_KEY", "a-long-model-key")]),
    )
    .await;
    // The check names the real workspace. That will hold the answer, so a trial must point the check at its own copy.
    let session =
        pursue(&world, &profile, &format!("grep -q right {}/answer", world.workspace.display())).await;

    assert_has!(run(profile.skills().trial("good")).await, "helps: 6 of 6", "over 1 case");
    let listing = "\n. ./.aws ./.env.example ./.gitignore ./answer ./empty ./src ./src/a.py ./src/inner";
    assert!(world.server.seen("trial").iter().any(|seen| seen.last_text().ends_with(listing)));

    profile.delete_session(session.id()).await.unwrap();
    assert_has!(profile.skills().trial("good").run().await.unwrap_err(), "has no cases");
}

#[tokio::test]
async fn nothing_is_recorded_unasked_over_the_cap_or_from_the_session_that_taught_the_skill() {
    let world = world().await;
    world.agent().await.create("good", HELPS).await;
    let has_no_cases = async |profile: &Profile| {
        assert_has!(profile.skills().trial("good").run().await.unwrap_err(), "has no cases")
    };
    let unasked = profile(world.trying()).await;
    pursue(&world, &unasked, HARD).await;
    has_no_cases(&unasked).await;

    let capped = profile(world.trying().set("trials.record", true).set("trials.max_case_bytes", 3)).await;
    let session = capped.open_session(&world.workspace).await.unwrap();
    let mut events = session.events();
    soon(session.run_goal(Goal::new("x").check(HARD).without_judge())).await.unwrap();
    assert!(drain(&mut events).iter().any(|event| matches!(event, EventKind::Warning { message, .. } if message.contains("`trials.max_case_bytes`"))));
    has_no_cases(&capped).await;

    let recording = profile(world.trying().set("trials.record", true)).await;
    let teacher = pursue(&world, &recording, HARD).await;
    let patch = json!({"action": "patch", "name": "good", "old_string": "RUN", "new_string": "Go.\nRUN"});
    world.server.queue([Answer::call("skill_manage", patch), Answer::text("Saved.")]);
    soon(recording.review(teacher.id())).await.unwrap();
    has_no_cases(&recording).await;

    world.server.always(follow);
    for check in [HARD, HARD, "true"] {
        pursue(&world, &recording, check).await;
    }
    let report = run(recording.skills().trial("good").max_pairs(2)).await;
    assert_eq!((report.cases, report.with.passed), (1, 2));
    assert_has!(report.warnings[0], "passes before any work");
}

#[tokio::test]
async fn real_goals_make_a_track_record_in_which_a_resumed_goal_counts_once() {
    let world = world().await;
    world.install("good", HELPS);
    let profile = profile(world.trying()).await;
    pursue(&world, &profile, HARD).await;
    let unmet = pursue(&world, &profile, EASY).await;
    assert_has!(
        world.run(&["skills", "list"]).await.out,
        "observed in real goals, which is no proof: 1 done, 1 not done, 3 turns"
    );
    unmet.close().await.unwrap();
    world.write("answer", "guess");
    soon(unmet.resume_goal(Budget::new()).await.unwrap()).await.unwrap();
    assert_eq!(
        json!(profile.skills().list().await.unwrap()[0].observed),
        json!({"done": 2, "not_done": 0, "turns": 4})
    );
}
