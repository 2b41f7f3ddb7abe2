//! Tests the `terminal` tool.

use sedulo::TurnEnding;
use serde_json::json;

use crate::support::{Answer, World, assert_has, soon};

/// A command that leaves a grandchild behind. The grandchild holds the pipe `tether` open, and ignores SIGTERM and
/// SIGHUP.
const SPAWN: &str = "exec 3> tether; (trap '' TERM HUP; sleep 1000 &) > /dev/null 2>&1; echo >&3";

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
    assert!(text.starts_with("exit code 0\nFIRST\n") && text.ends_with("LAST") && text.len() < 52_000);
    assert_has!(text, "[... 199", "bytes left out");
}

#[tokio::test]
async fn the_whole_process_group_ends_with_the_command() {
    let world = World::new().await;
    let mut tether = world.tether("tether");
    assert!(!world.call("terminal", json!({"command": SPAWN})).await.failed);
    tether.started().await;
    tether.all_ended().await;
}

#[tokio::test]
async fn the_whole_process_group_ends_at_the_timeout() {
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
async fn the_whole_process_group_ends_when_the_turn_is_cancelled() {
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
