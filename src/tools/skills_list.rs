//! The tool `skills_list`, which lists and searches the profile's skills.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, ToolContext, ToolError, given};
use crate::learning::skills::{Skill, index};

const DESCRIPTION_CHARACTERS: usize = 300;

pub(super) struct SkillsList;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// Words to search for
    query: Option<String>,
    category: Option<String>,
    offset: Option<usize>,
}

impl Tool for SkillsList {
    const NAME: &str = "skills_list";
    const DESCRIPTION: &str = "List or search the skills: saved procedures for kinds of task.";
    const TOOLSET: &str = "skills";
    const READ_ONLY: bool = true;
    type Args = Args;
    type Output = String;

    async fn call(&self, args: Args, context: &ToolContext) -> Result<String, ToolError> {
        let catalog = context.stores.catalog(Some(context.workspace().to_owned())).await?;
        let category = given(args.category);
        let is_filed = |skill: &&Skill| {
            let own = skill.category.as_deref().unwrap_or_default();
            category.as_ref().is_none_or(|wanted| own == wanted || own.split('/').any(|part| part == wanted))
        };
        let mut skills: Vec<_> = catalog.for_model().filter(is_filed).collect();
        if let Some(query) = given(args.query) {
            skills = index::search(skills, &query);
        }
        let mut page = String::new();
        for (position, skill) in skills.iter().enumerate().skip(args.offset.unwrap_or(0)) {
            let line = index::line(skill, DESCRIPTION_CHARACTERS);
            if !page.is_empty() && page.len() + line.len() > context.max_output_bytes.min(16 << 10) {
                return Ok(format!(
                    "{page}[{} in all. Search, or continue with offset {position}.]",
                    skills.len()
                ));
            }
            page += &line;
        }
        Ok(if page.is_empty() {
            format!("None found; the library has {}.", catalog.for_model().count())
        } else {
            page
        })
    }
}
