//! The environment in which one side of a trial runs: a scratch home that holds only that side's skills.
//!
//! It shares the runtime's threads and models, but none of its stored data.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::sync::oneshot;

use super::site::{TrialSite, scratch_error};
use crate::actors::shared::delivery::open;
use crate::actors::shared::forwarding::submit;
use crate::actors::shared::messages::{Request, RunChecks};
use crate::actors::shared::opening::header;
use crate::actors::shared::profile_state::{ProfileRegistry, ProfileState};
use crate::actors::shared::services::Services;
use crate::actors::shared::session_entry::{SessionEntry, SessionRegistry};
use crate::actors::shared::session_limiter::SessionLimiter;
use crate::actors::shared::session_tree::{SessionTree, SharedBudget};
use crate::base::error::{Error, Result};
use crate::base::id::SessionId;
use crate::base::model_error::{ModelError, ModelErrorKind};
use crate::base::text::one_line;
use crate::config::Settings;
use crate::events::EventKind;
use crate::goal::{Goal, GoalStatus, Limits};
use crate::journal::Input;
use crate::learning::changes::{ChangeActor, Content, Files, Layout, SHARED_SKILLS, Source};
use crate::learning::skills::relocate;
use crate::learning::trials::{Attempt, Case};
use crate::library::Writer;
use crate::library::trials::{OWN_FOLDER, Side};
use crate::storage::{MemoryScope, Options, StorageLocation};
use crate::tools::{self, RuntimeApprovals, SessionApprovals, Toolbox, skill_loaded_by};
use crate::transcript::{Purpose, Turn, TurnEnding};
use crate::workspace::{Confinement, Workspace, blocking, blocking_until_dropped, lay_out};

/// One side of a trial. Its scratch home is removed when this is dropped.
pub(crate) struct TrialEnv {
    services: Arc<Services>,
    profile: Arc<ProfileState>,
    _home: TempDir,
    site: Arc<TrialSite>,
}

/// Why a trial's session counts for neither side.
pub(crate) enum DiscardReason {
    /// The model's server failed, which says nothing about the skill.
    Endpoint(ModelError),
    /// The trial's token budget ran out during the session.
    OutOfTokens,
    /// Something other than the model failed, so the trial cannot go on.
    Broken(Error),
}

impl From<Error> for DiscardReason {
    fn from(error: Error) -> Self {
        Self::Broken(error)
    }
}

impl TrialEnv {
    /// Makes a scratch home with the skills of `side` and the instructions of `owner`, and starts a profile in it.
    pub(super) async fn create(
        real: &Services,
        owner: &ProfileState,
        site: Arc<TrialSite>,
        side: Side,
    ) -> Result<Arc<Self>> {
        let instructions = owner.read_memory(None).await?.instructions.clone().unwrap_or_default();
        let settings = Arc::new(confined(&owner.settings, &real.home, &site));
        let (layout, place) = (Layout::of(&owner.name), site.clone());
        let (scratch, home, location) = blocking(move || {
            let (scratch, home) = place.new_folder()?;
            for (name, files) in &side.0 {
                let folder = home.join(SHARED_SKILLS).join(name);
                lay_out(&folder, &relocate(files, &[OWN_FOLDER.to_owned()], &folder.to_string_lossy()))
                    .map_err(scratch_error)?;
            }
            let profile_files =
                Files::from([("AGENT.md".to_owned(), Content::file(instructions.into_bytes(), 0o600))]);
            lay_out(&home.join(layout.root()), &profile_files).map_err(scratch_error)?;
            let home = Arc::from(home);
            let options = Options { fsync: false, serving: false, lease: Duration::ZERO };
            StorageLocation::open(&home, None, options).map(|location| (scratch, home, location))
        })
        .await?;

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
            tools: Toolbox::new(tools::for_trials())?,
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
        let profile = services.profiles.get_or_start(&services, &owner.name, &settings, &owner.worker);
        Ok(Arc::new(Self { services, profile, _home: scratch, site }))
    }

