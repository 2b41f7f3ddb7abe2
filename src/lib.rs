//! A runtime for agents that keep going until a goal is really met.
//!
//! ```no_run
#![doc = include_str!("../examples/embed.rs")]
//! ```
//!
//! - A [`Runtime`] owns the threads and the storage. A [`Profile`] is one user of a runtime.
//! - A [`Session`] is a stored conversation. Give it a message or a [`Goal`], and follow its [`Events`].
//! - A profile keeps what it learns in its [`Memory`] and its [`Skills`]. [`Changes`] shows and undoes each change to
//!   them, and [`Proposals`] holds the changes that wait for approval.
//! - A [`Trial`] measures whether a skill helps, and an [`Eval`] compares models, or learning with none, on your goals.
//! - A profile's [`Curator`] keeps its memory and skills small and up to date.
//! - A host is a program that embeds this crate. It can implement [`Tool`] and [`Model`], and test its own code with
//!   the stand-ins in [`testing`].
//!
//! The example above finds its model through the environment, for instance from `ANTHROPIC_API_KEY`. The next one uses
//! a scripted model, so it runs without a key:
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
//! | `mcp` | on | Tools that MCP servers provide |
//! | `postgres` | on | Storage in PostgreSQL, which several machines can share |
//! | `cli`, `server`, `acp` | on | The `sedulo` command, `sedulo serve` and `sedulo acp`. A host needs none of them |
//! | `otlp` | off | Export of the command's tracing spans to an OpenTelemetry collector |

#[cfg(not(unix))]
compile_error!("sedulo needs Linux or macOS; on Windows, build it in WSL");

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
mod platform;
mod prompts;
mod storage;
mod tools;
mod transcript;
mod workspace;

pub use actors::shared::feed::Feed;
#[doc(hidden)]
pub use api::{Case, Cases};
pub use api::{
    Changes, Curator, CuratorStatus, Diff, Eval, Finding, McpListing, Memory, Profile, Proposals, Redactor,
    Report, Rewind, Running, Runtime, RuntimeBuilder, Session, Skills, Table, Trial,
};
pub use base::error::{Error, Result};
pub use base::id::{Cursor, GoalId, SessionId};
pub use base::metadata::Metadata;
pub use base::model_error::{ModelError, ModelErrorKind};
pub use config::{McpServerSpec, parse_duration};
pub use events::{CallTiming, DailyUsage, Event, EventKind, Events, Monitor, Stats, Wait};
pub use goal::{
    AuditFinding, Budget, CheckOutcome, CheckResult, FileChange, FileChangeKind, FindingKind, Goal,
    GoalOutcome, GoalState, GoalStatus, JudgeFailure, MetricOutcome, Score, Todo, TodoStatus, Verdict,
    WaitCause,
};
/// The crate that defines `Timestamp`, the type of the times in this API.
pub use jiff;
pub use journal::RewindTo;
pub use learning::changes::{
    ChangeActor, ChangeDetail, ChangeId, ChangeInfo, ChangeStep, Citation, Proposal, ProposalId,
};
pub use learning::reviews::{Review, ReviewOutcome};
pub use learning::skills::{Skill, SkillOrigin, SkillProblem, SkillState};
pub use learning::trials::eval::{EvalArm, EvalDifference, EvalReport, EvalRun, EvalStop, EvalVerdict};
pub use learning::trials::{TrackRecord, TrialArm, TrialBaseline, TrialReport, TrialVerdict};
pub use learning::{
    CuratorAction, CuratorActionKind, CuratorRun, MemoryEntry, MemoryFill, MemoryTarget, Note, SearchHit,
    Speaker, Spending, Work,
};
pub use library::skills::{Drift, Installation};
pub use library::{Import, ProfileImport};
pub use model::{Model, ModelCall, Request};
/// The crate whose `JsonSchema` derive describes the arguments of a [`Tool`].
pub use schemars;
pub use storage::{GoalSummary, SessionInfo, WaitingCall};
pub use tools::{
    Approval, ApprovalRequest, Approvals, Decision, Hook, HookError, Tool, ToolContext, ToolError,
};
pub use tools::{CheckContext, HostTool, ToolOutput};
pub use tools::{McpConsent, McpOmission, McpProject, McpServer, McpTool};
pub use transcript::{
    AnswerSchema, Author, Effort, Image, Message, ModelChoice, Purpose, Reply, SessionUsage, ToolCall,
    ToolResult, ToolSpec, Turn, TurnEnding, Usage,
};

/// Stand-ins for the model, the clock and a session, with which a program that embeds sedulo can test its own code.
pub mod testing {
    pub use crate::base::clock::ManualClock;
    pub use crate::model::{RecordedRequest, ScriptedModel};
    pub use crate::tools::TestCall;
}

/// The pages of the manual that hold Rust code. `cargo test` compiles that code as documentation tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;

    #[doc = include_str!("../docs/approvals.md")]
    struct Approvals;

    #[doc = include_str!("../docs/embedding.md")]
    struct Embedding;

    #[doc = include_str!("../docs/eval.md")]
    struct Eval;
}
