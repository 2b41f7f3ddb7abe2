//! One session of a trial or an eval, which works in a private copy of a case's files.

use std::sync::Arc;

use tempfile::TempDir;
use tokio::sync::oneshot;

use super::env::TrialEnv;
use crate::actors::shared::delivery::open;
use crate::actors::shared::forwarding::submit;
use crate::actors::shared::messages::{Request, RunChecks};
use crate::actors::shared::opening::header;
use crate::actors::shared::session_entry::SessionEntry;
use crate::base::error::{Error, Result};
use crate::base::model_error::{ModelError, ModelErrorKind};
use crate::base::text::one_line;
use crate::events::{Event, EventKind};
use crate::goal::{CheckResult, Goal, GoalOutcome, GoalStatus, Limits};
use crate::journal::Input;
use crate::learning::ProjectId;
use crate::learning::changes::{ChangeActor, Source};
use crate::learning::reviews::Review;
use crate::learning::trials::Case;
use crate::library::Writer;
use crate::storage::MemoryScope;
use crate::transcript::{Turn, TurnEnding};
use crate::workspace::{Confinement, Workspace, blocking, blocking_until_dropped};

/// After this many failures of the model's server in a row, it is taken to be down.
const MAX_DISCARDED: u32 = 6;

/// Why a session counts for nobody.
pub(crate) enum DiscardReason {
    /// The model's server failed, which says nothing about the case.
    Endpoint(ModelError),
    /// The tokens or the money of the whole trial or eval ran out during the session.
    OutOfFunds,
    /// Something other than the model failed, so nothing more can run.
    Broken(Error),
}

impl From<Error> for DiscardReason {
    fn from(error: Error) -> Self {
        Self::Broken(error)
    }
}

/// Whether further sessions would only fail too, after `in_a_row` failures of which `error` is the last.
pub(crate) fn is_hopeless(error: &ModelError, in_a_row: u32) -> bool {
    in_a_row >= MAX_DISCARDED
        || matches!(
            error.kind,
            ModelErrorKind::Unauthorized | ModelErrorKind::QuotaExceeded | ModelErrorKind::OverBudget
        )
}

/// Dropping this closes the session, and then removes its files.
pub(crate) struct TrialSession {
    pub(super) env: Arc<TrialEnv>,
    pub(super) entry: Arc<SessionEntry>,
    pub(super) workspace: Workspace,
    pub(super) case: Arc<Case>,
    pub(super) folder: Option<TempDir>,
}

impl TrialSession {
    fn goal(&self) -> Goal {
        self.case.goal_at(&self.workspace.root().to_string_lossy())
    }

    /// Runs the case's checks on the files as they are, hidden ones included.
    ///
    /// It is an error if nothing can run unattended here, for example because there is no sandbox.
    pub(crate) async fn run_checks(&self) -> Result<Vec<CheckResult>> {
        self.require_sandbox()?;
        let TrialEnv { services, profile, .. } = &*self.env;
        let writer = Writer::new(Source::of(ChangeActor::Agent), None);
        let context = services.context(profile, self.entry.id.clone(), self.workspace.clone(), writer, 0);
        let Goal { checks, hidden_checks, .. } = self.goal();
        let commands = [checks, hidden_checks].concat();
        profile.worker.ask(|reply| RunChecks { commands, context, reply }).await
    }

    pub(crate) fn require_sandbox(&self) -> Result<()> {
        let TrialEnv { services, profile, .. } = &*self.env;
        let is_used =
            |name: &&String| *name == "check" || profile.tools.specs().iter().any(|tool| tool.name == **name);
        let why = match (
            Confinement::of(&profile.settings.sandbox, self.workspace.root(), &services.home),
            profile.settings.approvals.ask.iter().find(is_used),
        ) {
            (Confinement::Off, _) => {
                "the sandbox is off; drop --no-sandbox, or set `sandbox.enabled` to true".to_owned()
            }
            (Confinement::Unavailable(reason), _) => format!("{reason}; run it on a machine that has one"),
            (_, Some(tool)) => format!("`approvals.ask` names `{tool}`; take that out while it runs"),
            _ => return Ok(()),
        };
        Err(Error::Settings(format!("a trial or an eval runs unattended and needs the sandbox, and {why}")))
    }

    /// Tries the case on its starting files. Returns why it can show nothing, or `None` if it is usable.
    pub(crate) async fn flaw(&self) -> Result<Option<String>> {
        self.flaw_in(&self.run_checks().await?).await
    }

