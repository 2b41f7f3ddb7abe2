//! The part of a session that outlives its actor: the way to reach it, and those who listen or wait.

use std::path::PathBuf;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, OnceLock, Weak};

use actix::Addr;
use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedMutexGuard, oneshot};

use super::profile_state::Learner;
use super::worker::Lane;
use crate::actors::main_agent::MainAgent;
use crate::actors::main_agent::delegation::Family;
use crate::base::error::{Error, Result};
use crate::base::id::{Cursor, GoalId, SessionId};
use crate::events::{EventKind, Events, Post, Room, Subscriber, subscription};
use crate::goal::GoalOutcome;
use crate::tools::Office;
use crate::transcript::Turn;

pub(crate) type Waiter<T> = oneshot::Sender<Result<T>>;

/// The sole right to send to, load or unload a session's actor. It travels in the command, so a mailbox holds
/// at most one, and an actor that takes the permit itself knows that none is on its way.
pub(crate) type Permit = OwnedMutexGuard<Option<Addr<MainAgent>>>;

type Slots = DashMap<(Arc<str>, SessionId), Weak<Slot>>;

/// The sessions that are loaded or have a handle, by profile and id.
pub(crate) struct Directory(Arc<Slots>, Arc<Office>);

impl Directory {
    pub(crate) fn new(office: Arc<Office>) -> Self {
        Self(Arc::default(), office)
    }

    pub(crate) fn slot(&self, learner: &Arc<Learner>, id: SessionId, lane: &Lane) -> Arc<Slot> {
        self.slot_in(learner, id, lane, |id| Family::founded_by(id, self.1.clone()))
    }

    pub(crate) fn slot_in(
        &self,
        learner: &Arc<Learner>,
        id: SessionId,
        lane: &Lane,
        family: impl FnOnce(&SessionId) -> Family,
    ) -> Arc<Slot> {
        let mut entry = self.0.entry((learner.name.clone(), id.clone())).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let slot = Arc::new(Slot {
                family: family(&id),
                id,
                learner: learner.clone(),
                warnings: OnceLock::new(),
                empty_reviews: AtomicU32::new(0),
                lane: lane.clone(),
                facts: OnceLock::new(),
                actor: Arc::default(),
                reloaded: Notify::new(),
                audience: Mutex::default(),
                directory: self.0.clone(),
            });
            *entry = Arc::downgrade(&slot);
            slot
        })
    }

    pub(crate) fn all(&self) -> Vec<Arc<Slot>> {
        self.0.iter().filter_map(|entry| entry.upgrade()).collect()
    }
}

pub(crate) struct Slot {
    pub(crate) id: SessionId,
    pub(crate) learner: Arc<Learner>,
    pub(crate) family: Family,
    /// What was left out of its prompt when it was opened. Each subscriber is told.
    pub(crate) warnings: OnceLock<Vec<String>>,
    /// How many of its reviews in a row saved nothing.
    pub(crate) empty_reviews: AtomicU32,
    pub(crate) lane: Lane,
    /// The workspace and the model's name, known from the first load on.
    pub(crate) facts: OnceLock<(PathBuf, String)>,
    pub(crate) actor: Arc<tokio::sync::Mutex<Option<Addr<MainAgent>>>>,
    /// Signalled once the supervisor has taken a crashed actor's place in hand.
    pub(crate) reloaded: Notify,
    audience: Mutex<Audience>,
    directory: Arc<Slots>,
}

#[derive(Default)]
struct Audience {
    subscribers: Vec<Subscriber>,
    turns: Vec<(u32, Waiter<Turn>)>,
    /// Each waits for the first ending at or after a position in the journal.
    goals: Vec<(GoalId, u64, Waiter<GoalOutcome>)>,
    /// The latest stored event since the session was loaded.
    last: Option<Cursor>,
    ended: bool,
}

impl Slot {
    pub(crate) fn workspace(&self) -> &std::path::Path {
        self.facts.get().map_or(std::path::Path::new(""), |(workspace, _)| workspace)
    }

