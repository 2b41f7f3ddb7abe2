//! A loaded session: what its journal adds up to, kept in memory, and the records that are on their way to the journal.
//!
//! No event or receipt is sent before the records behind it are stored. A receipt, and every event other than a step
//! within a turn, also waits until they are on the disk.
//!
//! The actor and its running turn share this state on one thread, and no borrow is held across an `await`.

mod history;

use std::cell::{Cell, Ref, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::Shared;

use super::checkpointing::Checkpointing;
use super::command_writes::{self, CommandWrites};
use super::folder_watch::FolderWatch;
use super::recall::Recall;
use super::review_trigger::ReviewTrigger;
use super::skill_watch::SkillWatch;
use super::waiting_call::ListedCall;
use crate::actors::shared::history::History;
use crate::actors::shared::inbox::ForwardedReply;
use crate::actors::shared::messages::{Receipt, Waiter};
use crate::actors::shared::services::Services;
use crate::actors::shared::session_entry::SessionEntry;
use crate::base::error::{Error, Result};
use crate::base::id::Cursor;
use crate::base::model_error::Repair;
use crate::base::text::one_line;
use crate::events::{EventKind, Wait, announce};
use crate::goal::{Budget, GoalRecord, GoalStatus};
use crate::journal::{CheckpointRecord, Effect, Input, Machine, Record, Refusal, Rules, SessionState};
use crate::model::Conversation;
use crate::storage::cluster::Lease;
use crate::storage::{Batch, Journal, Pending, Summary, needs_sync};
use crate::tools::ToolContext;
use crate::transcript::{Author, Message, Purpose, TurnEnding, Usage};

const TITLE_CHARACTERS: usize = 80;

pub(crate) struct LiveSession {
    pub(crate) entry: Arc<SessionEntry>,
    journal: Rc<dyn Journal>,
    pub(crate) services: Arc<Services>,
    /// After an attempt to compact, no other is made until the conversation has more tokens than this.
    compaction_floor: Cell<u64>,
    pub(super) checkpointing: Checkpointing,
    listed_call: ListedCall,
    machine: RefCell<Machine>,
    log: RefCell<Log>,
}

/// Tracks each record from when it is staged in memory until it is stored and announced.
struct Log {
    conversation: Conversation,
    trigger: ReviewTrigger,
    skills: SkillWatch,
    folders: FolderWatch,
    command_writes: CommandWrites,
    recall: Recall,
    title: String,
    /// The records that have not been handed to the journal yet, as lines of JSON.
    staged: Vec<u8>,
    /// The replies to forwarded requests that go into the next batch, each with the key of its inbox row.
    replies: Vec<(i64, String)>,
    /// How many records have been handed to the journal.
    flushed: u64,
    /// How many records must be on the disk before anything more is announced or run.
    to_sync: u64,
    /// How many records are known to be on the disk.
    synced: u64,
    /// Whether the next batch must update the session's row in the list of sessions.
    summary_is_stale: bool,
    has_finished_a_turn: bool,
    /// Whether the conversation still holds messages that a fresh context has left out.
    must_start_afresh: bool,
    /// How long the open turn has waited for the model.
    model_time: Duration,
    /// How many records there are, staged ones included.
    length: u64,
    /// How many records have been announced.
    announced: u64,
    /// Ends when the latest batch is stored.
    last_commit: Shared<Pending<()>>,
    /// The notices that wait to be sent. Each is sent once the journal has stored that many records.
    notices: VecDeque<(u64, Notice)>,
}

/// Something to tell subscribers or a caller once the records before it are stored.
enum Notice {
    Event(Cursor, EventKind),
    /// An event that has no new record behind it.
    Repeat(EventKind),
    Receipt(Waiter<Receipt>, Box<Receipt>),
}

impl LiveSession {
    /// Replays the journal. After a crash, `announced` says from where its records still have to be announced.
    pub(crate) fn replay(
        entry: Arc<SessionEntry>,
        journal: Rc<dyn Journal>,
        services: Arc<Services>,
        conversation: Conversation,
        trigger: ReviewTrigger,
        (records, rules, budget): (Vec<Record>, Rules, Budget),
        announced: Option<u64>,
    ) -> Self {
        // The runtime's note of the date may come before the first words, and must not become the title.
        let first_words = records.iter().find_map(|record| match record {
            Record::Message(Message::User { author: Author::Runtime, .. }) => None,
            Record::Message(message) => Some(one_line(message.text(), TITLE_CHARACTERS)),
            _ => None,
        });
        let mut log = Log {
            conversation,
            trigger,
            skills: SkillWatch::default(),
            folders: FolderWatch::default(),
            command_writes: CommandWrites::default(),
            recall: Recall::default(),
            title: first_words.unwrap_or_default(),
            staged: Vec::new(),
            replies: Vec::new(),
            flushed: records.len() as u64,
            to_sync: 0,
            synced: 0,
            summary_is_stale: false,
            has_finished_a_turn: false,
            must_start_afresh: false,
            model_time: Duration::ZERO,
            length: 0,
            announced: announced.unwrap_or(records.len() as u64),
            last_commit: std::future::ready(Ok(())).boxed().shared(),
            notices: VecDeque::new(),
        };
        let mut state = SessionState::with_budget(budget.funds());
        for record in records {
            state.apply(&record);
            log.track(record, &state);
        }
        let listed_call = ListedCall::replayed(&state, &entry);
        let machine = Machine::new(state, rules);
        Self {
            entry,
            journal,
            services,
            compaction_floor: Cell::new(0),
            checkpointing: Checkpointing::default(),
            listed_call,
            machine: machine.into(),
            log: log.into(),
        }
    }

    pub(crate) fn machine(&self) -> Ref<'_, Machine> {
        self.machine.borrow()
    }

    pub(super) fn folder_watch<T>(&self, with: impl FnOnce(&mut FolderWatch) -> T) -> T {
        with(&mut self.log.borrow_mut().folders)
    }

    pub(super) fn recall<T>(&self, with: impl FnOnce(&mut Recall) -> T) -> T {
        with(&mut self.log.borrow_mut().recall)
    }

    pub(super) fn loaded_skills(&self) -> Vec<String> {
        self.log.borrow().skills.loaded()
    }

    pub(super) fn set_hints(&self, hints: String) {
        self.machine.borrow_mut().set_hints(hints);
    }

    /// Leaves the turn of the user's latest correction with the session's entry, for whoever closes the session. A
    /// session that unloads because it `is_idle` may never be closed, so its review starts now.
    pub(super) fn hand_in_correction(&self, is_idle: bool) {
        let turn = self.log.borrow().trigger.correction();
        self.entry.correction.store(turn, Relaxed);
        if is_idle && turn > 0 {
            let (entry, services) = (self.entry.clone(), self.services.clone());
            self.entry.worker.spawn(async move || entry.review_correction(&services).await);
        }
    }

    pub(crate) fn lease(&self) -> Option<Arc<dyn Lease>> {
        self.journal.lease()
    }

    /// Returns how many records the session has, staged ones included.
    pub(crate) fn length(&self) -> u64 {
        self.log.borrow().length
    }

    /// Returns how many records have been announced to subscribers.
    pub(crate) fn announced(&self) -> u64 {
        self.log.borrow().announced
    }

    /// Gives an input to the machine. Stages the records that it leads to, and returns its other effects.
    pub(crate) fn step(&self, input: Input) -> Result<Vec<Effect>, Refusal> {
        let mut log = self.log.borrow_mut();
        let mut work = Vec::new();
        // The title is set here because the runtime's note of the date may be staged before the message.
        if let (Input::Message(message) | Input::Steer(message), true) = (&input, log.title.is_empty()) {
            log.title = one_line(&message.text, TITLE_CHARACTERS);
        }
        self.machine.borrow_mut().step(
            input,
            self.services.clock.read(),
            &mut |effect, state: &SessionState| match effect {
                Effect::Record(record) => {
                    let may_review = log.trigger.may_review_after(&record, state);
                    log.stage(record, state);
                    if may_review {
                        log.stage_review(state, &self.entry);
                    }
                }
                other => work.push(other),
            },
        )?;
        Ok(work)
    }

    /// Stages a record that needs no decision from the machine, such as a message of the running turn.
    pub(crate) fn note(&self, record: Record) {
        let mut log = self.log.borrow_mut();
        self.machine.borrow_mut().note(record, &mut |effect, state: &SessionState| {
            if let Effect::Record(record) = effect {
                log.stage(record, state);
            }
        });
    }

    /// Moves what sub-agents and calls that were cut off have spent into the journal, if this is the root session.
    pub(super) fn collect_spent(&self) {
        if self.entry.tree.depth > 0 {
            return;
        }
        let mut budget = self.entry.tree.budget.lock();
        if budget.spent != Usage::default() {
            self.note(Record::Spent(std::mem::take(&mut budget.spent)));
        }
        budget.left = self.machine().state().funds();
    }

    /// Answers a command once everything before it is stored. A forwarded command's reply goes into the row
    /// `inbox_key`, in the same batch as its records.
    pub(crate) fn acknowledge(&self, waiter: Waiter<Receipt>, inbox_key: Option<i64>, receipt: Receipt) {
        let mut log = self.log.borrow_mut();
        let json = || ForwardedReply::json(Ok(&receipt), self.entry.workspace_and_model.get());
        log.replies.extend(inbox_key.map(|key| (key, json())));
        let due = log.length;
        if due > receipt.from {
            log.to_sync = due;
        }
        log.notices.push_back((due, Notice::Receipt(waiter, Box::new(receipt))));
    }

    /// Announces an event that has no new record behind it, once everything before it is stored.
    pub(crate) fn repeat(&self, event: EventKind) {
        let mut log = self.log.borrow_mut();
        let due = log.length;
        log.notices.push_back((due, Notice::Repeat(event)));
    }

    /// Whether a turn has ended without being interrupted since the session was loaded.
    pub(crate) fn has_finished_a_turn(&self) -> bool {
        self.log.borrow().has_finished_a_turn
    }

    /// Hands the staged records to the journal now. The future announces them once they are stored, and synced if
    /// need be.
    pub(crate) fn flush(self: &Rc<Self>) -> impl Future<Output = Result<()>> + use<> {
        let mut log = self.log.borrow_mut();
        log.stage_bookmark(self.machine().state());
        let earlier = log.last_commit.clone();
        if !log.staged.is_empty() || !log.replies.is_empty() {
            let length = log.length;
            let lines = String::from_utf8(std::mem::take(&mut log.staged)).unwrap_or_default();
            let summary = std::mem::take(&mut log.summary_is_stale).then(|| {
                Summary::of(self.machine().state(), Some(log.title.clone()), self.services.clock.now())
            });
            // The usage is committed with the replies, so a crash loses both or neither. A trial has a storage of its own.
            let counts_usage = !lines.is_empty() && self.services.purpose == Purpose::Main;
            let batch = Batch {
                spent: if counts_usage {
                    self.services.meter.take_unstored_of(&self.entry.id)
                } else {
                    Vec::new()
                },
                first: std::mem::replace(&mut log.flushed, length),
                lines,
                summary,
                review: log.trigger.take_staged(),
                replies: std::mem::take(&mut log.replies),
            };
            let appended = self.journal.append(batch);
            log.last_commit = log.skills.observe_after(appended, &self.entry).shared();
        }
        let owners = (&self.services, &self.entry);
        if let Some(listed) =
            self.listed_call.update(self.machine().state(), owners, earlier, &log.last_commit)
        {
            log.last_commit = listed;
        }
        let (session, commit) = (self.clone(), log.last_commit.clone());
        // A later flush sends the notices of an earlier one too, so it also waits for a sync that is still under way.
        let (stored, must_sync) = (log.length, log.synced < log.to_sync);
        async move {
            let _waiting = session.services.meter.waits_for(Wait::Storage).begin();
            commit.await?;
            if must_sync {
                session.journal.sync().await?;
                let mut log = session.log.borrow_mut();
                log.synced = log.synced.max(stored);
            }
            session.send_notices(stored);
            Ok(())
        }
    }

    /// Builds the conversation anew, if the open turn has a fresh context.
    pub(super) async fn refresh_context(self: &Rc<Self>) -> Result<()> {
        if self.log.borrow().must_start_afresh {
            Box::pin(self.repair(Repair::EncodeAgain)).await?;
            self.log.borrow_mut().must_start_afresh = false;
            self.compaction_floor.set(0);
        }
        Ok(())
    }

    /// Puts what the session's commands have written on the disk. A failure is only a warning, since it may be about
    /// another program's file.
    pub(crate) async fn sync_command_writes(&self, context: &ToolContext) {
        if !context.settings.storage.fsync || !self.log.borrow().command_writes.are_unsynced {
            return;
        }
        // A background process may go on writing, so the next turn then syncs again.
        let may_write_more = !context.commands.processes.running().is_empty();
        if let Err(message) = command_writes::sync(&self.services, &context.workspace).await {
            self.entry.publish(|| EventKind::Warning { message });
        }
        self.log.borrow_mut().command_writes.are_unsynced = may_write_more;
    }

    /// Sends the notices, and starts the review, that waited for the first `stored` records.
    fn send_notices(&self, stored: u64) {
        let mut log = self.log.borrow_mut();
        log.announced = log.announced.max(stored);
        log.trigger.start_review_if_stored(stored, &self.entry);
        while let Some((due, notice)) = log.notices.pop_front_if(|(due, _)| *due <= stored) {
            match notice {
                Notice::Event(cursor, event) => {
                    self.services.meter.show(&self.entry.id, &event);
                    self.entry.announce(due - 1, Some(cursor), event)
                }
                Notice::Repeat(event) => self.entry.announce(due, None, event),
                Notice::Receipt(waiter, receipt) => drop(waiter.send(Ok(*receipt))),
            }
        }
    }

    /// Tells subscribers and callers that the turn and the goal have failed. This is for when the journal cannot be
    /// written, so that no record can say so.
    pub(crate) fn announce_failure(&self, error: &Error) {
        let machine = self.machine();
        let state = machine.state();
        let (mut in_turn, mut in_goal) =
            (state.in_turn(), state.active_goal().is_some() || state.is_concluding());
        let mut waiters = Vec::new();
        for (_, notice) in self.log.borrow_mut().notices.drain(..) {
            match notice {
                Notice::Event(_, EventKind::TurnFinished(_)) => in_turn = true,
                Notice::Event(_, EventKind::GoalFinished(_)) => in_goal = true,
                Notice::Event(..) | Notice::Repeat(_) => {}
                Notice::Receipt(waiter, _) => waiters.push(waiter),
            }
        }
        // If another node has taken the session over, the work has not ended: it goes on there.
        if matches!(error, Error::SessionInUse(_)) {
            (in_turn, in_goal) = (false, false);
        } else {
            self.entry.publish(|| EventKind::Error { message: error.to_string() });
        }
        if in_turn {
            self.entry.publish(|| EventKind::TurnFinished(state.turn_as(TurnEnding::Failed, None)));
        }
        if let Some(goal) = state.goal.as_ref().filter(|_| in_goal) {
            self.entry
                .publish(|| EventKind::GoalFinished(goal.outcome_as(GoalStatus::Failed, error.to_string())));
        }
        waiters.into_iter().for_each(|waiter| drop(waiter.send(Err(error.clone()))));
        self.entry.fail_waiters(error);
    }
}