    /// Does the same for checks that have already been run.
    pub(crate) async fn flaw_in(&self, checks: &[CheckResult]) -> Result<Option<String>> {
        // The shell itself rejects the command's text, so no work by the agent could make the check pass.
        let is_typo = |line: &&str| {
            line.contains("/bash: -c: ")
                || (line.contains("/bash: line ") && line.ends_with("command not found"))
        };
        for check in checks.iter().filter(|check| !check.passed) {
            if let Some(complaint) = check.output.lines().find(is_typo) {
                return Ok(Some(format!(
                    "its check `{}` cannot be run ({complaint})",
                    one_line(&check.check, 200)
                )));
            }
        }
        if checks.iter().all(|check| check.passed) {
            let commands = Vec::from_iter(checks.iter().map(|check| check.check.as_str())).join("`, `");
            return Ok(Some(format!(
                "its check `{}` passes before any work is done",
                one_line(&commands, 200)
            )));
        }
        let (workspace, patterns) = (self.workspace.clone(), self.goal().protect);
        Ok(match blocking_until_dropped(move |stop| workspace.protect(&patterns, stop)).await {
            Ok((_, unmatched)) => {
                unmatched.first().map(|pattern| format!("its protect pattern `{pattern}` matches no file"))
            }
            Err(cause) => Some(cause),
        })
    }

    /// Runs the case as an ordinary goal, and shows its events to `observe`.
    pub(crate) async fn pursue(
        &self,
        limits: Limits,
        mut observe: impl FnMut(&Event),
    ) -> Result<GoalOutcome, DiscardReason> {
        let (services, entry, workspace) = (&self.env.services, &self.entry, self.workspace.clone());
        // The copies of one folder are one project, wherever they are made.
        let scope =
            MemoryScope { project: Some(ProjectId::new(self.case.root.as_str())), ..MemoryScope::default() };
        let (header, _) =
            header(services, entry, Some(workspace.root()), &scope, &Default::default()).await?;
        open(services, entry, header).await?;
        let patterns = self.goal().protect;
        let (protected, _) = blocking_until_dropped(move |stop| workspace.protect(&patterns, stop))
            .await
            .map_err(Error::InvalidInput)?;

        let mut events = entry.subscribe();
        let (waiter, mut outcome) = oneshot::channel();
        let start = Input::Start { goal: self.goal(), limits, protected, replaces: None };
        submit(services, entry, Request::RunGoal(Box::new(start), waiter)).await?;
        let outcome = loop {
            tokio::select! {
                biased;
                Some(event) = events.next() => {
                    observe(&event);
                    require_fair(event.kind)?;
                }
                outcome = &mut outcome => break outcome.unwrap_or(Err(Error::ShutDown))?,
            }
        };
        match outcome.status {
            GoalStatus::Paused => Err(Error::ShutDown.into()),
            GoalStatus::OutOfBudget if outcome.turns < limits.turns => Err(DiscardReason::OutOfFunds),
            _ => Ok(outcome),
        }
    }

    /// Reviews the session now, and waits for the review to end.
    pub(crate) async fn review(&self) -> Result<Option<Review>> {
        let TrialEnv { services, profile, .. } = &*self.env;
        let Some(focus) = profile.settings.review_focus() else { return Ok(None) };
        profile.review_now(services, self.entry.id.clone(), focus, false).await
    }

    /// Does what dropping does, and waits for it.
    pub(crate) async fn close(mut self) {
        close(self.env.clone(), self.entry.clone(), self.folder.take()).await;
    }
}

/// Fails if the event shows that the session's result would not be the agent's doing.
fn require_fair(event: EventKind) -> Result<(), DiscardReason> {
    match event {
        EventKind::TurnFinished(Turn { ending: TurnEnding::TokenBudget, .. }) => {
            Err(DiscardReason::OutOfFunds)
        }
        // An empty answer or an overflow may be the fault of the model or of a skill, so those sessions still count.
        EventKind::TurnFinished(Turn { error: Some(error), .. })
            if !matches!(error.kind, ModelErrorKind::EmptyAnswer | ModelErrorKind::ContextOverflow) =>
        {
            Err(DiscardReason::Endpoint(error))
        }
        EventKind::Error { message } => Err(Error::Storage(message).into()),
        _ => Ok(()),
    }
}

async fn close(env: Arc<TrialEnv>, entry: Arc<SessionEntry>, folder: Option<TempDir>) {
    let _ = submit(&env.services, &entry, Request::Close).await;
    blocking(move || drop((folder, env))).await;
}

impl Drop for TrialSession {
    fn drop(&mut self) {
        if let Some(folder) = self.folder.take() {
            let (env, entry) = (self.env.clone(), self.entry.clone());
            self.entry.worker.spawn(move || close(env, entry, Some(folder)));
        }
    }
}
