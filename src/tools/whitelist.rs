//! Limits which toolsets a background agent may use. The agent is shown all its parent's tools, so that the two share a
//! cached prefix, and the whitelist decides which calls really run.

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
