//! Shows a session's events to a person, or prints them as JSON.

use std::collections::HashMap;
use std::io::IsTerminal;

use anstyle::Style;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use sedulo::{
    CheckResult, Event, EventKind, Events, GoalOutcome, GoalStatus, Review, ToolCall, ToolResult, Turn,
    TurnEnding, Usage, Verdict, WaitCause,
};
use serde_json::Value;

use super::output::{self, BAD, BOLD, DIM, GOOD, ODD, PLAIN, Stream, brief, count, word};

/// How many of the last lines of a failed check's output to show.
const CHECK_LINES_SHOWN: usize = 6;

/// Prints events, and remembers enough about the last output to keep the lines in order.
pub struct Screen {
    json: bool,
    /// The stream that progress lines are printed to.
    progress: Stream,
    /// Whether text is shown as it arrives. If not, each turn's answer is printed whole.
    streams: bool,
    in_goal: bool,
    /// Whether streamed text has left a line open.
    mid_line: bool,
    /// Whether the current reply has arrived in pieces, so that it must not be printed again when it ends.
    streamed: bool,
    /// The descriptions of the tool calls that have started and not finished, by call id.
    running_calls: HashMap<String, String>,
    /// The id of the tool call that the last printed line announced, if that line announced one.
    call_on_last_line: Option<String>,
}

impl Screen {
    pub fn for_goal(json: bool) -> Self {
        Self {
            json,
            progress: Stream::Err,
            streams: true,
            in_goal: true,
            mid_line: false,
            streamed: false,
            running_calls: HashMap::new(),
            call_on_last_line: None,
        }
    }

