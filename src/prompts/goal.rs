//! The prompts of the goal loop.

use std::fmt::Write;

use super::{date, fill};
use crate::base::text::{clip, quote};
use crate::goal::{Assessment, CheckResult, Goal, Prompt};
use crate::journal::{Evidence, Notice};

pub(crate) const DRAFT_SYSTEM: &str = include_str!("goal_draft_system.md");
pub(crate) const JUDGE_SYSTEM: &str = include_str!("judge_system.md");

/// Returns the text of a message that the runtime sends to the model.
pub(crate) fn notice(notice: Notice<'_>) -> String {
    let (prompt, progress) = match notice {
        Notice::Goal(prompt, progress) => (prompt, progress),
        Notice::GoalDropped => return include_str!("goal_dropped.md").trim_end().to_owned(),
        Notice::Rewound(rewound) => return super::rewind::rewound(rewound),
        Notice::Today(now) => return date::today(now),
    };
    let template = match prompt {
        Prompt::Begin => include_str!("goal_begin.md"),
        Prompt::Continue => include_str!("goal_continue.md"),
        Prompt::Resume => include_str!("goal_resume.md"),
        Prompt::ProcessEnded => include_str!("goal_process_ended.md"),
        Prompt::ProcessRunning => include_str!("goal_process_running.md"),
    };
    let assessment = progress.last_assessment.as_ref();
    let process = assessment.and_then(|found| found.process.as_deref()).unwrap_or_default();
    fill(
        template,
        &[("contract", &contract(&progress.goal)), ("missing", &missing(assessment)), ("process", process)],
    )
}

/// Builds the request to the judge. Apart from the goal's contract, it stays within about `limit` bytes.
pub(crate) fn judge_request(
    goal: &Goal,
    checks: &[CheckResult],
    evidence: Evidence,
    answer: &str,
    processes: &[String],
    limit: usize,
) -> String {
    let each = limit / 6 / checks.len().max(1);
    let checks: Vec<_> = checks.iter().map(|check| describe(check, each)).collect();
    let checks = if checks.is_empty() { "None.".to_owned() } else { checks.join("\n") };
    let processes = match processes {
        [] => String::new(),
        lines => format!("\nBackground processes that are running:\n{}\n", quote(&lines.join("\n"))),
    };
    fill(
        include_str!("judge_request.md"),
        &[
            ("contract", &contract(goal)),
            ("checks", &checks),
            ("processes", &processes),
            ("evidence", evidence.render(limit * 4 / 6).trim_end()),
            ("answer", &quote(&clip(answer, limit / 6))),
        ],
    )
}

/// Renders the goal's contract: its text, criteria, checks, constraints, protected files and stop conditions.
pub(super) fn contract(goal: &Goal) -> String {
    let mut text = format!("Goal: {}", goal.text);
    let sections = [
        ("Done only when:", &goal.criteria),
        ("These commands must succeed:", &goal.checks),
        ("Constraints:", &goal.constraints),
        ("Existing files that match these patterns must not be changed or deleted:", &goal.protect),
        ("Stop and report if:", &goal.stop_conditions),
    ];
    for (heading, items) in sections.into_iter().filter(|(_, items)| !items.is_empty()) {
        let _ = write!(text, "\n\n{heading}\n- {}", items.join("\n- "));
    }
    text
}

/// Tells the model what is still missing: the failed checks, or else the judge's reason.
fn missing(assessment: Option<&Assessment>) -> String {
    let failed = assessment.into_iter().flat_map(Assessment::failed_checks);
    let failed: Vec<_> = failed.map(|check| describe(check, usize::MAX)).collect();
    match assessment {
        _ if !failed.is_empty() => failed.join("\n"),
        Some(found) if found.failure.is_none() => found.reason.clone(),
        _ => "Not known: there is no verdict. Verify each part of the goal, and finish what is left."
            .to_owned(),
    }
}

fn describe(check: &CheckResult, limit: usize) -> String {
    let outcome = if check.passed { "passed" } else { "FAILED" };
    format!("Check `{}` {outcome}:\n{}", check.check, quote(&clip(&check.output, limit)))
}

/// Asks for a goal's contract. `excerpts` has the name and the text of each file that shows how the project is tested.
pub(crate) fn goal_draft(wish: &str, files: &str, excerpts: &[(String, String)]) -> String {
    let excerpts =
        String::from_iter(excerpts.iter().map(|(name, text)| format!("\n{name}:\n{}\n", quote(text))));
    fill(include_str!("goal_draft.md"), &[("wish", wish), ("files", &quote(files)), ("excerpts", &excerpts)])
}

/// Parses the model's answer to [`goal_draft`].
pub(crate) fn drafted_goal(answer: &str) -> Option<Goal> {
    #[derive(Default, serde::Deserialize)]
    #[serde(default)]
    struct Drafted {
        #[serde(alias = "outcome", alias = "text")]
        goal: String,
        checks: Vec<String>,
        criteria: Vec<String>,
        protect: Vec<String>,
    }
    let Drafted { goal, checks, criteria, protect } = super::object_in(answer)?;
    Some(Goal { checks, criteria, protect, ..Goal::new(goal) })
}
