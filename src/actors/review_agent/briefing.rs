//! Gathers what a review is told, and writes the message that opens it.

use std::path::PathBuf;
use std::sync::Arc;

use super::permissions::ReviewPermissions;
use crate::actors::shared::messages::{Assignment, ReviewContext};
use crate::base::error::Result;
use crate::base::text;
use crate::learning::MemoryTarget;
use crate::learning::changes::Layout;
use crate::learning::reviews::Outcomes;
use crate::library::skills::Page;
use crate::prompts::{self, ReviewBrief};
use crate::storage::folder::read_file;
use crate::tools::{ToolContext, built_in};
use crate::workspace::blocking;

const MAX_PROMPT_BYTES: u64 = 256 << 10;
const MAX_FAILED_SKILLS: usize = 3;
const MAX_SKILL_BYTES: usize = 6 << 10;

/// The message that opens a review.
pub(super) struct Briefing {
    pub(super) message: String,
    /// Whether it asks for the lesson of a failure from which a goal has recovered.
    pub(super) has_a_lesson: bool,
}

impl Assignment {
    /// Writes the message that tells the model what to review and what it may save.
    pub(super) async fn briefing(
        &self,
        ReviewContext { scope, tools, .. }: &ReviewContext,
        permissions: &ReviewPermissions,
        outcomes: &Outcomes,
        context: &ToolContext,
    ) -> Result<Briefing> {
        let settings = &self.profile.settings.review;
        let path = settings.prompt_path(self.focus).cloned();
        let custom = blocking(move || path.map(read_prompt).transpose()).await.unwrap_or_else(|warning| {
            self.report.lock().warning = Some(warning);
            None
        });
        let mut known = self.services.tools.toolsets();
        known.extend(self.profile.mcp.toolsets());
        // The host may have left a built-in toolset out, which is no mistake in the settings.
        let is_known = |name: &str| known.contains(&name) || built_in().iter().any(|it| it.toolset() == name);
        if let Some(unknown) = settings.allowed_toolsets.iter().find(|name| !is_known(name)) {
            let known = known.join(", ");
            let warning =
                format!("`review.allowed_toolsets` names `{unknown}`, and the toolsets are: {known}");
            self.report.lock().warning = Some(warning);
        }
        if let Some(toolset) = permissions.withheld(tools).first() {
            self.report.lock().warning = Some(format!(
                "the review could not use the toolset `{toolset}`, because what it does cannot wait for \
                 `learning.approval`; take it out of `review.allowed_toolsets`"
            ));
        }
        let (lessons, mut undone) = Arc::unwrap_or_clone(self.profile.read_mistakes(&self.services).await?);
        // The summaries of changes to a thread's or another project's memory may quote what this session may not see.
        let project =
            Layout::of(&self.profile.name).for_memory(MemoryTarget::Project, scope.project.as_ref());
        let own = project.map(|layout| layout.memory(MemoryTarget::Project, None));
        let is_foreign = |path: &String| {
            path.contains("/threads/")
                || (path.ends_with("/memories/PROJECT.md") && Some(path) != own.as_ref())
        };
        undone.retain(|change| change.session.is_some() && !change.paths.iter().any(is_foreign));
        let memory = self.profile.read_memory_in(scope.thread.clone(), scope.project.clone()).await?;
        let toolsets = permissions.toolsets(tools);
        let has = |name: &str| toolsets.iter().any(|toolset| toolset == name);
        let failed_skills = if self.focus.on_skills() && has("skills") {
            failed_skills(outcomes, context).await
        } else {
            Vec::new()
        };
        if let Some(folder) = permissions.missing_folder.as_ref().filter(|_| has("file")) {
            self.report.lock().warning = Some(format!(
                "`review.extra_roots` names {}, which is no folder; create it",
                folder.display()
            ));
        }
        let brief = ReviewBrief {
            focus: self.focus,
            custom: custom.as_deref(),
            turns: self.due_review.turns(),
            toolsets: &toolsets,
            memory: &memory.entries,
            undone: &undone,
            lessons: &lessons,
            memory_instruction: scope.instruction.as_deref(),
            has_project: scope.project.is_some(),
            outcomes,
            failed_skills: &failed_skills,
            folders: if has("file") { &permissions.folders } else { &[] },
            has_workspace: settings.use_workspace,
        };
        Ok(Briefing {
            message: self.services.secrets.redact(prompts::review(&brief)),
            has_a_lesson: brief.is_about_a_failure()
                && outcomes.goals.iter().any(|goal| goal.has_recovered()),
        })
    }
}

/// Reads the skills that were loaded in goals that failed, as the review's own `skill_view` would.
async fn failed_skills(outcomes: &Outcomes, context: &ToolContext) -> Vec<String> {
    let names = outcomes.goals.iter().rev().filter(|goal| goal.has_failed()).flat_map(|goal| &goal.skills);
    let mut texts = Vec::new();
    for name in names.take(MAX_FAILED_SKILLS) {
        let max_output_bytes = MAX_SKILL_BYTES.min(context.max_output_bytes / 2);
        let page = Page { skill: name.clone(), file: None, offset: 0, max_output_bytes };
        // A skill that has been archived since needs no repair.
        let text =
            context.stores.view_skill(context.writer.clone(), context.workspace().to_owned(), page).await;
        if let Some(text) = text.ok().filter(|text| !texts.contains(text)) {
            texts.push(text);
        }
    }
    texts
}

/// Reads the user's own review prompt. The error is a warning for the user.
fn read_prompt(path: PathBuf) -> Result<String, String> {
    let text = read_file(&path, MAX_PROMPT_BYTES).map_err(|cause| cause.to_string());
    let text = text.and_then(|bytes| text::decode_plain(&bytes));
    text.and_then(|text| if text.trim().is_empty() { Err("it is empty".to_owned()) } else { Ok(text) })
        .map_err(|cause| {
            format!(
                "cannot use the review prompt {}: {cause}. The built-in prompt is used instead",
                path.display()
            )
        })
}
