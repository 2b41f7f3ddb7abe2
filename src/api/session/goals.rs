//! The methods of `Session` that start, steer and stop its goal.

use std::fmt;

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{Running, Session};
use crate::actors::shared::messages::{DraftGoal, Request};
use crate::base::error::{Error, Result};
use crate::base::id::GoalId;
use crate::events::EventKind;
use crate::goal::{Addition, Budget, Goal, GoalOutcome, GoalState, Limits, ProtectedFiles};
use crate::journal::Input;
use crate::learning::trials::Case;
use crate::model::Endpoint;
use crate::tools::SessionApprovals;
use crate::transcript::Purpose;
use crate::workspace::{Confinement, ProjectSkills, Workspace};

impl Session {
    /// Starts a goal and waits for it to end.
    pub async fn run_goal(&self, goal: Goal) -> Result<GoalOutcome> {
        self.start_goal(goal).await?.await
    }

    /// Starts a goal without waiting for it. It fails with [`Error::GoalExists`] while another goal is active or
    /// paused.
    pub async fn start_goal(&self, goal: Goal) -> Result<Running<GoalOutcome>> {
        self.begin_goal(goal, None).await
    }

    /// Starts a goal in place of the goal `old`. If `old` is no longer the session's goal, this acts like
    /// [`Session::start_goal`].
    pub async fn replace_goal(&self, old: GoalId, goal: Goal) -> Result<Running<GoalOutcome>> {
        self.begin_goal(goal, Some(old)).await
    }

    /// Runs the goal again with a fresh budget. An active goal goes on unchanged, and a goal that is done stays done.
    pub async fn resume_goal(&self, budget: Budget) -> Result<Running<GoalOutcome>> {
        self.check_new_budget(budget).await?;
        self.run(|waiter| Request::RunGoal(Box::new(Input::Resume(budget)), waiter)).await
    }

    /// Adds to a goal that has stopped, and resumes it with the budget of `more`.
    ///
    /// The text of `more`, which may be empty, is added to the goal's, and so are its checks, criteria and patterns. The
    /// files that it protects are protected as they are now. It cannot add images.
    pub async fn resume_goal_with(&self, mut more: Goal) -> Result<Running<GoalOutcome>> {
        let budget = std::mem::take(&mut more.budget);
        if more == Goal::default() {
            return self.resume_goal(budget).await;
        } else if !more.images.is_empty() {
            return Err(Error::InvalidInput("a resume cannot add images; send them in a message".to_owned()));
        }
        self.check_new_budget(budget).await?;
        let protected = self.prepare_goal(&mut more).await?;
        let input = Input::ResumeWith(Box::new(Addition { more, protected }), budget);
        self.run(|waiter| Request::RunGoal(Box::new(input), waiter)).await
    }

    /// Pauses the goal at once. After this returns, no further model request is sent for the goal.
    pub async fn pause_goal(&self) -> Result<()> {
        self.control_goal(Input::Pause).await.map(drop)
    }

    /// Stops the goal and forgets it. The conversation stays.
    pub async fn clear_goal(&self) -> Result<()> {
        self.control_goal(Input::Clear).await.map(drop)
    }

    /// Adds a criterion to the goal. If the latest turn is being judged, the judging starts again.
    pub async fn add_criterion(&self, text: impl Into<String>) -> Result<()> {
        self.control_goal(Input::AddCriterion(self.core.services.secrets.redact(text.into()))).await.map(drop)
    }

    /// Returns the session's goal, if it has one.
    pub async fn goal(&self) -> Result<Option<GoalState>> {
        Ok(self.control_goal(Input::Tick).await?.goal)
    }

    /// Has a model turn a wish into a goal with checks and criteria. Read them before you start the goal, since its
    /// checks are shell commands.
    pub async fn draft_goal(&self, wish: impl Into<String>) -> Result<Goal> {
        if !self.entry.has_workspace() {
            return Err(Error::InvalidInput(
                "this session has no workspace to draft checks for; write the goal yourself".to_owned(),
            ));
        }
        let (services, entry, wish) = (self.core.services.clone(), self.entry.clone(), wish.into());
        self.entry.worker.ask(|reply| DraftGoal { services, entry, wish, reply }).await
    }

    async fn check_new_budget(&self, budget: Budget) -> Result<()> {
        budget.validate().map_err(Error::InvalidInput)?;
        if budget.limits_cost() {
            self.require_prices(budget, &self.goal().await?.ok_or(Error::NoGoal)?.goal)?;
        }
        Ok(())
    }

    /// Refuses a limit on cost, unless the price of each model that works on the goal is known.
    fn require_prices(&self, budget: Budget, goal: &Goal) -> Result<()> {
        let settings = self.entry.settings();
        let judge =
            goal.has_judge().then_some((Purpose::Judge, goal.judge_model.as_deref(), "auxiliary.goal_judge"));
        let summariser =
            settings.compression.enabled.then_some((Purpose::Compression, None, "auxiliary.compression"));
        let models = [Some((Purpose::Main, None, "model")), judge, summariser];
        for (purpose, name, section) in models.into_iter().flatten().filter(|_| budget.limits_cost()) {
            let endpoint = self.core.services.models.endpoint(&settings, purpose, name)?;
            require_price(&endpoint, section)?;
        }
        Ok(())
    }

