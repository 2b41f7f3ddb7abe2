//! Following a session with no gap: live events while they join up, and the journal whenever they do not.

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

/// Small, since whatever is stored can be read again.
const ROOM: QueueLimits = QueueLimits { events: 256, bytes: 64 << 10 };
/// How often the journal of a session that runs elsewhere is looked at. It slows down while nothing comes.
const FIRST_POLL: Duration = Duration::from_millis(250);
const LONGEST_POLL: Duration = Duration::from_secs(4);

/// Every stored event of a session once and in order, however slowly it is read and whichever process runs the
/// session. Made by [`Profile::follow`](crate::Profile::follow).
///
/// Events with no cursor, such as pieces of text, come only from this runtime and only to a reader that keeps up.
pub struct Feed {
    services: Arc<Services>,
    entry: Arc<SessionEntry>,
    live: Events,
    /// The latest stored event that was given out or put in the backlog.
    last: Option<Cursor>,
    backlog: VecDeque<QueuedEvent>,
    /// The fold of the journal's first `folded` records.
    state: SessionState,
    folded: u64,
    is_behind: bool,
    poll: Duration,
    hint: Hint,
}

impl Feed {
    pub(crate) async fn start(
        services: Arc<Services>,
        entry: Arc<SessionEntry>,
        after: Option<Cursor>,
    ) -> Result<Self> {
        let (subscriber, live) = subscribe(entry.id.clone(), None, ROOM);
        entry.admit(subscriber);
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
            folded: 0,
            is_behind: true,
            poll: FIRST_POLL,
        };
        feed.read().await?;
        while let Some(after) = after.filter(|after| after.record >= feed.folded) {
            if !feed.is_behind {
                return Err(Error::InvalidInput(format!(
                    "the session has no event {after}; use the cursor of one that it sent"
                )));
            }
            feed.read().await?;
        }
        Ok(feed)
    }

    /// Waits for the next event. `None` once the runtime has shut down. Dropping the future loses nothing.
    /// Needs tokio's timer.
    pub async fn next(&mut self) -> Result<Option<Event>> {
        loop {
            if let Some(post) = self.backlog.pop_front() {
                return Ok(Some(self.live.event(post)));
            } else if self.is_behind {
                match self.read().await {
                    Err(Error::ShutDown) => return Ok(None),
                    other => other?,
                }
                continue;
            }
            self.backlog.shrink_to(4);
            let posted = std::future::poll_fn(|context| self.live.poll(Some(context.waker())));
            tokio::select! {
                biased;
                post = posted => match post {
                    Some(post) => self.consider(post),
                    None => return Ok(None),
                },
                () = self.hint.or_after(self.poll) => {
                    self.poll = (self.poll * 2).min(LONGEST_POLL);
                    self.is_behind = !self.entry.is_announcing();
                }
            }
        }
    }

    fn consider(&mut self, post: QueuedEvent) {
        let joins_up = post.follows.is_some() && post.follows == self.last;
        match (post.cursor, &post.kind) {
            (None, EventKind::Lagged { .. }) => self.is_behind = true,
            // These mean nothing once the reply that they lead up to has been given out.
            (None, EventKind::Text { .. } | EventKind::ToolStarted(_) | EventKind::Retrying { .. })
                if !joins_up => {}
            // An ending that is not stored may yet be overtaken by one that is.
            (None, EventKind::TurnFinished(_) | EventKind::GoalFinished(_)) => {}
            (None, _) => self.backlog.push_back(post),
            (cursor, _) if cursor <= self.last => {}
            (cursor, _) if joins_up => {
                self.last = cursor;
                self.backlog.push_back(post);
            }
            _ => self.is_behind = true,
        }
    }

    async fn read(&mut self) -> Result<()> {
        let SessionEntry { profile, id, .. } = &*self.entry;
        let records = self.services.storage.tail(&profile.name, id, self.folded, ROOM.bytes).await?;
        self.is_behind = !records.is_empty();
        for record in records {
            self.state.apply(&record);
            announce(self.folded, record, &self.state, |cursor, kind| {
                if Some(cursor) > self.last {
                    self.backlog.push_back(QueuedEvent {
                        kind,
                        cursor: Some(cursor),
                        follows: self.last.replace(cursor),
                    });
                }
            });
            (self.folded, self.poll) = (self.folded + 1, FIRST_POLL);
        }
        Ok(())
    }
}

impl fmt::Debug for Feed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Feed").field(&self.entry.id).finish()
    }
}
