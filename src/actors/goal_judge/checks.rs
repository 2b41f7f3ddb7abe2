//! Runs a goal's check commands, and verifies its protected files.

use tokio::sync::Semaphore;

use super::JudgedTurn;
use crate::base::error::Result;
use crate::goal::CheckResult;
use crate::tools::ToolContext;
use crate::workspace::{Purpose, Shell, blocking};

const MAX_CHECK_OUTPUT_BYTES: usize = 8 << 10;

/// Returns one result for each check, and then one for the protected files if there are any.
pub(super) async fn run_all(turn: &JudgedTurn, permits: &Semaphore) -> Vec<CheckResult> {
    if turn.goal.checks.is_empty() {
        return verify_protected(turn).await.into_iter().collect();
    }
    let _permit = permits.acquire().await;
    // The files are verified before and after the checks, because a check runs the agent's code, which could change a
    // file or change it back.
    let before = verify_protected(turn).await;
    let max_bytes = turn.context.max_output_bytes / turn.goal.checks.len();
    let mut results = Vec::new();
    for command in &turn.goal.checks {
        let refused = |output| CheckResult { check: command.clone(), passed: false, output };
        results.push(run_one(&turn.context, command, max_bytes).await.unwrap_or_else(refused));
    }
    results.extend(match before {
        Some(damaged) if !damaged.passed => Some(damaged),
        _ => verify_protected(turn).await,
    });
    results
}

/// Checks that the protected files are unchanged. Returns `None` if the goal protects none.
async fn verify_protected(turn: &JudgedTurn) -> Option<CheckResult> {
    let (workspace, protected) = (turn.context.workspace.clone(), turn.protected.clone());
    if protected.is_empty() { None } else { Some(blocking(move || workspace.verify(&protected)).await) }
}

/// Runs one check, and keeps about `max_bytes` of its output. The error says why the command was not allowed to run.
pub(super) async fn run_one(
    context: &ToolContext,
    command: &str,
    max_bytes: usize,
) -> Result<CheckResult, String> {
    context.approve("check", &serde_json::json!({"command": command}).to_string(), true).await?;
    let shell = Shell {
        folder: context.workspace(),
        purpose: Purpose::Check,
        timeout: context.settings.goals.check_timeout.0,
        max_output_bytes: max_bytes.clamp(1 << 10, MAX_CHECK_OUTPUT_BYTES),
        secrets: &context.secrets,
        commands: &context.commands,
    };
    context.find_secrets_once().await;
    let finished = shell.run(command).await;
    context.find_secrets().await;
    let output = context.secrets.redact(finished.report());
    Ok(CheckResult { check: command.to_owned(), passed: finished.succeeded, output })
}
