//! Shows a session's events to a person, or prints them as JSON.

mod footer;
mod goal;

use std::path::Path;

use anstyle::Style;
use sedulo::{ApprovalRequest, Event, EventKind, Events, ToolCall, ToolResult, Turn, TurnEnding, Verdict};

use super::output::{self, BAD, BOLD, DIM, GOOD, ODD, PLAIN, Stream, brief, count, word};
use super::terminal::edits::Edits;
use super::terminal::reply::Reply;
use super::terminal::status::Status;
use super::terminal::{Line, Size, diff};
use super::{approve, describe};
pub use footer::Footer;

/// How many of the last lines of a command's output a terminal shows.
const OUTPUT_LINES_SHOWN: usize = 4;
/// How many rows of an edit's diff a terminal shows. An approval shows them all.
const DIFF_ROWS_SHOWN: usize = 40;

/// Prints events, and remembers enough about the last output to keep the lines in order.
pub struct Screen {
    json: bool,
    /// The stream that progress lines are printed to.
    progress: Stream,
    /// Whether text is shown as it arrives. If not, each turn's answer is printed whole.
    streams: bool,
    /// Whether standard output gets only an answer that matches its schema.
    is_structured: bool,
    in_goal: bool,
    /// Whether streamed text has left a line open.
    mid_line: bool,
    /// Whether the current reply has arrived in pieces, so that it must not be printed again when it ends.
    streamed: bool,
    /// The tool calls that have started and not finished, oldest first.
    running_calls: Vec<ToolCall>,
    /// The id of the tool call that the last printed line announced, if that line announced one.
    call_on_last_line: Option<String>,
    /// The arguments of the call that was last asked about, whose diff has therefore been shown.
    asked_about: Option<String>,
    edits: Edits,
    /// The reply that is arriving. Without this, its text goes straight to standard output.
    reply: Option<Reply>,
    /// Set while the rows at the bottom of the terminal are shown.
    status: Option<Status>,
}

impl Screen {
    pub fn for_goal(json: bool) -> Self {
        let is_styled = Stream::Out.is_terminal() && Stream::Out.has_colours();
        Self {
            json,
            progress: Stream::Err,
            streams: true,
            is_structured: false,
            in_goal: true,
            mid_line: false,
            streamed: false,
            running_calls: Vec::new(),
            call_on_last_line: None,
            asked_about: None,
            edits: Edits::new(Path::new("")),
            reply: is_styled.then(|| Reply::new(true)),
            status: None,
        }
    }

    /// Makes the screen for `ask`. A pipe gets only the final answer, because streamed text may belong to an
    /// attempt that is then retried.
    pub fn for_answer(json: bool) -> Self {
        Self { streams: Stream::Out.is_terminal(), in_goal: false, ..Self::for_goal(json) }
    }

    /// Makes the screen for `ask --schema`.
    pub fn for_output(json: bool) -> Self {
        Self { streams: false, is_structured: true, ..Self::for_answer(json) }
    }

    pub fn for_chat(json: bool) -> Self {
        Self { in_goal: false, ..Self::for_goal(json) }
    }

    /// Makes the screen for `demo`, whose progress is its result and so goes to standard output.
    pub fn for_demo(json: bool) -> Self {
        Self { progress: if json { Stream::Err } else { Stream::Out }, ..Self::for_goal(json) }
    }

    /// Prints a progress line, after ending any line that streamed text has left open.
    pub fn note(&mut self, style: Style, text: &str) {
        if self.status.is_some() {
            return self.print(Line::paragraphs(style, text, Size::now().width()));
        }
        self.end_line();
        self.progress.line(style, text);
        self.call_on_last_line = None;
    }

    /// Prints lines that are already laid out, in the place of a progress line.
    pub fn print(&mut self, lines: Vec<Line>) {
        self.end_line();
        self.progress.lines(lines);
        self.call_on_last_line = None;
    }

    /// Prints a whole answer, as it would have looked when it arrived.
    pub fn answer(&mut self, text: &str) {
        self.stream(text);
        self.end_reply();
    }

