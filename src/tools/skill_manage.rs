//! The tool `skill_manage`, which creates, edits and archives skills.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, ToolContext, ToolError, given};
use crate::library::skills::SkillEdit;

pub(super) struct SkillManage;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    action: Action,
    /// Lower case with hyphens, for a class of task
    name: String,
    /// For create and edit: the whole SKILL.md, starting "---\nname: …\ndescription: …\n---"
    content: Option<String>,
    category: Option<String>,
    old_string: Option<String>,
    new_string: Option<String>,
    replace_all: Option<bool>,
    /// Such as references/api.md
    file_path: Option<String>,
    file_content: Option<String>,
    absorbed_into: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Create,
    Patch,
    Edit,
    WriteFile,
    RemoveFile,
    Delete,
}

impl Tool for SkillManage {
    const NAME: &str = "skill_manage";
    const DESCRIPTION: &str = "Save a procedure that was hard to find, or fix a skill. Prefer patch: \
        replacing a file needs skill_view first. delete archives.";
    const TOOLSET: &str = "skills";
    type Args = Args;
    type Output = String;

    async fn call(&self, args: Args, context: &ToolContext) -> Result<String, ToolError> {
        let (file, content) = (given(args.file_path), given(args.content));
        let edit = match args.action {
            Action::Create => SkillEdit::Create {
                content: content.ok_or("create needs `content`")?,
                category: args.category,
            },
            Action::Edit => SkillEdit::Write { file, content: content.ok_or("edit needs `content`")? },
            Action::Patch => {
                let texts = args.old_string.zip(args.new_string);
                let (old, new) = texts.ok_or("patch needs `old_string` and `new_string`")?;
                SkillEdit::Patch { file, old, new, all: args.replace_all.unwrap_or(false) }
            }
            Action::WriteFile => {
                let content =
                    args.file_content.filter(|text| !text.is_empty() || content.is_none()).or(content);
                let (file, content) =
                    file.zip(content).ok_or("write_file needs `file_path` and `file_content`")?;
                SkillEdit::Write { file: Some(file), content }
            }
            Action::RemoveFile => SkillEdit::Remove { file: file.ok_or("remove_file needs `file_path`")? },
            Action::Delete => SkillEdit::Archive { absorbed_into: given(args.absorbed_into) },
        };
        let editing = context.stores.edit_skill(
            context.writer.clone(),
            context.workspace().to_owned(),
            args.name,
            edit,
        );
        Ok(context.run_to_end(editing).await?)
    }
}
