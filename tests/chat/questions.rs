//! The questions that need a terminal: approvals, and consent to a project's MCP servers.

use serde_json::json;

use super::terminal::Terminal;
use crate::support::{Answer, World, assert_has};

#[tokio::test]
async fn a_command_without_a_sandbox_is_shown_and_can_be_refused_or_always_allowed() {
    let world = World::new().await;
    // A workspace that holds sedulo's home cannot be sandboxed.
    let terminal = Terminal::chat(&world, &["--workspace", ".."]).await;
    terminal.enter("work");
    for (round, answer) in (1..).zip(["n", "a"]) {
        world.server.answer("main", Answer::shell("echo x >> ran")).await;
        let question = "│ $ echo x >> ran\nRun this command, with no sandbox? [y/N]";
        terminal.until(question, |screen| screen.matches(question).count() == round).await;
        assert!(!world.root.join("ran").exists());
        terminal.enter(answer);
    }
    world.server.answer("main", Answer::shell("echo x >> ran")).await;
    world.server.next("main").await;
    assert_eq!(world.read("../ran"), "x\nx\n");
}

#[tokio::test]
async fn a_projects_mcp_servers_start_only_after_a_yes_and_the_answer_is_kept() {
    for (answer, is_allowed) in [("y", true), ("", false)] {
        let world = World::new().await;
        let (script, mark) = (
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/echo_server.py"),
            world.root.join("started"),
        );
        let server =
            json!({"command": "sh", "args": ["-c", "touch \"$0\"; exec python3 \"$1\"", mark, script]});
        world.write(".mcp.json", json!({"mcpServers": {"mirror": server}}).to_string());
        let terminal = Terminal::start(world.command(&["chat"]));
        assert_has!(terminal.shows("Use them? [y/N]").await, "mirror: runs sh");
        assert!(!mark.exists());
        terminal.enter(answer);
        terminal.is_idle().await;
        terminal.enter("hi");
        let request = world.server.answer("main", Answer::text("Hello.")).await;
        assert_eq!(
            (request.json["tools"].to_string().contains("mirror"), mark.exists()),
            (is_allowed, is_allowed)
        );
        terminal.leave().await;
        assert!(!Terminal::chat(&world, &[]).await.leave().await.contains("Use them?"));
    }
}
