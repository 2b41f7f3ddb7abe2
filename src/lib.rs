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
mod base;

mod actors;
mod api;
mod config;
mod events;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod goal;
mod journal;
mod learning;
mod library;
mod model;
mod prompts;
mod storage;
mod tools;
mod transcript;
mod workspace;

pub use actors::shared::feed::Feed;
pub use api::Changes;
pub use api::Finding;
pub use api::Memory;
pub use api::Profile;
pub use api::Proposals;
pub use api::Runtime;
pub use api::RuntimeBuilder;
pub use api::Skills;
pub use api::Table;
pub use api::Trial;
pub use api::{Curator, CuratorStatus};
pub use api::{Running, Session};
pub use base::error::{Error, Result};
pub use base::id::{Cursor, GoalId, SessionId};
pub use base::model_error::{ModelError, ModelErrorKind};
pub use config::parse_duration;
pub use events::Events;
pub use events::{DailyUsage, Stats};
pub use events::{Event, EventKind};
pub use goal::WaitCause;
pub use goal::{Budget, Goal};
pub use goal::{CheckResult, JudgeFailure, Verdict};
pub use goal::{GoalOutcome, GoalState, GoalStatus};
/// Gives the times in this API their type.
pub use jiff;
pub use learning::changes::{ChangeActor, ChangeDetail, ChangeId, ChangeInfo, ChangeStep};
pub use learning::changes::{Citation, Proposal, ProposalId};
pub use learning::reviews::{Review, ReviewOutcome};
pub use learning::skills::{Skill, SkillOrigin, SkillProblem, SkillState};
pub use learning::trials::TrialVerdict;
pub use learning::trials::{TrackRecord, TrialArm, TrialBaseline, TrialReport};
pub use learning::{CuratorAction, CuratorActionKind, CuratorRun, Spending, Work};
pub use learning::{MemoryEntry, MemoryFill, MemoryTarget};
pub use learning::{SearchHit, Speaker};
pub use library::Import;
pub use library::skills::Drift;
pub use library::skills::Installation;
pub use model::{Model, Request};
/// Derives the schema of a [`Tool`]'s arguments.
pub use schemars;
pub use storage::{GoalSummary, SessionInfo};
pub use tools::{Approval, ApprovalRequest, Approvals, Decision, Tool, ToolContext, ToolError};
pub use transcript::Purpose;
pub use transcript::{
    Author, Effort, Image, Message, Reply, SessionUsage, ToolCall, ToolResult, ToolSpec, Turn, TurnEnding,
    Usage,
};

/// Stand-ins for the model and the clock, for a host's own tests.
pub mod testing {
    pub use crate::base::clock::ManualClock;
    pub use crate::model::{RecordedRequest, ScriptedModel};
}
