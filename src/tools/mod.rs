//! Tools: the trait that hosts implement, the toolbox that runs calls, and one file for each built-in tool.

mod approval;
mod choice;
mod clearance;
mod delegate_task;
mod editing;
mod give_up;
mod hook;
mod host_checks;
mod host_context;
mod host_tool;
mod known_files;
mod mcp;
mod memory;
mod normalise;
mod output;
mod patch;
mod places;
mod process;
mod read_file;
mod review_files;
mod schema;
mod search_files;
mod secret_guard;
mod session_search;
mod skill_manage;
mod skill_view;
mod skills_list;
mod stores;
mod terminal;
mod test_call;
mod text_page;
mod todo;
mod toolbox;
mod waiting_list;
mod whitelist;
mod write_file;
mod writes;

use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::id::SessionId;
use crate::base::secrets::Secrets;
use crate::config::Settings;
use crate::library::Writer;
use crate::workspace::{Commands, EnvFiles, Workspace, blocking};

pub use approval::{Approval, ApprovalRequest, Approvals};
pub(crate) use approval::{RuntimeApprovals, SessionApprovals};
pub(crate) use choice::ToolChoice;
pub(crate) use clearance::Clearance;
pub(crate) use delegate_task::{Delegate, sub_agents_in};
pub use hook::{Decision, Hook, HookError};
pub(crate) use hook::{ErasedHook, HookRunner};
pub use host_checks::CheckContext;
pub(crate) use host_checks::{HostCheck, HostChecks};
pub(crate) use host_context::{HostContext, ProgressListener};
pub use host_tool::HostTool;
pub(crate) use known_files::KnownFiles;
pub(crate) use mcp::{Mcp, Offer, SessionServers, Spawner};
pub use mcp::{McpConsent, McpOmission, McpProject, McpServer, McpTool};
pub(crate) use memory::memory_edit_of;
pub use output::ToolOutput;
pub(crate) use places::folders_of;
pub(crate) use process::waits_for_a_process;
pub(crate) use review_files::with_recorded_writes;
pub(crate) use skill_view::skill_loaded_by;
pub(crate) use stores::Stores;
pub use test_call::TestCall;
pub(crate) use toolbox::{ErasedTool, Outcome, Toolbox};
pub(crate) use whitelist::Whitelist;
pub(crate) use writes::Writes;

/// Something that the model can call. The schema that the model sees is derived from [`Tool::Args`].
///
/// ```
/// use sedulo::{Tool, ToolContext, ToolError};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Args {
///     /// The text to measure.
///     text: String,
/// }
///
/// struct CountWords;
///
/// impl Tool for CountWords {
///     const NAME: &str = "count_words";
///     const DESCRIPTION: &str = "Count the words in a text.";
///     const READ_ONLY: bool = true;
///     type Args = Args;
///     type Output = usize;
///
///     async fn call(&self, args: Args, _: &ToolContext) -> Result<usize, ToolError> {
///         Ok(args.text.split_whitespace().count())
///     }
/// }
/// ```
pub trait Tool: Send + Sync + 'static {
    /// The name that the model calls: up to 64 letters, digits, `_` and `-`.
    const NAME: &'static str;
    /// What the tool does and when to use it.
    const DESCRIPTION: &'static str;
    /// The name of the tool's group, by which settings such as `review.allowed_toolsets` refer to it. A tool of
    /// the group `file` or `terminal` is offered only to sessions that have a workspace.
    const TOOLSET: &'static str = "host";
    /// Whether the tool changes nothing, so that its calls may run at the same time as other read-only calls.
    const READ_ONLY: bool = false;

    /// A struct of the arguments. Doc comments on its fields become their descriptions.
    type Args: DeserializeOwned + JsonSchema + Send;
    /// The result of a call. A string reaches the model as it is, a [`ToolOutput`] may hold images, and anything
    /// else reaches it as JSON.
    type Output: Serialize;

    /// Runs one call.
    ///
    /// It runs on a thread that other sessions share, so it must not block, and its future is dropped when the
    /// turn is cancelled. An error or a panic is reported to the model, and the turn goes on.
    fn call(
        &self,
        args: Self::Args,
        context: &ToolContext,
    ) -> impl Future<Output = Result<Self::Output, ToolError>> + Send;
}