    /// Runs a case's checks on its starting files. Returns why the case is useless for a trial, or `None` if it is
    /// usable.
    ///
    /// It is an error if no trial can run here, for example because there is no sandbox.
    pub(crate) async fn flaw_of(self: &Arc<Self>, case: Arc<Case>) -> Result<Option<String>> {
        let session = self.prepare_session(case, Arc::default()).await?;
        let settings = &self.profile.settings;
        let refuse = |why: &str| {
            Err(Error::Settings(format!("a trial runs unattended and needs the sandbox, and {why}")))
        };
        let is_used = |name: &&String| {
            *name == "check" || self.services.tools.specs().iter().any(|tool| tool.name == **name)
        };
        match (
            Confinement::of(&settings.sandbox, session.workspace.root(), &self.services.home),
            settings.approvals.ask.iter().find(is_used),
        ) {
            (Confinement::Off, _) => {
                return refuse("the sandbox is off; drop --no-sandbox, or set `sandbox.enabled` to true");
            }
            (Confinement::Unavailable(reason), _) => {
                return refuse(&format!("{reason}; run it on a machine that has one"));
            }
            (_, Some(tool)) => {
                return refuse(&format!("`approvals.ask` names `{tool}`; take that out for the trial"));
            }
            _ => {}
        }
        let writer = Writer::new(Source::of(ChangeActor::Agent), None);
        let context = self.services.context(
            &self.profile,
            session.entry.id.clone(),
            session.workspace.clone(),
            writer,
            0,
        );
        let commands = session.goal.checks.clone();
        let mut is_met = true;
        for check in self.profile.worker.ask(|reply| RunChecks { commands, context, reply }).await? {
            // The shell itself rejects the command's text, so no work by the agent could make the check pass.
            let is_typo = |line: &&str| {
                line.contains("/bash: -c: ")
                    || (line.contains("/bash: line ") && line.ends_with("command not found"))
            };
            if let Some(complaint) = check.output.lines().find(is_typo).filter(|_| !check.passed) {
                return Ok(Some(format!(
                    "its check `{}` cannot be run ({complaint})",
                    one_line(&check.check, 200)
                )));
            }
            is_met &= check.passed;
        }
        if is_met {
            let checks = one_line(&session.goal.checks.join("`, `"), 200);
            return Ok(Some(format!("its check `{checks}` passes before any work is done")));
        }
        let (workspace, patterns) = (session.workspace.clone(), session.goal.protect.clone());
        Ok(match blocking_until_dropped(move |stop| workspace.protect(&patterns, stop)).await {
            Ok((_, unmatched)) => {
                unmatched.first().map(|pattern| format!("its protect pattern `{pattern}` matches no file"))
            }
            Err(cause) => Some(cause),
        })
    }

    /// Runs a case as an ordinary goal, in a fresh copy of its files. Its tokens are taken from `budget`.
    pub(crate) async fn attempt(
        self: &Arc<Self>,
        case: Arc<Case>,
        turns: u32,
        budget: Arc<Mutex<SharedBudget>>,
    ) -> Result<Attempt, DiscardReason> {
        let session = self.prepare_session(case, budget).await?;
        let (services, entry) = (&self.services, &session.entry);
        let (workspace, goal) = (session.workspace.clone(), session.goal.clone());
        let (header, _) =
            header(services, entry, Some(workspace.root()), &MemoryScope::default(), &Default::default())
                .await?;
        open(services, entry, header).await?;
        let patterns = goal.protect.clone();
        let (protected, _) = blocking_until_dropped(move |stop| workspace.protect(&patterns, stop))
            .await
            .map_err(Error::InvalidInput)?;

        let mut events = entry.subscribe();
        let mut loaded = false;
        let (waiter, mut outcome) = oneshot::channel();
        let start = Input::Start {
            // A trial takes no checkpoints, which the audit needs.
            goal: goal.without_audit(),
            limits: Limits::of_turns(turns),
            protected,
            replaces: None,
        };
        submit(services, entry, Request::RunGoal(Box::new(start), waiter)).await?;
        let outcome = loop {
            tokio::select! {
                biased;
                Some(event) = events.next() => match event.kind {
                    EventKind::ToolStarted(call) => loaded |= skill_loaded_by(&call).is_some(),
                    EventKind::TurnFinished(Turn { ending: TurnEnding::TokenBudget, .. }) => return Err(DiscardReason::OutOfTokens),
                    // An empty answer or an overflow may be the skill's fault, so those sessions still count.
                    EventKind::TurnFinished(Turn { error: Some(error), .. })
                        if !matches!(error.kind, ModelErrorKind::EmptyAnswer | ModelErrorKind::ContextOverflow) => {
                        return Err(DiscardReason::Endpoint(error));
                    }
                    EventKind::Error { message } => return Err(Error::Storage(message).into()),
                    _ => {}
                },
                outcome = &mut outcome => break outcome.unwrap_or(Err(Error::ShutDown))?,
            }
        };
        Ok(Attempt {
            passed: outcome.status == GoalStatus::Done,
            loaded,
            turns: outcome.turns,
            tokens: outcome.usage.total(),
        })
    }

