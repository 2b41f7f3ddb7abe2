//! Tests the `terminal` tool.

use sedulo::TurnEnding;
use serde_json::json;

use crate::support::{Answer, World, assert_has, soon};

/// A command that leaves a grandchild behind in another process group. The grandchild holds the pipe `tether` open, and
/// ignores SIGTERM and SIGHUP.
const SPAWN: &str = "exec 3> tether; (set -m; trap '' TERM HUP; sleep 1000 &) > /dev/null 2>&1; echo >&3";

#[tokio::test]
async fn a_command_reports_both_streams_in_order_and_its_exit_code() {
    let world = World::new().await;
    world.write("sub/here", "");
    let result = world
        .call("terminal", json!({"command": "ls; echo oops >&2; cat; echo end; exit 3", "workdir": "sub"}))
        .await;
    assert_eq!((result.text.as_str(), result.failed), ("error: exit code 3\nhere\noops\nend", true));
    assert_has!(
        world.call("terminal", json!({"command": "ls", "workdir": ".."})).await.text,
        "outside the workspace"
    );
    assert_has!(
        world.call("terminal", json!({"command": "ls", "workdir": "sub/here"})).await.text,
        "must be a folder"
    );
    assert_has!(world.call("terminal", json!({"command": "a\0b"})).await.text, "could not be run");
}

#[tokio::test]
async fn a_flood_of_output_keeps_its_head_and_tail() {
    let world = World::new().await;
    let text = world
        .call("terminal", json!({"command": "echo FIRST; yes é | head -c 20000001; echo LAST"}))
        .await
        .text;
    assert!(text.contains("\nFIRST\n") && text.ends_with("LAST") && text.len() < 52_000);
    assert_has!(text, "[... 199", "bytes left out");
}

#[tokio::test]
async fn all_that_a_command_started_ends_with_the_command() {
    let world = World::new().await;
    let mut tether = world.tether("tether");
    assert!(!world.call("terminal", json!({"command": SPAWN})).await.failed);
    tether.started().await;
    tether.all_ended().await;
}

#[tokio::test]
async fn all_that_a_command_started_ends_at_the_timeout() {
    let world = World::new().await;
    let mut tether = world.tether("tether");
    let result = world
        .call("terminal", json!({"command": format!("echo early; {SPAWN}; sleep 1000"), "timeout": 2}))
        .await;
    assert_has!(result.text, "timed out after 2s", "early");
    tether.started().await;
    tether.all_ended().await;
}

#[tokio::test]
async fn all_that_a_command_started_ends_when_the_turn_is_cancelled() {
    let world = World::new().await;
    let mut tether = world.tether("tether");
    world.server.queue([Answer::shell(&format!("{SPAWN}; sleep 1000"))]);
    let session = world.session().await;
    let turn = session.send("go").await.unwrap();
    tether.started().await;
    session.cancel().await.unwrap();
    tether.all_ended().await;
    assert_eq!(soon(turn).await.unwrap().ending, TurnEnding::Cancelled);

    let _next = session.send("and now?").await.unwrap();
    world.server.next("main").await.assert_calls_are_paired();
}

#[tokio::test]
async fn output_arrives_as_a_terminal_would_show_it() {
    let world = World::new().await;
    let agent = world.agent().await;
    for (command, shown) in [
        (r"printf '\033[1;31mFAILED\033[0m'", "FAILED"),
        (r"printf '\rgot %s of 500' $(seq 500)", "got 500 of 500"),
        (r"printf 'first\n'; printf 'got %s\r' $(seq 40000); printf '\nlast'", "first\ngot 40000\r\nlast"),
        (r"printf 'one\r\ntwo\r\nthree'", "one\r\ntwo\r\nthree"),
        (r"printf 'building\r\033[Kdone\n\033]8;;http://a\033\\link\033]8;;\033\\'", "done\nlink"),
        (r"printf 'kept\na 1\nb 1\n\033[2A\033[2Ka 2\n\033[2Kb 2\n'", "kept\na 2\nb 2"),
        (r"printf 'wait |\b/\b-\bok\a\n\033]0;never ended\ncaf\351\0é'", "wait ok\n\ncaf\u{FFFD}\né"),
    ] {
        assert_eq!(agent.ok("terminal", json!({"command": command})).await, format!("exit code 0\n{shown}"));
    }
}

#[tokio::test]
async fn the_whole_of_a_long_output_can_be_searched_and_paged() {
    let world = World::new().await;
    let command =
        r"seq -f 'test %g passed, and printed a rather long line' 5000 | sed '2500s/passed/\x1b[31mFAILED/'";
    for sandbox in [true, false] {
        let agent = world.agent_with(world.bare().set("sandbox.enabled", sandbox)).await;
        let result = agent.ok("terminal", json!({"command": command})).await;
        assert!(!result.contains("FAILED"));
        assert_eq!(agent.ok("terminal", json!({"command": command})).await, result);
        let path = result.split("all of it is in ").nth(1).unwrap().split(']').next().unwrap();
        assert_has!(
            agent.ok("search_files", json!({"pattern": "FAILED", "path": path})).await,
            "test 2500 FAILED"
        );
        assert_has!(
            agent.ok("read_file", json!({"path": path, "offset": 2500, "limit": 1})).await,
            "2500|test 2500 FAILED"
        );
        let compare = format!("{} | cmp - {path}", command.replace(r"\x1b[31m", ""));
        agent.ok("terminal", json!({"command": compare})).await;
        agent.next_session().await.refused("read_file", json!({"path": path})).await;
    }
}

#[tokio::test]
async fn the_file_tools_and_commands_share_the_temporary_folder() {
    let world = World::new().await;
    let agent = world.agent().await;
    agent.ok("write_file", json!({"path": "$TMPDIR/try.sh", "content": "echo tried"})).await;
    assert_has!(agent.ok("terminal", json!({"command": "sh $TMPDIR/try.sh"})).await, "tried");
    assert_eq!(world.workspace.read_dir().unwrap().count(), 0);
}
