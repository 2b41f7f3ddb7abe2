//! Shows a goal's checks, and the summary at its end.

use sedulo::{CheckOutcome, CheckResult, GoalOutcome, GoalStatus, Todo, TodoStatus};

use super::Screen;
use crate::common::describe;
use crate::common::output::{BAD, DIM, GOOD, ODD, PLAIN, Stream, brief, count, word};

/// How many of the last lines of a failed check's output to show.
const CHECK_LINES_SHOWN: usize = 6;
const STEPS_SHOWN: usize = 4;
const FILES_SHOWN: usize = 10;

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
        let (status, turns) = (word(&outcome.status), count(outcome.turns, "turn"));
        let reason = outcome.reason.trim_start_matches("paused because ").trim_start_matches("paused ");
        Stream::Out.line(style.bold(), &format!("{status} after {turns}: {reason}"));
        self.changed_files(outcome);
        if let Some(metric) = outcome.metric {
            self.note(PLAIN, &format!("  score     {} before, {} after", metric.start, metric.best));
        }
        for CheckOutcome { check, hidden, before, after, .. } in &outcome.checks {
            let word = |passed: bool| if passed { "passed" } else { "failed" };
            let before = before.map(|passed| format!("{} before, ", word(passed))).unwrap_or_default();
            let after =
                after.map_or("not run after the work".to_owned(), |passed| format!("{} after", word(passed)));
            let kind = if *hidden { "hidden" } else { "check" };
            self.note(PLAIN, &format!("  {kind:8}  {}: {before}{after}", brief(check, 80)));
        }
        outcome
            .findings
            .iter()
            .for_each(|finding| self.note(ODD, &format!("  finding   {}", finding.detail)));
        let time =
            outcome.seconds.map(|seconds| format!("{} · ", describe::seconds(seconds))).unwrap_or_default();
        self.note(DIM, &format!("in all, {time}{}", describe::tokens(&outcome.usage)));
    }

    fn changed_files(&mut self, outcome: &GoalOutcome) {
        let Some((files, all)) = outcome.files.as_ref().zip(outcome.file_count) else { return };
        for file in files.iter().take(FILES_SHOWN) {
            self.note(PLAIN, &format!("  {:8}  {}", word(&file.change), brief(&file.path, 160)));
        }
        for file in &outcome.ignored_files {
            self.note(
                ODD,
                &format!(
                    "  {:8}  {} (ignored by git, and in no diff)",
                    word(&file.change),
                    brief(&file.path, 160)
                ),
            );
        }
        match all {
            0 if !outcome.ignored_files.is_empty() => {}
            0 => self.note(PLAIN, "  no files changed"),
            1..=FILES_SHOWN => {}
            _ => self.note(PLAIN, &format!("  and {}", count((all - FILES_SHOWN) as u64, "more file"))),
        }
    }
}
