//! The part of a session that exists whether or not its actor is loaded: the recipient of its commands, its
//! subscribers, and the callers who wait for a turn or a goal. The registry of these entries is here too.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, OnceLock, Weak};

use actix::Recipient;
use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::messages::{Command, Waiter};
use super::profile_state::ProfileState;
use super::session_tree::SessionTree;
use super::worker::Worker;
use crate::base::error::{Error, Result};
use crate::base::id::{Cursor, GoalId, SessionId};
use crate::base::metadata::Metadata;
use crate::events::{Event, EventKind, Events, QueueLimits, QueuedEvent, Subscriber, subscribe};
use crate::goal::GoalOutcome;
use crate::storage::{Listing, Storage};
use crate::tools::RuntimeApprovals;
use crate::transcript::Turn;
use crate::workspace::NO_WORKSPACE;

/// How many bytes of events may wait for one subscriber.
const MAX_QUEUED_BYTES: usize = 2 << 20;

type Entries = DashMap<(Arc<str>, SessionId), Weak<SessionEntry>>;

/// The sessions that are loaded or have a handle, by profile and id.
pub(crate) struct SessionRegistry {
    entries: Arc<Entries>,
    runtime_approvals: Arc<RuntimeApprovals>,
}

impl SessionRegistry {
    pub(crate) fn new(runtime_approvals: Arc<RuntimeApprovals>) -> Self {
        Self { entries: Arc::default(), runtime_approvals }
    }

    /// Finds a session's entry, or makes one on `worker` for a session that has no parent.
    pub(crate) fn entry(
        &self,
        profile: &Arc<ProfileState>,
        id: SessionId,
        worker: &Arc<Worker>,
    ) -> Arc<SessionEntry> {
        self.entry_in(profile, id, worker, |id| SessionTree::rooted_at(id, self.runtime_approvals.clone()))
    }

    /// Finds a session's entry, or makes one on `worker` with the approvals and the budget that `tree` returns.
    pub(crate) fn entry_in(
        &self,
        profile: &Arc<ProfileState>,
        id: SessionId,
        worker: &Arc<Worker>,
        tree: impl FnOnce(&SessionId) -> SessionTree,
    ) -> Arc<SessionEntry> {
        let mut known = self.entries.entry((profile.name.clone(), id.clone())).or_default();
        known.upgrade().unwrap_or_else(|| {
            let entry = Arc::new(SessionEntry {
                tree: tree(&id),
                id,
                profile: profile.clone(),
                warnings: OnceLock::new(),
                opening_stamp: OnceLock::new(),
                empty_reviews: AtomicU32::new(0),
                correction: AtomicU32::new(0),
                worker: worker.clone(),
                workspace_and_model: OnceLock::new(),
                metadata: OnceLock::new(),
                actor: Arc::default(),
                reloaded: Notify::new(),
                listeners: Mutex::default(),
                registry: self.entries.clone(),
            });
            *known = Arc::downgrade(&entry);
            entry
        })
    }

    pub(crate) fn all(&self) -> Vec<Arc<SessionEntry>> {
        self.entries.iter().filter_map(|entry| entry.upgrade()).collect()
    }
}

/// What a session's handles and its actor share. It lives as long as any of them does.
pub(crate) struct SessionEntry {
    pub(crate) id: SessionId,
    pub(crate) profile: Arc<ProfileState>,
    pub(crate) tree: SessionTree,
    /// Warnings about what was left out of the system prompt when the session was opened. Each new subscriber gets
    /// them.
    pub(crate) warnings: OnceLock<Vec<String>>,
    /// The stamp of memory and instructions from just before they went into the system prompt.
    pub(crate) opening_stamp: OnceLock<u64>,
    /// How many of the session's reviews in a row have saved nothing.
    pub(crate) empty_reviews: AtomicU32,
    /// The turn of the user's latest correction when the session was last unloaded, or 0 if there is none to review.
    pub(crate) correction: AtomicU32,
    pub(crate) worker: Arc<Worker>,
    /// The workspace and the model's name, known from the first load on.
    pub(crate) workspace_and_model: OnceLock<(PathBuf, String)>,
    /// The host's metadata, known from the first load or [`Self::learn_metadata`] on.
    pub(crate) metadata: OnceLock<Metadata>,
    /// The recipient of the session's commands, or `None` while it is not loaded. Locking this gives the permit.
    pub(crate) actor: Arc<tokio::sync::Mutex<Option<Arc<Recipient<Command>>>>>,
    /// Signalled when the supervisor has removed a crashed actor's recipient, so that callers can ask for the permit
    /// again.
    pub(crate) reloaded: Notify,
    listeners: Mutex<Listeners>,
    registry: Arc<Entries>,
}

