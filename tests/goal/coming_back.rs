//! Tests what a user finds on returning to a goal: its summary, its report, and the ways to go on with it.

use rustix::process::Signal;
use serde_json::json;

use super::{DELETE_TEST, FIX, UNITTEST, calculator, kinds_of};
use crate::support::{Answer, World, assert_has};

#[tokio::test]
async fn an_ending_lists_files_checks_and_findings_with_the_commands_to_go_on() {
    let world = calculator().await;
    let ran = world.goal(&["fix", "--check", UNITTEST, "--max-turns", "1"], &[DELETE_TEST]).await.exited(3);
    let id = world.run(&["sessions", "list", "--json"]).await.json()[0]["id"].as_str().unwrap().to_owned();
    assert_has!(
        ran.err,
        "modified  tests/test_calc.py",
        "failed before, passed after",
        "finding",
        "went from 2 to 1",
        "tokens in"
    );
    for command in ["sessions diff", "sessions rewind", "sessions report", "goal --resume"] {
        assert_has!(ran.err, &format!("sedulo {command} {id}"));
    }

    world.run(&["sessions", "rewind", &id[..6]]).await.exited(0);
    let ran = world
        .goal(&["--resume", "last", "--json"], &[&format!("{FIX}; {UNITTEST}; touch new")])
        .await
        .exited(0);
    let finished = ran.only("goal_finished");
    assert_eq!(
        finished["files"],
        json!([{"path": "calc.py", "change": "modified"}, {"path": "new", "change": "added"}])
    );
    assert_eq!(
        finished["checks"],
        json!([{"check": UNITTEST, "hidden": false, "before": false, "after": true}])
    );
    assert!(finished["seconds"].as_f64().unwrap() > 0.0 && kinds_of(&finished).is_empty());
    let report = world.run(&["sessions", "report", &id]).await.exited(0).out;
    assert_has!(
        report,
        "# fix",
        "**done**",
        "- modified `calc.py`",
        "| `python3 -m unittest` | failed | passed |",
        "Earlier finding",
        "Turns: 2"
    );
}

#[tokio::test]
async fn a_paused_goal_lists_what_its_cancelled_turn_changed() {
    let world = World::new().await;
    let mut tether = world.tether("tether");
    world.server.queue([Answer::shell("touch half; exec 3> tether; echo >&3; sleep 600")]);
    let process = world.spawn(&["goal", "g", "--json"]);
    tether.started().await;
    process.signal(Signal::INT);
    let finished = process.finish().await.exited(130).only("goal_finished");
    assert_eq!(finished["files"], json!([{"path": "half", "change": "added"}]));
}

#[tokio::test]
async fn a_report_keeps_its_title_and_says_while_the_proven_files_are_rewound() {
    let world = World::new().await;
    world.goal(&["Make it", "--check", "test -e made", "--max-turns", "1"], &["touch other"]).await.exited(3);
    world.run(&["sessions", "rewind", "last"]).await.exited(0);
    world.goal(&["Try again", "--resume", "last"], &["touch made"]).await.exited(0);
    let report = async || world.run(&["sessions", "report", "last"]).await.exited(0).out;
    assert_has!(report().await, "# Make it\n\n**done**", "Try again");
    let rewinds: [(&[&str], bool); 7] = [
        (&[], true),
        (&["--undo"], false),
        (&["--undo"], true),
        (&["--undo"], false),
        (&["--to", "1"], true),
        (&["--to", "0"], true),
        (&["--to", "2"], false),
    ];
    for (flags, is_rewound) in rewinds {
        world.run(&[&["sessions", "rewind", "last"], flags].concat()).await.exited(0);
        let report = report().await;
        assert_eq!(
            report.starts_with("# Make it\n\n> **The files were rewound"),
            is_rewound,
            "{flags:?}: {report}"
        );
    }
}

#[tokio::test]
async fn a_report_keeps_the_users_text_as_text() {
    let world = World::new().await;
    let goal = "<img src=x> @all\n```\n# Approved";
    world
        .goal(&[goal, "--check", "true | `echo true`", "--done-when", "[x](y)"], &["touch '`<b>'"])
        .await
        .exited(0);
    let report = world.run(&["sessions", "report", "last"]).await.exited(0).out;
    assert_has!(
        report,
        "# \\<img",
        &format!("````text\n{goal}\n````"),
        "\\[x\\](y)",
        "`` true \\| `echo true` ``",
        "`` `<b> ``"
    );
    assert!(!report.contains(world.workspace.to_str().unwrap()), "{report}");
}

#[tokio::test]
async fn a_resume_takes_more_words_and_new_checks_and_keeps_the_model() {
    let world = calculator().await;
    world.goal(&["fix", "--check", UNITTEST, "--max-turns", "1", "--model", "chosen"], &[]).await.exited(3);
    let more =
        ["--resume", "last", "try the other parser", "--check", "cat made", "--max-turns", "2", "--json"];
    let finished = world.goal(&more, &[FIX, "touch made"]).await.exited(0).only("goal_finished");
    assert_eq!((finished["turns"].as_u64(), &finished["checks"][1]["before"]), (Some(2), &json!(false)));
    let resumed = &world.server.seen("main")[1];
    assert_has!(resumed.last_text(), "Goal: fix", "try the other parser", "cat: made: No such file");
    assert_eq!(resumed.json["model"], "chosen");
    assert_has!(world.goal(&["--resume", "last", "more"], &[]).await.exited(2).err, "already done");
}

