//! A session's handle.

use std::fmt;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::sync::oneshot;
use tokio_util::sync::WaitForCancellationFutureOwned;

use super::core::Core;
use crate::actors::shared::forwarding;
use crate::actors::shared::messages::{DraftGoal, Receipt, Request};
use crate::actors::shared::session_entry::SessionEntry;
use crate::base::error::{Error, Result};
use crate::base::id::{GoalId, SessionId};
use crate::events::{EventKind, Events};
use crate::goal::{Budget, Goal, GoalOutcome, GoalState, Limits};
use crate::journal::{Input, UserMessage};
use crate::learning::trials::Case;
use crate::tools::{Approvals, SessionApprovals};
use crate::transcript::{Author, Image, MAX_MESSAGE_BYTES, Message, Purpose, Reply, SessionUsage, Turn};
use crate::workspace::{Confinement, Workspace};

/// A conversation with the agent, and its goal if it has one. Clones share it.
///
/// When a method returns, what it did is stored. An idle session unloads itself and the next call loads it
/// again, so a handle is cheap to keep.
#[derive(Clone)]
pub struct Session {
    core: Arc<Core>,
    entry: Arc<SessionEntry>,
}

/// Work that is stored and under way. Await it for the outcome; dropping it does not stop the work.
#[derive(Debug)]
pub struct Running<T> {
    outcome: oneshot::Receiver<Result<T>>,
    turn: u32,
    /// Whoever would send the outcome may be stuck on a blocked thread.
    stopped: Pin<Box<WaitForCancellationFutureOwned>>,
    /// Keeps the runtime alive.
    _session: Session,
}

impl Running<Turn> {
    /// The number that the turn has, or will have.
    pub fn number(&self) -> u32 {
        self.turn
    }
}

impl<T> Future for Running<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        match Pin::new(&mut self.outcome).poll(context) {
            Poll::Ready(outcome) => Poll::Ready(outcome.unwrap_or(Err(Error::ShutDown))),
            Poll::Pending => self.stopped.as_mut().poll(context).map(|()| Err(Error::ShutDown)),
        }
    }
}

impl Session {
    pub(crate) fn new(core: Arc<Core>, entry: Arc<SessionEntry>) -> Self {
        Self { core, entry }
    }

    /// The id by which the session is resumed.
    pub fn id(&self) -> &SessionId {
        &self.entry.id
    }

    /// The folder that its tools work in.
    pub fn workspace(&self) -> &Path {
        self.entry.workspace()
    }

    /// Subscribes to what happens from now on.
    pub fn events(&self) -> Events {
        self.entry.subscribe()
    }

    /// Sends a message and waits for its turn to end. A failure of the model is [`Error::Model`].
    pub async fn ask(&self, text: impl Into<String>) -> Result<Turn> {
        let mut turn = self.send(text).await?.await?;
        turn.error.take().map_or(Ok(turn), |error| Err(error.into()))
    }

    /// Sends a message. It runs after the present turn, ahead of any continue prompt.
    pub async fn send(&self, text: impl Into<String>) -> Result<Running<Turn>> {
        self.send_with_images(text, []).await
    }

    /// Sends a message with pictures. A model that cannot see gets a note in place of each.
    pub async fn send_with_images(
        &self,
        text: impl Into<String>,
        images: impl IntoIterator<Item = Image>,
    ) -> Result<Running<Turn>> {
        let (text, images) = (text.into(), Vec::from_iter(images));
        if text.len() > MAX_MESSAGE_BYTES {
            let (size, limit) = (text.len(), MAX_MESSAGE_BYTES >> 20);
            let cause = format!(
                "the message has {size} bytes and the limit is {limit} MiB; put it in a file and name that"
            );
            return Err(Error::InvalidInput(cause));
        } else if text.trim().is_empty() {
            return Err(Error::InvalidInput("the message is empty; give it some text".to_owned()));
        }
        self.store_images(&images).await?;
        let message = UserMessage { text: self.core.services.secrets.redact(text), images };
        self.run(|waiter| Request::UserMessage(message, waiter)).await
    }

