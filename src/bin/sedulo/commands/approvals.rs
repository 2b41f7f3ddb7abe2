//! `sedulo approvals`: lists, allows and denies the tool calls that wait in any process.

use clap::Subcommand;
use sedulo::{Profile, WaitingCall};
use serde_json::json;

use crate::common::approve::visible;
use crate::common::exit::{Exit, Outcome};
use crate::common::flags::Global;
use crate::common::output::{self, BOLD, DIM, ODD, PLAIN, Stream, brief, local_time};

#[derive(Subcommand)]
pub enum ApprovalsCommand {
    /// List the calls that wait, oldest first
    List,
    /// Let a call run
    Allow {
        /// The call's id
        id: String,
    },
    /// Refuse a call
    Deny {
        /// The call's id
        id: String,
    },
}

pub async fn run(global: &Global, profile: &Profile, command: ApprovalsCommand) -> Outcome {
    match command {
        ApprovalsCommand::List if global.json => output::json(&profile.waiting_calls().await?),
        ApprovalsCommand::List => list(&profile.waiting_calls().await?),
        ApprovalsCommand::Allow { id } => {
            profile.allow_call(&id).await?;
            confirm(global, &id, true);
        }
        ApprovalsCommand::Deny { id } => {
            profile.deny_call(&id).await?;
            confirm(global, &id, false);
        }
    }
    Ok(Exit::Done)
}

fn confirm(global: &Global, id: &str, is_allowed: bool) {
    if global.json {
        return output::json(&json!({"id": id, "allowed": is_allowed}));
    }
    Stream::Out.line(PLAIN, if is_allowed { "Allowed." } else { "Denied." });
    Stream::Err.line(
        DIM,
        "If the session's process has stopped, the answer takes effect when the session is resumed.",
    );
}

fn list(calls: &[WaitingCall]) {
    if calls.is_empty() {
        Stream::Err.line(PLAIN, "No call is waiting.");
    }
    for call in calls {
        Stream::Out
            .line(BOLD, &format!("{}  {}  {}", call.id, local_time(call.asked_at), brief(&call.tool, 64)));
        Stream::Out.line(
            DIM,
            &format!(
                "  session {} · {} · {}",
                call.session,
                brief(&call.title, 60),
                brief(&call.workspace, 200)
            ),
        );
        if let Some(reason) = &call.unsandboxed {
            Stream::Out.line(ODD, &format!("  with no sandbox, since {reason}"));
        }
        // Nothing is cut, because the part that was left out could be the harmful one.
        visible(&call.arguments).lines().for_each(|line| Stream::Out.line(PLAIN, &format!("  │ {line}")));
    }
}