    fn end_reply(&mut self) {
        self.reply.iter_mut().for_each(|reply| Stream::Out.lines(reply.finish()));
        self.end_line();
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.mid_line) {
            Stream::Out.line(PLAIN, "");
        }
    }

    fn stream(&mut self, text: &str) {
        if !self.streams || text.is_empty() {
            return;
        }
        self.call_on_last_line = None;
        let Some(reply) = &mut self.reply else {
            self.mid_line = !text.ends_with('\n');
            return Stream::Out.write(PLAIN, text);
        };
        reply.push(text);
        // While the status is shown, its ticks do this, so that a fast model does not cause a redraw for each word.
        if self.status.is_none() && text.contains('\n') {
            Stream::Out.lines(reply.take_settled());
        }
    }

    /// Shows the events that have arrived already, and does not wait for more.
    pub fn show_queued(&mut self, events: &mut Events) {
        while let Some(event) = events.try_next() {
            self.show(&event);
        }
    }

    pub fn show(&mut self, event: &Event) {
        if let EventKind::SessionStarted { workspace, .. } = &event.kind {
            self.edits = Edits::new(Path::new(workspace));
        }
        self.status.iter_mut().for_each(|status| status.apply(&event.kind));
        if self.json {
            output::json(event);
            return warning_in(&event.kind).into_iter().for_each(|warning| output::warn(&warning));
        }
        if let Some(warning) = warning_in(&event.kind) {
            self.note(ODD, &format!("warning: {warning}"));
        }
        match &event.kind {
            EventKind::SessionStarted { model, workspace, .. } => {
                self.note(DIM, &format!("session {} · {model} · {workspace}", event.session));
            }
            EventKind::TurnStarted { goal_turn: Some(turn), max_turns: Some(max_turns), .. } => {
                self.note(BOLD, &format!("\nturn {turn}/{max_turns}"));
            }
            EventKind::Text { text, .. } => {
                self.streamed = true;
                self.stream(text);
            }
            EventKind::Replied { text, .. } => {
                if !std::mem::take(&mut self.streamed) {
                    self.stream(text);
                }
                self.end_reply();
            }
            EventKind::ToolStarted(call) => self.tool_started(call),
            EventKind::ToolFinished(result) => self.tool_finished(result),
            EventKind::Retrying { delay, reason, .. } => {
                self.streamed = false;
                self.end_reply();
                self.note(ODD, &format!("retrying in {:.1}s: {reason}", delay.as_secs_f64()));
            }
            EventKind::TurnFinished(turn) => self.turn_finished(turn),
            EventKind::BaselineCheck(check) => self.first_check(check),
            EventKind::BaselineScore { score, .. } => {
                self.note(DIM, &format!("the score to beat is {score}"))
            }
            EventKind::Plan { todos, .. } => self.plan(todos),
            EventKind::RewindFinished { warnings, .. } if self.in_goal => {
                warnings.iter().for_each(|warning| self.note(ODD, &format!("  warning: {warning}")))
            }
            EventKind::Check(check) => self.check(check),
            EventKind::Finding(finding) => self.note(BAD, &format!("  ✗ audit: {}", finding.detail)),
            EventKind::JudgeFailed { reason, .. } => self.note(ODD, &format!("  warning: {reason}")),
            EventKind::Verdict { verdict, reason, .. } => {
                let style = if *verdict == Verdict::Done { GOOD } else { ODD };
                self.note(style, &format!("  verdict: {} · {reason}", word(verdict)));
            }
            EventKind::GoalWaiting { until, cause, reason, .. } => {
                self.note(ODD, &format!("  {}: {reason}", describe::wait(*cause, *until)))
            }
            EventKind::GoalFinished(outcome) => self.goal_finished(outcome),
            EventKind::ReviewFinished(review) => {
                let (style, line) = describe::review(review);
                self.note(style, &line);
            }
            EventKind::Compacted { tokens_before, tokens_after, .. } => self.note(
                DIM,
                &format!("  made room by compacting: about {tokens_before} → {tokens_after} tokens"),
            ),
            EventKind::CriterionAdded { text, .. } => self.note(DIM, &format!("criterion added: {text}")),
            EventKind::MessageQueued { steers: true, .. } if self.status.is_some() => {
                self.note(DIM, "  the agent reads this at its next step")
            }
            EventKind::MessageQueued { .. } if self.status.is_some() => {
                self.note(DIM, "  queued for the next turn")
            }
            EventKind::GoalCleared { .. } => self.note(DIM, "goal cleared"),
            EventKind::Lagged { missed, .. } => {
                self.note(DIM, &format!("({} not shown)", count(*missed, "event")))
            }
            _ => {}
        }
    }

    fn tool_started(&mut self, call: &ToolCall) {
        self.note(DIM, &format!("  → {}", describe::call(call)));
        if self.progress.is_terminal() {
            self.edits.started(call);
        }
        self.running_calls.push(call.clone());
        self.call_on_last_line = Some(call.id.clone());
    }

    /// Prints a failed call's error, and on a terminal also an edit's diff and the end of a command's output.
    ///
    /// Calls that run together are all announced before any of them finishes, so the error names its call unless it
    /// comes directly under that call's line.
    fn tool_finished(&mut self, result: &ToolResult) {
        let index = self.running_calls.iter().position(|call| call.id == result.call_id);
        let call = index.map(|index| self.running_calls.remove(index));
        let is_terminal = self.progress.is_terminal();
        // The rest of an interrupted call's result is advice for the model.
        let text = match &*result.text {
            text if text.starts_with("error: outcome unknown.") => "interrupted",
            text if text.starts_with("error: not run.") => "not run",
            text => text,
        };
        let ending = text.lines().next().filter(|_| result.name == "terminal").unwrap_or_default();
        // Only the user can make a change that the sandbox took back, so they hear of it even if the command succeeded.
        if !result.failed
            && let Some(at) = ending.find("the sandbox took back")
        {
            self.note(ODD, &format!("    {}", brief(ending[at..].trim_end_matches(')'), 300)));
        }
        match call {
            Some(call) if is_terminal && call.name == "terminal" => self.command_output(text, result.failed),
            Some(call) if is_terminal && !result.failed => self.changes(&call),
            _ if !result.failed => {}
            _ if self.call_on_last_line.as_ref() == Some(&result.call_id) => {
                self.note(ODD, &format!("    {}", brief(text, 160)))
            }
            _ => {
                let call = call.as_ref().map_or_else(|| brief(&result.name, 64), describe::call);
                self.note(ODD, &format!("  ✗ {call}: {}", brief(text, 160)));
            }
        }
    }

    /// Shows the end of a command's result. Its first line says how the command ended, which matters only if it failed.
    fn command_output(&mut self, text: &str, has_failed: bool) {
        let (ending, output) = text.split_once('\n').unwrap_or((text, ""));
        let lines = Vec::from_iter(output.lines().filter(|line| !line.trim().is_empty()));
        let (hidden, shown) = lines.split_at(lines.len().saturating_sub(OUTPUT_LINES_SHOWN));
        if !hidden.is_empty() {
            self.note(DIM, &format!("    … {}", count(hidden.len() as u64, "earlier line")));
        }
        let width = Size::now().width();
        self.print(shown.iter().map(|line| Line::spaces(4).with(DIM, line).clip(width)).collect());
        if has_failed {
            self.note(ODD, &format!("    {}", brief(ending, 300)));
        }
    }

    fn changes(&mut self, call: &ToolCall) {
        let is_shown = self.asked_about.take().is_some_and(|arguments| arguments == call.arguments);
        let Some(changes) = self.edits.finished(call).filter(|_| !is_shown) else { return };
        let mut rows = diff::rows(&changes, Size::now().width());
        self.print(rows.by_ref().take(DIFF_ROWS_SHOWN).collect());
        if let more @ 1.. = rows.count() {
            self.note(DIM, &format!("    … {}", count(more as u64, "more line")));
        }
    }

    /// Shows what a call would do, and asks whether it may.
    pub fn ask(&mut self, request: &ApprovalRequest) {
        self.print(approve::question(request, &self.edits));
        self.asked_about = Some(request.arguments.clone());
    }

    fn turn_finished(&mut self, turn: &Turn) {
        self.running_calls.clear();
        self.streamed = false;
        self.end_reply();
        if self.is_structured {
            turn.output.iter().for_each(output::json);
        } else if !self.streams && turn.ending != TurnEnding::Failed && !turn.text.is_empty() {
            Stream::Out.line(PLAIN, turn.text.trim_end());
        }
        let remark = match turn.ending {
            TurnEnding::TokenBudget if !self.in_goal => "the budget is spent",
            TurnEnding::Cancelled if !self.in_goal => "the turn was cancelled",
            ending => describe::ending(ending),
        };
        if !remark.is_empty() {
            self.note(ODD, &format!("  {remark}"));
        }
        if turn.usage.total() > 0 {
            self.note(DIM, &format!("  {}", describe::tokens(&turn.usage)));
        }
    }
}

pub fn warning_in(event: &EventKind) -> Option<String> {
    match event {
        EventKind::Warning { message, .. } => Some(message.clone()),
        EventKind::CompactionFailed { reason, .. } => {
            Some(format!("the conversation could not be compacted: {reason}"))
        }
        EventKind::ReviewFinished(review) => review.warning.clone(),
        _ => None,
    }
}
