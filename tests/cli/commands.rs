//! Tests the main commands as people and scripts use them: their output, their exit codes and Ctrl-C.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Answer, Ran, World, assert_has};

#[tokio::test]
async fn the_demo_needs_nothing_and_leaves_nothing() {
    let world = World::new().await;
    let ran = Ran::of(world.command(&["demo"]).env("TMPDIR", &world.workspace)).await.exited(0);
    assert_has!(ran.out, "scripted", "check failed", "✗ audit: The check `sh test.sh`", "done after 3 turns");
    assert!(ran.out.trim_end().ends_with("sedulo init"));
    assert!(!world.home.exists() && world.workspace.read_dir().unwrap().count() == 0);
    assert!(world.server.seen("main").is_empty());
}

#[tokio::test]
async fn the_live_demo_uses_the_configured_model() {
    let world = World::new().await;
    world.write("../home/config.toml", "[model]\nname = \"mine\"\n[goals]\nmax_turns = 1\n");
    world.server.always(|_| Answer::text("I give up."));
    assert!(!world.run(&["demo", "--live"]).await.exited(3).out.contains("scripted"));
    assert_eq!(world.server.seen("main")[0].json["model"], "mine");
}

#[tokio::test]
async fn each_ending_has_its_status_and_exit_code() {
    let cases = [
        ("done", 0, Answer::text("Hi."), "done", "9"),
        ("out_of_budget", 3, Answer::text("Hi."), "continue", "2"),
        ("blocked", 4, Answer::text("Hi."), "blocked", "9"),
        ("stalled", 5, Answer::text("Hi."), "continue", "9"),
        ("failed", 1, Answer::error(401, "no"), "done", "9"),
    ];
    for (status, code, answer, verdict, turns) in cases {
        let world = World::new().await;
        world.server.always(move |seen| {
            if seen.purpose() == "main" { answer.clone() } else { Answer::verdict(verdict, "because") }
        });
        let ran = world.run(&["--json", "goal", "x", "--max-turns", turns]).await.exited(code);
        let events = ran.events();
        assert_eq!(events[0]["type"], "session_started");
        assert!(events.iter().all(|event| event["session"] == ran.session()));
        let last = ran.only("goal_finished");
        assert!(
            last["status"] == status
                && last["turns"].is_u64()
                && last["reason"].is_string()
                && events.last() == Some(&last)
        );
        assert_eq!(ran.err.contains("goal --resume"), code != 0);
    }
}

#[tokio::test]
async fn a_person_sees_text_calls_turns_verdicts_and_tokens_but_no_escapes() {
    let world = World::new().await;
    world.server.queue([
        Answer::shell("printf '\\033[2Jcleared'; false"),
        Answer::text("All \x1b]0;title\x07set\x1b[31m.\r"),
        Answer::verdict("done", "looks \x1b[1mright"),
    ]);
    let ran = world.run(&["goal", "x", "--check", "true"]).await.exited(0);
    assert_has!(
        ran.err,
        "turn 1/20",
        "→ terminal printf",
        "cleared",
        "check passed: true",
        "verdict: done",
        "tokens in"
    );
    assert_eq!(ran.out, "All set.\ndone after 1 turn: looks right\n");
    assert!(!ran.err.contains('\x1b'));
}

#[tokio::test]
async fn ctrl_c_pauses_and_prints_a_command_that_resumes() {
    let world = World::new().await;
    let home = world.root.join("my home");
    let process =
        world.spawn(&["goal", "x", "--json", "--home", home.to_str().unwrap(), "--profile", "work"]);
    let _hanging = world.server.next("main").await;
    process.signal(Signal::INT);
    let ran = process.finish().await.exited(130);
    assert_eq!(ran.only("goal_finished")["status"], "paused");

    world.server.queue([Answer::text("Done."), Answer::verdict("done", "yes")]);
    let resume = ran.err.split_once("To go on: sedulo").unwrap().1.trim();
    let script = format!("\"$0\" {resume} --done-when 'it is tidy'");
    Ran::of(world.program("sh").args(["-c", &script, env!("CARGO_BIN_EXE_sedulo")])).await.exited(0);
    assert_has!(world.server.seen("judge")[0].last_text(), "it is tidy");
    assert_eq!(home.metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[tokio::test]
async fn ask_prints_the_answer_alone_and_sessions_can_be_continued_listed_and_shown() {
    let world = World::new().await;
    world.server.queue([
        Answer::text("One."),
        Answer::shell("echo hi"),
        Answer::text("Two."),
        Answer::text("Other."),
    ]);
    let first = world.run(&["ask", "first", "--json"]).await.exited(0);
    assert_eq!(first.only("turn_finished")["text"], "One.");
    let id = first.session();
    assert_eq!(world.run(&["ask", "second", "--session", &id]).await.exited(0).out, "Two.\n");
    world.write("input", "from a pipe");
    Ran::of(world.command(&["ask", "-"]).stdin(std::fs::File::open(world.workspace.join("input")).unwrap()))
        .await
        .exited(0);

    let list = world.run(&["sessions", "list", "--json"]).await.json();
    assert_eq!(
        (&list[0]["title"], &list[1]["id"], &list[1]["turns"]),
        (&"from a pipe".into(), &id.as_str().into(), &2.into())
    );
    assert_has!(world.run(&["sessions", "list"]).await.out, &id, "first");
    assert_has!(world.run(&["sessions", "show", &id]).await.out, "first", "One.", "echo hi", "Two.");
}

#[tokio::test]
async fn wrong_usage_exits_with_2_and_calls_no_model() {
    let world = World::new().await;
    let cases: [(&[&str], &str); 9] = [
        (&["goal"], "required"),
        (&["goal", " "], "empty"),
        (&["goal", "x", "--max-turns", "0"], "--max-turns"),
        (&["goal", "x", "--max-time", "soon"], "30m"),
        (&["goal", "x", "--no-judge"], "--check"),
        (&["goal", "x", "--workspace", "missing"], "name an existing folder"),
        (&["goal", "--resume", "nothing"], "sessions list"),
        (&["sessions", "show", "' OR 1=1 --"], "sessions list"),
        (&["ask", "x", "--profile", "../up"], "not a profile name"),
    ];
    for (args, words) in cases {
        assert_has!(world.run(args).await.exited(2).err, words);
    }
    assert!(world.server.seen("main").is_empty());
}

#[tokio::test]
async fn progress_names_the_call_that_failed_and_the_files_that_a_diff_edits() {
    let world = World::new().await;
    world.write("there.txt", "a\n");
    let read = |index: u32, path: &str| {
        let function = json!({"name": "read_file", "arguments": json!({"path": path}).to_string()});
        json!({"tool_calls": [{"index": index, "id": format!("read_{index}"), "function": function}]})
    };
    world.server.queue([
        Answer::unfinished([read(0, "missing.txt"), read(1, "there.txt")]).finish("tool_calls"),
        Answer::call("patch", json!({"patch": "--- a/there.txt\n+++ b/there.txt\n@@ -1 +1 @@\n-a\n+b\n"})),
        Answer::text("Done."),
    ]);
    let ran = world.run(&["ask", "go"]).await.exited(0);
    assert_has!(ran.out + &ran.err, "✗ read_file missing.txt:", "→ patch there.txt");
}