impl Log {
    /// Adds a new record to the next batch, and its message to the conversation.
    fn stage(&mut self, record: Record, state: &SessionState) {
        let text_bytes = if let Record::Message(message) = &record { message.text().len() } else { 0 };
        self.staged.reserve(512 + text_bytes * 9 / 8);
        // Serialising cannot fail, because a record holds only strings, numbers and maps with string keys.
        let _ = serde_json::to_writer(&mut self.staged, &record);
        self.staged.push(b'\n');
        self.summary_is_stale |= matches!(record, Record::TurnStarted { .. } | Record::TurnFinished { .. })
            || matches!(
                record,
                Record::Checkpoint(
                    CheckpointRecord::RewindStarted { .. }
                        | CheckpointRecord::RestoreStarted(_)
                        | CheckpointRecord::RewindFinished(_)
                )
            )
            || matches!(&record, Record::Goal(change) if !matches!(change, GoalRecord::Judged(_) | GoalRecord::Baseline(_)));
        self.has_finished_a_turn |=
            matches!(record, Record::TurnFinished { ending, .. } if ending != TurnEnding::Interrupted);
        match &record {
            Record::Message(message) => self.conversation.push(message),
            Record::Compacted(compaction) => self.must_start_afresh = compaction.is_fresh,
            // A refused message may have to be left out, so the conversation must be rebuilt from the journal.
            _ if record.is_refusal() => self.conversation.mark_outdated(),
            _ => {}
        }
        self.track(record, state);
    }

