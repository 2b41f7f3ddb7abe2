//! Turns a session's events, and its stored history, into the protocol's updates.

use std::path::Path;

use agent_client_protocol::v1::schema::{
    ContentChunk, Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus, SessionUpdate,
};
use sedulo::{EventKind, GoalOutcome, GoalState, Message, Todo, TodoStatus};
use serde::Deserialize;

use super::calls::Calls;
use super::editor::Editor;
use crate::common::output::fenced;
use crate::common::output::{count, word};
use crate::common::screen::warning_in;
use crate::common::{describe, goal_command, goal_summary, typed};

/// What the agent's message ends with so far. An editor joins its pieces, so the gaps between paragraphs must be sent.
#[derive(Clone, Copy, PartialEq)]
enum Written {
    Nothing,
    PartOfReply,
    Paragraph,
}

pub struct Updates {
    editor: Editor,
    pub calls: Calls,
    written: Written,
    /// Whether the current reply has arrived in pieces, so that it must not be sent again when it ends.
    has_streamed: bool,
    is_in_goal: bool,
}

impl Updates {
    pub fn new(editor: Editor, workspace: &Path) -> Self {
        let calls = Calls::new(editor.clone(), workspace);
        Self { editor, calls, written: Written::Nothing, has_streamed: false, is_in_goal: false }
    }

    pub fn start_message(&mut self) {
        self.written = Written::Nothing;
    }

    /// Adds a paragraph of Markdown to the agent's message.
    pub fn note(&mut self, text: &str) {
        self.write(text, Written::Paragraph);
    }

    fn write(&mut self, text: &str, kind: Written) {
        if !text.is_empty() {
            let goes_on =
                self.written == Written::Nothing || (self.written, kind) == (kind, Written::PartOfReply);
            let text = if goes_on { text.to_owned() } else { format!("\n\n{text}") };
            self.editor.send(SessionUpdate::AgentMessageChunk(ContentChunk::new(text.into())));
            self.written = kind;
        }
    }

    /// Returns whether the reply that ends had arrived in pieces.
    fn end_reply(&mut self) -> bool {
        if self.written == Written::PartOfReply {
            self.written = Written::Paragraph;
        }
        std::mem::take(&mut self.has_streamed)
    }

    pub fn show(&mut self, event: &EventKind) {
        if let Some(warning) = warning_in(event) {
            self.note(&format!("Warning: {warning}"));
        }
        match event {
            EventKind::Text { text, .. } => {
                self.has_streamed = true;
                self.write(text, Written::PartOfReply);
            }
            EventKind::Replied { text, calls, .. } => {
                if !self.end_reply() {
                    self.note(text);
                }
                calls.iter().for_each(|call| self.calls.announce(call));
            }
            EventKind::Retrying { delay, reason, .. } => {
                self.end_reply();
                self.note(&format!("Retrying in {:.1}s: {reason}", delay.as_secs_f64()));
            }
            EventKind::ToolStarted(call) => self.calls.started(call),
            EventKind::ToolFinished(result) => self.calls.finished(result),
            EventKind::Plan { todos, .. } => self.plan(todos),
            EventKind::TurnFinished(turn) => {
                self.end_reply();
                self.calls.abandon_all();
                self.note(describe::ending(turn.ending));
            }
            EventKind::Compacted { tokens_before, tokens_after, .. } => {
                self.note(&format!(
                    "Made room by compacting: about {tokens_before} → {tokens_after} tokens."
                ));
            }
            EventKind::ReviewFinished(review) if review.change.is_some() || !review.proposals.is_empty() => {
                self.note(&describe::review(review).1);
            }
            EventKind::Lagged { missed, .. } => {
                self.note(&format!("({} not shown)", count(*missed, "event")))
            }
            _ => self.show_goal(event),
        }
    }

