//! Tests the `sedulo` command.

mod chat;
mod commands;
mod doctor;
mod load;
mod settings;