    /// Ends a batch of a long journal with the state of its goal, if readers need that.
    fn stage_bookmark(&mut self, state: &SessionState) {
        if !self.staged.is_empty()
            && let Some(bookmark) = self.recall.goal_bookmarks.due(self.length, state)
        {
            self.stage(bookmark, state);
        }
    }

    /// Marks a review as due in the same commit that ends the turn or the goal, so a crash cannot lose the review.
    fn stage_review(&mut self, state: &SessionState, entry: &SessionEntry) {
        if let Some(focus) = self.trigger.due(entry) {
            self.stage(Record::ReviewDue(focus), state);
            self.trigger.stage_review(focus, state.turns, &self.conversation, self.length);
        }
    }

    /// Counts a record, whether it is new or replayed, and queues its events unless they were announced before.
    fn track(&mut self, record: Record, state: &SessionState) {
        self.recall.apply(self.length, &record, state);
        self.length += 1;
        self.trigger.apply(&record);
        self.folders.apply(&record);
        self.skills.apply(&record, state, self.length > self.flushed);
        self.command_writes.apply(&record, self.length > self.flushed);
        match &record {
            Record::Message(message) if self.title.is_empty() => {
                self.title = one_line(message.text(), TITLE_CHARACTERS);
            }
            Record::Goal(GoalRecord::Started { goal, .. }) => {
                self.title = one_line(&goal.text, TITLE_CHARACTERS)
            }
            _ => {}
        }
        if self.length > self.announced {
            if needs_sync(&record) {
                self.to_sync = self.length;
            }
            announce(self.length - 1, record, state, |cursor, mut event| {
                if let EventKind::TurnFinished(turn) = &mut event {
                    turn.model_time = std::mem::take(&mut self.model_time);
                }
                self.notices.push_back((self.length, Notice::Event(cursor, event)));
            });
        }
    }
}