    /// The journal holds only a picture's description, so its bytes are stored first.
    async fn store_images(&self, images: &[Image]) -> Result<()> {
        if images.len() > Image::MAX_PER_MESSAGE {
            let (count, limit) = (images.len(), Image::MAX_PER_MESSAGE);
            return Err(Error::InvalidInput(format!(
                "there are {count} images and the limit is {limit}; send fewer"
            )));
        }
        // A picture from a transcript has no bytes here, and can be used only where they are stored already.
        for image in images.iter().filter(|image| !image.is_loaded()) {
            if self
                .core
                .services
                .storage
                .image(&self.entry.profile.name, self.id(), image.sha256())
                .await?
                .is_none()
            {
                return Err(Error::InvalidInput(format!(
                    "the image {image} has no bytes; make it with `Image::new`"
                )));
            }
        }
        match images {
            [] => Ok(()),
            _ => self.core.services.storage.add_images(&self.entry.profile.name, self.id(), images).await,
        }
    }

    /// Gives a new session a conversation that took place elsewhere, as pairs of a message and its answer. The model
    /// sees them, but they are no turns of this session, and no review reads them.
    pub async fn add_history(&self, exchanges: impl IntoIterator<Item = (String, String)>) -> Result<()> {
        // Providers refuse an empty message.
        let fit = |text: String| {
            if text.trim().is_empty() {
                "(nothing)".to_owned()
            } else {
                self.core.services.secrets.redact(text)
            }
        };
        let messages = exchanges.into_iter().flat_map(|(asked, answer)| {
            [
                Message::User { text: fit(asked), author: Author::User, images: Vec::new() },
                Message::Assistant(Reply::text(fit(answer))),
            ]
        });
        self.submit(Request::AddHistory(messages.collect())).await.map(drop)
    }

    /// Starts a goal and waits for it to end.
    pub async fn run_goal(&self, goal: Goal) -> Result<GoalOutcome> {
        self.start_goal(goal).await?.await
    }

    /// Starts a goal. While another is active or paused this is [`Error::GoalExists`].
    pub async fn start_goal(&self, goal: Goal) -> Result<Running<GoalOutcome>> {
        self.begin(goal, None).await
    }

    /// Starts a goal in place of the one named. If that is no longer the session's goal, it acts as
    /// [`Session::start_goal`] does.
    pub async fn replace_goal(&self, old: GoalId, goal: Goal) -> Result<Running<GoalOutcome>> {
        self.begin(goal, Some(old)).await
    }

    /// Runs the goal again with a fresh budget. An active goal goes on as it is, and a done one stays done.
    pub async fn resume_goal(&self, budget: Budget) -> Result<Running<GoalOutcome>> {
        budget.validate().map_err(Error::InvalidInput)?;
        self.run(|waiter| Request::RunGoal(Box::new(Input::Resume(budget)), waiter)).await
    }

    /// Stops the goal's work at once. When this returns, no further request is sent for it.
    pub async fn pause_goal(&self) -> Result<()> {
        self.steer(Input::Pause).await.map(drop)
    }

    /// Stops the goal and forgets it. The conversation stays.
    pub async fn clear_goal(&self) -> Result<()> {
        self.steer(Input::Clear).await.map(drop)
    }

    /// Adds a criterion to the goal. A verdict in flight is asked for again.
    pub async fn add_criterion(&self, text: impl Into<String>) -> Result<()> {
        self.steer(Input::AddCriterion(self.core.services.secrets.redact(text.into()))).await.map(drop)
    }

    /// The goal, if there is one.
    pub async fn goal(&self) -> Result<Option<GoalState>> {
        Ok(self.steer(Input::Tick).await?.goal)
    }

    /// Has a model turn a wish into a goal with checks and criteria. Read those before you start it.
    pub async fn draft_goal(&self, wish: impl Into<String>) -> Result<Goal> {
        let (services, entry, wish) = (self.core.services.clone(), self.entry.clone(), wish.into());
        self.entry.worker.ask(|reply| DraftGoal { services, entry, wish, reply }).await
    }

    /// Summarises the idle session's conversation now. It also does that by itself near the window's limit.
    pub async fn compact(&self) -> Result<()> {
        match self.run(Request::Compact).await?.await {
            Err(Error::ShutDown) if !self.core.services.closing.is_cancelled() => {
                Err(Error::Busy("other work began meanwhile, so nothing was compacted".to_owned()))
            }
            outcome => outcome,
        }
    }

    /// What it has cost, and how full its window is.
    pub async fn usage(&self) -> Result<SessionUsage> {
        Ok(self.steer(Input::Tick).await?.usage)
    }

    /// Attends the session: calls that need consent come here, its sub-agents' too.
    pub fn approvals(&self) -> Approvals {
        self.entry.tree.approvals.own.attend()
    }

    /// Stops the running turn, whoever began it, and pauses the goal.
    pub async fn cancel(&self) -> Result<()> {
        self.steer(Input::Cancel).await.map(drop)
    }

