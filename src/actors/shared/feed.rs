//! Follows a session's events without a gap. It passes on live events, and reads the journal whenever it has missed
//! some.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::services::Services;
use super::session_entry::SessionEntry;
use crate::base::error::{Error, Result};
use crate::base::id::Cursor;
use crate::events::{Event, EventKind, Events, QueueLimits, QueuedEvent, announce, subscribe};
use crate::journal::SessionState;
use crate::storage::cluster::{Hint, Topic};

/// The limits of the queue of live events. They are small, since a stored event can be read again from the journal.
const QUEUE_LIMITS: QueueLimits = QueueLimits { events: 256, bytes: 64 << 10 };
/// How often to read the journal of a session that runs in another process. The interval doubles while nothing is new.
const FIRST_POLL: Duration = Duration::from_millis(250);
const LONGEST_POLL: Duration = Duration::from_secs(4);

/// Delivers every stored event of a session once and in order, however slowly it is read and whichever process runs the
/// session. [`Profile::follow`](crate::Profile::follow) returns one.
///
/// Events that are not stored, such as pieces of streamed text, have no cursor. They arrive only if this runtime runs
/// the session and the reader keeps up.
pub struct Feed {
    services: Arc<Services>,
    entry: Arc<SessionEntry>,
    live: Events,
    /// The cursor of the latest stored event that was returned or put in the backlog.
    last: Option<Cursor>,
    /// The events that are ready to be returned.
    backlog: VecDeque<QueuedEvent>,
    /// The state after the journal's first `records_read` records.
    state: SessionState,
    records_read: u64,
    /// Whether the journal may hold records that have not been read.
    is_behind: bool,
    poll_interval: Duration,
    hint: Hint,
}

impl Feed {
    pub(crate) async fn start(
        services: Arc<Services>,
        entry: Arc<SessionEntry>,
        after: Option<Cursor>,
    ) -> Result<Self> {
        entry.learn_metadata(&*services.storage).await?;
        let (subscriber, live) = subscribe(entry.id.clone(), entry.metadata(), None, QUEUE_LIMITS);
        entry.add_subscriber(subscriber);
        let (backlog, state) = Default::default();
        let hint = services
            .storage
            .cluster()
            .map(|cluster| cluster.hint(Topic::Session(&entry.id)))
            .unwrap_or_default();
        let mut feed = Self {
            services,
            hint,
            entry,
            live,
            last: after,
            backlog,
            state,
            records_read: 0,
            is_behind: true,
            poll_interval: FIRST_POLL,
        };
        feed.read_journal().await?;
        while let Some(after) = after.filter(|after| after.record >= feed.records_read) {
            if !feed.is_behind {
                return Err(Error::InvalidInput(format!(
                    "the session has no event {after}; use the cursor of one that it sent"
                )));
            }
            feed.read_journal().await?;
        }
        Ok(feed)
    }

    /// Waits for the next event. Returns `None` once the runtime has shut down.
    ///
    /// Dropping the future loses no event. It needs tokio's timer.
    pub async fn next(&mut self) -> Result<Option<Event>> {
        loop {
            if let Some(queued) = self.backlog.pop_front() {
                return Ok(Some(self.live.event(queued)));
            } else if self.is_behind {
                match self.read_journal().await {
                    Err(Error::ShutDown) => return Ok(None),
                    other => other?,
                }
                continue;
            }
            self.backlog.shrink_to(4);
            let next_live = std::future::poll_fn(|context| self.live.poll(Some(context.waker())));
            tokio::select! {
                biased;
                queued = next_live => match queued {
                    Some(queued) => self.take_live_event(queued),
                    None => return Ok(None),
                },
                () = self.hint.or_after(self.poll_interval) => {
                    self.poll_interval = (self.poll_interval * 2).min(LONGEST_POLL);
                    self.is_behind = !self.entry.is_announcing();
                }
            }
        }
    }

    /// Returns the next event that is stored already, or `None` if there is none yet. It never waits for a new one.
    #[doc(hidden)]
    pub async fn next_stored(&mut self) -> Result<Option<Event>> {
        while self.backlog.is_empty() {
            self.read_journal().await?;
            if !self.is_behind {
                break;
            }
        }
        Ok(self.backlog.pop_front().map(|queued| self.live.event(queued)))
    }

    /// Adds a live event to the backlog, unless it is a duplicate or shows that earlier events were missed.
    fn take_live_event(&mut self, queued: QueuedEvent) {
        let is_next_in_order = queued.follows.is_some() && queued.follows == self.last;
        match (queued.cursor, &queued.kind) {
            (None, EventKind::Lagged { .. }) => self.is_behind = true,
            // Progress towards a reply is useless once the reply itself has been returned.
            (
                None,
                EventKind::Text { .. }
                | EventKind::ToolStarted(_)
                | EventKind::ToolProgress { .. }
                | EventKind::Retrying { .. },
            ) if !is_next_in_order => {}
            // An ending without a cursor was not stored, and the journal may yet get a different one.
            (None, EventKind::TurnFinished(_) | EventKind::GoalFinished(_)) => {}
            (None, _) => self.backlog.push_back(queued),
            (cursor, _) if cursor <= self.last => {}
            (cursor, _) if is_next_in_order => {
                self.last = cursor;
                self.backlog.push_back(queued);
            }
            _ => self.is_behind = true,
        }
    }

    /// Reads the next part of the journal, and adds its events to the backlog.
    async fn read_journal(&mut self) -> Result<()> {
        let SessionEntry { profile, id, .. } = &*self.entry;
        let records =
            self.services.storage.tail(&profile.name, id, self.records_read, QUEUE_LIMITS.bytes).await?;
        self.is_behind = !records.is_empty();
        for record in records {
            self.state.apply(&record);
            announce(self.records_read, record, &self.state, |cursor, kind| {
                if Some(cursor) > self.last {
                    self.backlog.push_back(QueuedEvent {
                        kind,
                        cursor: Some(cursor),
                        follows: self.last.replace(cursor),
                    });
                }
            });
            self.records_read += 1;
            self.poll_interval = FIRST_POLL;
        }
        Ok(())
    }
}

impl fmt::Debug for Feed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Feed").field(&self.entry.id).finish()
    }
}
