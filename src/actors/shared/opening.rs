//! Builds a new session's system prompt and list of tools from its profile and its workspace.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::oneshot;

use super::messages::ReadCatalog;
use super::profile_state::ProfileState;
use super::services::Services;
use super::session_entry::SessionEntry;
use crate::base::error::{Error, Result};
use crate::base::metadata::Metadata;
use crate::goal::Budget;
use crate::learning::skills::index;
use crate::library::project::read_project_instructions;
use crate::prompts::{self, Briefing, Checkout, Names};
use crate::storage::{Header, MemoryScope};
use crate::tools::{Offer, ToolChoice};
use crate::transcript::Prefix;
use crate::workspace::{Commands, Confinement, Head, Repository, SHELL, Uncommitted, Workspace, project_of};

const MAX_SKILL_WARNINGS: usize = 5;

/// What a host asks of a new session, apart from its workspace and its model.
#[derive(Clone, Default)]
pub(crate) struct SessionOptions {
    /// The host's additions to the system prompt.
    pub(crate) instructions: Option<Arc<str>>,
    /// The session's further folders.
    pub(crate) folders: Vec<PathBuf>,
    pub(crate) tools: ToolChoice,
    pub(crate) metadata: Metadata,
    pub(crate) budget: Budget,
}

/// Returns a new session's header, and warnings for the user about anything that was left out of it. `folder` is the
/// workspace, if the session has one.
pub(crate) async fn header(
    services: &Services,
    entry: &SessionEntry,
    folder: Option<&Path>,
    scope: &MemoryScope,
    options: &SessionOptions,
) -> Result<(Header, Vec<String>)> {
    let (profile, settings) = (&entry.profile, &entry.profile.settings);
    let own_tools = options.tools.for_session(&profile.tools, folder.is_some())?;
    if folder.is_none() && !options.folders.is_empty() {
        return Err(Error::InvalidInput(
            "a session with no workspace cannot have further folders; open it on one of them".to_owned(),
        ));
    }
    let (folder, home) = (folder.map(Path::to_owned), services.home.clone());
    let max_index_chars = settings.skills.index_char_limit;
    let proposals = services.storage.proposals(&profile.name);
    let isolated = settings.sandbox.enabled && settings.sandbox.isolate;
    let catalog = profile.ask(ReadCatalog { workspace: folder.clone() }).await?;
    let (added, own_settings) = (options.folders.clone(), settings.clone());
    let given_project = scope.project.clone();
    let reading = profile.worker.blocking(move || {
        let workspace = Workspace::open_if_any(folder.as_deref(), home)
            .and_then(|it| it.adding(&added, &own_settings.sandbox));
        let workspace = workspace.map_err(Error::InvalidInput)?;
        let fatal: Vec<_> = catalog.problems.iter().filter(|problem| problem.fatal).collect();
        let mut warnings: Vec<_> = fatal.iter().take(MAX_SKILL_WARNINGS).map(ToString::to_string).collect();
        if let more @ 1.. = fatal.len() - warnings.len() {
            warnings.push(format!("{more} more skills cannot be loaded; `sedulo skills check` says why"));
        }
        let project = read_project_instructions(&workspace.project(&own_settings.sandbox), &mut warnings);
        let repository = workspace.repository(isolated);
        let skills_index = index::render(catalog.for_model().collect(), max_index_chars);
        let for_commands = workspace.settings_for_commands(&own_settings);
        let project_id = given_project
            .or_else(|| folder.as_ref().map(|_| project_of(workspace.root(), &own_settings.sandbox)));
        Ok::<_, Error>((workspace, project_id, for_commands, repository, project, skills_index, warnings))
    });
    let (workspace, project_id, for_commands, repository, project, skills_index, mut warnings) =
        reading.await??;
    let memory = profile.read_memory_in(scope.thread.clone(), project_id.clone()).await?;
    warnings.extend(memory.unreadable.iter().chain(&memory.warnings).cloned());
    let uses_workspace = own_tools.needs_workspace();
    let uncommitted = match repository {
        Some(_) if uses_workspace => uncommitted(services, profile, &workspace).await,
        _ => None,
    };
    let confinement = (!workspace.is_absent())
        .then(|| Confinement::of(&settings.sandbox, workspace.root(), &services.home));
    warnings.extend(confinement.as_ref().and_then(Confinement::warning));
    let mut tools = own_tools.specs().clone();
    let mut mcp = match options.tools.may_include_mcp() {
        true => profile.mcp_offer(services, workspace.root(), &entry.tree.mcp_servers).await,
        false => Offer::default(),
    };
    warnings.extend(options.tools.narrow_mcp(&mut mcp.tools, &own_tools));
    warnings.extend(mcp.all_warnings().map(|warning| services.secrets.redact(warning)));
    if mcp.tools.is_empty() {
        mcp.instructions.clear();
    } else {
        tools = tools.iter().cloned().chain(mcp.tools).collect();
    }
    if let waiting @ 1.. = proposals.await?.len() {
        warnings.push(format!("proposals wait for your approval ({waiting}); see `sedulo proposals list`"));
    }

    let created = services.clock.now();
    let system = prompts::system(&Briefing {
        tools: &tools,
        workspace: uses_workspace.then(|| workspace.root()),
        added_folders: workspace.added_folders(),
        now: created,
        shell: SHELL.rsplit('/').next().unwrap_or_default(),
        sandbox: (confinement == Some(Confinement::Sandbox)).then_some(&for_commands.sandbox),
        checkout: repository.as_ref().map(|repository| checkout(repository, uncommitted.as_deref())),
        instructions: memory.instructions.as_deref(),
        project: project.as_deref(),
        memory: settings.memory.is_on().then_some(&memory.entries),
        memory_instruction: scope.instruction.as_deref(),
        skills_index: &skills_index,
    });
    let system = mcp.instructions.iter().fold(system, |system, more| format!("{system}\n\n{more}"));
    let system = options.instructions.iter().fold(system, |system, more| format!("{system}\n\n{more}"));
    let header = Header {
        id: entry.id.clone(),
        profile: profile.name.to_string(),
        workspace: workspace.root().to_string_lossy().into_owned(),
        folders: workspace.added_folders().to_vec(),
        created,
        prefix: Prefix { system: services.secrets.redact(system), tools },
        scope: MemoryScope { project: project_id, ..scope.clone() },
        metadata: options.metadata.clone(),
        budget: options.budget,
    };
    Ok((header, warnings))
}

