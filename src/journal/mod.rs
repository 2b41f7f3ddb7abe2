//! A session's records, the state that they add up to, and the state machine that emits them.
//!
//! Everything here is pure: it does no I/O and never reads the clock.

mod approval;
mod bookmark;
mod calendar;
mod evidence;
mod job;
mod landmarks;
mod machine;
#[cfg(test)]
mod properties;
mod record;
mod rules;
mod seen_file;
mod standing;
mod state;
mod timeline;

pub(crate) use approval::{Answer, ApprovalRecord, Question};
pub(crate) use bookmark::{Bookmark, GoalBookmarks, WorkDigest, WorkTrail};
pub(crate) use evidence::Evidence;
pub(crate) use job::{Generation, Job, JobResult, TurnEnd};
pub(crate) use landmarks::{Landmarks, ViewMarks};
pub(crate) use machine::{Effect, Input, MAX_QUEUED_MESSAGES, Machine, PROCESS_STOPPED, Recovery, Refusal};
pub(crate) use record::{Compaction, Focus, Record, UserMessage};
pub(crate) use rules::{GoalTools, Notice, Rules};
pub(crate) use seen_file::{FileStamp, SeenFile};
pub(crate) use standing::{StandingText, StandingTexts, StandingUpdate};
pub(crate) use state::{GIVE_UP, OpenCalls, SessionState, TODO};
pub use timeline::RewindTo;
pub(crate) use timeline::{CheckpointRecord, RewindEnd, Rewound, Step, no_such_turn, not_saved};
