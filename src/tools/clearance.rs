//! Decides whether a tool call may run at once, must wait for a person, or is refused.

use super::{ApprovalRequest, Decision, SessionApprovals, ToolContext};
use crate::journal::Question;
use crate::transcript::{ToolCall, ToolResult};
use crate::workspace::Confinement;

/// The name under which a goal's checks are approved.
const CHECK: &str = "check";

pub(crate) enum Clearance {
    Granted,
    /// It holds what to tell the model.
    Refused(String),
    Ask(Box<Question>),
}

impl ToolContext {
    /// If the tool runs a command and there is no sandbox for it, returns the reason.
    pub(crate) fn missing_sandbox(&self, tool: &str) -> Option<String> {
        match matches!(tool, "terminal" | CHECK).then(|| self.commands.confinement()) {
            Some(Confinement::Unavailable(reason)) => Some(reason),
            _ => None,
        }
    }

    fn must_ask_about(&self, tool: &str) -> bool {
        self.settings.approvals.ask.iter().any(|listed| listed == tool)
    }

    /// Whether the host's hook or a person has a say in the calls of this tool.
    pub(super) fn vets(&self, tool: &str) -> bool {
        self.approvals.hook().is_some() || self.must_ask_about(tool) || self.missing_sandbox(tool).is_some()
    }

    /// Asks the host's hook about a call, and works out whether a person must be asked too.
    pub(super) async fn clearance(&self, call: &ToolCall) -> Clearance {
        let (approvals, must_ask) = (&self.approvals, self.must_ask_about(&call.name));
        let request: ApprovalRequest =
            approvals.request(&self.profile, call, self.missing_sandbox(&call.name));
        let decision = match approvals.hook() {
            Some(hook) => hook.before_tool(&request, self).await,
            None => Decision::Allow,
        };
        match decision {
            Decision::Deny(reason) => Clearance::Refused(format!("denied, and not run: {reason}")),
            Decision::Allow if !must_ask && request.unsandboxed.is_none() => Clearance::Granted,
            Decision::AllowUnsandboxed if !must_ask => Clearance::Granted,
            _ if approvals.always_allows(&request) => Clearance::Granted,
            _ if approvals.is_attended(&self.settings) => {
                Clearance::Ask(Box::new(approvals.question(request.unsandboxed, &self.settings)))
            }
            _ => Clearance::Refused(match &request.unsandboxed {
                Some(reason) => format!("refused: {}", SessionApprovals::unattended(reason)),
                None => "refused: this call needs approval, and nobody is there to give it".to_owned(),
            }),
        }
    }

    /// Gets a call's clearance if it has none yet, and waits for any answer that it needs. Such a wait is in no journal,
    /// and ends with this process. The error is what to tell the model.
    pub(super) async fn clear(&self, call: &ToolCall, known: Option<Clearance>) -> Result<(), String> {
        let clearance = match known {
            Some(clearance) => clearance,
            None if self.vets(&call.name) => Box::pin(self.clearance(call)).await,
            None => Clearance::Granted,
        };
        match clearance {
            Clearance::Granted => Ok(()),
            Clearance::Refused(reason) => Err(reason),
            Clearance::Ask(question) => {
                let request = self.approvals.request(&self.profile, call, question.unsandboxed.clone());
                Box::pin(self.approvals.ask_in_passing(&question, &request)).await
            }
        }
    }

    /// Asks the host's hook or a person about a goal's check, if either has to be asked.
    pub(crate) async fn approve_check(&self, command: &str) -> Result<(), String> {
        let arguments = serde_json::json!({"command": command}).to_string();
        self.clear(&ToolCall { name: CHECK.to_owned(), arguments, ..ToolCall::default() }, None).await
    }

    /// Lets the host's hook rewrite or withhold the result of a call that has run.
    pub(super) async fn review_result(&self, call: &ToolCall, result: &mut ToolResult) {
        if let Some(hook) = self.approvals.hook() {
            Box::pin(hook.after_tool(call, self, result)).await;
        }
    }
}
