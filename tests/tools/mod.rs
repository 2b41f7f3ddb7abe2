//! The tools that a session offers.

mod file_tools;
#[cfg(feature = "mcp")]
mod mcp;
mod patching;
mod processes;
mod sandbox;
mod sloppy_calls;
mod terminal;