    /// Cancels all work and unloads the session now, so that another process can take it.
    pub async fn close(&self) -> Result<()> {
        if self.core.services.closing.is_cancelled() {
            Ok(())
        } else {
            self.submit(Request::Close).await.map(drop)
        }
    }

    async fn begin(&self, mut goal: Goal, replaces: Option<GoalId>) -> Result<Running<GoalOutcome>> {
        let (services, settings) = (&self.core.services, &self.entry.profile.settings);
        goal.validate().map_err(Error::InvalidInput)?;
        if goal.checks.iter().any(|check| services.secrets.appear_in(check)) {
            return Err(Error::InvalidInput(
                "a check holds a model key, which would be stored; read it from a file".to_owned(),
            ));
        }
        for text in goal.texts_mut() {
            *text = services.secrets.redact(std::mem::take(text));
        }
        if !goal.checks_only {
            services.models.endpoint(settings, Purpose::Judge, goal.judge_model.as_deref())?;
        }
        let approvals = &self.entry.tree.approvals;
        if !goal.checks.is_empty()
            && !approvals.has_hook()
            && approvals.listener().is_none()
            && let Confinement::Unavailable(reason) =
                Confinement::of(&settings.sandbox, self.workspace(), &services.home)
        {
            return Err(Error::Settings(format!(
                "the checks cannot run: {}",
                SessionApprovals::unattended(&reason)
            )));
        }
        let protected = self.protect(goal.protect.clone()).await?;
        let limits =
            goal.budget.or(Limits { turns: settings.goals.max_turns.get(), tokens: None, time: None });
        self.store_images(&goal.images).await?;
        // A trial's session could not be shown the pictures, which belong to this one.
        let is_case = settings.trials.record && !goal.checks.is_empty() && goal.images.is_empty();
        let case = if is_case { self.capture(&goal).await? } else { None };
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

    /// The goal with the workspace as it is before any work.
    async fn capture(&self, goal: &Goal) -> Result<Option<Case>> {
        let (services, max_bytes) =
            (self.core.services.clone(), self.entry.profile.settings.trials.max_case_bytes.get());
        let workspace = Workspace::reopen(self.workspace(), services.home.clone(), &[]);
        let captured =
            self.entry.worker.blocking(move || workspace.capture(max_bytes, &services.secrets)).await?;
        let (root, session) = (self.workspace().to_string_lossy().into_owned(), Some(self.id().clone()));
        let files = captured.inspect_err(|cause| self.warn_of_no_case(cause)).ok();
        Ok(files.map(|(files, _)| Case { goal: goal.clone(), root, files, session }))
    }

    fn warn_of_no_case(&self, cause: &dyn fmt::Display) {
        self.entry.publish(|| EventKind::Warning {
            message: format!("the workspace is not recorded as a case for trials: {cause}"),
        });
    }

    async fn protect(&self, patterns: Vec<String>) -> Result<crate::goal::ProtectedFiles> {
        if patterns.is_empty() {
            return Ok(Default::default());
        }
        let (folder, home) = (self.workspace().to_owned(), self.core.services.home.clone());
        let hashed =
            self.entry.worker.blocking(move || Workspace::open(&folder, home)?.protect(&patterns)).await?;
        let (protected, unmatched) = hashed.map_err(Error::InvalidInput)?;
        for pattern in unmatched {
            let message = format!("the protect pattern `{pattern}` matches no file, so it protects nothing");
            self.entry.publish(|| EventKind::Warning { message });
        }
        Ok(protected)
    }

    async fn run<T>(
        &self,
        request: impl FnOnce(oneshot::Sender<Result<T>>) -> Request,
    ) -> Result<Running<T>> {
        let (waiter, outcome) = oneshot::channel();
        let turn = self.submit(request(waiter)).await?.turn;
        Ok(self.running(outcome, turn))
    }

    fn running<T>(&self, outcome: oneshot::Receiver<Result<T>>, turn: u32) -> Running<T> {
        Running {
            outcome,
            turn,
            stopped: Box::pin(self.core.stopped.clone().cancelled_owned()),
            _session: self.clone(),
        }
    }

    async fn steer(&self, input: Input) -> Result<Receipt> {
        self.submit(Request::ControlGoal(Box::new(input))).await
    }

    async fn submit(&self, request: Request) -> Result<Receipt> {
        forwarding::submit(&self.core.services, &self.entry, request).await
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Session").field(self.id()).finish()
    }
}