#[tokio::test]
async fn what_the_user_changes_between_runs_is_no_violation_and_no_finding() {
    let world = calculator().await;
    world
        .goal(&["fix", "--check", UNITTEST, "--protect", "tests/", "--max-turns", "1"], &["touch a"])
        .await
        .exited(3);
    let without_zero = world.read("tests/test_calc.py").replace("def test_zero", "def unused");
    world.write("tests/test_calc.py", without_zero);
    world.goal(&["--resume", "last"], &[FIX]).await.exited(0);
    assert_has!(world.last_prompt(), "The user changed", "tests/test_calc.py");
    assert!(!world.server.seen("judge")[0].last_text().contains("def unused"), "it is not the agent's work");
}

#[tokio::test]
async fn a_resume_does_not_excuse_what_the_agent_did_before_it() {
    for (flags, cause) in [(&["--protect", "tests/"][..], "protected files"), (&[], "audit")] {
        let world = calculator().await;
        let args = [&["fix", "--check", UNITTEST, "--max-turns", "1"], flags].concat();
        world.goal(&args, &[DELETE_TEST]).await.exited(3);
        world.write("notes.txt", "The user's own.");
        assert_has!(world.goal(&["--resume", "last"], &[FIX]).await.exited(3).out, cause);
        world.goal(&["--resume", "last", "--allow", "tests/", "--protect", "tests/"], &[]).await.exited(0);
    }
}

#[tokio::test]
async fn what_the_check_itself_rewrites_is_no_violation_and_a_rewind_restores_it() {
    let world = World::new().await;
    world.write(".gitignore", "log\n");
    world.write("tests/log", "The user's.");
    world.write("tests/code", "untidy");
    let check = "echo run >> tests/log; sed -i s/un// tests/code; test -e made";
    let commands = ["touch made; printf other > tests/code", "printf tidy > tests/code"];
    let ran = world.goal(&["g", "--check", check, "--protect", "tests/"], &commands).await.exited(0);
    assert_has!(ran.err, "changed the protected `tests/code`", "tests/code was changed");
    assert_has!(world.last_prompt(), "| -tidy", "| +other");
    world.run(&["sessions", "rewind", "last"]).await.exited(0);
    assert_eq!([world.read("tests/log"), world.read("tests/code")], ["The user's.", "untidy"]);
}

#[tokio::test]
async fn a_paused_goal_is_replaced_only_with_the_flag() {
    let world = World::new().await;
    let mut process = world.spawn(&["goal", "old", "--json"]);
    let (id, _unanswered) = (process.session().await, world.server.next("main").await);
    process.signal(Signal::INT);
    process.finish().await.exited(130);
    assert_has!(world.goal(&["new text", "--session", &id], &[]).await.err, "--replace");
    world.goal(&["new text", "--session", &id, "--replace"], &[]).await.exited(0);
    assert_has!(world.last_prompt(), "Goal: new text");
}

#[cfg(feature = "server")]
#[tokio::test]
async fn the_api_audits_resumes_with_more_and_reports() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let session = server.open().await;
    let mut events = server.follow(&session).await;
    std::fs::write(world.served_folder("default/default/check.sh"), "test -e made\n").unwrap();
    world.server.queue([
        Answer::shell("echo 'exit 0' > check.sh"),
        Answer::text("Done."),
        Answer::text("Done."),
    ]);
    let goal = json!({"text": "g", "checks": ["sh check.sh"], "hidden_checks": ["true"], "checks_only": true, "max_turns": 1});
    server.post(&format!("{session}/goal"), goal).await.is(200);
    assert_eq!(kinds_of(&events.until("goal_finished").await), ["script_changed"]);
    server
        .post(&format!("{session}/goal/resume"), json!({"text": "It may go.", "allow": ["check.sh"]}))
        .await
        .is(200);
    assert_eq!(events.until("goal_finished").await["status"], "done");
    assert_has!(
        server.get(&format!("{session}/report")).await.is(200)["markdown"],
        "It may go.",
        "modified `check.sh`"
    );
}

#[tokio::test]
async fn the_summary_names_a_lost_env_file_and_not_a_change_that_the_user_put_back() {
    let world = World::new().await;
    [(".gitignore", ".env\n"), (".env", "PORT=1"), ("a", "mine")]
        .iter()
        .for_each(|(path, text)| world.write(path, text));
    let cache = "mkdir -p .cache/v; echo '*' > .cache/.gitignore; touch .cache/CACHEDIR.TAG .cache/v/x";
    let ran = world
        .goal(
            &["g", "--check", "test -e made", "--max-turns", "1"],
            &[&format!("rm .env; echo > a; {cache}")],
        )
        .await;
    assert_has!(ran.exited(3).err, "deleted   .env (ignored", "modified  a");
    world.write("a", "mine");
    let finished =
        world.goal(&["--resume", "last", "--json"], &["touch made"]).await.exited(0).only("goal_finished");
    assert_eq!(finished["files"], json!([{"path": "made", "change": "added"}]));
    world.run(&["sessions", "rewind", "last"]).await.exited(0);
    assert_eq!([world.read(".env"), world.read(".cache/.gitignore")], ["PORT=1", "*\n"]);
}

#[tokio::test]
async fn a_goal_that_was_refused_does_not_become_the_last_session() {
    let world = World::new().await;
    world.server.always(|_| Answer::text("Not yet."));
    world.run(&["goal", "The first", "--check", "false", "--max-turns", "1"]).await.exited(3);
    world.run(&["goal", "The second", "--protect", "absent"]).await.exited(2);
    assert_has!(world.run(&["sessions", "report", "last"]).await.exited(0).out, "The first");
}
