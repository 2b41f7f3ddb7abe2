//! The rules of learning. Plain data and pure functions: no I/O, no clock, no actors.

mod change;
mod counters;
mod curation;
pub(crate) mod digest;
pub(crate) mod fork;
pub(crate) mod frontmatter;
pub(crate) mod hygiene;
pub(crate) mod index;
pub(crate) mod layout;
pub(crate) mod lifecycle;
pub(crate) mod memory;
pub(crate) mod merge;
pub(crate) mod names;
pub(crate) mod preservation;
mod proposal;
pub(crate) mod recall;
mod review;
mod skill;
pub(crate) mod undo;
mod yaml;

pub(crate) use change::{Change, Content, Edit, Source};
pub use change::{ChangeActor, ChangeDetail, ChangeId, ChangeInfo, ChangeStep};
pub(crate) use counters::{Counters, Intervals};
pub(crate) use curation::{Cadence, Timetable};
pub use curation::{CuratorAction, CuratorActionKind, CuratorRun, Spending, Work};
pub(crate) use layout::Layout;
pub use memory::{MemoryEntry, MemoryFill, MemoryTarget};
pub use proposal::{Citation, Proposal, ProposalId};
pub use recall::{SearchHit, Speaker};
pub(crate) use review::{Cursors, Focus, Job};
pub use review::{Review, ReviewOutcome};
pub(crate) use skill::{ArchiveLabel, SkillRecord, SkillUsage};
pub use skill::{Skill, SkillOrigin, SkillProblem, SkillState};
