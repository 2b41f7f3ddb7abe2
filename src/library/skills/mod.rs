//! Finds, reads, edits, installs and forks skills on disk.

mod catalog;
mod discover;
mod drift;
mod forks;
mod git;
mod harms;
mod install;
mod manage;
mod recent_scans;
mod skill_file;
mod state;
pub(super) mod tree;
mod upstream;
mod view;

pub(crate) use catalog::{Catalog, Entry};
pub(super) use discover::{Found, Headings, Search};
pub use drift::Drift;
pub(super) use harms::{Harm, LESSON_CHARACTERS};
pub(crate) use install::InstallFor;
pub use install::Installation;
pub(crate) use manage::SkillEdit;
pub(super) use recent_scans::RecentScans;
pub(crate) use state::SkillStateChange;
pub(crate) use upstream::ModelMerges;
pub(crate) use view::{Page, Seen};
