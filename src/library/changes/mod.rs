//! Proposals, undo and snapshots, each of which can cover both memory and skills, and the files that a review writes.

mod conflicts;
mod files;
mod proposals;
mod snapshot;
pub(super) mod undo;

pub(crate) use files::FileEdits;
pub(crate) use proposals::MAX_PROPOSALS;
