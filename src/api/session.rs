//! `Session`, the handle through which a host sends messages and runs goals.

mod goals;
mod model;
mod structured;

use std::fmt;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::sync::oneshot;
use tokio_util::sync::WaitForCancellationFutureOwned;

use super::checkpoints::{Diff, Rewind, SessionFiles};
use super::core::Core;
use crate::actors::shared::forwarding;
use crate::actors::shared::messages::{Receipt, Request};
use crate::actors::shared::session_entry::SessionEntry;
use crate::base::error::{Error, Result};
use crate::base::id::SessionId;
use crate::events::Events;
use crate::journal::{Input, RewindTo, UserMessage};
use crate::tools::Approvals;
use crate::transcript::{Author, Image, MAX_MESSAGE_BYTES, Message, Reply, SessionUsage, Turn};
pub(super) use goals::require_price;

/// A conversation with the agent, and its goal if it has one. Clones share one session.
///
/// When a method returns, what it did is stored. An idle session unloads itself and the next call loads it again, so a
/// handle is cheap to keep.
#[derive(Clone)]
pub struct Session {
    core: Arc<Core>,
    entry: Arc<SessionEntry>,
}

/// A turn or a goal that is stored and under way. Await it for the outcome. Dropping it does not stop the work.
#[derive(Debug)]
pub struct Running<T> {
    outcome: oneshot::Receiver<Result<T>>,
    turn: u32,
    /// Ends the wait after shutdown, since the sender of the outcome may be stuck on a blocked thread.
    stopped: Pin<Box<WaitForCancellationFutureOwned>>,
    /// Keeps the runtime alive.
    _session: Session,
}

impl Running<Turn> {
    /// Returns the turn's number. A queued turn already has the number that it will run under.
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

    /// Returns the id with which the session can be resumed.
    pub fn id(&self) -> &SessionId {
        &self.entry.id
    }

    /// Returns the folder that the session's tools work in, or `/dev/null` if it has no workspace.
    pub fn workspace(&self) -> &Path {
        self.entry.workspace()
    }

    /// Subscribes to the session's events from now on.
    pub fn events(&self) -> Events {
        self.entry.subscribe()
    }

    /// Sends a message and waits for its turn to end. It fails with [`Error::Model`] if the model fails, and with
    /// [`Error::Panicked`] if it panics.
    pub async fn ask(&self, text: impl Into<String>) -> Result<Turn> {
        let mut turn = self.send(text).await?.await?;
        turn.error.take().map_or(Ok(turn), |error| Err(error.into()))
    }

    /// Sends a message without waiting for its turn. The turn runs after the present one, and before the goal's next
    /// turn.
    pub async fn send(&self, text: impl Into<String>) -> Result<Running<Turn>> {
        self.send_with_images(text, []).await
    }

    /// Sends a message with images. A model that cannot see images gets a note in place of each.
    pub async fn send_with_images(
        &self,
        text: impl Into<String>,
        images: impl IntoIterator<Item = Image>,
    ) -> Result<Running<Turn>> {
        let message = self.prepare_message(text.into(), Vec::from_iter(images)).await?;
        self.run(|waiter| Request::UserMessage(message, waiter)).await
    }

    /// Gives a message to the running turn, whose model reads it at its next call. The future gives that turn. If no
    /// turn is running, this works like [`Session::send`].
    pub async fn steer(&self, text: impl Into<String>) -> Result<Running<Turn>> {
        self.steer_with_images(text, []).await
    }

    /// Steers the running turn with a message that has images.
    pub async fn steer_with_images(
        &self,
        text: impl Into<String>,
        images: impl IntoIterator<Item = Image>,
    ) -> Result<Running<Turn>> {
        let message = self.prepare_message(text.into(), Vec::from_iter(images)).await?;
        self.run(|waiter| Request::Steer(message, waiter)).await
    }

    async fn prepare_message(&self, text: String, images: Vec<Image>) -> Result<UserMessage> {
        let text = self.show_to_hook(text).await?;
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
        Ok(UserMessage { text: self.core.services.secrets.redact(text), images, schema: None })
    }

    /// Lets the host's hook rewrite or refuse a message. That runs on the runtime's thread, which has a timer.
    async fn show_to_hook(&self, text: String) -> Result<String> {
        let Some(hook) = self.entry.tree.approvals.hook().cloned() else { return Ok(text) };
        let entry = self.entry.clone();
        let showing = async move || {
            let shown = hook.before_message(&entry.profile.name, &entry.id, text).await;
            shown.map_err(|reason| Error::InvalidInput(format!("the host refused the message: {reason}")))
        };
        self.entry.worker.run(showing).await
    }

    /// Stores the bytes of a message's images before the message, since the journal holds only their descriptions.
    async fn store_images(&self, images: &[Image]) -> Result<()> {
        if images.len() > Image::MAX_PER_MESSAGE {
            let (count, limit) = (images.len(), Image::MAX_PER_MESSAGE);
            return Err(Error::InvalidInput(format!(
                "there are {count} images and the limit is {limit}; send fewer"
            )));
        }
        let (storage, profile) = (&self.core.services.storage, &self.entry.profile.name);
        // An image from a transcript has no bytes, so it can be used only in a session that has stored them already.
        for image in images.iter().filter(|image| !image.is_loaded()) {
            if storage.image(profile, self.id(), image.sha256()).await?.is_none() {
                return Err(Error::InvalidInput(format!(
                    "the image {image} has no bytes; make it with `Image::new`"
                )));
            }
        }
        match images {
            [] => Ok(()),
            _ => storage.add_images(profile, self.id(), images).await,
        }
    }

