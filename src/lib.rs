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
//!
//! The example takes its model from the environment, such as `ANTHROPIC_API_KEY`. This one runs anywhere:
//!
//! ```
//! use sedulo::{Goal, GoalStatus, Reply, Runtime, testing::ScriptedModel};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (home, workspace) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! let model = ScriptedModel::new()
//!     .then(Reply::call("write_file", r#"{"path": "hello.txt", "content": "hi"}"#))
//!     .then(Reply::text("Written."));
//! let runtime = Runtime::builder().home(home.path()).model(model).build().await?;
//!
//! let goal = Goal::new("greet in hello.txt").check("grep -q hi hello.txt").without_judge();
//! let outcome = runtime.open_session(&workspace).await?.run_goal(goal).await?;
//! assert_eq!(outcome.status, GoalStatus::Done);
//! # Ok(())
//! # }
//! ```
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `mcp` | on | The tools of MCP servers |
//! | `postgres` | on | Storage in PostgreSQL, which machines can share |
//! | `cli`, `server` | on | The `sedulo` command, and its `serve`. A host needs neither |
//! | `otlp` | off | The command's export of spans |

#[cfg(not(unix))]
compile_error!("sedulo needs a Unix system; on Windows, build it in WSL");

#[macro_use]
mod id;

mod actors;
mod builder;
mod clock;
mod config;
mod edit;
mod error;
mod event;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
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
mod timeout;
mod tools;
mod transcript;
mod workspace;

pub use actors::Feed;
pub use builder::RuntimeBuilder;
pub use config::parse_duration;
pub use error::{Error, Result};
pub use event::{Event, EventKind};
pub use goal::{
    Budget, CheckResult, Goal, GoalOutcome, GoalState, GoalStatus, JudgeFailure, Verdict, WaitCause,
};
pub use id::{Cursor, GoalId, SessionId};
/// Gives the times in this API their type.
pub use jiff;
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
    Author, Effort, Image, Message, ModelError, ModelErrorKind, Reply, SessionUsage, ToolCall, ToolResult,
    ToolSpec, Turn, TurnEnding, Usage,
};

/// Stand-ins for the model and the clock, for a host's own tests.
pub mod testing {
    pub use crate::clock::ManualClock;
    pub use crate::model::{RecordedRequest, ScriptedModel};
}
