//! The six actors. They exchange the messages in `shared/messages.rs`, and none imports another.
//!
//! No actix type leaves this folder.

mod curator;
mod goal_judge;
mod main_agent;
mod memory_store;
mod review_agent;
pub(crate) mod shared;
mod skill_store;
pub(crate) mod system;
