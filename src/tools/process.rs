//! The tool `process`, which lists, reads, waits for and ends background processes.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, ToolContext, ToolError};
use crate::base::timeout::within;
use crate::transcript::ToolCall;

pub(super) struct Process;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    action: Action,
    /// The process's id
    session_id: Option<String>,
    /// Seconds to wait
    timeout: Option<f64>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    List,
    #[serde(alias = "poll", alias = "read")]
    Log,
    Wait,
    Kill,
}

impl Tool for Process {
    const NAME: &str = "process";
    const DESCRIPTION: &str = "List background processes, or read, wait for or end one.";
    const TOOLSET: &str = "terminal";
    type Args = Args;
    type Output = String;

    async fn call(&self, args: Args, context: &ToolContext) -> Result<String, ToolError> {
        let processes = &context.commands.processes;
        let list = || match Vec::from_iter(processes.all().iter().map(|process| process.line())) {
            lines if lines.is_empty() => "There is no background process.".to_owned(),
            lines => lines.join("\n"),
        };
        let process = match (args.action, args.session_id.and_then(|id| processes.find(&id))) {
            (Action::List, _) => return Ok(list()),
            (_, None) => {
                return Err(format!("`session_id` names no process of this session.\n{}", list()).into());
            }
            (_, Some(process)) => process,
        };
        match args.action {
            Action::Kill => process.kill().await,
            Action::Wait => {
                let asked = args.timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                within(asked.unwrap_or(context.settings.terminal.timeout.0), process.ended()).await;
            }
            Action::List | Action::Log => {}
        }
        Ok(process.report(&context.secrets))
    }
}

/// Whether a call waited for a background process that is still running. Repeating such a call is not a sign that the
/// model is stuck.
pub(crate) fn waits_for_a_process(call: &ToolCall, result: &str) -> bool {
    let waits = |args: Args| matches!(args.action, Action::Wait);
    call.name == Process::NAME
        && serde_json::from_str(&call.arguments).is_ok_and(waits)
        && result.lines().next().is_some_and(|line| line.contains("), running: "))
}
