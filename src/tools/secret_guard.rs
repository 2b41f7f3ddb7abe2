//! Keeps secrets out of memory and skills, and their markers out of whatever a tool writes.

use serde_json::Value;

use super::{ErasedTool, ToolContext};
use crate::base::secrets::{Scope, Secrets, count_markers, holds_marker};
use crate::transcript::ToolCall;
use crate::workspace::blocking;

/// The arguments that quote saved text. They save nothing, and may be needed to remove a secret.
const QUOTING_ARGUMENTS: [&str; 2] = ["old_text", "old_string"];

/// Whether a tool keeps text for later sessions.
fn saves(tool: &dyn ErasedTool) -> bool {
    matches!(tool.toolset(), "memory" | "skills") && !tool.read_only()
}

/// Whether a tool runs programs, which may read, write or print any `.env` file.
fn runs_programs(tool: &dyn ErasedTool) -> bool {
    tool.toolset() == "terminal" || tool.is_remote()
}

/// Masks the tokens in a call that would save them, so that the journal does not keep them either. The call is then
/// refused for its markers.
pub(super) fn mask_call(tool: &dyn ErasedTool, call: &mut ToolCall) {
    if saves(tool) {
        call.arguments =
            Secrets::default().redact_within(Scope::Formats, std::mem::take(&mut call.arguments));
    }
}

/// Learns the secrets that a call could meet, and decides whether it may run. The error is what to tell the model.
pub(super) async fn before_call(
    tool: &dyn ErasedTool,
    call: &ToolCall,
    context: &ToolContext,
) -> Result<(), String> {
    if saves(tool) {
        context.find_secrets().await;
        return check_saved(&call.arguments, &context.secrets);
    } else if runs_programs(tool) {
        context.find_secrets_once().await;
    } else if context.env_files.may_lie_in_root(&context.workspace) {
        context.find_secrets().await;
    }
    // The file tools put the secrets back themselves, and a sub-agent's own calls are checked.
    let is_exempt = tool.read_only() || matches!(&*call.name, "write_file" | "patch" | "delegate_task");
    if !is_exempt && holds_marker(&call.arguments) {
        return Err("the call was not run: it holds a `[redacted …]` marker, which only stands for a hidden secret. \
                    Have the command read the secret from its file, or edit that file with patch. To search for the \
                    marker's own text, use search_files"
            .to_owned());
    }
    Ok(())
}

/// Learns the secrets that a call may have written, before its result is masked.
pub(super) async fn after_call(tool: &dyn ErasedTool, context: &ToolContext) {
    if runs_programs(tool) {
        context.find_secrets().await;
    }
}

fn check_saved(arguments: &str, secrets: &Secrets) -> Result<(), String> {
    let arguments: Value = serde_json::from_str(arguments).unwrap_or_default();
    let steps = arguments["operations"].as_array().into_iter().flatten().chain([&arguments]);
    for step in steps.filter_map(Value::as_object) {
        let texts = step.iter().filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)));
        let (quoted, new): (Vec<_>, Vec<_>) = texts.partition(|(name, _)| QUOTING_ARGUMENTS.contains(name));
        new.iter().try_for_each(|(_, text)| secrets.refuse_to_save(text))?;
        // An edit applies only if its quoted markers are really in the saved text, and it may keep those.
        let is_edit = matches!(step.get("action").and_then(Value::as_str), Some("patch" | "replace"));
        let markers =
            |texts: &[(&str, &str)]| texts.iter().map(|(_, text)| count_markers(text)).sum::<usize>();
        if markers(&new) > if is_edit { markers(&quoted) } else { 0 } {
            return Err("nothing was saved: the text holds a secret, or a `[redacted …]` marker that stands for one; \
                        say where the secret is kept instead"
                .to_owned());
        }
    }
    Ok(())
}

impl ToolContext {
    /// Learns the secrets in the workspace's `.env` files as they are now.
    pub(crate) async fn find_secrets(&self) {
        let (files, workspace, secrets) =
            (self.env_files.clone(), self.workspace.clone(), self.secrets.clone());
        blocking(move || files.search(&workspace, &secrets)).await;
    }

    /// Learns the secrets before the session's first command, which might print a file and then remove it.
    pub(crate) async fn find_secrets_once(&self) {
        if !self.env_files.has_searched() {
            self.find_secrets().await;
        }
    }
}