    /// Makes the screen for `ask`. A pipe gets only the final answer, because streamed text may belong to an
    /// attempt that is then retried.
    pub fn for_answer(json: bool) -> Self {
        Self { streams: std::io::stdout().is_terminal(), in_goal: false, ..Self::for_goal(json) }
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
        self.end_line();
        self.progress.line(style, text);
        self.call_on_last_line = None;
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.mid_line) {
            Stream::Out.line(PLAIN, "");
        }
    }

    fn stream(&mut self, text: &str) {
        if self.streams && !text.is_empty() {
            Stream::Out.write(PLAIN, text);
            self.mid_line = !text.ends_with('\n');
            self.call_on_last_line = None;
        }
    }

    /// Shows the events that have arrived already, and does not wait for more.
    pub fn show_queued(&mut self, events: &mut Events) {
        while let Some(event) = events.try_next() {
            self.show(&event);
        }
    }

    pub fn show(&mut self, event: &Event) {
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
                self.end_line();
            }
            EventKind::ToolStarted(call) => self.tool_started(call),
            EventKind::ToolFinished(result) => self.tool_finished(result),
            EventKind::Retrying { delay, reason, .. } => {
                self.streamed = false;
                self.note(ODD, &format!("retrying in {:.1}s: {reason}", delay.as_secs_f64()));
            }
            EventKind::TurnFinished(turn) => self.turn_finished(turn),
            EventKind::Check(check) => self.check(check),
            EventKind::JudgeFailed { reason, .. } => self.note(ODD, &format!("  warning: {reason}")),
            EventKind::Verdict { verdict, reason, .. } => {
                let style = if *verdict == Verdict::Done { GOOD } else { ODD };
                self.note(style, &format!("  verdict: {} · {reason}", word(verdict)));
            }
            EventKind::GoalWaiting { until, cause, reason, .. } => {
                self.note(ODD, &format!("  {}: {reason}", describe_wait(*cause, *until)))
            }
            EventKind::GoalFinished(outcome) => self.goal_finished(outcome),
            EventKind::ReviewFinished(review) => {
                let (style, line) = describe_review(review);
                self.note(style, &line);
            }
            EventKind::Compacted { tokens_before, tokens_after, .. } => self.note(
                DIM,
                &format!("  made room by compacting: about {tokens_before} → {tokens_after} tokens"),
            ),
            EventKind::CriterionAdded { text, .. } => self.note(DIM, &format!("criterion added: {text}")),
            EventKind::GoalCleared { .. } => self.note(DIM, "goal cleared"),
            EventKind::Lagged { missed, .. } => {
                self.note(DIM, &format!("({} not shown)", count(*missed, "event")))
            }
            _ => {}
        }
    }

    fn tool_started(&mut self, call: &ToolCall) {
        let description = describe_call(call);
        self.note(DIM, &format!("  → {description}"));
        self.running_calls.insert(call.id.clone(), description);
        self.call_on_last_line = Some(call.id.clone());
    }

    /// Prints a failed call's error. Calls that run together are all announced before any of them finishes, so the
    /// error names its call unless it comes directly under that call's line.
    fn tool_finished(&mut self, result: &ToolResult) {
        let description = self.running_calls.remove(&result.call_id);
        if !result.failed {
            return;
        }
        let error = brief(result.text.split(". The session was interrupted").next().unwrap_or_default(), 160);
        if self.call_on_last_line.as_ref() == Some(&result.call_id) {
            self.note(ODD, &format!("    {error}"));
        } else {
            let call = description.unwrap_or_else(|| brief(&result.name, 64));
            self.note(ODD, &format!("  ✗ {call}: {error}"));
        }
    }

    fn turn_finished(&mut self, turn: &Turn) {
        self.running_calls.clear();
        self.streamed = false;
        if !self.streams && turn.ending != TurnEnding::Failed && !turn.text.is_empty() {
            Stream::Out.line(PLAIN, turn.text.trim_end());
        }
        let remark = match turn.ending {
            TurnEnding::CutOff => {
                "the answer was cut off at the output limit; raise `model.max_output_tokens`"
            }
            TurnEnding::IterationLimit => {
                "the turn used all its model calls; `agent.max_iterations` sets how many"
            }
            TurnEnding::InvalidCalls => {
                "the model kept making calls that cannot be run; it may be too weak for tools"
            }
            TurnEnding::RepeatedCalls => {
                "the model kept making the same calls with the same results, so the turn was ended"
            }
            TurnEnding::Cancelled if !self.in_goal => "the turn was cancelled",
            _ => "",
        };
        if !remark.is_empty() {
            self.note(ODD, &format!("  {remark}"));
        }
        if turn.usage.total() > 0 {
            self.note(DIM, &format!("  {}", tokens(&turn.usage)));
        }
    }

    fn check(&mut self, check: &CheckResult) {
        if check.passed {
            return self.note(GOOD, &format!("  ✓ check passed: {}", check.check));
        }
        self.note(BAD, &format!("  ✗ check failed: {}", check.check));
        let lines: Vec<_> = check.output.lines().filter(|line| !line.trim().is_empty()).collect();
        for line in &lines[lines.len().saturating_sub(CHECK_LINES_SHOWN)..] {
            self.note(DIM, &format!("    {}", brief(line, 160)));
        }
    }

    fn goal_finished(&mut self, outcome: &GoalOutcome) {
        self.note(PLAIN, "");
        let style = if outcome.status == GoalStatus::Done { GOOD } else { ODD };
        let (status, turns) = (word(&outcome.status), count(outcome.turns, "turn"));
        Stream::Out.line(
            style.bold(),
            &format!(
                "{status} after {turns}: {}",
                outcome.reason.trim_start_matches("paused because ").trim_start_matches("paused ")
            ),
        );
        self.note(DIM, &format!("in all, {}", tokens(&outcome.usage)));
    }
}

/// Says what the goal waits for and until when, in local time. The date is left out if it is today's.
fn describe_wait(cause: WaitCause, until: Timestamp) -> String {
    let until = until.to_zoned_datetime(TimeZone::system());
    let is_today = until.date() == until.time_zone().to_datetime(Timestamp::now()).date();
    let until = until.strftime(if is_today { "%H:%M:%S" } else { "%Y-%m-%d %H:%M:%S" });
    match cause {
        WaitCause::Outage => format!("waiting for the model, to try again at {until}"),
        WaitCause::Process => format!("waiting for a background process, until {until} at the latest"),
        _ => format!("waiting until {until}"),
    }
}

