//! Shows a goal's checks, and the summary at its end.

use sedulo::{CheckResult, GoalOutcome, GoalStatus, Todo, TodoStatus};

use super::Screen;
use crate::common::goal_summary;
use crate::common::output::{BAD, DIM, GOOD, ODD, PLAIN, Stream, brief};

/// How many of the last lines of a failed check's output to show.
const CHECK_LINES_SHOWN: usize = 6;
const STEPS_SHOWN: usize = 4;

impl Screen {
    pub(super) fn first_check(&mut self, check: &CheckResult) {
        // Runners put other lines after their count, and cargo ends with that of the documentation's tests.
        let mut lines = check.output.lines().filter(|line| !line.trim().is_empty());
        let is_count = |line: &&str| {
            (line.contains(" failed") || line.contains(" passed")) && !line.contains(" 0 passed; 0 failed")
        };
        let last_line = lines.clone().rfind(is_count).or(lines.next_back()).unwrap_or_default();
        let outcome = if check.passed { "passes" } else { "fails" };
        self.note(
            DIM,
            &format!("before the work, `{}` {outcome}: {}", brief(&check.check, 80), brief(last_line, 100)),
        );
    }

    /// Shows how far the plan has come, and its next few steps.
    pub(super) fn plan(&mut self, todos: &[Todo]) {
        let done = todos.iter().filter(|step| step.status == TodoStatus::Completed).count();
        let all = todos.iter().filter(|step| step.status != TodoStatus::Cancelled).count();
        self.note(PLAIN, &format!("  plan: {done}/{all} done"));
        for step in todos.iter().filter(|step| step.is_open()).take(STEPS_SHOWN) {
            let (style, mark) =
                if step.status == TodoStatus::InProgress { (PLAIN, '▸') } else { (DIM, '·') };
            self.note(style, &format!("    {mark} {}", brief(&step.content, 120)));
        }
    }

    pub(super) fn check(&mut self, check: &CheckResult) {
        let kind = if check.hidden { "hidden check" } else { "check" };
        if check.passed {
            return self.note(GOOD, &format!("  ✓ {kind} passed: {}", check.check));
        }
        self.note(BAD, &format!("  ✗ {kind} failed: {}", check.check));
        let lines: Vec<_> = check.output.lines().filter(|line| !line.trim().is_empty()).collect();
        for line in &lines[lines.len().saturating_sub(CHECK_LINES_SHOWN)..] {
            self.note(DIM, &format!("    {}", brief(line, 160)));
        }
    }

    pub(super) fn goal_finished(&mut self, outcome: &GoalOutcome) {
        self.note(PLAIN, "");
        let style = if outcome.status == GoalStatus::Done { GOOD } else { ODD };
        Stream::Out.line(style.bold(), &goal_summary::headline(outcome));
        goal_summary::details(outcome).iter().for_each(|(style, line)| self.note(*style, line));
    }
}
