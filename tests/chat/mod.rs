//! Tests the `sedulo` command on a real pseudo-terminal.

mod commands;
mod plain;
mod prompt;
mod questions;
mod resuming;
mod steering;
mod stopping;
pub mod terminal;