/// Why a tool call or a host's check failed, in words for the model. Any error or string converts into it.
#[derive(Clone, Debug)]
pub struct ToolError(String);

impl ToolError {
    /// What the model is told.
    pub fn message(&self) -> &str {
        &self.0
    }
}

impl<E: std::fmt::Display> From<E> for ToolError {
    fn from(cause: E) -> Self {
        Self(cause.to_string())
    }
}

/// The session, profile and workspace that a tool call is for. The runtime provides this, and the model cannot
/// influence it.
#[derive(Clone, Debug)]
pub struct ToolContext {
    pub(crate) session: SessionId,
    pub(crate) profile: Arc<str>,
    pub(crate) workspace: Workspace,
    pub(crate) settings: Arc<Settings>,
    pub(crate) secrets: Arc<Secrets>,
    pub(crate) env_files: Arc<EnvFiles>,
    pub(crate) known_files: Arc<KnownFiles>,
    /// Held while a large file is searched, because a search may hold a whole line of it in memory.
    pub(crate) large_search: Arc<parking_lot::Mutex<()>>,
    pub(crate) stores: Arc<dyn Stores>,
    pub(crate) writer: Arc<Writer>,
    pub(crate) commands: Arc<Commands>,
    pub(crate) approvals: Arc<SessionApprovals>,
    pub(crate) writes: Writes,
    /// Starts sub-agents. It is `None` for background work, which cannot start any.
    pub(crate) delegate: Option<Arc<dyn Delegate>>,
    pub(crate) host: HostContext,
    /// Whether the call is part of a goal's turn.
    pub(crate) works_on_goal: bool,
    /// The most bytes of output that a call may give the model.
    pub(crate) max_output_bytes: usize,
}

impl ToolContext {
    /// The session that made the call.
    pub fn session(&self) -> &SessionId {
        &self.session
    }

    /// The session's profile.
    pub fn profile(&self) -> &str {
        &self.profile
    }

    /// The session's workspace. If it has none, this is `/dev/null`, under which no file can be read or made.
    pub fn workspace(&self) -> &Path {
        self.workspace.root()
    }

    /// Runs disk work for this call off the session's thread.
    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        let context = self.clone();
        blocking(move || work(&context)).await
    }
}

/// The tools for a trial's sessions: those that work only in the workspace, and those that read skills.
pub(crate) fn for_trials() -> Vec<Arc<dyn ErasedTool>> {
    let is_confined = |tool: &dyn ErasedTool| {
        matches!((tool.toolset(), tool.read_only()), ("file" | "terminal", _) | ("skills", true))
    };
    built_in().into_iter().filter(|tool| is_confined(&**tool)).collect()
}

/// The tools for an eval's sessions: those that reach only the workspace and the scratch home.
pub(crate) fn for_evals() -> Vec<Arc<dyn ErasedTool>> {
    let toolsets = ["file", "terminal", "goal", "memory", "skills"];
    built_in().into_iter().filter(|tool| toolsets.contains(&tool.toolset())).collect()
}

/// The tools with which the judge looks at the workspace. It is shown only those that the whitelist allows.
pub(crate) fn for_judge() -> crate::base::error::Result<Toolbox> {
    Ok(Toolbox::new(built_in())?.guarded_by(Whitelist::reading_files()))
}

pub(crate) fn built_in() -> Vec<Arc<dyn ErasedTool>> {
    vec![
        Arc::new(read_file::ReadFile),
        Arc::new(write_file::WriteFile),
        Arc::new(patch::Patch),
        Arc::new(search_files::SearchFiles),
        Arc::new(terminal::Terminal),
        Arc::new(process::Process),
        Arc::new(memory::Memory),
        Arc::new(skills_list::SkillsList),
        Arc::new(skill_view::SkillView),
        Arc::new(skill_manage::SkillManage),
        Arc::new(session_search::SessionSearch),
        Arc::new(delegate_task::DelegateTask),
        Arc::new(todo::TodoList),
        Arc::new(give_up::GiveUp),
    ]
}

/// Treats a blank argument as missing, because some models send an empty string for each argument that they do not use.
fn given(argument: Option<String>) -> Option<String> {
    argument.filter(|text| !text.trim().is_empty())
}
