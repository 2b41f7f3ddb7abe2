//! Decides when a loaded session is due for a review, and tells the supervisor of reviews once the turn is stored.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::actors::shared::messages::{ReviewContext, ReviewDue, Snapshot};
use crate::actors::shared::services::Services;
use crate::actors::shared::session_entry::SessionEntry;
use crate::goal::{GoalRecord, GoalStatus, Verdict};
use crate::journal::{Focus, Record, SessionState};
use crate::learning::reviews::{Counters, Cues, Cursors};
use crate::model::Conversation;
use crate::transcript::TurnEnding;

pub(crate) struct ReviewTrigger {
    services: Arc<Services>,
    review_context: Arc<ReviewContext>,
    counters: Counters,
    cues: Cues,
    /// The review cursors that the next batch stores, which mark turns as due.
    staged: Option<Cursors>,
    /// The snapshot for the next review, and how many records the journal must have stored before it starts.
    snapshot: Option<(u64, Box<Snapshot>)>,
    /// Whether a turn has finished since the profile was last told of activity.
    has_worked: bool,
    /// The latest turn in which the session was compacted, or 0 if it never was.
    compacted: u32,
    /// Whether the session began with a history from `add_history`. It is `None` until the first record.
    has_history: Option<bool>,
}

impl ReviewTrigger {
    pub(crate) fn new(services: Arc<Services>, review_context: Arc<ReviewContext>) -> Self {
        Self {
            services,
            review_context,
            counters: Counters::default(),
            cues: Cues::default(),
            staged: None,
            snapshot: None,
            has_worked: false,
            compacted: 0,
            has_history: None,
        }
    }

    pub(crate) fn apply(&mut self, record: &Record) {
        self.counters.apply(record);
        self.cues.apply(record);
        self.has_history.get_or_insert(record.is_message());
        if let Record::Compacted(compaction) = record {
            self.compacted = compaction.turn;
        }
    }

    /// Whether a review may start after this new record. Work that failed or was stopped starts none, and nor does a
    /// sub-agent's; the counters then keep counting.
    pub(crate) fn may_review_after(&mut self, record: &Record, state: &SessionState) -> bool {
        match record {
            _ if self.review_context.scope.parent.is_some() => false,
            Record::TurnFinished {
                ending: TurnEnding::Answered | TurnEnding::CutOff | TurnEnding::IterationLimit,
                ..
            } => {
                self.has_worked = true;
                state.active_goal().is_none()
            }
            // The audit may yet reject any turn of a goal, so an audited goal is reviewed only at its end.
            Record::Goal(GoalRecord::Judged(assessment)) => {
                matches!(assessment.verdict, Verdict::Continue | Verdict::Wait)
                    && state
                        .active_goal()
                        .is_some_and(|it| !it.goal.is_audited() && it.turns < it.limits.turns)
            }
            Record::Goal(GoalRecord::Finished { status, .. }) => {
                !matches!(status, GoalStatus::Paused | GoalStatus::Failed) && !state.in_turn()
            }
            _ => false,
        }
    }

    /// The turn of the user's latest correction, or 0 if there has been none or a review could save nothing.
    pub(crate) fn correction(&self) -> u32 {
        let tools = &self.review_context.tools;
        if tools.has("memory") || tools.has("skill_manage") { self.cues.correction } else { 0 }
    }

    /// Returns the review that the counters or a goal's ending call for, if any.
    pub(crate) fn due(&self, entry: &SessionEntry) -> Option<Focus> {
        let settings = &entry.profile.settings;
        let empty_reviews = if settings.review.adaptive { entry.empty_reviews.load(Relaxed) } else { 0 };
        let counted = self.counters.fired(settings.review_intervals().stretched(empty_reviews));
        let focus = settings.automatic_review_focus().filter(|_| self.cues.goal_needs_review).or(counted)?;
        // A review has only its session's tools, so without these it could save nothing.
        let tools = &self.review_context.tools;
        Focus::of(focus.on_memory() && tools.has("memory"), focus.on_skills() && tools.has("skill_manage"))
    }

    /// Marks the turns up to `turn` as due in the next batch, and keeps a snapshot until `records` records are stored.
    pub(crate) fn stage_review(
        &mut self,
        focus: Focus,
        turn: u32,
        conversation: &Conversation,
        records: u64,
    ) {
        self.staged.get_or_insert_default().advance(focus, turn);
        let snapshot = Snapshot {
            turn,
            compacted: self.compacted,
            has_outcomes: self.cues.has_outcomes,
            conversation: conversation.clone(),
            review_context: self.review_context.clone(),
        };
        self.snapshot = Some((records, Box::new(snapshot)));
    }

    pub(crate) fn take_staged(&mut self) -> Option<Cursors> {
        self.staged.take()
    }

    /// Starts the staged review if the journal has now stored its turn, and tells the profile of the activity.
    pub(crate) fn start_review_if_stored(&mut self, stored: u64, entry: &Arc<SessionEntry>) {
        if let Some((_, snapshot)) = self.snapshot.take_if(|(records, _)| *records <= stored) {
            // A review must not read a history from `add_history`, so it gets no snapshot that holds one.
            let snapshot = Some(*snapshot).filter(|_| self.has_history != Some(true));
            entry.worker.tell(ReviewDue {
                services: self.services.clone(),
                entry: entry.clone(),
                snapshot,
                digest_only: false,
                asked: None,
                waiters: Vec::new(),
            });
        }
        // This waits for the end of a turn, so that loading a session starts no background work that could delay the
        // user's first turn.
        if std::mem::take(&mut self.has_worked) {
            entry.profile.note_activity(&self.services);
        }
    }
}
