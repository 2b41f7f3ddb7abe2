//! The prompts of the goal loop.

use std::fmt::Write;

use super::{date, fill};
use crate::base::text::{clip, one_line, quote};
use crate::goal::{Assessment, CheckResult, Goal, GoalProgress, Metric, MetricOutcome, News, Prompt, Score};
use crate::journal::Notice;

pub(crate) const DRAFT_SYSTEM: &str = include_str!("goal_draft_system.md");

/// Returns the text of a message that the runtime sends to the model.
pub(crate) fn notice(notice: Notice<'_>) -> String {
    let (prompt, progress, tools) = match notice {
        Notice::Goal { prompt, progress, tools } => (prompt, progress, tools),
        Notice::Told(texts) => return super::standing::restated(texts),
        Notice::GoalDropped => return include_str!("goal_dropped.md").trim_end().to_owned(),
        Notice::TurnStopped => return include_str!("turn_stopped.md").trim_end().to_owned(),
        Notice::Rewound(rewound) => return super::rewind::rewound(rewound),
        Notice::AnswerSchema(schema) => return super::answer::request(schema),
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
    let way_out =
        if tools.give_up { include_str!("goal_give_up.md") } else { include_str!("goal_say_why.md") };
    let should_plan = tools.todo
        && progress.plan.is_empty()
        && progress.ratchet.is_none()
        && (prompt == Prompt::Begin || progress.goal.fresh_context);
    let advice = [
        should_plan.then_some(include_str!("goal_plan.md")),
        progress.goal.fresh_context.then_some(include_str!("goal_fresh.md")),
        Some(way_out),
    ];
    let advice = advice.into_iter().flatten();
    let report = progress.news.process.as_deref().map_or("A restart has lost its output.".to_owned(), quote);
    fill(
        template,
        &[
            ("contract", &(contract(&progress.goal) + &news(progress) + &state_of_work(progress))),
            ("missing", &missing(assessment)),
            ("process", process),
            ("report", &report),
            ("way_out", &advice.map(str::trim_end).collect::<Vec<_>>().join(" ")),
        ],
    )
}

/// Gives the plan and the scores, and for a fresh context also what it would otherwise know from its conversation.
fn state_of_work(progress: &GoalProgress) -> String {
    let (mut text, last) = (super::plan(&progress.plan), progress.last_assessment.as_ref());
    let mut section = |heading: &str, body: &str| {
        text.extend((!body.is_empty()).then(|| format!("\n\n{heading}\n{}", quote(body.trim_end()))));
    };
    let was_put_back = last.and_then(|last| last.score.as_deref()).is_some_and(|(attempt, _)| !attempt.kept);
    let changes = last.map_or("", |last| &last.changes);
    if let Some(ratchet) = &progress.ratchet {
        let attempts = ratchet.attempts.iter().map(|Score { turn, score, kept, note, .. }| {
            let score = score.map_or("no score".to_owned(), |score| format!("score {score}"));
            format!("\nTurn {turn}, {score}, {}: {note}", if *kept { "kept" } else { "put back" })
        });
        let MetricOutcome { start, best } = ratchet.scores;
        section(
            "Scores:",
            &format!(
                "{start} at the start. The best is {best}, and the workspace holds that version.{}",
                String::from_iter(attempts)
            ),
        );
    }
    section(if was_put_back { "The change that was put back:" } else { "Files changed so far:" }, changes);
    if progress.goal.fresh_context {
        let passed = last.iter().flat_map(|last| &last.checks).filter(|check| check.passed && !check.hidden);
        section(
            "Checks that pass:",
            &Vec::from_iter(passed.map(|check| format!("{}: {}", check.check, clip(&check.output, 400))))
                .join("\n"),
        );
        section("Your note from the previous turn:", &progress.note);
        text.extend(
            progress
                .user_words
                .iter()
                .map(|words| format!("\n\nThe user has said, since the goal began:\n{words}")),
        );
    }
    text
}

/// Says what the checks showed in their first run, and what the user has changed since the agent's last turn.
fn news(progress: &GoalProgress) -> String {
    let (News { first_runs, user_changes, .. }, mut text) = (&progress.news, String::new());
    let all = &progress.origin.checks;
    if let new @ [_, ..] = &all[all.len().saturating_sub(*first_runs)..] {
        let results = Vec::from_iter(new.iter().map(|first| describe(&first.result, usize::MAX)));
        let _ = write!(
            text,
            "\n\n{}",
            fill(include_str!("goal_first_runs.md"), &[("results", &results.join("\n"))])
        );
    }
    if let Some(changes) = user_changes.as_ref().filter(|changes| changes.count > 0) {
        let mut files = Vec::from_iter(
            changes.files.iter().map(|file| format!("{:?}: {}", file.change, one_line(&file.path, 200))),
        );
        files.extend(
            (changes.count > files.len())
                .then(|| format!("and {} more", changes.count - changes.files.len())),
        );
        let _ = write!(
            text,
            "\n\n{}",
            fill(include_str!("goal_user_changes.md"), &[("files", &quote(&files.join("\n")))])
        );
    }
    text
}

/// Renders the goal's contract: its text, criteria, checks, constraints, protected files and stop conditions.
pub(super) fn contract(goal: &Goal) -> String {
    let mut text = format!("Goal: {}", goal.text);
    let sections = [
        ("Done only when:", &goal.criteria),
        ("These commands must succeed:", &goal.checks),
        ("The runtime runs these checks when you stop, and they must pass:", &goal.host_checks),
        ("Constraints:", &goal.constraints),
        ("Existing files that match these patterns must not be changed or deleted:", &goal.protect),
        ("The user allows changes to the tests or checks in these files:", &goal.allow),
        ("Stop and report if:", &goal.stop_conditions),
    ];
    for (heading, items) in sections.into_iter().filter(|(_, items)| !items.is_empty()) {
        let _ = write!(text, "\n\n{heading}\n- {}", items.join("\n- "));
    }
    if let Some(Metric { command, is_higher_better, target }) = goal.metric() {
        let target = target.map(|target| format!(" The target is {target}.")).unwrap_or_default();
        let values = [
            ("command", command),
            ("direction", if is_higher_better { "higher" } else { "lower" }),
            ("target", &target),
        ];
        let _ = write!(text, "\n\n{}", fill(include_str!("goal_metric.md"), &values));
    }
    text.extend(goal.schema.iter().map(|schema| format!("\n\n{}", super::answer::in_contract(schema))));
    text
}

/// Tells the model what is still missing: the failed checks and the audit's findings, or else the judge's reason.
fn missing(assessment: Option<&Assessment>) -> String {
    let (hidden, open): (Vec<_>, Vec<_>) =
        assessment.into_iter().flat_map(Assessment::failed_checks).partition(|check| check.hidden);
    let mut failed = Vec::from_iter(open.into_iter().map(|check| describe(check, usize::MAX)));
    if let Some(found) = assessment.filter(|found| !found.findings.is_empty()) {
        let findings = Vec::from_iter(found.findings.iter().map(|finding| format!("- {}", finding.detail)));
        failed.push(fill(include_str!("goal_findings.md"), &[("findings", &findings.join("\n"))]));
    }
    failed.extend((!hidden.is_empty()).then(|| include_str!("goal_hidden_check.md").trim_end().to_owned()));
    match assessment {
        _ if !failed.is_empty() => failed.join("\n"),
        Some(found)
            if found.score.as_deref().is_some_and(|(attempt, _)| attempt.kept)
                && found.usage == Default::default() =>
        {
            "A better score than the best so far.".to_owned()
        }
        Some(found) if found.failure.is_none() => found.reason.clone(),
        _ => "Not known: there is no verdict. Verify each part of the goal, and finish what is left."
            .to_owned(),
    }
}

pub(super) fn describe(check: &CheckResult, limit: usize) -> String {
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
