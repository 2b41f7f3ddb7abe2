//! Asks the person at the editor whether a call may run, or a drafted goal may start.

use agent_client_protocol::is_incoming_transport_closed;
use agent_client_protocol::v1::schema::{
    PermissionOption, PermissionOptionKind, RequestPermissionOutcome, RequestPermissionRequest, ToolCall,
    ToolCallId, ToolCallUpdate,
};
use futures_util::future::LocalBoxFuture;
use sedulo::Approval;

use super::calls::Calls;
use super::editor::Editor;
use crate::common::approve::Answer;

const ALLOW: &str = "allow";
const ALWAYS: &str = "always";
const REJECT: &str = "reject";

/// A call that waits for the editor's answer. Dropping this withdraws the question and refuses the call.
pub struct Question {
    pub approval: Approval,
    pub call: ToolCallId,
    /// Whether the session will report how the call ends. It does not for a check or a sub-agent's call.
    pub gets_result: bool,
    pub answer: LocalBoxFuture<'static, Option<Answer>>,
}

pub fn ask_about(approval: Approval, editor: &Editor, calls: &mut Calls) -> Question {
    let (call, request) = (calls.proposal(&approval.request), &approval.request);
    let scope = if request.command().is_some() { "this command" } else { &request.tool };
    let always = format!("Always allow {scope} in this session");
    let gets_result = calls.is_open(&call.tool_call_id);
    Question {
        call: call.tool_call_id.clone(),
        gets_result,
        answer: ask(editor, call, Some(always)),
        approval,
    }
}

/// `always` is the label of the option to allow such calls from now on. The answer is `None` if the prompt was cancelled
/// or the editor has left. An error or an unknown option means no.
pub fn ask(
    editor: &Editor,
    call: ToolCall,
    always: Option<String>,
) -> LocalBoxFuture<'static, Option<Answer>> {
    let mut options = vec![PermissionOption::new(ALLOW, "Allow", PermissionOptionKind::AllowOnce)];
    options
        .extend(always.map(|label| PermissionOption::new(ALWAYS, label, PermissionOptionKind::AllowAlways)));
    options.push(PermissionOption::new(REJECT, "Reject", PermissionOptionKind::RejectOnce));
    let request = RequestPermissionRequest::new(editor.session.clone(), ToolCallUpdate::from(call), options);
    let sent = editor.connection.send_request(request);
    Box::pin(async move {
        match sent.block_task().await.map(|response| response.outcome) {
            Ok(RequestPermissionOutcome::Selected(chosen)) => Some(match &*chosen.option_id.0 {
                ALLOW => Answer::Yes,
                ALWAYS => Answer::Always,
                _ => Answer::No,
            }),
            Ok(RequestPermissionOutcome::Cancelled) => None,
            Err(error) if is_incoming_transport_closed(&error) => None,
            _ => Some(Answer::No),
        }
    })
}
