//! The tool `skill_view`, which loads a skill or one of its files.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, ToolContext, ToolError};
use crate::library::skills::Page;
use crate::transcript::ToolCall;

pub(super) struct SkillView;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    name: String,
    file_path: Option<String>,
    offset: Option<usize>,
}

impl Tool for SkillView {
    const NAME: &str = "skill_view";
    const DESCRIPTION: &str = "Load a skill, or with file_path one of its files.";
    const TOOLSET: &str = "skills";
    const READ_ONLY: bool = true;
    type Args = Args;
    type Output = String;

    async fn call(&self, args: Args, context: &ToolContext) -> Result<String, ToolError> {
        let page = Page {
            skill: args.name,
            file: args.file_path,
            offset: args.offset.unwrap_or(0),
            max_output_bytes: context.max_output_bytes,
        };
        Ok(context.stores.view_skill(context.writer.clone(), context.workspace().to_owned(), page).await?)
    }
}

/// The skill that a call asks to load, by the name that the model gave.
pub(crate) fn skill_loaded_by(call: &ToolCall) -> Option<String> {
    let arguments = Some(&call.arguments).filter(|_| call.name == SkillView::NAME)?;
    serde_json::from_str::<Args>(arguments).ok().map(|args| args.name)
}