/// Asks git for the workspace's uncommitted changes. Returns `None` if git may not run or gives no answer.
async fn uncommitted(
    services: &Services,
    profile: &ProfileState,
    workspace: &Workspace,
) -> Option<Arc<Uncommitted>> {
    // Git can start programs that the repository names, so it is not run where commands need approval.
    if services.runtime_approvals.hook.is_some()
        || profile.settings.approvals.ask.iter().any(|tool| tool == "terminal")
    {
        return None;
    }
    let commands = Commands::new(
        profile.name.clone(),
        profile.skill_folders.clone(),
        profile.settings.clone(),
        workspace.clone(),
    );
    let folder = workspace.root().to_owned();
    let (name, secrets) = (profile.name.clone(), services.secrets.clone());
    let git_status = services.git_status.clone();
    let (done, answer) = oneshot::channel();
    // The host's executor may be unable to run a process, so one of the runtime's own threads does it.
    profile.worker.spawner()(Box::pin(async move {
        let changes = git_status.uncommitted(folder, name, &commands, &secrets).await;
        drop(commands);
        let _ = done.send(changes);
    }));
    answer.await.ok().flatten()
}

/// Describes the repository in the form that the system prompt takes.
fn checkout<'a>(repository: &'a Repository, uncommitted: Option<&'a Uncommitted>) -> Checkout<'a> {
    let (branch, detached_at) = match &repository.head {
        Head::Branch(name) => (Some(name.as_str()), None),
        Head::Detached(hash) => (None, Some(hash.as_str())),
        Head::Unknown => (None, None),
    };
    Checkout {
        root_above: repository.root_above.as_deref(),
        branch,
        detached_at,
        unfinished: repository.unfinished,
        changes: uncommitted.map(|found| Names { known: &found.lines, is_partial: found.is_partial }),
        entries: repository
            .entries
            .as_ref()
            .map(|found| Names { known: &found.names, is_partial: found.is_partial }),
    }
}
