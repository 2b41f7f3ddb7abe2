//! Tests that a secret is not passed on, stored or learned, and that its marker never gets into a file.

mod editing;
mod env_files;
mod formats;
mod logs;
mod saving;
mod variables;

use serde_json::json;

use crate::support::{Agent, World, tree};

const PASSWORD: &str = "h8Kq2mZp-w4Lx";
const MARKER: &str = "[redacted secret ";

/// Makes up a token. It is put together here, so that no scanner finds one in this repository.
fn token(start: &str, length: usize) -> String {
    start.chars().chain("Zq7Wm2Xk9Rv4Tb8N".chars().cycle().take(length)).collect()
}

/// Makes up a private key with four lines in its body.
fn private_key() -> String {
    let lines = [token("MIIE", 60), token("b", 63), token("c", 63), "dQw9Zz==".to_owned()];
    format!("-----BEGIN {0} KEY-----\n{1}\n-----END {0} KEY-----\n", "RSA PRIVATE", lines.join("\n"))
}

#[track_caller]
fn assert_hides(text: &str, secrets: &[&str]) {
    for secret in secrets {
        assert!(!text.contains(secret), "{secret:?} is in:\n{text}");
    }
}

/// Fails if any file in the home holds one of the secrets.
#[track_caller]
fn assert_not_stored(world: &World, secrets: &[&str]) {
    // A checkpoint is a copy of the workspace, with whatever secrets that holds.
    for (path, (_, bytes)) in
        tree(&world.home).into_iter().filter(|(path, _)| !path.starts_with("checkpoints"))
    {
        let text = String::from_utf8_lossy(&bytes);
        assert!(!secrets.iter().any(|secret| text.contains(secret)), "{} holds a secret", path.display());
    }
}

/// Reads a file as the model sees it, and removes the line numbers.
async fn seen(agent: &Agent, path: &str) -> String {
    let page = agent.ok("read_file", json!({"path": path})).await;
    page.lines().flat_map(|line| [line.split_once('|').unwrap().1, "\n"]).collect()
}

async fn run(agent: &Agent, command: &str) -> String {
    agent.ok("terminal", json!({"command": command})).await
}
