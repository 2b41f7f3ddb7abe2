//! Proposals, undo and snapshots, which can span memory and skills.

mod proposals;
mod snapshot;
pub(crate) mod undo;

pub(crate) use proposals::MAX_PROPOSALS;
