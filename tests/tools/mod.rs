//! Tests the tools that a session offers.

mod exact_edits;
mod file_tools;
mod malformed_calls;
#[cfg(feature = "mcp")]
mod mcp;
mod patching;
mod processes;
mod terminal;