#[derive(Default)]
struct Listeners {
    subscribers: Vec<Subscriber>,
    /// The callers who wait for a turn to end, each with the number of that turn.
    turns: Vec<(u32, Waiter<Turn>)>,
    /// The callers who wait for a goal. Each gets the first ending at or after its position in the journal.
    goals: Vec<(GoalId, u64, Waiter<GoalOutcome>)>,
    /// The id of the question whose answer a task waits for. Dropping the guard stops that task.
    question: Option<Box<(String, DropGuard)>>,
    /// The cursor of the latest stored event since the session was loaded.
    last: Option<Cursor>,
    /// Whether the runtime has shut down, so that no new subscriber is kept.
    ended: bool,
}

impl SessionEntry {
    /// Returns the session's workspace. The path is empty until the session has been loaded once.
    pub(crate) fn workspace(&self) -> &Path {
        self.workspace_and_model.get().map_or(Path::new(""), |(workspace, _)| workspace)
    }

    pub(crate) fn has_workspace(&self) -> bool {
        self.workspace() != Path::new(NO_WORKSPACE)
    }

    pub(crate) fn metadata(&self) -> Metadata {
        self.metadata.get().cloned().unwrap_or_default()
    }

    /// Reads the metadata of a session that has not been loaded in this runtime.
    pub(crate) async fn learn_metadata(&self, storage: &dyn Storage) -> Result<()> {
        if self.metadata.get().is_none()
            && let Some(listed) = storage.list(&self.profile.name, Listing::One(self.id.clone())).await?.pop()
        {
            self.metadata.get_or_init(|| listed.metadata);
        }
        Ok(())
    }

    /// Adds a subscriber, which first gets `SessionStarted` and the session's warnings.
    pub(crate) fn subscribe(&self) -> Events {
        let greeting = EventKind::SessionStarted {
            profile: self.profile.name.to_string(),
            workspace: self.workspace().to_string_lossy().into_owned(),
            model: self.model_name(),
        };
        let limits =
            QueueLimits { events: self.profile.settings.runtime.event_buffer.get(), bytes: MAX_QUEUED_BYTES };
        let (subscriber, events) = subscribe(self.id.clone(), self.metadata(), Some(greeting), limits);
        for message in self.warnings.get().into_iter().flatten().cloned() {
            subscriber.send(EventKind::Warning { message }.into());
        }
        self.add_subscriber(subscriber);
        events
    }

    /// Whether this runtime runs the session and announces its stored events, so that a feed need not poll the journal.
    pub(crate) fn is_announcing(&self) -> bool {
        self.listeners.lock().last.is_some()
    }

    pub(crate) fn add_subscriber(&self, subscriber: Subscriber) {
        let mut listeners = self.listeners.lock();
        listeners.subscribers.retain(Subscriber::is_listening);
        if !listeners.ended {
            listeners.subscribers.push(subscriber);
        }
    }

    pub(crate) fn await_turn(&self, number: u32, waiter: Waiter<Turn>) {
        self.listeners.lock().turns.push((number, waiter));
    }

    pub(crate) fn await_goal(&self, id: GoalId, from: u64, waiter: Waiter<GoalOutcome>) {
        let goals = &mut self.listeners.lock().goals;
        goals.retain(|(.., waiter)| !waiter.is_closed());
        goals.push((id, from, waiter));
    }

    /// Says which question the session waits on, if any, and stops the task that attends to any other. If no task attends
    /// to this one yet, it returns the token that will stop a new one.
    pub(crate) fn await_answer_to(&self, id: Option<&str>) -> Option<CancellationToken> {
        let question = &mut self.listeners.lock().question;
        if question.as_ref().map(|question| question.0.as_str()) == id {
            return None;
        }
        *question = None;
        let stop = CancellationToken::new();
        *question = Some(Box::new((id?.to_owned(), stop.clone().drop_guard())));
        Some(stop)
    }

