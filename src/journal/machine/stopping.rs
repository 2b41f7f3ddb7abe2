//! The machine's steps that stop a turn or let it go on: answers to approvals, and withdrawn messages.

use super::{Effects, Input, Machine};
use crate::base::clock::Now;
use crate::journal::{Answer, ApprovalRecord, Record};
use crate::transcript::{Author, Message, ToolResult, TurnEnding};

impl Machine {
    /// Records the answer to the waiting call. An answer to any other question changes nothing.
    pub(super) fn answer(&mut self, id: &str, answer: Answer, effects: &mut impl Effects) {
        let Some((question, call)) = self.state.waiting_call().filter(|(question, _)| question.id == id)
        else {
            return;
        };
        let denial = question.refusal(answer).map(|reason| ToolResult {
            denied: true,
            ..ToolResult::of(call, format!("error: {reason}"), true)
        });
        self.record(Record::Approval(ApprovalRecord::Answered(answer)), effects);
        if let Some(result) = denial {
            self.record(Record::Message(Message::Tool(result)), effects);
        }
        self.held = false;
    }

    /// Gives each withdrawn message a turn that is cancelled at once, because its sender awaits that turn's number.
    pub(super) fn end_withdrawn_turns(&mut self, now: Now, effects: &mut impl Effects) {
        while self.state.withdrawn > 0
            && self.state.next_job().is_none()
            && let Some(message) = self.state.queue.front().cloned()
        {
            self.start_turn(Author::User, Some(message), now, effects);
            self.finish_turn(TurnEnding::Cancelled, None, effects);
        }
    }

    /// Whether this input is sure to cancel the turn that is running.
    pub(crate) fn would_stop_turn(&self, input: &Input, now: Now) -> bool {
        let Some(turn) = self.state.turn.as_ref().filter(|_| self.busy) else { return false };
        let goal = self.state.active_goal().filter(|_| turn.author == Author::Runtime);
        match input {
            Input::Cancel | Input::CancelAll | Input::ShutDown => true,
            Input::Pause | Input::Clear => goal.is_some(),
            Input::Start { replaces, .. } => goal.is_some_and(|goal| *replaces == Some(goal.id)),
            Input::Tick => goal.is_some() && self.timers.budget_ends.is_some_and(|end| now.elapsed >= end),
            _ => false,
        }
    }
}
