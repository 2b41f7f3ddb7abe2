//! Asks the person at the terminal whether a tool call may run.

use std::io::{BufRead, IsTerminal, Read};

use sedulo::{Approval, ApprovalRequest, Approvals, Session};
use serde_json::Value;
use tokio::sync::oneshot;

use super::output::{BOLD, DIM, PLAIN};
use super::terminal::edits::Edits;
use super::terminal::{Line, Size, diff};

const MAX_ANSWER_BYTES: u64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    Yes,
    Always,
    No,
}

impl Answer {
    /// Reads a line as an answer. An empty line means no, and any other text gives `None`.
    pub fn read(line: &str) -> Option<Self> {
        match line.trim().to_lowercase().as_str() {
            "y" | "yes" => Some(Self::Yes),
            "a" | "always" => Some(Self::Always),
            "" | "n" | "no" => Some(Self::No),
            _ => None,
        }
    }

    pub fn give(self, approval: Approval) {
        match self {
            Self::Yes => approval.allow(),
            Self::Always => approval.allow_always(),
            Self::No => drop(approval),
        }
    }
}

/// Returns all that the call would do, and then the question. Every character that a terminal could hide is written as
/// an escape.
pub fn question(request: &ApprovalRequest, edits: &Edits) -> Vec<Line> {
    let arguments: Value = serde_json::from_str(&request.arguments).unwrap_or_default();
    let width = Size::now().width();
    let warning = if request.unsandboxed.is_some() { ", with no sandbox" } else { "" };
    let tool = visible(&request.tool);
    let (mut lines, question, scope) = if let Some(command) = request.command() {
        let noun = tool.replace("terminal", "command");
        let mut lines = quoted("$ ", &command, width);
        let others = arguments.as_object().into_iter().flatten().filter(|(key, _)| *key != "command");
        lines.extend(others.flat_map(|(key, value)| quoted("  ", &format!("({key}: {value})"), width)));
        (lines, format!("Run this {noun}{warning}?"), format!("this {noun}"))
    } else if let Some(changes) = edits.proposed(&request.tool, &arguments) {
        let path =
            arguments["path"].as_str().map(|path| format!(" to {}", visible(path).replace('\n', "\\n")));
        let question = format!("Make this change{}?", path.unwrap_or_default());
        (diff::rows(&changes, width).collect(), question, tool)
    } else {
        let shown = serde_json::to_string_pretty(&arguments).ok().filter(|_| arguments.is_object());
        (quoted("", shown.as_ref().unwrap_or(&request.arguments), width), format!("Run this {tool}?"), tool)
    };
    lines.extend(Line::new(BOLD, &format!("{question} [y/N]")).wrap(width));
    lines.extend(Line::new(DIM, &format!("or a, to allow {scope} always in this session")).wrap(width));
    lines
}

/// Sets a text off with a bar, so that none of its lines can pass for the question.
fn quoted(mark: &str, text: &str, width: usize) -> Vec<Line> {
    let text = format!("{mark}{}", visible(text));
    let rows = text.lines().flat_map(|line| Line::new(PLAIN, line).split(width.saturating_sub(4)));
    rows.map(|row| Line::new(DIM, "  │ ").then(&row)).collect()
}

pub fn visible(text: &str) -> String {
    let is_shown = |c: char| c.is_ascii_graphic() || c.is_alphanumeric() || c == ' ' || c == '\n';
    text.chars().map(|c| if is_shown(c) { c.to_string() } else { c.escape_default().to_string() }).collect()
}

/// Waits for the next call that needs approval. Returns `None` at once if nobody listens for approvals.
pub async fn next(approvals: &mut Option<Approvals>) -> Option<Approval> {
    approvals.as_mut()?.next().await
}

/// Subscribes to the session's approvals, but only if there is a terminal to ask on.
pub fn listen_on_terminal(session: &Session) -> Option<Approvals> {
    (std::io::stdin().is_terminal() && std::io::stderr().is_terminal()).then(|| session.approvals())
}

/// Reads one line as an answer. A read from the terminal cannot be cancelled, so this runs on a thread that nothing
/// waits for.
pub fn read_answer() -> oneshot::Receiver<Answer> {
    let (sender, answer) = oneshot::channel();
    let _ = std::thread::Builder::new().spawn(move || {
        let mut line = String::new();
        let _ = std::io::stdin().lock().take(MAX_ANSWER_BYTES).read_line(&mut line);
        sender.send(Answer::read(&line).unwrap_or(Answer::No))
    });
    answer
}