    /// Copies the case's files to a scratch workspace, and makes the entry of a session that will work there.
    async fn prepare_session(
        self: &Arc<Self>,
        case: Arc<Case>,
        budget: Arc<Mutex<SharedBudget>>,
    ) -> Result<TrialSession> {
        let (home, site) = (self.services.home.clone(), self.site.clone());
        let (folder, workspace, goal) = blocking(move || {
            let (folder, root) = site.new_folder()?;
            lay_out(&root, &case.files).map_err(scratch_error)?;
            let workspace = Workspace::open(&root, home).map_err(Error::System)?;
            Ok::<_, Error>((folder, workspace, case.goal_at(&root.to_string_lossy())))
        })
        .await?;
        // A depth of 1 makes the session draw on the shared budget, as a sub-agent does.
        let tree = |id: &SessionId| SessionTree {
            mcp_servers: Default::default(),
            model: Arc::default(),
            depth: 1,
            root: id.clone(),
            approvals: SessionApprovals::new(id.clone(), self.services.runtime_approvals.clone()),
            budget,
        };
        let entry =
            self.services.sessions.entry_in(&self.profile, SessionId::random(), &self.profile.worker, tree);
        Ok(TrialSession { env: self.clone(), entry, workspace, goal, folder: Some(folder) })
    }
}

/// One session and its copy of a case's files. Dropping it closes the session, and then removes the files.
struct TrialSession {
    env: Arc<TrialEnv>,
    entry: Arc<SessionEntry>,
    workspace: Workspace,
    goal: Goal,
    folder: Option<TempDir>,
}

impl Drop for TrialSession {
    fn drop(&mut self) {
        let (env, entry, folder) = (self.env.clone(), self.entry.clone(), self.folder.take());
        self.entry.worker.spawn(async move || {
            let _ = submit(&env.services, &entry, Request::Close).await;
            blocking(move || drop((folder, env))).await;
        });
    }
}

/// Returns the profile's settings without anything that would reach beyond the scratch folders.
fn confined(settings: &Settings, real_home: &Path, site: &TrialSite) -> Settings {
    let mut settings = settings.clone();
    settings.storage.fsync = false;
    // Nobody can see a trial's storage, so nobody could answer a call that waits there.
    settings.approvals.wait = Some(false);
    let Settings { sandbox, skills, learning, memory, trials, mcp_servers, .. } = &mut settings;
    learning.enabled = false;
    trials.record = false;
    memory.memory_enabled = false;
    memory.user_profile_enabled = false;
    sandbox.network = Some(false);
    sandbox
        .hidden
        .extend(skills.external_dirs.drain(..).chain([real_home.to_owned()]).chain(site.hidden.clone()));
    // A shared cache would let one side's work reach the other side.
    sandbox.caches.clear();
    sandbox.writable.clear();
    mcp_servers.clear();
    settings.project_variables = None;
    settings
}