fn warning_in(event: &EventKind) -> Option<String> {
    match event {
        EventKind::Warning { message, .. } => Some(message.clone()),
        EventKind::CompactionFailed { reason, .. } => {
            Some(format!("the conversation could not be compacted: {reason}"))
        }
        EventKind::ReviewFinished(review) => review.warning.clone(),
        _ => None,
    }
}

pub fn describe_review(review: &Review) -> (Style, String) {
    let saved = review.change.map(|id| format!("{} (change {id})", review.summary));
    match (&review.reason, saved) {
        (None, Some(saved)) => (GOOD, format!("learned: {saved}")),
        (None, None) if !review.proposals.is_empty() => {
            (ODD, format!("{}; see `sedulo proposals list`", review.summary))
        }
        (None, None) => (DIM, "reviewed: nothing to save".to_owned()),
        (Some(reason), saved) => {
            let saved = saved.map(|saved| format!(". Saved before that: {saved}")).unwrap_or_default();
            (ODD, format!("a review did not finish, and stays due: {reason}{saved}"))
        }
    }
}

pub fn tokens(usage: &Usage) -> String {
    let about = if usage.estimated { "about " } else { "" };
    let cached =
        if usage.cached_tokens > 0 { format!(" ({} cached)", usage.cached_tokens) } else { String::new() };
    let cost = usage.cost_usd().map(|cost| format!(" · {about}{}", dollars(cost))).unwrap_or_default();
    format!("{about}{} tokens in{cached}, {} out{cost}", usage.input_tokens, usage.output_tokens)
}

/// Formats a cost with enough digits that a small one does not read as zero.
fn dollars(cost: f64) -> String {
    let digits = if cost >= 1.0 || cost == 0.0 {
        2
    } else if cost >= 0.001 {
        4
    } else {
        6
    };
    format!("${cost:.digits$}")
}

/// Describes a call by its tool and the argument that says most about it.
fn describe_call(call: &ToolCall) -> String {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let text = |key: &str| arguments[key].as_str().filter(|text| !text.is_empty());
    let files = text("patch").map(|patch| patched_files(patch).join(", ")).filter(|files| !files.is_empty());
    let main = ["command", "pattern", "path", "name", "query", "goal", "content"].into_iter().find_map(text);
    format!("{} {}", brief(&call.name, 64), brief(main.or(files.as_deref()).unwrap_or(&call.arguments), 120))
}

/// Returns the files that a patch's headers name. It reads unified diffs and the `*** Begin Patch` format.
fn patched_files(patch: &str) -> Vec<&str> {
    let lines = Vec::from_iter(patch.lines());
    let file_named_at = |index: usize| match lines[index..] {
        // Without the `@@` line, these could be a removed and an added line of the file's own text.
        [old, new, hunk, ..]
            if old.starts_with("--- ") && new.starts_with("+++ ") && hunk.starts_with("@@") =>
        {
            path_in_header(new, "b/").or_else(|| path_in_header(old, "a/"))
        }
        [line, ..] => Some(line.strip_prefix("*** ")?.split_once(" File:")?.1.trim()),
        [] => None,
    };
    let mut files = Vec::from_iter((0..lines.len()).filter_map(file_named_at));
    files.dedup();
    files
}

/// Returns the path in a `---` or `+++` line, without git's prefix or a timestamp. Returns `None` for `/dev/null`,
/// which stands for a file that does not exist on that side of the diff.
fn path_in_header<'a>(line: &'a str, git_prefix: &str) -> Option<&'a str> {
    let path = line.split_once(' ')?.1.split('\t').next()?.trim();
    (path != "/dev/null").then(|| path.strip_prefix(git_prefix).unwrap_or(path))
}
