//! One subscriber's queue of events. Publishing never waits: a full queue drops its oldest.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use futures_util::Stream;
use parking_lot::Mutex;

use crate::event::{Event, EventKind};
use crate::id::SessionId;

/// Bounds the text that waits for one subscriber. The newest event is kept whatever its size.
const MAX_QUEUED_BYTES: usize = 2 << 20;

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
    events: VecDeque<EventKind>,
    bytes: usize,
    missed: u64,
    closed: bool,
    reader: Option<Waker>,
}

/// The sending end. Dropping it ends the subscription.
#[derive(Debug)]
pub(crate) struct Subscriber {
    queue: Weak<Mutex<Queue>>,
    capacity: usize,
}

pub(crate) fn subscription(session: SessionId, greeting: EventKind, capacity: usize) -> (Subscriber, Events) {
    let queue = Arc::default();
    (
        Subscriber { queue: Arc::downgrade(&queue), capacity },
        Events { session, greeting: Some(greeting), queue },
    )
}

impl Subscriber {
    pub(crate) fn is_listening(&self) -> bool {
        self.queue.strong_count() > 0
    }

    pub(crate) fn send(&self, event: EventKind) {
        self.update(|queue| {
            queue.bytes += weight(&event);
            queue.events.push_back(event);
            while queue.events.len() > self.capacity
                || (queue.bytes > MAX_QUEUED_BYTES && queue.events.len() > 2)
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
    fn pop(&mut self) -> Option<EventKind> {
        self.events.pop_front().inspect(|event| self.bytes -= weight(event))
    }
}

/// The size of the parts that can be large.
fn weight(event: &EventKind) -> usize {
    match event {
        EventKind::Text { text }
        | EventKind::Replied { text, .. }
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
            Poll::Ready(event) => event,
            Poll::Pending => None,
        }
    }

    fn poll(&mut self, waker: Option<&Waker>) -> Poll<Option<Event>> {
        let mut queue = self.queue.lock();
        let lagged = |queue: &mut Queue| {
            (queue.missed > 0).then(|| EventKind::Lagged { missed: std::mem::take(&mut queue.missed) })
        };
        match self.greeting.take().or_else(|| lagged(&mut queue)).or_else(|| queue.pop()) {
            Some(kind) => Poll::Ready(Some(Event { kind, session: self.session.clone() })),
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
        self.poll(Some(context.waker()))
    }
}
