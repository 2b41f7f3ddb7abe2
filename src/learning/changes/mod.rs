//! Defines a change to memory or skills, where its files are, and how it is proposed and undone.

mod change;
pub(crate) mod layout;
mod proposal;
pub(crate) mod undo;

pub(crate) use change::{Change, Content, Edit, Files, Source, hashes};
pub use change::{ChangeActor, ChangeDetail, ChangeId, ChangeInfo, ChangeStep};
pub(crate) use layout::{
    Holds, Layout, SHARED_SKILLS, SKILL_FILE, TOP_FOLDERS, WORKSPACE_SKILLS, folders_of, holds, is_outside,
    is_within, parent, scope_of, stem,
};
pub(crate) use proposal::rebase;
pub use proposal::{Citation, Proposal, ProposalId};
