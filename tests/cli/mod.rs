//! Tests the `sedulo` command.

mod chat;
mod commands;
mod doctor;
mod load;
mod mistyped_settings;
mod settings;
mod settings_files;
