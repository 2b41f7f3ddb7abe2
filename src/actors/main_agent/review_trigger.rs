//! A loaded session's part in learning: it counts, and once a turn is stored it fires a review and forgets it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::actors::shared::messages::{ReviewContext, ReviewDue, Snapshot};
use crate::actors::shared::services::Services;
use crate::actors::shared::session_entry::SessionEntry;
use crate::journal::{Focus, Record};
use crate::learning::reviews::{Counters, Cursors};
use crate::model::Conversation;
use crate::transcript::TurnEnding;

pub(crate) struct ReviewTrigger {
    services: Arc<Services>,
    review_context: Arc<ReviewContext>,
    counters: Counters,
    /// What the next batch makes due.
    staged: Option<Cursors>,
    /// Waits until the journal has this many records.
    snapshot: Option<(u64, Box<Snapshot>)>,
    has_worked: bool,
    compacted: u32,
    /// Whether its first record is a message, and so from a conversation elsewhere.
    has_history: Option<bool>,
}

impl ReviewTrigger {
    pub(crate) fn new(services: Arc<Services>, review_context: Arc<ReviewContext>) -> Self {
        Self {
            services,
            review_context,
            counters: Counters::default(),
            staged: None,
            snapshot: None,
            has_worked: false,
            compacted: 0,
            has_history: None,
        }
    }

    pub(crate) fn absorb(&mut self, record: &Record) {
        self.counters.apply(record);
        self.has_history.get_or_insert(record.is_message());
        if let Record::Compacted(compaction) = record {
            self.compacted = compaction.turn;
        }
    }

    /// What is due after a turn that ended so. After any other ending the counters simply go on.
    pub(crate) fn after_turn(&mut self, ending: TurnEnding, entry: &SessionEntry) -> Option<Focus> {
        if !matches!(ending, TurnEnding::Answered | TurnEnding::CutOff | TurnEnding::IterationLimit)
            || self.review_context.scope.parent.is_some()
        {
            return None;
        }
        self.has_worked = true;
        let settings = &entry.profile.settings;
        let empty_reviews = if settings.review.adaptive { entry.empty_reviews.load(Relaxed) } else { 0 };
        self.counters.fired(settings.review_intervals().stretched(empty_reviews))
    }

    pub(crate) fn arm(&mut self, focus: Focus, turn: u32, conversation: &Conversation, records: u64) {
        self.staged.get_or_insert_default().advance(focus, turn);
        let snapshot = Snapshot {
            turn,
            compacted: self.compacted,
            conversation: conversation.clone(),
            review_context: self.review_context.clone(),
        };
        self.snapshot = Some((records, Box::new(snapshot)));
    }

    pub(crate) fn take_staged(&mut self) -> Option<Cursors> {
        self.staged.take()
    }

    pub(crate) fn fire(&mut self, stored: u64, entry: &Arc<SessionEntry>) {
        if let Some((_, snapshot)) = self.snapshot.take_if(|(records, _)| *records <= stored) {
            let (services, snapshot) =
                (self.services.clone(), Some(*snapshot).filter(|_| self.has_history != Some(true)));
            entry.worker.tell(ReviewDue {
                services,
                entry: entry.clone(),
                snapshot,
                in_brief: false,
                asked: None,
                waiters: Vec::new(),
            });
        }
        // Only now, so that loading a session sends nothing and the user's first turn waits for nobody.
        if std::mem::take(&mut self.has_worked) {
            entry.profile.note_activity(&self.services);
        }
    }
}