    fn show_goal(&mut self, event: &EventKind) {
        match event {
            EventKind::GoalStarted { .. } => self.is_in_goal = true,
            EventKind::TurnStarted { goal_turn: Some(turn), max_turns: Some(max_turns), .. } => {
                self.note(&format!("**Turn {turn} of {max_turns}**"));
            }
            EventKind::BaselineCheck(check) => self.calls.check("Before the work, check", check),
            EventKind::BaselineScore { score, .. } => self.note(&format!("The score to beat is {score}.")),
            EventKind::Check(check) => {
                self.calls.check(if check.hidden { "Hidden check" } else { "Check" }, check)
            }
            EventKind::Finding(finding) => self.note(&format!("**Audit:** {}", finding.detail)),
            EventKind::JudgeFailed { reason, .. } => self.note(&format!("Warning: {reason}")),
            // `/rewind` shows its own warnings.
            EventKind::RewindFinished { warnings, .. } if self.is_in_goal => {
                warnings.iter().for_each(|warning| self.note(&format!("Warning: {warning}")));
            }
            EventKind::Verdict { verdict, reason, .. } => {
                self.note(&format!("**Verdict: {}.** {reason}", word(verdict)));
            }
            EventKind::GoalWaiting { until, cause, reason, .. } => {
                self.note(&format!("The goal is {}: {reason}", describe::wait(*cause, *until)));
            }
            EventKind::CriterionAdded { text, .. } => self.note(&format!("Criterion added: {text}")),
            EventKind::GoalFinished(outcome) => {
                self.is_in_goal = false;
                self.ending(outcome);
            }
            EventKind::GoalCleared { .. } => {
                self.is_in_goal = false;
                self.note("The goal is cleared.");
            }
            _ => {}
        }
    }

    fn ending(&mut self, outcome: &GoalOutcome) {
        let details = goal_summary::details(outcome);
        let details = Vec::from_iter(details.iter().map(|(_, line)| line.trim_start())).join("\n");
        self.note(&format!("**Goal:** {}\n\n{}", goal_summary::headline(outcome), fenced("text", &details)));
    }

    /// The protocol has no status for a step that is cancelled, so such a step is left out.
    fn plan(&self, todos: &[Todo]) {
        let entry = |step: &Todo| {
            let status = match step.status {
                TodoStatus::Cancelled => return None,
                TodoStatus::InProgress => PlanEntryStatus::InProgress,
                TodoStatus::Completed => PlanEntryStatus::Completed,
                _ => PlanEntryStatus::Pending,
            };
            Some(PlanEntry::new(step.content.clone(), PlanEntryPriority::Medium, status))
        };
        self.editor.send(SessionUpdate::Plan(Plan::new(todos.iter().filter_map(entry).collect())));
    }

    /// Sends a stored conversation, its latest plan, and how its goal ended.
    pub fn replay(&mut self, messages: &[Message], goal: Option<GoalState>) {
        #[derive(Deserialize)]
        struct PlanArguments {
            todos: Vec<Todo>,
        }
        let (mut calls, mut last_calls, mut plan) = (self.calls.of_the_past(), &[][..], None);
        for message in messages {
            match message {
                Message::Assistant(reply) => {
                    self.note(&reply.text);
                    reply.calls.iter().for_each(|call| calls.announce(call));
                    last_calls = &reply.calls;
                }
                Message::Tool(result) => {
                    calls.finished(result);
                    if result.name == "todo" && !result.failed {
                        plan = last_calls.iter().find(|call| call.id == result.call_id);
                    }
                }
                Message::User { images, .. } => {
                    let Some(text) = typed::request(message) else { continue };
                    let text =
                        images.iter().fold(text, |text, it| format!("{text}\n\n(picture: {})", it.name()));
                    self.editor.send(SessionUpdate::UserMessageChunk(ContentChunk::new(text.into())));
                    self.start_message();
                }
                _ => {}
            }
        }
        calls.abandon_all();
        if let Some(Ok(PlanArguments { todos })) = plan.map(|call| serde_json::from_str(&call.arguments)) {
            self.plan(&todos);
        }
        if let Some(outcome) = goal.and_then(|goal| goal.outcome) {
            self.ending(&outcome);
            self.note(&goal_command::hints(&outcome).unwrap_or_default());
        }
    }
}
