//! The six actors. No actix type leaves this folder.

pub(crate) mod curator;
pub(crate) mod goal_judge;
pub(crate) mod main_agent;
pub(crate) mod memory_store;
pub(crate) mod review_agent;
pub(crate) mod shared;
pub(crate) mod skill_store;
pub(crate) mod system;
