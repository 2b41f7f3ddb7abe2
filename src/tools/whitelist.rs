//! Limits which tools a review or the judge may use. A review is shown all its session's tools, so that the two share a
//! cached prefix, and the whitelist decides which calls really run.

use std::sync::Arc;

#[derive(Clone, Debug)]
pub(crate) struct Whitelist {
    toolsets: Arc<[String]>,
    is_read_only: bool,
}

impl Whitelist {
    pub(crate) fn of(toolsets: &[String]) -> Self {
        Self { toolsets: toolsets.into(), is_read_only: false }
    }

    pub(super) fn reading_files() -> Self {
        Self { toolsets: ["file".to_owned()].into(), is_read_only: true }
    }

    pub(super) fn allows(&self, toolset: &str, is_read_only: bool) -> bool {
        self.toolsets.iter().any(|allowed| allowed == toolset) && (is_read_only || !self.is_read_only)
    }

    pub(super) fn denial(&self, tool: &str, allowed: &[&str]) -> String {
        let place = if self.is_read_only { "while judging" } else { "in a background review" };
        format!(
            "denied: `{tool}` is not allowed {place}, and was not run. Use only these tools, or finish: {}",
            allowed.join(", ")
        )
    }
}
