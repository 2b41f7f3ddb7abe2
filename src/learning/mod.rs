//! The rules of learning. Plain data and pure functions: no I/O, no clock, no actors.

mod change;
mod counters;
pub(crate) mod digest;
pub(crate) mod frontmatter;
pub(crate) mod hygiene;
pub(crate) mod index;
pub(crate) mod layout;
pub(crate) mod memory;
pub(crate) mod names;
mod review;
mod skill;
pub(crate) mod undo;
mod yaml;

pub(crate) use change::{Change, Content, Edit, Source};
pub use change::{ChangeActor, ChangeDetail, ChangeId, ChangeInfo, ChangeStep};
pub(crate) use counters::{Counters, Intervals};
pub(crate) use layout::Layout;
pub use memory::{MemoryEntry, MemoryTarget};
pub(crate) use review::{Cursors, Focus, Job};
pub use review::{Review, ReviewOutcome};
pub(crate) use skill::{ArchiveLabel, SkillRecord, SkillUsage};
pub use skill::{Skill, SkillOrigin, SkillProblem, SkillState};
