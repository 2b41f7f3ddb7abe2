//! The tool `todo`, with which the agent keeps a plan.

use super::{Tool, ToolContext, ToolError};
use crate::goal::Plan;
use crate::journal::TODO;

const MAX_STEPS: usize = 500;
const MAX_STEP_BYTES: usize = 1000;

pub(super) struct TodoList;

impl Tool for TodoList {
    const NAME: &str = TODO;
    const DESCRIPTION: &str = "Keep the plan for long work. Send the whole list each time.";
    const TOOLSET: &str = "goal";
    const READ_ONLY: bool = true;
    type Args = Plan;
    type Output = String;

    /// The journal reads the plan from the call once this has succeeded.
    async fn call(&self, Plan { todos }: Plan, _: &ToolContext) -> Result<String, ToolError> {
        if todos.len() > MAX_STEPS {
            return Err(format!(
                "a plan may have {MAX_STEPS} steps; group them, or leave out those that are done"
            )
            .into());
        } else if todos
            .iter()
            .any(|step| step.content.trim().is_empty() || step.id.len() + step.content.len() > MAX_STEP_BYTES)
        {
            return Err(format!("give each step a `content` of 1 to {MAX_STEP_BYTES} bytes").into());
        }
        let open = todos.iter().filter(|step| step.is_open()).count();
        Ok(format!("The plan is saved. Steps left: {open} of {}.", todos.len()))
    }
}
