//! Tests that logs hold neither secrets nor control characters.

use serde_json::Value;

use super::{PASSWORD, assert_hides, token};
use crate::support::{Answer, Ran, World, assert_has};

#[tokio::test]
async fn a_servers_error_cannot_drive_the_terminal_or_leak_into_the_log() {
    let (world, github) = (World::new().await, token("ghp_", 36));
    let message = format!("bad \x1b]0;title\x07\x1b[2J \u{9b}2J \u{202e} {github} {PASSWORD}");
    for flags in [&[][..], &["--json"][..]] {
        world.server.queue([Answer::error(500, &message), Answer::text("ok")]);
        let mut command = world.command(&["ask", "hi"]);
        command.args(flags).env("SEDULO_LOG", "sedulo=info").env("DB_PASSWORD", PASSWORD);
        // The model's name is a field of a span, which only the log's own masking covers.
        let log = Ran::of(command.env("SEDULO_MODEL__NAME", format!("model-{PASSWORD}"))).await.exited(0).err;
        assert!(!log.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'), "{log:?}");
        let line = log.lines().find(|line| line.contains("WARN") && line.contains("retrying")).unwrap();
        assert_has!(line, r"\u001b]0;title\u0007", r"\u009b2J", "model-[redacted secret ");
        assert_hides(line, &[&github, PASSWORD]);
        assert_eq!(serde_json::from_str::<Value>(line).is_ok(), !flags.is_empty(), "{line}");
    }
}
