//! Proposals, undo and snapshots. Each of these can cover both memory and skills.

mod proposals;
mod snapshot;
pub(super) mod undo;

pub(crate) use proposals::MAX_PROPOSALS;
