//! The tool `give_up`, with which the agent stops a goal honestly.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, ToolContext, ToolError};
use crate::journal::GIVE_UP;

pub(super) struct GiveUp;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// What prevents it, and what the user could do
    reason: String,
}

impl Tool for GiveUp {
    const NAME: &str = GIVE_UP;
    const DESCRIPTION: &str = "End a goal that cannot be met honestly, or needs what only the user has.";
    const TOOLSET: &str = "goal";
    const READ_ONLY: bool = true;
    type Args = Args;
    type Output = &'static str;

    /// The journal reads the reason from the call once this has succeeded.
    async fn call(&self, args: Args, context: &ToolContext) -> Result<&'static str, ToolError> {
        if !context.works_on_goal {
            return Err("there is no goal to give up; say what prevents the work in your answer".into());
        } else if args.reason.trim().is_empty() {
            return Err("give a `reason`, so that the user can help".into());
        }
        Ok("The goal stops here, and the user gets your reason.")
    }
}
