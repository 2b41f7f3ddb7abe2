//! Code that several commands share: flags, printing, exit codes, signals and starting the runtime.

pub mod approve;
pub mod changed_files;
pub mod describe;
pub mod exit;
pub mod flags;
pub mod follow;
pub mod interrupt;
pub mod limits;
pub mod logging;
pub mod output;
pub mod runtime;
pub mod screen;
pub mod stdout;
pub mod terminal;
pub mod workspace_file;
