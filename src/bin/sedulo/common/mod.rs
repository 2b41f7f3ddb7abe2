//! Code that several commands share: flags, printing, exit codes, signals and starting the runtime.

pub mod approve;
pub mod attachments;
pub mod changed_files;
pub mod cpu;
pub mod describe;
pub mod exit;
pub mod flags;
pub mod follow;
pub mod goal_command;
pub mod goal_summary;
pub mod html;
pub mod interrupt;
pub mod limits;
pub mod logging;
pub mod output;
pub mod platform;
pub mod plot;
pub mod removal;
pub mod report_file;
pub mod runtime;
pub mod screen;
pub mod stdout;
pub mod terminal;
pub mod typed;
pub mod workspace_file;
