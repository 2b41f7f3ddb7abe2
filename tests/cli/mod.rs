//! Tests the `sedulo` command.

mod chat;
mod commands;
mod doctor;
mod load;
#[cfg(target_os = "linux")]
mod output;
mod settings;
