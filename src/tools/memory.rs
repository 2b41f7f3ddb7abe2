//! The tool `memory`, which edits `MEMORY.md`, `USER.md` and `PROJECT.md`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, ToolContext, ToolError};
use crate::learning::{MemoryTarget, Operation};
use crate::library::Saved;
use crate::transcript::ToolCall;

const MAX_OPERATIONS: usize = 200;

pub(super) struct Memory;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// project: this repository's commands and rules. user: who they are and what they want. memory: true anywhere
    target: MemoryTarget,
    action: Option<Action>,
    content: Option<String>,
    /// A part of the entry to replace or remove
    old_text: Option<String>,
    /// Several at once, all or none: make room and add in one call
    operations: Option<Vec<Step>>,
}

#[derive(Deserialize, JsonSchema)]
struct Step {
    action: Action,
    content: Option<String>,
    old_text: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Add,
    Replace,
    Remove,
}

impl Tool for Memory {
    const NAME: &str = "memory";
    const DESCRIPTION: &str =
        "Keep a short, lasting fact for all later sessions. Not for the progress of a task.";
    const TOOLSET: &str = "memory";
    type Args = Args;
    type Output = String;

    async fn call(&self, args: Args, context: &ToolContext) -> Result<String, ToolError> {
        let (target, operations) = args.edit()?;
        let outcome = context
            .run_to_end(context.stores.edit_memory(context.writer.clone(), target, operations))
            .await?;
        let holders = Vec::from_iter(outcome.held_by.iter().map(|holder| holder.file_name())).join(" and ");
        let kept_once = "A fact is kept in one place; to move it, first remove it there";
        let verdict = match outcome.saved {
            Saved::Nothing if !holders.is_empty() => {
                return Ok(format!("Already in {holders}, so nothing changed. {kept_once}."));
            }
            Saved::Change(_) if !holders.is_empty() => {
                &format!("Saved, except for what is already in {holders}. {kept_once}")
            }
            Saved::Change(_) => "Saved",
            Saved::Nothing => "Already there, so nothing changed",
            Saved::Proposal => return Ok(Saved::WAITS.to_owned()),
        };
        Ok(format!(
            "{verdict}. {} holds {} of {} characters.",
            target.file_name(),
            outcome.used,
            outcome.limit
        ))
    }
}

impl Args {
    fn edit(self) -> Result<(MemoryTarget, Vec<Operation>), ToolError> {
        let Self { target, action, content, old_text, operations } = self;
        let mut steps = operations.unwrap_or_default();
        // A model that fills in every field sends an `action` without any text beside its `operations`.
        let says_something = [&content, &old_text].into_iter().flatten().any(|text| !text.is_empty());
        let only_adds = content.is_some() && old_text.as_deref().is_none_or(str::is_empty);
        let action = action.or(only_adds.then_some(Action::Add));
        if let Some(action) = action.filter(|_| steps.is_empty() || says_something) {
            steps.push(Step { action, content, old_text });
        }
        if !(1..=MAX_OPERATIONS).contains(&steps.len()) {
            return Err(format!("give `action`, or 1 to {MAX_OPERATIONS} `operations`").into());
        }
        Ok((target, steps.into_iter().map(operation).collect::<Result<_, _>>()?))
    }
}

/// The edit of memory that a call asks for, if it asks for one.
pub(crate) fn memory_edit_of(call: &ToolCall) -> Option<(MemoryTarget, Vec<Operation>)> {
    let arguments = Some(&call.arguments).filter(|_| call.name == Memory::NAME)?;
    serde_json::from_str::<Args>(arguments).ok()?.edit().ok()
}

fn operation(step: Step) -> Result<Operation, &'static str> {
    match (step.action, step.old_text, step.content) {
        (Action::Add, _, Some(new)) => Ok(Operation::Add(new)),
        (Action::Replace, Some(old), Some(new)) => Ok(Operation::Replace { old, new }),
        (Action::Remove, Some(old), _) => Ok(Operation::Remove(old)),
        _ => Err("add needs `content`, remove needs `old_text`, and replace needs both"),
    }
}
