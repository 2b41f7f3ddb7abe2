//! Lets the tool loop read and extend a loaded session.

use std::rc::Rc;
use std::time::Duration;

use super::LiveSession;
use crate::actors::main_agent::compaction::{self, Cause};
use crate::actors::main_agent::folder_watch;
use crate::actors::shared::history::History;
use crate::actors::shared::stored_conversation;
use crate::base::error::{Error, Result};
use crate::base::model_error::Repair;
use crate::events::EventKind;
use crate::journal::{ApprovalRecord, Effect, OpenCalls, Question, Record, SeenFile, SessionState};
use crate::model::Conversation;
use crate::tools::ToolContext;
use crate::transcript::{Image, Message, ToolCall, Usage};

impl History for Rc<LiveSession> {
    fn conversation<T>(&self, with: impl FnOnce(&mut Conversation) -> T) -> T {
        with(&mut self.log.borrow_mut().conversation)
    }

    /// Adds a message and updates the shared budget. A sub-agent adds its tokens to that budget, and the root session
    /// moves them from there into its own journal.
    fn add(&self, message: Message) {
        let usage = if let Message::Assistant(reply) = &message { reply.usage } else { Usage::default() };
        self.note(Record::Message(message));
        if self.entry.tree.depth > 0 {
            self.entry.tree.budget.lock().spent += usage;
        }
        self.collect_spent();
    }

    fn is_resumable(&self) -> bool {
        true
    }

    fn allowed_question(&self) -> Option<Question> {
        self.machine().state().allowed_question().cloned()
    }

    fn start_allowed_call(&self) {
        self.note(Record::Approval(ApprovalRecord::Started));
    }

    fn open_calls(&self) -> OpenCalls {
        self.machine().state().open_calls()
    }

    fn spend(&self, usage: Usage) {
        self.note(Record::Spent(usage));
        if self.entry.tree.depth > 0 {
            self.entry.tree.budget.lock().spent += usage;
        }
    }

    fn keep_seen_files(&self, files: Vec<SeenFile>) {
        if !files.is_empty() {
            self.note(Record::Saw(files));
        }
    }

    async fn after_calls(&self, calls: &[ToolCall], context: &ToolContext) {
        let folders = self.folder_watch(|watch| watch.unchecked(calls));
        if !folders.is_empty() {
            Box::pin(folder_watch::give_instructions(self, folders, context)).await;
        }
    }

    async fn keep_images(&self, images: &[Image]) -> Result<()> {
        self.services.storage.add_images(&self.entry.profile.name, &self.entry.id, images).await
    }

    /// Builds the conversation again from the journal, which also records what is left out from now on.
    async fn repair(&self, repair: Repair) -> Result<bool> {
        let (stored, landmarks) = self.read_view().await?;
        let (messages, mut view) = Record::history_after(landmarks.view.start().messages, &stored.records);
        let omission = if let Repair::LeaveOut(omission) = repair { Some(omission) } else { None };
        if let Some(omission) = omission {
            if !view.apply(&messages).any(|message| omission.affects(&message)) {
                return Ok(false);
            }
            view.leave_out(omission, messages.len());
        }
        let endpoint = self.conversation(|old| old.endpoint().clone());
        let mut repaired =
            stored_conversation::conversation(&self.services, endpoint, &stored.header, &messages, &view)
                .await?;
        self.conversation(|old| {
            repaired.calibrate_like(old);
            *old = repaired;
        });
        if let Some(omission) = omission {
            self.note(Record::LeftOut(omission));
        }
        Ok(true)
    }

    async fn make_room(&self, overflowed: bool) -> Result<bool> {
        let settings = &self.entry.profile.settings.compression;
        let (tokens, window) =
            self.conversation(|conversation| (conversation.tokens(), conversation.endpoint().window()));
        if !settings.enabled
            || (!overflowed && tokens <= settings.limit(window).max(self.compaction_floor.get()))
        {
            return Ok(false);
        }
        let outcome =
            Box::pin(compaction::compact(self, if overflowed { Cause::Overflow } else { Cause::Threshold }))
                .await;
        // Another attempt would do no better until the conversation has grown.
        self.compaction_floor.set(
            self.conversation(|conversation| conversation.tokens()).saturating_add(u64::from(window / 16)),
        );
        match outcome {
            Ok(()) => Ok(true),
            Err(error @ (Error::Storage(_) | Error::ShutDown)) => Err(error),
            Err(error) => {
                self.entry.publish(|| EventKind::CompactionFailed { reason: error.to_string() });
                Ok(false)
            }
        }
    }

    fn waited(&self, for_model: Duration) {
        self.log.borrow_mut().model_time += for_model;
    }

    async fn commit(&self) -> Result<()> {
        self.flush().await
    }

    async fn commit_to_disk(&self) -> Result<()> {
        let length = self.length();
        self.log.borrow_mut().to_sync = length;
        self.flush().await
    }

    async fn checkpoint(&self, context: &ToolContext) {
        if self.needs_checkpoint() {
            Box::pin(self.take_first_checkpoint(context)).await;
        }
    }

    fn add_steering(&self) {
        let mut log = self.log.borrow_mut();
        self.machine.borrow_mut().deliver_steering(&mut |effect, state: &SessionState| {
            if let Effect::Record(record) = effect {
                log.stage(record, state);
            }
        });
    }

    fn has_steering(&self) -> bool {
        self.machine().state().has_steering()
    }

    fn has_given_up(&self) -> bool {
        self.machine().state().has_given_up()
    }

    fn works_on_goal(&self) -> bool {
        self.machine().state().goal_at_work().is_some()
    }

    fn owes_a_tool_call(&self) -> bool {
        self.machine().state().owes_a_tool_call()
    }

    fn is_called_off(&self) -> bool {
        self.machine().is_handing_over()
    }

    fn is_budget_spent(&self) -> bool {
        let budget = self.entry.tree.budget.lock();
        self.machine().state().funds().are_used_up_by(Usage::default())
            || (self.entry.tree.depth > 0 && budget.left.are_used_up_by(budget.spent))
    }
}
