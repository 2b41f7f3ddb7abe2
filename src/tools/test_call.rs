//! A stand-in for a session, with which a host calls its own tool or check in a unit test.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::host_context::{HostContext, ProgressListener};
use super::{CheckContext, RuntimeApprovals, SessionApprovals, Stores, ToolContext, Writes};
use crate::base::clock::Clock;
use crate::base::error::Error;
use crate::base::id::SessionId;
use crate::base::metadata::Metadata;
use crate::config::Settings;
use crate::journal::Answer;
use crate::learning::changes::{ChangeActor, Source};
use crate::learning::{MemoryTarget, Operation};
use crate::library::changes::FileEdits;
use crate::library::skills::{Catalog, Page, SkillEdit};
use crate::library::{MemoryOutcome, Saved, SearchQuery, Writer};
use crate::storage::{Pending, WaitingCall, WaitingCalls};
use crate::workspace::{Commands, NO_WORKSPACE, Workspace};

/// Gives a unit test the context for one call of a tool or a check. It needs no runtime, storage or model.
///
/// The call is for a new session of the profile `default`, with no workspace and no metadata, unless you set them.
#[derive(Debug)]
#[must_use]
pub struct TestCall {
    context: ToolContext,
    reports: Arc<Reports>,
}

impl Default for TestCall {
    fn default() -> Self {
        let (session, profile) = (SessionId::random(), Arc::<str>::from("default"));
        let (settings, reports) = (Arc::new(Settings::default()), Arc::new(Reports::default()));
        let workspace = workspace_at(Path::new(NO_WORKSPACE));
        let context = ToolContext {
            commands: Arc::new(Commands::new(
                profile.clone(),
                Arc::default(),
                settings.clone(),
                workspace.clone(),
            )),
            approvals: SessionApprovals::new(
                session.clone(),
                RuntimeApprovals::new(None, Arc::new(NoStores), Clock::default(), false),
            ),
            writes: Writes::default(),
            host: HostContext { listener: Some(reports.clone()), ..HostContext::default() },
            secrets: Arc::default(),
            env_files: Arc::default(),
            known_files: Arc::default(),
            large_search: Arc::default(),
            stores: Arc::new(NoStores),
            writer: Arc::new(Writer::new(Source::of(ChangeActor::Agent), None)),
            delegate: None,
            works_on_goal: false,
            max_output_bytes: usize::MAX,
            session,
            profile,
            workspace,
            settings,
        };
        Self { context: context.for_call("call_1", "tool"), reports }
    }
}

impl TestCall {
    /// Makes a call with the defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the profile's name.
    pub fn profile(mut self, name: &str) -> Self {
        self.context.profile = name.into();
        self
    }

    /// Sets the session's id, which is also that of the root session.
    pub fn session(mut self, id: impl Into<SessionId>) -> Self {
        self.context.session = id.into();
        self
    }

    /// Sets the session's metadata.
    pub fn metadata(mut self, metadata: Metadata) -> Self {
        self.context.host.metadata = metadata;
        self
    }

    /// Sets the session's workspace.
    pub fn workspace(mut self, folder: impl AsRef<Path>) -> Self {
        self.context.workspace = workspace_at(folder.as_ref());
        self
    }

    /// Returns the context to pass to [`Tool::call`](crate::Tool::call) or [`HostTool::call`](crate::HostTool::call).
    pub fn context(&self) -> &ToolContext {
        &self.context
    }

    /// Returns the context to pass to a check, after a turn that ended with this answer.
    pub fn after_answer(&self, answer: &str) -> CheckContext {
        CheckContext { context: self.context.clone(), answer: answer.into() }
    }

    /// Makes the context say that the call has been cancelled.
    pub fn cancel(&self) {
        self.context.host.call.iter().for_each(|call| call.cancelled.cancel());
    }

    /// Returns the progress that the call has reported, oldest first.
    pub fn progress(&self) -> Vec<String> {
        self.reports.0.lock().clone()
    }
}

/// There is no home, so a path that holds nothing stands for it.
fn workspace_at(root: &Path) -> Workspace {
    Workspace::reopen(root, Path::new(NO_WORKSPACE).into(), &[])
}

#[derive(Debug, Default)]
struct Reports(Mutex<Vec<String>>);

impl ProgressListener for Reports {
    fn progressed(&self, _: &str, _: &str, text: String) {
        self.0.lock().push(text);
    }
}

/// Only the built-in tools use the stores, and a host cannot call those. A call in a test needs no approval.
#[derive(Debug)]
struct NoStores;

fn no_runtime<T: Send + 'static>() -> Pending<T> {
    Box::pin(async { Err(Error::ShutDown) })
}

impl Stores for NoStores {
    fn edit_memory(&self, _: Arc<Writer>, _: MemoryTarget, _: Vec<Operation>) -> Pending<MemoryOutcome> {
        no_runtime()
    }

    fn look_up(&self, _: Arc<Writer>, _: SearchQuery, _: usize) -> Pending<String> {
        no_runtime()
    }

    fn catalog(&self, _: Option<PathBuf>) -> Pending<Arc<Catalog>> {
        no_runtime()
    }

    fn view_skill(&self, _: Arc<Writer>, _: PathBuf, _: Page) -> Pending<String> {
        no_runtime()
    }

    fn edit_skill(&self, _: Arc<Writer>, _: PathBuf, _: String, _: SkillEdit) -> Pending<String> {
        no_runtime()
    }

    fn edit_files(&self, _: Arc<Writer>, _: FileEdits) -> Pending<Saved> {
        no_runtime()
    }
}

impl WaitingCalls for NoStores {
    fn list_call(&self, _: WaitingCall, _: bool) -> Pending<()> {
        no_runtime()
    }

    fn unlist_call(&self, _: &str) -> Pending<()> {
        no_runtime()
    }

    fn waiting_calls(&self, _: Option<&str>, _: Timestamp) -> Pending<Vec<WaitingCall>> {
        no_runtime()
    }

    fn answer_call(&self, _: &str, _: &str, _: Answer, _: Timestamp) -> Pending<bool> {
        no_runtime()
    }

    fn propose_answer(&self, _: &str, _: Answer) -> Pending<Option<Answer>> {
        no_runtime()
    }

    fn answer_of(&self, _: &str) -> Pending<Option<Answer>> {
        no_runtime()
    }

    fn attended_calls(&self) -> Pending<Vec<(String, Option<Answer>)>> {
        no_runtime()
    }
}
