//! Decides which tools a review may run, so that whatever it writes is in its change.
//!
//! Memory, skills and files are written through the ledger, and commands run where they can change nothing. What the
//! tools of an MCP server or a host do cannot be recorded or held for approval.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::actors::shared::profile_state::ProfileState;
use crate::base::error::{Error, Result};
use crate::config::Settings;
use crate::tools::{Toolbox, Whitelist, with_recorded_writes};
use crate::transcript::ToolCall;
use crate::workspace::{Commands, Confinement, ScratchFolder, Workspace, blocking, private_folder};

const FILE: &str = "file";
const TERMINAL: &str = "terminal";
/// The toolsets that write only through the ledger.
const RECORDED: [&str; 3] = ["memory", "skills", FILE];

pub(super) struct ReviewPermissions {
    profile: Arc<ProfileState>,
    /// The folder that the sandbox takes for the workspace, so that the real one is read-only. It is `None` if the
    /// review runs no commands, or there is no sandbox.
    scratch: Option<(ScratchFolder, Workspace)>,
    /// The folders of `review.extra_roots` that exist, as canonical paths.
    pub(super) folders: Vec<PathBuf>,
    /// One of `review.extra_roots` that is no folder.
    pub(super) missing_folder: Option<PathBuf>,
}

impl ReviewPermissions {
    pub(super) async fn new(profile: Arc<ProfileState>, home: Arc<Path>) -> Result<Self> {
        blocking(move || {
            let settings = &profile.settings.review;
            let real = |folder: &PathBuf| folder.canonicalize().ok().filter(|real| real.is_dir());
            let folders = settings.extra_roots.iter().filter_map(real).collect();
            let missing_folder = settings.extra_roots.iter().find(|folder| real(folder).is_none()).cloned();
            if !settings.use_workspace || !settings.allowed_toolsets.iter().any(|toolset| toolset == TERMINAL)
            {
                return Ok(Self { profile, scratch: None, folders, missing_folder });
            }
            let folder = private_folder().map_err(|cause| {
                Error::System(format!("cannot make a folder for a review's commands: {cause}; check TMPDIR"))
            })?;
            let workspace = Workspace::open(folder.path(), home.clone()).map_err(Error::System)?;
            let confinement = Confinement::of(&profile.settings.sandbox, workspace.root(), &home);
            Ok(Self {
                profile,
                scratch: (confinement == Confinement::Sandbox).then_some((folder, workspace)),
                folders,
                missing_folder,
            })
        })
        .await
    }

    /// Returns the folders that the review's tools have. `of_session` is the session's workspace.
    pub(super) async fn workspace(&self, of_session: &Path, home: Arc<Path>) -> Result<Workspace> {
        let mut roots = self.folders.clone();
        if self.profile.settings.review.use_workspace {
            roots.insert(0, of_session.to_owned());
        }
        blocking(move || match roots.split_first() {
            Some((root, extra)) => Ok(Workspace::reopen(root, home, extra)),
            None => Workspace::open_if_any(None, home).map_err(Error::System),
        })
        .await
    }

    /// Returns the names of the toolsets that the review may use.
    pub(super) fn toolsets(&self, tools: &Toolbox) -> Vec<String> {
        let (settings, withheld) = (&self.profile.settings, self.withheld(tools));
        let allowed = settings.review.allowed_toolsets.iter().filter(|toolset| !withheld.contains(toolset));
        // A command could read the workspace from anywhere.
        let allowed = allowed.filter(|toolset| settings.review.use_workspace || *toolset != TERMINAL);
        allowed.filter(|toolset| settings.learning.skills || *toolset != "skills").cloned().collect()
    }

    /// Returns the allowed toolsets that the review may not use after all, because they would pass
    /// `learning.approval`.
    pub(super) fn withheld(&self, tools: &Toolbox) -> Vec<String> {
        let settings = &self.profile.settings;
        let allowed = settings.review.allowed_toolsets.iter().filter(|_| settings.learning.approval);
        allowed.filter(|toolset| !self.unrecorded_in(toolset, tools).is_empty()).cloned().collect()
    }

    /// Returns the names of the tools that the review may run and whose effects are in no change.
    pub(super) fn unrecorded(&self, tools: &Toolbox) -> Vec<String> {
        self.toolsets(tools).iter().flat_map(|toolset| self.unrecorded_in(toolset, tools)).collect()
    }

    fn unrecorded_in(&self, toolset: &str, tools: &Toolbox) -> Vec<String> {
        if RECORDED.contains(&toolset) || (toolset == TERMINAL && self.scratch.is_some()) {
            return Vec::new();
        }
        let own = tools.clone().guarded_by(Whitelist::of(&[toolset.to_owned()])).allowed();
        let calls =
            own.specs().iter().map(|spec| ToolCall { name: spec.name.clone(), ..ToolCall::default() });
        calls.filter(|call| !own.is_read_only(call)).map(|call| call.name).collect()
    }

    /// Returns the session's tools, with every call outside the review's toolsets refused.
    pub(super) fn guarded(&self, tools: &Toolbox) -> Result<Toolbox> {
        let toolsets = self.toolsets(tools);
        let has_files = toolsets.iter().any(|toolset| toolset == FILE);
        let tools = if has_files { with_recorded_writes(tools)? } else { tools.clone() };
        Ok(tools.guarded_by(Whitelist::of(&toolsets)))
    }

    /// Returns what runs the review's commands, which can read `workspace` and cannot write to it. Returns `None` if
    /// there is no sandbox to keep them from it.
    pub(super) fn commands(&self, workspace: &Path) -> Option<Arc<Commands>> {
        let (_, scratch) = self.scratch.as_ref()?;
        let mut settings = Settings::clone(&self.profile.settings);
        settings.sandbox.writable.clear();
        settings.sandbox.caches.clear();
        // An isolated command can read only the folders that it is given.
        let given = settings.sandbox.isolate.then(|| workspace.to_owned());
        let readable = self.profile.skill_folders.iter().cloned().chain(given).collect();
        Some(Arc::new(Commands::new(
            self.profile.name.clone(),
            readable,
            Arc::new(settings),
            scratch.clone(),
        )))
    }
}
