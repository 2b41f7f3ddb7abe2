//! One subscriber's queue of events. Sending never waits, because a full queue drops its oldest event.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use futures_util::Stream;
use parking_lot::Mutex;

use super::event::{Event, EventKind};
use crate::base::id::{Cursor, SessionId};
use crate::base::metadata::Metadata;

/// How many events and bytes may wait in one subscriber's queue. The byte limit never drops the newest two events.
#[derive(Clone, Copy, Debug)]
pub(crate) struct QueueLimits {
    pub(crate) events: usize,
    pub(crate) bytes: usize,
}

/// An event in a subscriber's queue.
#[derive(Clone, Debug)]
pub(crate) struct QueuedEvent {
    pub(crate) kind: EventKind,
    pub(crate) cursor: Option<Cursor>,
    /// The cursor of the previous stored event, if this runtime announced that one too. A reader uses it to detect a
    /// gap.
    pub(crate) follows: Option<Cursor>,
}

impl From<EventKind> for QueuedEvent {
    fn from(kind: EventKind) -> Self {
        Self { kind, cursor: None, follows: None }
    }
}

/// A session's events, from the moment of subscribing. This type is also a `Stream`.
///
/// A subscriber that falls behind never delays the session. It gets [`EventKind::Lagged`] in place of the oldest
/// events, so it does not lose the latest event, such as the one that ends a goal or a turn.
#[derive(Debug)]
pub struct Events {
    session: SessionId,
    metadata: Metadata,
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

/// The sending end of a subscription. Dropping it ends the subscription.
#[derive(Debug)]
pub(crate) struct Subscriber {
    queue: Weak<Mutex<Queue>>,
    limits: QueueLimits,
}

/// Creates both ends of a subscription. The reader gets `greeting` before any event that is sent.
pub(crate) fn subscribe(
    session: SessionId,
    metadata: Metadata,
    greeting: Option<EventKind>,
    limits: QueueLimits,
) -> (Subscriber, Events) {
    let queue = Arc::default();
    (Subscriber { queue: Arc::downgrade(&queue), limits }, Events { session, metadata, greeting, queue })
}

impl Subscriber {
    pub(crate) fn is_listening(&self) -> bool {
        self.queue.strong_count() > 0
    }

    pub(crate) fn send(&self, event: QueuedEvent) {
        self.update(|queue| {
            queue.bytes += estimated_bytes(&event);
            queue.events.push_back(event);
            while queue.events.len() > self.limits.events
                || (queue.bytes > self.limits.bytes && queue.events.len() > 2)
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
        self.events.pop_front().inspect(|event| self.bytes -= estimated_bytes(event))
    }
}

/// Estimates an event's size in bytes, counting only the fields that can be large.
fn estimated_bytes(event: &QueuedEvent) -> usize {
    match &event.kind {
        EventKind::Replied { text, calls, .. } => {
            text.len() + calls.iter().map(|call| call.arguments.len()).sum::<usize>()
        }
        EventKind::Text { text }
        | EventKind::ToolProgress { text, .. }
        | EventKind::UserMessage { text, .. }
        | EventKind::MessageQueued { text, .. }
        | EventKind::GoalStarted { text, .. }
        | EventKind::CriterionAdded { text } => text.len(),
        EventKind::ToolStarted(call) => call.arguments.len(),
        EventKind::ToolFinished(result) => result.text.len(),
        EventKind::TurnFinished(turn) => turn.text.len(),
        EventKind::Check(check) | EventKind::BaselineCheck(check) => check.output.len(),
        _ => 0,
    }
}

impl Events {
    /// Waits for the next event. It returns `None` once the runtime has shut down, or once the session is unloaded
    /// and has no handle left.
    pub async fn next(&mut self) -> Option<Event> {
        futures_util::StreamExt::next(self).await
    }

    /// Returns the next event if one is ready, without waiting.
    pub fn try_next(&mut self) -> Option<Event> {
        match self.poll(None) {
            Poll::Ready(queued) => queued.map(|queued| self.event(queued)),
            Poll::Pending => None,
        }
    }

    pub(crate) fn event(&self, QueuedEvent { kind, cursor, .. }: QueuedEvent) -> Event {
        Event { kind, session: self.session.clone(), metadata: self.metadata.clone(), cursor }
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
            Some(queued) => Poll::Ready(Some(queued)),
            None if queue.closed => Poll::Ready(None),
            None => {
                // Free the memory that a burst of events took. The queue would otherwise keep it until the
                // subscription ends.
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
        self.poll(Some(context.waker())).map(|queued| queued.map(|queued| self.event(queued)))
    }
}
