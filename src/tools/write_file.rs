//! The tool `write_file`, which creates or replaces a file.

use schemars::JsonSchema;
use serde::Deserialize;

use super::editing::{changed_lines, editable, refuse_decoration, save};
use super::{Tool, ToolContext, ToolError};
use crate::base::edit::rewrite;
use crate::base::secrets::holds_marker;
use crate::base::text::Decoded;
use crate::workspace::FileChange;

pub(super) struct WriteFile;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    path: String,
    content: String,
}

impl Tool for WriteFile {
    const NAME: &str = "write_file";
    const DESCRIPTION: &str = "Create a file in the workspace, with its folders, or replace all of its content. To change a part, use patch.";
    const TOOLSET: &str = "file";
    type Args = Args;
    type Output = String;

    async fn call(&self, Args { path, content }: Args, context: &ToolContext) -> Result<String, ToolError> {
        context.write_on_disk(move |context| Ok(write(&path, content, context)?)).await
    }
}

/// Writes the content in the encoding and with the line endings of the file that it replaces. This blocks.
fn write(path: &str, mut content: String, context: &ToolContext) -> Result<String, String> {
    let workspace = &context.workspace;
    let mut after = workspace.new_file(path, Vec::new())?;
    let before = after.real.exists().then(|| workspace.read(path)).transpose()?;
    before.iter().try_for_each(|file| context.known_files.require_current(workspace, file))?;
    let old = before.as_ref().map_or_else(|| Ok(Decoded::new(&[])), editable)?;
    context.secrets.learn(path.as_ref(), &old.text);
    if holds_marker(&content) {
        let restored = context.secrets.restore(&content, &old.text);
        content = restored.map_err(|cause| format!("`{path}` was not written: {cause}"))?;
    }
    let content = old.without_mark(&content);
    refuse_decoration(path, &old.text, content, context)?;
    let (text, summary) = rewrite(&old.text, content);
    after.bytes = old.encode(&text);

    let mut report = format!("Wrote {} bytes to {path}", after.bytes.len());
    if text != content {
        report += ", with the line endings that it had";
    }
    if before.is_some() && text == old.text {
        report += ". Its content is the same as before.";
    } else if before.is_some() && !summary.is_empty() {
        report += &changed_lines(&text, &summary);
    }
    save(&[FileChange { before, after: Some(after) }], context)?;
    Ok(report)
}
