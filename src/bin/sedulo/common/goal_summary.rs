//! Puts the end of a goal into lines for a person.

use anstyle::Style;
use sedulo::{CheckOutcome, GoalOutcome};

use super::describe;
use super::output::{DIM, ODD, PLAIN, brief, count, word};

const FILES_SHOWN: usize = 10;

pub fn headline(outcome: &GoalOutcome) -> String {
    let (status, turns) = (word(&outcome.status), count(outcome.turns, "turn"));
    let reason = outcome.reason.trim_start_matches("paused because ").trim_start_matches("paused ");
    format!("{status} after {turns}: {reason}")
}

/// Returns the lines about the files, the score, the checks, the findings and the cost.
pub fn details(outcome: &GoalOutcome) -> Vec<(Style, String)> {
    let mut lines = Vec::new();
    let mut note = |style: Style, line: String| lines.push((style, line));
    changed_files(outcome, &mut note);
    if let Some(metric) = outcome.metric {
        note(PLAIN, format!("  score     {} before, {} after", metric.start, metric.best));
    }
    for CheckOutcome { check, hidden, before, after, .. } in &outcome.checks {
        let word = |passed: bool| if passed { "passed" } else { "failed" };
        let before = before.map(|passed| format!("{} before, ", word(passed))).unwrap_or_default();
        // A goal with a metric takes back the turns that do not count, and their checks' results with them.
        let unknown = if outcome.metric.is_some() {
            "not run on the files that were kept"
        } else {
            "not run after the work"
        };
        let after = after.map_or(unknown.to_owned(), |passed| format!("{} after", word(passed)));
        let kind = if *hidden { "hidden" } else { "check" };
        note(PLAIN, format!("  {kind:8}  {}: {before}{after}", brief(check, 80)));
    }
    outcome.findings.iter().for_each(|finding| note(ODD, format!("  finding   {}", finding.detail)));
    let time =
        outcome.seconds.map(|seconds| format!("{} · ", describe::seconds(seconds))).unwrap_or_default();
    note(DIM, format!("in all, {time}{}", describe::tokens(&outcome.usage)));
    lines
}

fn changed_files(outcome: &GoalOutcome, mut note: impl FnMut(Style, String)) {
    let Some((files, all)) = outcome.files.as_ref().zip(outcome.file_count) else { return };
    for file in files.iter().take(FILES_SHOWN) {
        note(PLAIN, format!("  {:8}  {}", word(&file.change), brief(&file.path, 160)));
    }
    for file in &outcome.ignored_files {
        note(
            ODD,
            format!(
                "  {:8}  {} (ignored by git, and in no diff)",
                word(&file.change),
                brief(&file.path, 160)
            ),
        );
    }
    match all {
        0 if !outcome.ignored_files.is_empty() => {}
        0 => note(PLAIN, "  no files changed".to_owned()),
        1..=FILES_SHOWN => {}
        _ => note(PLAIN, format!("  and {}", count((all - FILES_SHOWN) as u64, "more file"))),
    }
}