    pub(crate) fn subscribe(&self) -> Events {
        let greeting = EventKind::SessionStarted {
            profile: self.learner.name.to_string(),
            workspace: self.workspace().to_string_lossy().into_owned(),
            model: self.facts.get().map(|(_, model)| model.clone()).unwrap_or_default(),
        };
        let room = Room { events: self.learner.settings.runtime.event_buffer.get(), bytes: 2 << 20 };
        let (subscriber, events) = subscription(self.id.clone(), Some(greeting), room);
        for message in self.warnings.get().into_iter().flatten().cloned() {
            subscriber.send(EventKind::Warning { message }.into());
        }
        self.admit(subscriber);
        events
    }

    /// Whether this runtime announces what is stored, so that nobody has to look for it.
    pub(crate) fn is_announcing(&self) -> bool {
        self.audience.lock().last.is_some()
    }

    pub(crate) fn admit(&self, subscriber: Subscriber) {
        let mut audience = self.audience.lock();
        audience.subscribers.retain(Subscriber::is_listening);
        if !audience.ended {
            audience.subscribers.push(subscriber);
        }
    }

    pub(crate) fn await_turn(&self, number: u32, waiter: Waiter<Turn>) {
        self.audience.lock().turns.push((number, waiter));
    }

    pub(crate) fn await_goal(&self, id: GoalId, from: u64, waiter: Waiter<GoalOutcome>) {
        let goals = &mut self.audience.lock().goals;
        goals.retain(|(.., waiter)| !waiter.is_closed());
        goals.push((id, from, waiter));
    }

    /// Sends an event, which is built only if someone listens.
    pub(crate) fn publish(&self, event: impl FnOnce() -> EventKind) {
        self.publish_some(|| Some(event()));
    }

    pub(crate) fn publish_some(&self, event: impl FnOnce() -> Option<EventKind>) {
        self.audience.lock().publish(None, event);
    }

    /// Passes on a stored event of a session that runs on another node.
    pub(crate) fn echo(&self, event: &crate::events::Event) {
        let audience = self.audience.lock();
        for subscriber in audience.subscribers.iter().filter(|_| audience.last.is_none()) {
            subscriber.send(Post { kind: event.kind.clone(), cursor: event.cursor, follows: None });
        }
    }

    /// Sends an event about the record at `position`, and answers those who waited for it.
    pub(crate) fn announce(&self, position: u64, cursor: Option<Cursor>, event: EventKind) {
        let mut audience = self.audience.lock();
        // Subscribers first: whoever has an outcome must find its event waiting.
        audience.publish(cursor, || Some(event.clone()));
        match event {
            EventKind::TurnFinished(turn) => {
                for (_, waiter) in audience.turns.extract_if(.., |(number, _)| *number == turn.number) {
                    let _ = waiter.send(Ok(turn.clone()));
                }
            }
            EventKind::GoalFinished(outcome) => {
                for (.., waiter) in audience.goals.extract_if(.., |(_, from, _)| *from <= position) {
                    let _ = waiter.send(Ok(outcome.clone()));
                }
            }
            EventKind::GoalCleared { goal } => {
                for (.., waiter) in audience.goals.extract_if(.., |(id, ..)| *id == goal) {
                    let _ = waiter.send(Err(Error::GoalCleared));
                }
            }
            _ => {}
        }
    }

    /// Tells all who still wait that nothing will come.
    pub(crate) fn dismiss(&self, error: &Error) {
        let mut audience = self.audience.lock();
        audience.last = None;
        audience.turns.drain(..).for_each(|(_, waiter)| drop(waiter.send(Err(error.clone()))));
        audience.goals.drain(..).for_each(|(.., waiter)| drop(waiter.send(Err(error.clone()))));
    }

    /// Ends every wait and subscription, at shutdown.
    pub(crate) fn end(&self) {
        self.dismiss(&Error::ShutDown);
        *self.audience.lock() = Audience { ended: true, ..Audience::default() };
    }
}

impl Audience {
    fn publish(&mut self, cursor: Option<Cursor>, event: impl FnOnce() -> Option<EventKind>) {
        let follows = self.last;
        self.last = cursor.or(follows);
        self.subscribers.retain(Subscriber::is_listening);
        if let Some((last, others)) = self.subscribers.split_last()
            && let Some(event) = event().map(|kind| Post { kind, cursor, follows })
        {
            others.iter().for_each(|subscriber| subscriber.send(event.clone()));
            last.send(event);
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.directory
            .remove_if(&(self.learner.name.clone(), self.id.clone()), |_, slot| slot.strong_count() == 0);
    }
}
