//! Asking the person at the terminal whether a command may run.

use std::io::{BufRead, IsTerminal};

use sedulo::{Approval, Approvals, Session};
use serde_json::Value;

use super::output::{BOLD, Stream};

/// Shows the command whole, with anything that a terminal would hide spelled out.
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

pub fn answer(line: &str) -> Option<bool> {
    match line.trim().to_lowercase().as_str() {
        "y" | "yes" => Some(true),
        "" | "n" | "no" => Some(false),
        _ => None,
    }
}

pub async fn next(approvals: &mut Option<Approvals>) -> Option<Approval> {
    approvals.as_mut()?.next().await
}

/// For `goal` and `ask`: attends the session, if there is a person to ask.
pub fn attend(session: &Session) -> Option<Approvals> {
    (std::io::stdin().is_terminal() && std::io::stderr().is_terminal()).then(|| session.approvals())
}

/// On a thread that nothing waits for, since a read of the terminal cannot be cancelled.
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
