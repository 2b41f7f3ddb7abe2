//! Tests the `sedulo` command.

mod chat;
mod commands;
mod doctor;
mod load;
mod mistyped_settings;
#[cfg(target_os = "linux")]
mod output;
mod settings;
mod settings_files;
