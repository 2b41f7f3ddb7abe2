//! Tests the `sedulo` command.

mod chat;
mod commands;
mod doctor;
mod init;
mod load;
mod mistyped_settings;
#[cfg(target_os = "linux")]
mod output;
mod saved_files;
mod settings;
mod settings_files;