    /// Makes sure that a goal can be stored and can run, masks its secrets, and hashes its protected files.
    async fn prepare_goal(&self, goal: &mut Goal) -> Result<ProtectedFiles> {
        let (services, settings) = (&self.core.services, &self.entry.settings());
        services.host_checks.require(&goal.host_checks)?;
        if !self.entry.has_workspace() && (goal.commands().next().is_some() || !goal.protect.is_empty()) {
            return Err(Error::InvalidInput(
                "this session has no workspace, so its goal can run no command and protect no file; use \
                 `Goal::host_check`, or open the session on a folder"
                    .to_owned(),
            ));
        }
        if goal.commands().any(|check| services.secrets.appear_in(check)) {
            return Err(Error::InvalidInput(
                "a check holds a secret, which would be stored; read it from a file".to_owned(),
            ));
        }
        for text in goal.texts_mut() {
            *text = services.secrets.redact(std::mem::take(text));
        }
        if goal.metric().is_some() && !settings.checkpoints.enabled {
            return Err(Error::Settings(
                "a metric needs checkpoints, to take back a turn that is no better; set `checkpoints.enabled`".to_owned(),
            ));
        }
        if goal.has_judge() {
            services.models.endpoint(settings, Purpose::Judge, goal.judge_model.as_deref())?;
        }
        let approvals = &self.entry.tree.approvals;
        if goal.commands().next().is_some()
            && approvals.hook().is_none()
            && !approvals.is_attended(settings)
            && let Confinement::Unavailable(reason) =
                Confinement::of(&settings.sandbox, self.workspace(), &services.home)
        {
            return Err(Error::Settings(format!(
                "the checks cannot run: {}",
                SessionApprovals::unattended(&reason)
            )));
        }
        let workspace = Workspace::reopen(self.workspace(), services.home.clone(), &[]);
        drop(workspace.path_test(&goal.allow).map_err(Error::InvalidInput)?);
        self.hash_protected_files(goal.protect.clone()).await
    }

    async fn begin_goal(&self, mut goal: Goal, replaces: Option<GoalId>) -> Result<Running<GoalOutcome>> {
        let (services, settings) = (&self.core.services, &self.entry.settings());
        goal.validate().map_err(Error::InvalidInput)?;
        self.require_prices(goal.budget, &goal)?;
        let protected = self.prepare_goal(&mut goal).await?;
        let limits = goal.budget.or(Limits::of_turns(settings.goals.max_turns.get()));
        self.store_images(&goal.images).await?;
        // A goal with images is not recorded as a case, because only this session can read the images.
        // Nor is one with a metric, which needs the checkpoints that a trial does not take, or one whose proof
        // is more than commands.
        let is_case = settings.trials.record
            && !goal.checks.is_empty()
            && goal.open_checks().count() == goal.checks.len()
            && goal.images.is_empty()
            && goal.metric().is_none();
        let case = if is_case { self.capture_case(&goal).await? } else { None };
        let (waiter, outcome) = oneshot::channel();
        let receipt = self
            .submit(Request::RunGoal(Box::new(Input::Start { goal, limits, protected, replaces }), waiter))
            .await?;
        if let Some((case, started)) = case.zip(receipt.goal)
            && let Err(error) = services.storage.record_case(&self.entry.profile.name, started.id, case).await
        {
            self.warn_of_no_case(&error);
        }
        Ok(self.running(outcome, receipt.turn))
    }

    /// Makes a case for trials from the goal and the workspace as it is before any work. If the workspace cannot be
    /// copied, this warns and returns `None`.
    async fn capture_case(&self, goal: &Goal) -> Result<Option<Case>> {
        let services = self.core.services.clone();
        let max_bytes = self.entry.profile.settings.trials.max_case_bytes.get();
        let workspace = Workspace::reopen(self.workspace(), services.home.clone(), &[]);
        let captured = self
            .entry
            .worker
            .blocking(move || workspace.capture(max_bytes, &services.secrets, ProjectSkills::LeftOut))
            .await?;
        let root = self.workspace().to_string_lossy().into_owned();
        let session = Some(self.id().clone());
        let files = captured.inspect_err(|cause| self.warn_of_no_case(cause)).ok();
        Ok(files.map(|(files, _)| Case { goal: goal.clone().budget(Budget::new()), root, files, session }))
    }

    fn warn_of_no_case(&self, cause: &dyn fmt::Display) {
        self.entry.publish(|| EventKind::Warning {
            message: format!("the workspace is not recorded as a case for trials: {cause}"),
        });
    }

    /// Hashes the files that match the patterns, and refuses a pattern that matches none.
    async fn hash_protected_files(&self, patterns: Vec<String>) -> Result<ProtectedFiles> {
        if patterns.is_empty() {
            return Ok(Default::default());
        }
        let (folder, home) = (self.workspace().to_owned(), self.core.services.home.clone());
        let stop = CancellationToken::new();
        let _on_drop = stop.clone().drop_guard();
        let hashed = self
            .entry
            .worker
            .blocking(move || Workspace::open(&folder, home)?.protect(&patterns, &stop))
            .await?;
        let (protected, unmatched) = hashed.map_err(Error::InvalidInput)?;
        match unmatched.first() {
            None => Ok(protected),
            Some(pattern) => Err(Error::InvalidInput(format!(
                "the protect pattern `{pattern}` matches no file, so it would protect nothing; correct it or leave it \
                 out. Files in an ignored folder cannot be protected"
            ))),
        }
    }
}

/// Fails unless the price of a model, whose settings are in `section`, is known.
pub(in crate::api) fn require_price(endpoint: &Endpoint, section: &str) -> Result<()> {
    if endpoint.has_prices() {
        return Ok(());
    }
    Err(Error::Settings(format!(
        "the cost cannot be limited, because the price of {} is not known; set `{section}.price.input` and \
         `{section}.price.output`, in dollars per million tokens",
        endpoint.name()
    )))
}
