//! The rules of learning, as plain data and pure functions. Nothing here does I/O or reads the clock.
//!
//! Each part may import only the parts before it: `memory`, `changes`, `trials`, `skills`, `reviews`, `curation`.

pub(crate) mod changes;
mod curation;
pub(crate) mod hygiene;
pub(crate) mod memory;
mod project;
pub(crate) mod reviews;
pub(crate) mod search;
pub(crate) mod skills;
mod statements;
pub(crate) mod trials;

pub(crate) use curation::{Cadence, Timetable, due_after};
pub use curation::{CuratorAction, CuratorActionKind, CuratorRun, Spending, Work};
pub(crate) use hygiene::strip;
pub use memory::{MemoryEntry, MemoryFill, MemoryTarget, Note};
pub(crate) use memory::{Operation, size};
pub(crate) use project::ProjectId;
pub use search::{SearchHit, Speaker};
