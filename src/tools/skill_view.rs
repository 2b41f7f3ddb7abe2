//! `skill_view`

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, ToolContext, ToolError};
use crate::library::Page;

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
            room: context.room,
        };
        Ok(context.stores.view_skill(context.writer.clone(), context.workspace().to_owned(), page).await?)
    }
}
