//! A runtime for agents that keep going until a goal is really met.
//!
//! ```no_run
#![doc = include_str!("../examples/embed.rs")]
//! ```
//!
//! - [`Runtime`] owns the threads and the storage; a [`Profile`] is one user of it.
//! - A [`Session`] is a stored conversation. Give it a message or a [`Goal`], and follow its [`Events`].
//! - A profile learns into its [`Memory`] and [`Skills`]; [`Changes`] shows and undoes what it learned.
//! - A [`Trial`] measures whether a skill helps.
//! - Its [`Curator`] keeps that library small and current; [`Proposals`] are changes that wait for approval.
//! - [`Tool`] and [`Model`] are the traits that a host implements; [`testing`] helps it test its own code.

#[macro_use]
mod id;

mod actors;
mod builder;
mod clock;
mod config;
mod edit;
mod error;
mod event;
mod feed;
mod goal;
mod housekeeping;
mod learning;
mod library;
mod model;
mod profile;
mod prompts;
mod runtime;
mod secrets;
mod session;
mod stats;
mod storage;
mod subscription;
mod table;
mod text;
mod tools;
mod transcript;
mod workspace;

pub use builder::RuntimeBuilder;
pub use config::parse_duration;
pub use error::{Error, Result};
pub use event::{Event, EventKind};
pub use feed::Feed;
pub use goal::{Budget, CheckResult, Goal, GoalOutcome, GoalState, GoalStatus, JudgeFailure, Verdict};
pub use id::{Cursor, GoalId, SessionId};
pub use learning::{
    ChangeActor, ChangeDetail, ChangeId, ChangeInfo, ChangeStep, Citation, CuratorAction, CuratorActionKind,
    CuratorRun, MemoryEntry, MemoryFill, MemoryTarget, Proposal, ProposalId, Review, ReviewOutcome,
    SearchHit, Skill, SkillOrigin, SkillProblem, SkillState, Speaker, Spending, TrackRecord, TrialArm,
    TrialBaseline, TrialReport, TrialVerdict, Work,
};
pub use library::{Drift, Import, Installation};
pub use model::{Model, Purpose, Request};
pub use profile::{Changes, Curator, CuratorStatus, Finding, Memory, Profile, Proposals, Skills, Trial};
pub use runtime::Runtime;
/// Derives the schema of a [`Tool`]'s arguments.
pub use schemars;
pub use session::{Running, Session};
pub use stats::{DailyUsage, Stats};
pub use storage::{GoalSummary, SessionInfo};
pub use subscription::Events;
pub use table::Table;
pub use tools::{Approval, ApprovalRequest, Approvals, Decision, Tool, ToolContext, ToolError};
pub use transcript::{
    Author, Message, ModelError, ModelErrorKind, Reply, SessionUsage, ToolCall, ToolResult, ToolSpec, Turn,
    TurnEnding, Usage,
};

/// Stand-ins for the model and the clock, for a host's own tests.
pub mod testing {
    pub use crate::clock::ManualClock;
    pub use crate::model::{RecordedRequest, ScriptedModel};
}
