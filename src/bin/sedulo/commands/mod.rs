//! One module for each command, with its own flags. `load` and `serve` have their own folders beside this one.

pub mod approvals;
pub mod ask;
pub mod changes;
pub mod chat;
pub mod curator;
pub mod demo;
pub mod doctor;
pub mod eval;
pub mod goal;
pub mod import;
pub mod init;
pub mod mcp;
pub mod memory;
pub mod profiles;
pub mod proposals;
pub mod review;
pub mod sessions;
pub mod skills;
pub mod storage;
#[cfg(feature = "server")]
pub mod tokens;
mod trial;
