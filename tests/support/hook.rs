//! A hook that decides on tool calls with a plain function.

use sedulo::{ApprovalRequest, Decision, Hook, HookError, ToolContext};

struct Deciding<F>(F);

impl<F: Fn(&ApprovalRequest) -> Decision + Send + Sync + 'static> Hook for Deciding<F> {
    async fn before_tool(&self, call: &ApprovalRequest, _: &ToolContext) -> Result<Decision, HookError> {
        Ok(self.0(call))
    }
}

pub fn deciding(decide: impl Fn(&ApprovalRequest) -> Decision + Send + Sync + 'static) -> impl Hook {
    Deciding(decide)
}
