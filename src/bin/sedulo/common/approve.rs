//! Asks the person at the terminal whether a tool call may run.

use std::io::{BufRead, IsTerminal};

use sedulo::{Approval, Approvals, Session};
use serde_json::Value;

use super::output::{BOLD, Stream};

/// Returns the question to ask. It holds the whole command, with every character that a terminal could hide written
/// as an escape.
pub fn question(approval: &Approval) -> String {
    let request = &approval.request;
    let arguments: Value = serde_json::from_str(&request.arguments).unwrap_or_default();
    let what = arguments["command"].as_str().unwrap_or(&request.arguments);
    let visible = |c: char| {
        if c.is_ascii_graphic() || c.is_alphanumeric() || c == ' ' || c == '\n' {
            c.to_string()
        } else {
            c.escape_default().to_string()
        }
    };
    let warning = if request.unsandboxed.is_some() { ", with no sandbox" } else { "" };
    format!(
        "{}\nRun this {}{warning}? [y/N]",
        what.chars().map(visible).collect::<String>(),
        request.tool.replace("terminal", "command")
    )
}

/// Reads a line as yes or no. An empty line means no, and any other text gives `None`.
pub fn answer(line: &str) -> Option<bool> {
    match line.trim().to_lowercase().as_str() {
        "y" | "yes" => Some(true),
        "" | "n" | "no" => Some(false),
        _ => None,
    }
}

/// Waits for the next call that needs approval. Returns `None` at once if nobody listens for approvals.
pub async fn next(approvals: &mut Option<Approvals>) -> Option<Approval> {
    approvals.as_mut()?.next().await
}

/// Subscribes to the session's approvals, but only if there is a terminal to ask on.
pub fn listen_on_terminal(session: &Session) -> Option<Approvals> {
    (std::io::stdin().is_terminal() && std::io::stderr().is_terminal()).then(|| session.approvals())
}

/// Asks the question, and allows the call if the answer is yes. A read from the terminal cannot be cancelled, so
/// this runs on a thread that nothing waits for.
pub fn ask(approval: Approval) {
    let _ = std::thread::Builder::new().spawn(move || {
        let mut input = std::io::stdin().lock();
        Stream::Err.write(BOLD, &format!("{} ", question(&approval)));
        let mut line = String::new();
        if input.read_line(&mut line).is_ok() && answer(&line) == Some(true) {
            approval.allow();
        }
    });
}
