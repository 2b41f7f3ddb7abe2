//! The environment in which one side of a trial, or one run of an eval, works: a scratch home of its own.
//!
//! It shares the runtime's threads and models, but none of its stored data.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tempfile::TempDir;
use tokio_util::sync::DropGuard;

use super::session::TrialSession;
use super::setup::{Setup, confine};
use super::site::{TrialSite, scratch_error};
use crate::actors::shared::profile_state::{ProfileRegistry, ProfileState};
use crate::actors::shared::services::Services;
use crate::actors::shared::session_entry::SessionRegistry;
use crate::actors::shared::session_limiter::SessionLimiter;
use crate::actors::shared::session_tree::{SessionTree, SharedBudget};
use crate::base::error::{Error, Result};
use crate::base::id::SessionId;
use crate::learning::changes::{Content, Files, Layout, SHARED_SKILLS};
use crate::learning::skills::relocate;
use crate::learning::trials::{Case, content_hash};
use crate::library::trials::OWN_FOLDER;
use crate::storage::{Options, StorageLocation};
use crate::tools::RuntimeApprovals;
use crate::transcript::Purpose;
use crate::workspace::{Workspace, blocking, lay_out, read_back};

const INSTRUCTIONS: &str = "AGENT.md";
/// The most bytes that an arm of an eval may have learned.
const MAX_LEARNED_BYTES: u64 = 8 << 20;

/// A scratch home with its profile. Dropping this stops the profile's background work and removes the home.
pub(crate) struct TrialEnv {
    pub(super) services: Arc<Services>,
    pub(super) profile: Arc<ProfileState>,
    _closing: DropGuard,
    _home: TempDir,
    site: Arc<TrialSite>,
}

impl TrialEnv {
    /// Makes a scratch home as `setup` says, and starts a profile in it that has the name of `owner`.
    pub(crate) async fn create(
        real: &Services,
        owner: &ProfileState,
        site: Arc<TrialSite>,
        setup: Setup,
    ) -> Result<Arc<Self>> {
        let Setup { mut settings, tools, instructions, side, installed, learned: mut own_files } = setup;
        own_files.insert(INSTRUCTIONS.to_owned(), Content::file(instructions.into_bytes(), 0o600));
        let (layout, place) = (Layout::of(&owner.name), site.clone());
        let (scratch, home, location) = blocking(move || {
            let (scratch, home) = place.new_folder()?;
            for (name, files) in &side.0 {
                let folder = home.join(SHARED_SKILLS).join(name);
                lay_out(&folder, &relocate(files, &[OWN_FOLDER.to_owned()], &folder.to_string_lossy()))
                    .map_err(scratch_error)?;
            }
            if let Some(installed) = installed.filter(|folder| folder.is_dir()) {
                std::os::unix::fs::symlink(installed, home.join(SHARED_SKILLS)).map_err(scratch_error)?;
            }
            lay_out(&home.join(layout.root()), &own_files).map_err(scratch_error)?;
            let home = Arc::<Path>::from(home);
            let options = Options { fsync: false, serving: false, lease: Duration::ZERO };
            StorageLocation::open(&home, None, options).map(|location| (scratch, home, location))
        })
        .await?;
        confine(&mut settings, &home, &real.home, &site);

        let runtime_approvals = RuntimeApprovals::new(
            real.runtime_approvals.hook.clone(),
            location.storage.clone(),
            real.clock.clone(),
            false,
        );
        let services = Arc::new(Services {
            home,
            storage: location.storage,
            folder: location.folder,
            models: real.models.clone(),
            purpose: Purpose::Trial,
            tools,
            host_checks: Default::default(),
            secrets: real.secrets.clone(),
            clock: real.clock.clone(),
            sessions: SessionRegistry::new(runtime_approvals.clone()),
            profiles: ProfileRegistry::default(),
            runtime_approvals,
            serving: false,
            limiter: SessionLimiter::new(&Default::default()),
            meter: real.meter.clone(),
            forwarded_requests: Default::default(),
            launcher: real.launcher,
            git_status: real.git_status.clone(),
            checkpoint_stores: real.checkpoint_stores.clone(),
            file_systems: real.file_systems.clone(),
            closing: real.closing.child_token(),
        });
        let profile =
            services.profiles.get_or_start(&services, &owner.name, &Arc::new(settings), &owner.worker);
        let _closing = services.closing.clone().drop_guard();
        Ok(Arc::new(Self { services, profile, _closing, _home: scratch, site }))
    }

    /// Copies the case's files to a scratch workspace, and makes a session that will work there.
    ///
    /// A session that has a `budget` takes its tokens from that, and may run beside others. The sessions that have none
    /// run one at a time, so those of one project can all have the same path, and a server can cache their prompt.
    pub(crate) async fn session(
        self: &Arc<Self>,
        case: Arc<Case>,
        budget: Option<Arc<Mutex<SharedBudget>>>,
    ) -> Result<TrialSession> {
        let (home, site) = (self.services.home.clone(), self.site.clone());
        let name = budget.is_none().then(|| content_hash(&case.root)[..8].to_owned());
        let (folder, workspace, case) = blocking(move || {
            let (folder, root) = name.map_or_else(|| site.new_folder(), |name| site.named_folder(&name))?;
            lay_out(&root, &case.files).map_err(scratch_error)?;
            let workspace = Workspace::open(&root, home).map_err(Error::System)?;
            Ok::<_, Error>((folder, workspace, case))
        })
        .await?;
        let tree = |id: &SessionId| {
            let own = SessionTree::rooted_at(id, self.services.runtime_approvals.clone());
            match budget {
                // A depth of 1 makes the session draw on the shared budget, as a sub-agent does.
                Some(budget) => SessionTree { depth: 1, budget, ..own },
                None => own,
            }
        };
        let entry =
            self.services.sessions.entry_in(&self.profile, SessionId::random(), &self.profile.worker, tree);
        Ok(TrialSession { env: self.clone(), entry, workspace, case, folder: Some(folder) })
    }

    /// Returns the profile's memory and learned skills, from which another scratch home can start.
    pub(crate) async fn learned(&self) -> Result<Files> {
        let folder = self.services.home.join(Layout::of(&self.profile.name).root());
        let mut files = blocking(move || read_back(&folder, MAX_LEARNED_BYTES))
            .await
            .map_err(|cause| Error::System(format!("cannot keep what the eval has learned: {cause}")))?;
        files.remove(INSTRUCTIONS);
        Ok(files)
    }
}
