//! The tool `write_file`, which creates or replaces a file.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, ToolContext, ToolError};
use crate::base::secrets::REDACTED;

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
            // The model saw the marker where the file has a key; writing it back would destroy the key.
            let holds_key = |old: Vec<u8>| context.secrets.appear_in(&String::from_utf8_lossy(&old));
            if content.contains(REDACTED) && context.workspace.read(&path).is_ok_and(holds_key) {
                return Err(format!(
                    "`{path}` holds a key that is hidden from you; change its other lines with patch"
                )
                .into());
            }
            context.workspace.write(&path, content.as_bytes())?;
            Ok(format!("Wrote {} bytes to {path}", content.len()))
        };
        context.on_disk(write).await
    }
}
