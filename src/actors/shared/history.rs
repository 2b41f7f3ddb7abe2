//! Where a turn's messages are kept: a session's journal, or the memory of a background task.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use parking_lot::Mutex;

use super::background::TaskReport;
use crate::base::error::Result;
use crate::base::model_error::Repair;
use crate::journal::{OpenCalls, Question, SeenFile};
use crate::model::Conversation;
use crate::tools::ToolContext;
use crate::transcript::{Image, Message, ToolCall, Usage};

/// The tool loop's view of a conversation: it reads the conversation and adds a turn's messages through this trait.
pub(crate) trait History {
    /// Calls `with` on the conversation that the model is sent.
    fn conversation<T>(&self, with: impl FnOnce(&mut Conversation) -> T) -> T;
    fn add(&self, message: Message);
    /// The calls of the latest reply that have no result yet.
    fn open_calls(&self) -> OpenCalls;
    /// Whether the turn can stop at a call that needs approval, and go on later. Otherwise it waits where it is.
    fn is_resumable(&self) -> bool {
        false
    }
    /// The question about the first open call, if that call has been allowed and has not started.
    fn allowed_question(&self) -> Option<Question> {
        None
    }
    /// Notes that the allowed call is about to run.
    fn start_allowed_call(&self) {}
    /// Counts tokens that belong to no message, such as those of a summary or a discarded reply.
    fn spend(&self, usage: Usage);
    /// Stores which versions of files the model knows, for when the session is loaded again.
    fn keep_seen_files(&self, _files: Vec<SeenFile>) {}
    /// Adds what the model should be told once all of a reply's calls have their results.
    async fn after_calls(&self, _calls: &[ToolCall], _context: &ToolContext) {}
    /// Stores the bytes of images. Call it before adding the message that holds them.
    async fn keep_images(&self, _images: &[Image]) -> Result<()> {
        Ok(())
    }
    /// Repairs the conversation after a server has refused it. Returns whether there was anything to repair.
    async fn repair(&self, repair: Repair) -> Result<bool> {
        Ok(self.conversation(|conversation| conversation.repair(repair)))
    }
    /// Compacts the conversation if it is near its limit, or has `overflowed`. Returns whether it did.
    async fn make_room(&self, _overflowed: bool) -> Result<bool> {
        Ok(false)
    }
    /// Adds to the time that the turn has spent waiting for the model.
    fn waited(&self, _for_model: Duration) {}
    /// Waits until every message that was added is stored.
    async fn commit(&self) -> Result<()>;
    /// Like [`History::commit`], and also waits until the messages would survive a power cut.
    async fn commit_to_disk(&self) -> Result<()> {
        self.commit().await
    }
    /// Saves the workspace's files, unless this turn has done so already. Call it before a call that can write them.
    async fn checkpoint(&self, _context: &ToolContext) {}
    /// Adds the user's messages that wait for the next model call. Every call must have its result by now.
    fn add_steering(&self) {}
    fn has_steering(&self) -> bool {
        false
    }
    fn has_given_up(&self) -> bool {
        false
    }
    /// Whether the turn works on a goal, and so is more than a chat.
    fn works_on_goal(&self) -> bool {
        false
    }
    /// Whether only a tool call can bring the goal closer, so that a small model should be made to call one.
    fn owes_a_tool_call(&self) -> bool {
        false
    }
    /// Whether the turn must stop before its next request.
    fn is_called_off(&self) -> bool {
        false
    }

    /// Whether the budget of tokens or money is used up, which ends the turn.
    fn is_budget_spent(&self) -> bool;
}

/// The history of a review or a consolidation, which goes into no journal.
pub(crate) struct EphemeralHistory<'a> {
    conversation: RefCell<Conversation>,
    /// The calls of the latest reply that have no result yet.
    open: RefCell<OpenCalls>,
    report: &'a Mutex<TaskReport>,
    /// The turn ends once the task has used this many tokens.
    allowance: u64,
    /// Whether the next reply must be a tool call.
    pub(crate) owes_a_call: Cell<bool>,
}

impl<'a> EphemeralHistory<'a> {
    pub(crate) fn new(conversation: Conversation, report: &'a Mutex<TaskReport>, allowance: u64) -> Self {
        Self {
            conversation: conversation.into(),
            open: RefCell::default(),
            report,
            allowance,
            owes_a_call: Cell::new(false),
        }
    }
}

impl History for EphemeralHistory<'_> {
    fn conversation<T>(&self, with: impl FnOnce(&mut Conversation) -> T) -> T {
        with(&mut self.conversation.borrow_mut())
    }

    fn add(&self, message: Message) {
        self.conversation.borrow_mut().push(&message);
        match message {
            Message::Assistant(reply) => {
                self.open.replace(OpenCalls::of(&reply));
                self.owes_a_call.set(false);
                let mut report = self.report.lock();
                report.usage += reply.usage;
                report.answer = reply.text;
            }
            Message::Tool(_) => drop(self.open.borrow_mut().calls.pop_front()),
            Message::User { .. } => {}
        }
    }

    fn open_calls(&self) -> OpenCalls {
        self.open.borrow().clone()
    }

    fn spend(&self, usage: Usage) {
        self.report.lock().usage += usage;
    }

    async fn commit(&self) -> Result<()> {
        Ok(())
    }

    fn owes_a_tool_call(&self) -> bool {
        self.owes_a_call.get()
    }

    fn is_budget_spent(&self) -> bool {
        self.report.lock().usage.total() >= self.allowance
    }
}
