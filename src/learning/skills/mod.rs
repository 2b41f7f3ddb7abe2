//! The rules for skills: their format, names, index, lifecycle, forks and merges.

pub(crate) mod fork;
mod frontmatter;
mod hints;
pub(crate) mod index;
pub(crate) mod invocation;
pub(crate) mod lifecycle;
pub(crate) mod merge;
pub(crate) mod names;
pub(crate) mod preservation;
mod skill;
pub(crate) mod yaml;

pub(crate) use fork::{Baseline, Fork, is_main, main_text, relocate};
pub(crate) use frontmatter::{Document, Heading};
pub(crate) use hints::{Hints, SkillTerms, Topic};
pub(crate) use lifecycle::{Step, Thresholds, UseHistory};
pub(crate) use merge::{MergeConflict, Outcome};
pub(crate) use skill::{ArchiveLabel, SkillRecord, SkillUsage};
pub use skill::{Skill, SkillOrigin, SkillProblem, SkillState};
pub(crate) use yaml::Shape;
