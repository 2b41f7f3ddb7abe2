//! The part of a session that outlives its actor: the way to reach it, and those who listen or wait.

use std::path::PathBuf;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, OnceLock, Weak};

use actix::Recipient;
use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::messages::{Command, Waiter};
use super::profile_state::ProfileState;
use super::session_tree::SessionTree;
use super::worker::Worker;
use crate::base::error::Error;
use crate::base::id::{Cursor, GoalId, SessionId};
use crate::events::{EventKind, Events, QueueLimits, QueuedEvent, Subscriber, subscribe};
use crate::goal::GoalOutcome;
use crate::tools::RuntimeApprovals;
use crate::transcript::Turn;

type Entries = DashMap<(Arc<str>, SessionId), Weak<SessionEntry>>;

/// The sessions that are loaded or have a handle, by profile and id.
pub(crate) struct SessionRegistry(Arc<Entries>, Arc<RuntimeApprovals>);

impl SessionRegistry {
    pub(crate) fn new(runtime_approvals: Arc<RuntimeApprovals>) -> Self {
        Self(Arc::default(), runtime_approvals)
    }

    pub(crate) fn entry(
        &self,
        profile: &Arc<ProfileState>,
        id: SessionId,
        worker: &Arc<Worker>,
    ) -> Arc<SessionEntry> {
        self.entry_in(profile, id, worker, |id| SessionTree::rooted_at(id, self.1.clone()))
    }

    pub(crate) fn entry_in(
        &self,
        profile: &Arc<ProfileState>,
        id: SessionId,
        worker: &Arc<Worker>,
        tree: impl FnOnce(&SessionId) -> SessionTree,
    ) -> Arc<SessionEntry> {
        let mut known = self.0.entry((profile.name.clone(), id.clone())).or_default();
        known.upgrade().unwrap_or_else(|| {
            let entry = Arc::new(SessionEntry {
                tree: tree(&id),
                id,
                profile: profile.clone(),
                warnings: OnceLock::new(),
                empty_reviews: AtomicU32::new(0),
                worker: worker.clone(),
                facts: OnceLock::new(),
                actor: Arc::default(),
                reloaded: Notify::new(),
                listeners: Mutex::default(),
                registry: self.0.clone(),
            });
            *known = Arc::downgrade(&entry);
            entry
        })
    }

    pub(crate) fn all(&self) -> Vec<Arc<SessionEntry>> {
        self.0.iter().filter_map(|entry| entry.upgrade()).collect()
    }
}

pub(crate) struct SessionEntry {
    pub(crate) id: SessionId,
    pub(crate) profile: Arc<ProfileState>,
    pub(crate) tree: SessionTree,
    /// What was left out of its prompt when it was opened. Each subscriber is told.
    pub(crate) warnings: OnceLock<Vec<String>>,
    /// How many of its reviews in a row saved nothing.
    pub(crate) empty_reviews: AtomicU32,
    pub(crate) worker: Arc<Worker>,
    /// The workspace and the model's name, known from the first load on.
    pub(crate) facts: OnceLock<(PathBuf, String)>,
    pub(crate) actor: Arc<tokio::sync::Mutex<Option<Arc<Recipient<Command>>>>>,
    /// Signalled once the supervisor has taken a crashed actor's place in hand.
    pub(crate) reloaded: Notify,
    listeners: Mutex<Listeners>,
    registry: Arc<Entries>,
}

#[derive(Default)]
struct Listeners {
    subscribers: Vec<Subscriber>,
    turns: Vec<(u32, Waiter<Turn>)>,
    /// Each waits for the first ending at or after a position in the journal.
    goals: Vec<(GoalId, u64, Waiter<GoalOutcome>)>,
    /// The latest stored event since the session was loaded.
    last: Option<Cursor>,
    ended: bool,
}

impl SessionEntry {
    pub(crate) fn workspace(&self) -> &std::path::Path {
        self.facts.get().map_or(std::path::Path::new(""), |(workspace, _)| workspace)
    }

    pub(crate) fn subscribe(&self) -> Events {
        let greeting = EventKind::SessionStarted {
            profile: self.profile.name.to_string(),
            workspace: self.workspace().to_string_lossy().into_owned(),
            model: self.facts.get().map(|(_, model)| model.clone()).unwrap_or_default(),
        };
        let room = QueueLimits { events: self.profile.settings.runtime.event_buffer.get(), bytes: 2 << 20 };
        let (subscriber, events) = subscribe(self.id.clone(), Some(greeting), room);
        for message in self.warnings.get().into_iter().flatten().cloned() {
            subscriber.send(EventKind::Warning { message }.into());
        }
        self.admit(subscriber);
        events
    }

    /// Whether this runtime announces what is stored, so that nobody has to look for it.
    pub(crate) fn is_announcing(&self) -> bool {
        self.listeners.lock().last.is_some()
    }

    pub(crate) fn admit(&self, subscriber: Subscriber) {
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

    /// Sends an event, which is built only if someone listens.
    pub(crate) fn publish(&self, event: impl FnOnce() -> EventKind) {
        self.publish_some(|| Some(event()));
    }

    pub(crate) fn publish_some(&self, event: impl FnOnce() -> Option<EventKind>) {
        self.listeners.lock().publish(None, event);
    }

    /// Passes on a stored event of a session that runs on another node.
    pub(crate) fn echo(&self, event: &crate::events::Event) {
        let listeners = self.listeners.lock();
        for subscriber in listeners.subscribers.iter().filter(|_| listeners.last.is_none()) {
            subscriber.send(QueuedEvent { kind: event.kind.clone(), cursor: event.cursor, follows: None });
        }
    }

    /// Sends an event about the record at `position`, and answers those who waited for it.
    pub(crate) fn announce(&self, position: u64, cursor: Option<Cursor>, event: EventKind) {
        let mut listeners = self.listeners.lock();
        // Subscribers first: whoever has an outcome must find its event waiting.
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

    /// Tells all who still wait that nothing will come.
    pub(crate) fn dismiss(&self, error: &Error) {
        let mut listeners = self.listeners.lock();
        listeners.last = None;
        listeners.turns.drain(..).for_each(|(_, waiter)| drop(waiter.send(Err(error.clone()))));
        listeners.goals.drain(..).for_each(|(.., waiter)| drop(waiter.send(Err(error.clone()))));
    }

    /// Ends every wait and subscription, at shutdown.
    pub(crate) fn end(&self) {
        self.dismiss(&Error::ShutDown);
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
