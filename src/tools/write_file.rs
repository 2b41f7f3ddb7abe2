//! The tool `write_file`, which creates or replaces a file.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, ToolContext, ToolError};
use crate::base::secrets::holds_marker;
use crate::base::text::Decoded;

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
        let write = move |context: &ToolContext| {
            let content = with_secrets(&path, content, context)?;
            context.workspace.write(&path, content.as_bytes())?;
            Ok(format!("Wrote {} bytes to {path}", content.len()))
        };
        context.on_disk(write).await
    }
}

/// Puts the file's secrets back where the model has written their markers. This blocks.
fn with_secrets(path: &str, content: String, context: &ToolContext) -> Result<String, String> {
    if !holds_marker(&content) {
        return Ok(content);
    }
    let old = context.workspace.read(path).unwrap_or_default();
    let old = Decoded::new(&old).text;
    context.secrets.learn(path.as_ref(), &old);
    context.secrets.restore(&content, &old).map_err(|cause| format!("`{path}` was not written: {cause}"))
}
