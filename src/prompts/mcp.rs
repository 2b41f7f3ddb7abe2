//! The section of the system prompt that holds an MCP server's instructions.

use super::fill;
use crate::base::text::quote;

pub(crate) fn mcp_instructions(server: &str, advice: &str) -> String {
    fill(include_str!("mcp_instructions.md"), &[("server", server), ("advice", &quote(advice))])
}