    /// Whether a task waits for the answer to a question other than this one.
    pub(crate) fn awaits_other_answer(&self, id: Option<&str>) -> bool {
        self.listeners.lock().question.as_ref().is_some_and(|question| Some(question.0.as_str()) != id)
    }

    /// Notes that the session is unloading by itself. Returns whether an answer will load it again, in which case its
    /// callers go on waiting.
    pub(crate) fn unload_until_answered(&self) -> bool {
        let mut listeners = self.listeners.lock();
        listeners.last = None;
        listeners.question.is_some()
    }

    /// Sends an event that is not stored. The event is built only if there is a subscriber.
    pub(crate) fn publish(&self, event: impl FnOnce() -> EventKind) {
        self.publish_some(|| Some(event()));
    }

    /// Works like [`Self::publish`], but sends nothing if `event` returns `None`.
    pub(crate) fn publish_some(&self, event: impl FnOnce() -> Option<EventKind>) {
        self.listeners.lock().publish(None, event);
    }

    /// Passes on a stored event of a session that runs on another node.
    pub(crate) fn echo(&self, event: &Event) {
        let listeners = self.listeners.lock();
        for subscriber in listeners.subscribers.iter().filter(|_| listeners.last.is_none()) {
            subscriber.send(QueuedEvent { kind: event.kind.clone(), cursor: event.cursor, follows: None });
        }
    }

    /// Sends an event about the record at `position`, and answers the callers who waited for it.
    pub(crate) fn announce(&self, position: u64, cursor: Option<Cursor>, event: EventKind) {
        let mut listeners = self.listeners.lock();
        // Subscribers come first, so that a caller who has an outcome finds its event already queued.
        listeners.publish(cursor, || Some(event.clone()));
        match event {
            EventKind::TurnFinished(turn) => {
                for (_, waiter) in listeners.turns.extract_if(.., |(number, _)| *number == turn.number) {
                    let _ = waiter.send(Ok(turn.clone()));
                }
            }
            EventKind::GoalFinished(outcome) => {
                for (.., waiter) in listeners.goals.extract_if(.., |(_, from, _)| *from <= position) {
                    let _ = waiter.send(Ok(outcome.clone()));
                }
            }
            EventKind::GoalCleared { goal } => {
                for (.., waiter) in listeners.goals.extract_if(.., |(id, ..)| *id == goal) {
                    let _ = waiter.send(Err(Error::GoalCleared));
                }
            }
            _ => {}
        }
    }

    /// Sends `error` to the callers who wait for one turn, in place of that turn.
    pub(crate) fn fail_turn(&self, turn: u32, error: &Error) {
        for (_, waiter) in self.listeners.lock().turns.extract_if(.., |(number, _)| *number == turn) {
            let _ = waiter.send(Err(error.clone()));
        }
    }

    /// Sends `error` to every caller who still waits for a turn or a goal, because the session is being unloaded.
    pub(crate) fn fail_waiters(&self, error: &Error) {
        let mut listeners = self.listeners.lock();
        (listeners.last, listeners.question) = (None, None);
        listeners.turns.drain(..).for_each(|(_, waiter)| drop(waiter.send(Err(error.clone()))));
        listeners.goals.drain(..).for_each(|(.., waiter)| drop(waiter.send(Err(error.clone()))));
    }

    /// Ends every wait and subscription, at shutdown.
    pub(crate) fn end(&self) {
        self.fail_waiters(&Error::ShutDown);
        *self.listeners.lock() = Listeners { ended: true, ..Listeners::default() };
    }
}

impl Listeners {
    fn publish(&mut self, cursor: Option<Cursor>, event: impl FnOnce() -> Option<EventKind>) {
        let follows = self.last;
        self.last = cursor.or(follows);
        self.subscribers.retain(Subscriber::is_listening);
        if let Some((last, others)) = self.subscribers.split_last()
            && let Some(event) = event().map(|kind| QueuedEvent { kind, cursor, follows })
        {
            others.iter().for_each(|subscriber| subscriber.send(event.clone()));
            last.send(event);
        }
    }
}

impl Drop for SessionEntry {
    fn drop(&mut self) {
        self.registry
            .remove_if(&(self.profile.name.clone(), self.id.clone()), |_, entry| entry.strong_count() == 0);
    }
}
