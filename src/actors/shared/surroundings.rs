//! Reads what a new session's system prompt says of its profile and its workspace. Sessions that open together in one
//! place share one reading.

use std::path::PathBuf;
use std::sync::Arc;

use super::messages::ReadCatalog;
use super::profile_state::ProfileState;
use super::services::Services;
use super::standing_sources::stamp;
use crate::base::error::{Error, Result};
use crate::config::Settings;
use crate::learning::ProjectId;
use crate::library::MemorySnapshot;
use crate::library::project::read_project_instructions;
use crate::library::skills::Catalog;
use crate::storage::Pending;
use crate::workspace::{Commands, Confinement, Repository, Uncommitted, Workspace, project_of};

const MAX_SKILL_WARNINGS: usize = 5;

/// All that decides the [`Surroundings`] of one of a profile's sessions.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Location {
    pub(super) folder: Option<PathBuf>,
    pub(super) added_folders: Vec<PathBuf>,
    pub(super) thread: Option<Arc<str>>,
    /// The project, if the host has named one.
    pub(super) project: Option<ProjectId>,
    /// Whether any of the session's tools works in the workspace.
    pub(super) uses_workspace: bool,
}

pub(super) struct Surroundings {
    pub(super) files: FileFacts,
    pub(super) memory: Arc<MemorySnapshot>,
    pub(super) uncommitted: Option<Arc<Uncommitted>>,
    /// How many proposals wait for approval.
    pub(super) proposals: usize,
}

pub(super) struct FileFacts {
    pub(super) workspace: Workspace,
    pub(super) project: Option<ProjectId>,
    pub(super) settings_for_commands: Arc<Settings>,
    pub(super) confinement: Option<Confinement>,
    pub(super) repository: Option<Repository>,
    pub(super) project_instructions: Option<String>,
    pub(super) skills_index: Arc<str>,
    /// The stamp of memory and instructions, from before the memory was read.
    pub(super) stamp: u64,
    pub(super) warnings: Vec<String>,
}

impl Location {
    pub(super) fn surroundings(
        self,
        services: &Arc<Services>,
        profile: &Arc<ProfileState>,
    ) -> Pending<Arc<Surroundings>> {
        let (services, own) = (services.clone(), profile.clone());
        profile
            .surroundings
            .read(&profile.worker, self.clone(), move || self.clone().read(services.clone(), own.clone()))
    }

    async fn read(self, services: Arc<Services>, profile: Arc<ProfileState>) -> Result<Arc<Surroundings>> {
        let proposals = services.storage.proposals(&profile.name);
        let catalog = profile.ask(ReadCatalog { workspace: self.folder.clone() }).await?;
        let (thread, uses_workspace) = (self.thread.clone(), self.uses_workspace);
        let owners = (services.clone(), profile.clone());
        let files =
            profile.worker.blocking(move || self.read_files(&owners.0, &owners.1, &catalog)).await??;
        let memory = profile.read_memory_in(thread, files.project.clone()).await?;
        let uncommitted = match files.repository {
            Some(_) if uses_workspace => uncommitted(&services, &profile, &files.workspace).await,
            _ => None,
        };
        Ok(Arc::new(Surroundings { files, memory, uncommitted, proposals: proposals.await?.len() }))
    }

    /// This blocks.
    fn read_files(self, services: &Services, profile: &ProfileState, catalog: &Catalog) -> Result<FileFacts> {
        let (settings, sandbox) = (&profile.settings, &profile.settings.sandbox);
        let workspace = Workspace::open_if_any(self.folder.as_deref(), services.home.clone())
            .and_then(|it| it.adding(&self.added_folders, sandbox))
            .map_err(Error::InvalidInput)?;
        let fatal: Vec<_> = catalog.problems.iter().filter(|problem| problem.fatal).collect();
        let mut warnings: Vec<_> = fatal.iter().take(MAX_SKILL_WARNINGS).map(ToString::to_string).collect();
        if let more @ 1.. = fatal.len() - warnings.len() {
            warnings.push(format!("{more} more skills cannot be loaded; `sedulo skills check` says why"));
        }
        let project_instructions = read_project_instructions(&workspace.project(sandbox), &mut warnings);
        let project = self.project.or_else(|| self.folder.map(|_| project_of(workspace.root(), sandbox)));
        let scope = (self.thread.as_deref(), project.as_ref());
        Ok(FileFacts {
            stamp: stamp(services.folder.home(), &profile.name, scope, project_instructions.as_deref()),
            settings_for_commands: workspace.settings_for_commands(settings),
            confinement: (!workspace.is_absent())
                .then(|| Confinement::of(sandbox, workspace.root(), &services.home)),
            repository: workspace.repository(sandbox.enabled && sandbox.isolate),
            skills_index: catalog.index(settings.skills.index_char_limit),
            workspace,
            project,
            project_instructions,
            warnings,
        })
    }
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
    services.git_status.uncommitted(folder, profile.name.clone(), &commands, &services.secrets).await
}