    /// Gives a new session a conversation that took place elsewhere, as pairs of a message and its answer.
    ///
    /// The model sees these messages, but they do not count as turns of this session, and no review reads them.
    pub async fn add_history(&self, exchanges: impl IntoIterator<Item = (String, String)>) -> Result<()> {
        // Providers refuse an empty message.
        let sendable = |text: String| {
            if text.trim().is_empty() {
                "(nothing)".to_owned()
            } else {
                self.core.services.secrets.redact(text)
            }
        };
        let messages = exchanges.into_iter().flat_map(|(asked, answer)| {
            [
                Message::User { text: sendable(asked), author: Author::User, images: Vec::new() },
                Message::Assistant(Reply::text(sendable(answer))),
            ]
        });
        self.submit(Request::AddHistory(messages.collect())).await.map(drop)
    }

    /// Compacts the conversation now, by summarising its older messages. The session must be idle. It also compacts by
    /// itself when its context window is nearly full.
    pub async fn compact(&self) -> Result<()> {
        match self.run(Request::Compact).await?.await {
            Err(Error::ShutDown) if !self.core.services.closing.is_cancelled() => {
                Err(Error::Busy("other work began meanwhile, so nothing was compacted".to_owned()))
            }
            outcome => outcome,
        }
    }

    /// Returns what the session has cost, and how full its context window is.
    pub async fn usage(&self) -> Result<SessionUsage> {
        Ok(self.control_goal(Input::Tick).await?.usage)
    }

    /// Returns what the session's work has changed in the workspace, or what one turn changed. What anyone changed
    /// between turns is left out. It also works during a turn.
    pub async fn diff(&self, turn: Option<u32>) -> Result<Diff> {
        self.files().diff(turn).await
    }

    /// Puts the workspace's files back as they were at an earlier moment. It first saves what is there, so
    /// [`RewindTo::Undo`] takes it back. The conversation stays, and the agent is told on its next turn.
    ///
    /// It fails with [`Error::Conflict`] while this session or another works in the workspace. Once it has begun, it
    /// runs to its end even if the future is dropped.
    pub async fn rewind(&self, to: RewindTo) -> Result<Rewind> {
        let mut rewind = self.files().rewind(to).await?;
        if let (RewindTo::Turn(turn), Some(_)) = (to, rewind.saved) {
            rewind.warnings.extend(self.learned_after(turn).await);
        }
        Ok(rewind)
    }

    /// Names the changes to skills and to project memory that came from later turns than `turn`, since a rewind leaves
    /// them.
    async fn learned_after(&self, turn: u32) -> Vec<String> {
        const RECENT_CHANGES: usize = 50;
        let changes =
            self.core.services.storage.changes(&self.entry.profile.name, None, RECENT_CHANGES).await;
        let learned = changes.unwrap_or_default().into_iter().filter(|change| {
            !change.undone
                && change.session.as_ref() == Some(self.id())
                && change.turns.is_some_and(|(_, last)| last > turn)
                && change.paths.iter().any(|path| path.contains("/learned/") || path.contains("/projects/"))
        });
        let warning = |change: crate::learning::changes::ChangeInfo| {
            let (id, summary) = (change.id, crate::base::text::one_line(&change.summary, 120));
            format!(
                "change {id} ({summary}) was learned from this work; `sedulo changes undo {id}` takes it back"
            )
        };
        learned.map(warning).collect()
    }

    pub(super) fn files(&self) -> SessionFiles {
        SessionFiles { core: self.core.clone(), entry: self.entry.clone() }
    }

    /// Listens for the tool calls that need approval in this session and in its sub-agents.
    pub fn approvals(&self) -> Approvals {
        self.entry.tree.approvals.attend()
    }

    /// Stops the running turn, whether a user or the goal began it, and pauses the goal. Queued messages still run;
    /// [`Session::cancel_all`] stops those too.
    ///
    /// It returns when the turn's writes have landed and its sub-agents have stopped.
    pub async fn cancel(&self) -> Result<()> {
        self.control_goal(Input::Cancel).await.map(drop)
    }

    /// Works like [`Session::cancel`], and also stops the queued messages. Each one's turn ends as cancelled, with no
    /// model call.
    pub async fn cancel_all(&self) -> Result<()> {
        self.control_goal(Input::CancelAll).await.map(drop)
    }

    /// Cancels all work and unloads the session now, so that another process can take it. A call that waits for
    /// approval goes on waiting in the storage.
    ///
    /// If the user has corrected the agent, a review starts, for which
    /// [`Profile::finish_reviews`](crate::Profile::finish_reviews) waits.
    pub async fn close(&self) -> Result<()> {
        self.unload().await?;
        self.entry.review_correction(&self.core.services).await;
        Ok(())
    }

    /// Closes the session, and starts no review of it.
    pub(super) async fn unload(&self) -> Result<()> {
        if self.core.services.closing.is_cancelled() {
            Ok(())
        } else {
            self.submit(Request::Close).await.map(drop)
        }
    }

    /// Submits a request whose outcome comes later, and returns the future of that outcome.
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

    async fn control_goal(&self, input: Input) -> Result<Receipt> {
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
