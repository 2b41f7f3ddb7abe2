//! One subscriber's queue of events. Publishing never waits: a full queue drops its oldest.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use futures_util::Stream;
use parking_lot::Mutex;

use super::event::{Event, EventKind};
use crate::base::id::{Cursor, SessionId};

/// How much may wait for one subscriber. The newest events are kept whatever their size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct QueueLimits {
    pub(crate) events: usize,
    pub(crate) bytes: usize,
}

/// An event on its way.
#[derive(Clone, Debug)]
pub(crate) struct QueuedEvent {
    pub(crate) kind: EventKind,
    pub(crate) cursor: Option<Cursor>,
    /// The stored event before it, if this runtime announced that too.
    pub(crate) follows: Option<Cursor>,
}

impl From<EventKind> for QueuedEvent {
    fn from(kind: EventKind) -> Self {
        Self { kind, cursor: None, follows: None }
    }
}

/// A session's events, from the moment of subscribing. Also a `Stream`.
///
/// A subscriber that falls behind never holds the session up. It gets [`EventKind::Lagged`] in place of the
/// oldest events, so the one that ends a goal or a turn is not the one lost.
#[derive(Debug)]
pub struct Events {
    session: SessionId,
    greeting: Option<EventKind>,
    queue: Arc<Mutex<Queue>>,
}

#[derive(Debug, Default)]
struct Queue {
    events: VecDeque<QueuedEvent>,
    bytes: usize,
    missed: u64,
    closed: bool,
    reader: Option<Waker>,
}

/// The sending end. Dropping it ends the subscription.
#[derive(Debug)]
pub(crate) struct Subscriber {
    queue: Weak<Mutex<Queue>>,
    room: QueueLimits,
}

pub(crate) fn subscribe(
    session: SessionId,
    greeting: Option<EventKind>,
    room: QueueLimits,
) -> (Subscriber, Events) {
    let queue = Arc::default();
    (Subscriber { queue: Arc::downgrade(&queue), room }, Events { session, greeting, queue })
}

impl Subscriber {
    pub(crate) fn is_listening(&self) -> bool {
        self.queue.strong_count() > 0
    }

    pub(crate) fn send(&self, event: QueuedEvent) {
        self.update(|queue| {
            queue.bytes += weight(&event);
            queue.events.push_back(event);
            while queue.events.len() > self.room.events
                || (queue.bytes > self.room.bytes && queue.events.len() > 2)
            {
                queue.pop();
                queue.missed += 1;
            }
        });
    }

    fn update(&self, change: impl FnOnce(&mut Queue)) {
        let reader = self.queue.upgrade().and_then(|queue| {
            let mut queue = queue.lock();
            change(&mut queue);
            queue.reader.take()
        });
        reader.into_iter().for_each(Waker::wake);
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        self.update(|queue| queue.closed = true);
    }
}

impl Queue {
    fn pop(&mut self) -> Option<QueuedEvent> {
        self.events.pop_front().inspect(|event| self.bytes -= weight(event))
    }
}

/// The size of the parts that can be large.
fn weight(event: &QueuedEvent) -> usize {
    match &event.kind {
        EventKind::Replied { text, calls, .. } => {
            text.len() + calls.iter().map(|call| call.arguments.len()).sum::<usize>()
        }
        EventKind::Text { text }
        | EventKind::UserMessage { text, .. }
        | EventKind::MessageQueued { text }
        | EventKind::GoalStarted { text, .. }
        | EventKind::CriterionAdded { text } => text.len(),
        EventKind::ToolStarted(call) => call.arguments.len(),
        EventKind::ToolFinished(result) => result.text.len(),
        EventKind::TurnFinished(turn) => turn.text.len(),
        EventKind::Check(check) => check.output.len(),
        _ => 0,
    }
}

impl Events {
    /// Waits for the next event. `None` once the runtime has shut down, or the session is unloaded and has no
    /// handle left.
    pub async fn next(&mut self) -> Option<Event> {
        futures_util::StreamExt::next(self).await
    }

    /// The next event, if one is waiting.
    pub fn try_next(&mut self) -> Option<Event> {
        match self.poll(None) {
            Poll::Ready(post) => post.map(|post| self.event(post)),
            Poll::Pending => None,
        }
    }

    pub(crate) fn event(&self, QueuedEvent { kind, cursor, .. }: QueuedEvent) -> Event {
        Event { kind, session: self.session.clone(), cursor }
    }

    pub(crate) fn poll(&mut self, waker: Option<&Waker>) -> Poll<Option<QueuedEvent>> {
        let mut queue = self.queue.lock();
        let lagged = |queue: &mut Queue| {
            (queue.missed > 0).then(|| EventKind::Lagged { missed: std::mem::take(&mut queue.missed) })
        };
        match self
            .greeting
            .take()
            .or_else(|| lagged(&mut queue))
            .map(QueuedEvent::from)
            .or_else(|| queue.pop())
        {
            Some(post) => Poll::Ready(Some(post)),
            None if queue.closed => Poll::Ready(None),
            None => {
                // A burst would otherwise leave its room taken for as long as the subscription lasts.
                queue.events.shrink_to(4);
                queue.reader = waker.cloned();
                Poll::Pending
            }
        }
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        self.poll(Some(context.waker())).map(|post| post.map(|post| self.event(post)))
    }
}
