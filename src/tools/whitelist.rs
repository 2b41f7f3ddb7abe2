//! The whitelist guard. A background agent is shown its parent's tools, so that the two share a prefix, and this
//! decides at dispatch which of them run.

use std::sync::Arc;

#[derive(Clone, Debug)]
pub(crate) struct Whitelist(Arc<[String]>);

impl Whitelist {
    pub(crate) fn of(toolsets: &[String]) -> Self {
        Self(toolsets.into())
    }

    pub(super) fn allows(&self, toolset: &str) -> bool {
        self.0.iter().any(|allowed| allowed == toolset)
    }

    pub(super) fn denial(tool: &str, allowed: &[&str]) -> String {
        format!(
            "denied: `{tool}` is not allowed in a background review, and was not run. Use only these tools, or \
             finish: {}",
            allowed.join(", ")
        )
    }
}
