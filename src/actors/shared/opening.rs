//! Builds a new session's system prompt and list of tools from its profile and its workspace.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::services::Services;
use super::session_entry::SessionEntry;
use super::surroundings::{Location, Surroundings};
use crate::base::error::{Error, Result};
use crate::base::metadata::Metadata;
use crate::base::programs::SHELL;
use crate::goal::Budget;
use crate::prompts::{self, Briefing, Checkout, Names};
use crate::storage::{Header, MemoryScope};
use crate::tools::{Offer, ToolChoice};
use crate::transcript::Prefix;
use crate::workspace::{Confinement, Head, Repository, Uncommitted};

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
    services: &Arc<Services>,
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
    let uses_workspace = own_tools.needs_workspace();
    let location = Location {
        folder: folder.map(Path::to_owned),
        added_folders: options.folders.clone(),
        thread: scope.thread.clone(),
        project: scope.project.clone(),
        uses_workspace,
    };
    let surroundings = location.surroundings(services, profile).await?;
    let Surroundings { files, memory, uncommitted, proposals } = &*surroundings;
    let (workspace, confinement) = (&files.workspace, &files.confinement);
    entry.opening_stamp.get_or_init(|| files.stamp);
    let mut warnings =
        Vec::from_iter(files.warnings.iter().chain(&memory.unreadable).chain(&memory.warnings).cloned());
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
    if let waiting @ 1.. = *proposals {
        warnings.push(format!("proposals wait for your approval ({waiting}); see `sedulo proposals list`"));
    }

    let created = services.clock.now();
    let system = prompts::system(&Briefing {
        tools: &tools,
        workspace: uses_workspace.then(|| workspace.root()),
        added_folders: workspace.added_folders(),
        now: created,
        shell: SHELL.rsplit('/').next().unwrap_or_default(),
        sandbox: (*confinement == Some(Confinement::Sandbox)).then_some(&files.settings_for_commands.sandbox),
        checkout: files.repository.as_ref().map(|repository| checkout(repository, uncommitted.as_deref())),
        instructions: memory.instructions.as_deref(),
        project: files.project_instructions.as_deref(),
        memory: settings.memory.is_on().then_some(&memory.entries),
        memory_instruction: scope.instruction.as_deref(),
        skills_index: &files.skills_index,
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
        scope: MemoryScope { project: files.project.clone(), ..scope.clone() },
        metadata: options.metadata.clone(),
        budget: options.budget,
    };
    Ok((header, warnings))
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
