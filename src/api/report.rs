//! One page on what a session was asked, and on what it did, proved and spent.

use std::fmt::Write;

use schemars::JsonSchema;
use serde::Serialize;

use super::checkpoints::SessionFiles;
use crate::base::error::Result;
use crate::base::text::{clip, one_line};
use crate::goal::{
    Assessment, CheckOutcome, FileChange, GoalOutcome, GoalProgress, GoalRecord, GoalState, Measurement,
    MetricOutcome, Score, Todo, TodoStatus,
};
use crate::journal::{Record, SessionState};
use crate::storage::{GoalSummary, Listing};
use crate::transcript::{Author, Message, Usage};

const MAX_FILES_LISTED: usize = 100;
const MAX_MESSAGES_LISTED: usize = 20;
const MAX_QUOTE_BYTES: usize = 4000;
const REWOUND: &str = "> **The files were rewound after this goal's checks last ran.** The outcome and the proof in this \
    report are not of the present files.\n\n";

/// What a session was asked, and what it did, proved and spent.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Report {
    /// The whole report as Markdown, fit to paste into a pull request. It names no hidden check.
    pub markdown: String,
    /// The session's latest goal.
    pub goal: Option<GoalState>,
    /// The files that the session changed. It is null if that is not known.
    pub files: Option<Vec<FileChange>>,
    /// Whether the files have been rewound since the goal's last verdict, so that its proof is not of the present files.
    pub rewound: bool,
    /// What the whole session has spent.
    pub usage: Usage,
}

impl SessionFiles {
    pub(super) async fn report(self) -> Result<Report> {
        let (stored, state) = self.read().await?;
        let files = self.clone().diff(None).await.map(|diff| diff.files);
        let files = files
            .or_else(|error| state.goal.as_ref().and_then(|goal| goal.outcome()?.files.clone()).ok_or(error));
        let listed = self
            .core
            .services
            .storage
            .list(&self.entry.profile.name, Listing::One(self.entry.id.clone()))
            .await?;
        let is_active = listed.first().is_some_and(|info| info.goal == Some(GoalSummary::Active));

        let rewound = state.goal.is_some() && super::rewound::since_last_verdict(&stored.records);
        let caveat = if rewound { REWOUND } else { "" };

        let mut page = String::new();
        match &state.goal {
            Some(goal) => write_goal(&mut page, goal, &stored.records, is_active, caveat),
            None => page += "# Session report\n",
        }
        write_messages(&mut page, &stored.records);
        if !state.answer.trim().is_empty() {
            let last = state.goal.as_ref().and_then(|goal| goal.last_assessment.as_ref()?.score.as_deref());
            let label = if last.is_some_and(|(attempt, _)| !attempt.kept) {
                ", on a turn that was put back"
            } else {
                ""
            };
            let _ = write!(page, "\n## The agent's last answer{label}\n\n{}", fenced(&state.answer));
        }
        page += "\n## Files changed\n\n";
        match &files {
            Ok(files) => write_files(&mut page, files),
            Err(error) => drop(writeln!(page, "Not known: {}.", escaped(&error.to_string()))),
        }
        for file in
            state.goal.iter().filter_map(GoalProgress::outcome).flat_map(|outcome| &outcome.ignored_files)
        {
            let _ = writeln!(page, "- {} {}, which git ignores", word(&file.change), code(&file.path));
        }
        state.goal.iter().for_each(|goal| write_proof(&mut page, goal, &stored.records, caveat));
        write_plan(&mut page, &state.plan);
        state.goal.iter().for_each(|goal| write_scores(&mut page, goal, &stored.records));
        write_spending(&mut page, &state, &stored.records);
        let _ = writeln!(page, "\nSession {}", code(self.entry.id.as_str()));
        // A pull request's readers have no use for the paths of this machine.
        let markdown = crate::base::text::replace_path(&page, &stored.header.workspace, ".");
        Ok(Report {
            markdown,
            goal: state.goal.as_ref().map(GoalProgress::snapshot),
            files: files.ok(),
            rewound,
            usage: state.usage,
        })
    }
}

fn write_goal(page: &mut String, progress: &GoalProgress, records: &[Record], is_active: bool, caveat: &str) {
    let goal = &progress.goal;
    // The title leaves out what a resume has added.
    let title = match of_latest_goal(records).next() {
        Some(GoalRecord::Started { goal, .. }) => &goal.text,
        _ => &goal.text,
    };
    let status = match progress.outcome() {
        Some(GoalOutcome { status, reason, .. }) => format!("**{}**: {}", word(status), escaped(reason)),
        None if is_active => "**Still running.**".to_owned(),
        None => "**Paused**: its process stopped.".to_owned(),
    };
    let _ = write!(
        page,
        "# {}\n\n{caveat}{status}\n\n## Goal\n\n{}",
        escaped(&one_line(title, 72)),
        fenced(&goal.text)
    );
    let prose = [
        ("Done when", &goal.criteria),
        ("Constraint", &goal.constraints),
        ("Stop when", &goal.stop_conditions),
    ];
    let prose =
        prose.into_iter().flat_map(|(label, items)| items.iter().map(move |item| (label, escaped(item))));
    let patterns = [("Protected", &goal.protect), ("Allowed to change tests", &goal.allow)];
    let patterns =
        patterns.into_iter().flat_map(|(label, items)| items.iter().map(move |item| (label, code(item))));
    let terms = String::from_iter(prose.chain(patterns).map(|(label, item)| format!("- {label}: {item}\n")));
    page.extend((!terms.is_empty()).then(|| format!("\n{terms}")));
}

fn write_messages(page: &mut String, records: &[Record]) {
    let asked = Vec::from_iter(records.iter().filter_map(|record| match record {
        Record::Message(Message::User { text, author: Author::User, .. }) => Some(text),
        _ => None,
    }));
    if !asked.is_empty() {
        *page += "\n## The user's messages\n\n";
        page.extend(
            asked
                .iter()
                .take(MAX_MESSAGES_LISTED)
                .map(|text| format!("- {}\n", escaped(&one_line(text, 300)))),
        );
        page.extend(more(asked.len(), MAX_MESSAGES_LISTED));
    }
}

fn write_files(page: &mut String, files: &[FileChange]) {
    page.extend(files.is_empty().then_some("None.\n"));
    page.extend(
        files
            .iter()
            .take(MAX_FILES_LISTED)
            .map(|file| format!("- {} {}\n", word(&file.change), code(&file.path))),
    );
    page.extend(more(files.len(), MAX_FILES_LISTED));
}

fn write_proof(page: &mut String, progress: &GoalProgress, records: &[Record], caveat: &str) {
    let (goal, checks) = (&progress.goal, progress.check_outcomes());
    *page += "\n## Proof\n\n";
    *page += caveat;
    if !checks.is_empty() {
        *page += "| Check | Before | After |\n|---|---|---|\n";
        for CheckOutcome { check, hidden, before, after } in checks {
            let name = if hidden { "A hidden check".to_owned() } else { code(&check).replace('|', "\\|") };
            let [before, after] = [before, after]
                .map(|passed| passed.map_or("not run", |passed| if passed { "passed" } else { "failed" }));
            let _ = writeln!(page, "| {name} | {before} | {after} |");
        }
        *page += "\n";
    }
    let mut found = Vec::new();
    for finding in assessments(records).flat_map(|assessment| &assessment.findings) {
        found.extend((!found.contains(&finding)).then_some(finding));
    }
    let is_done = progress.outcome().is_some_and(|outcome| outcome.status == crate::goal::GoalStatus::Done);
    *page += match (goal.checks.is_empty(), progress.origin.checks.is_empty() || goal.no_audit) {
        (true, _) => "- The goal has no check to audit.\n",
        (_, true) => "- The checks were not audited.\n",
        _ if progress.origin.files.is_none() => {
            "- The audit has no copy of the files from before the work, so it cannot tell whether the checks were changed.\n"
        }
        _ if is_done => {
            "- The audit compared the checks with their runs before the work, and nothing stands against them.\n"
        }
        _ if found.is_empty() => {
            "- The audit has found nothing so far. It is complete only when a goal is done.\n"
        }
        _ => "- The audit has not accepted the work.\n",
    };
    for finding in found {
        let stands = progress.ratchet.is_none()
            && progress.last_assessment.as_ref().is_some_and(|last| last.findings.contains(finding));
        let _ = writeln!(
            page,
            "- {}: {}",
            if stands { "**Finding**" } else { "Earlier finding" },
            escaped(&finding.detail)
        );
    }
    *page += match (!goal.has_judge() || progress.total_turns == 0, is_done) {
        (true, _) if progress.ratchet.is_some() => {
            "- No judge was asked. Code can also improve a score by fooling the measurement, so read the diff.\n"
        }
        (true, _) => "- No judge was asked.\n",
        (false, true) => "- The judge agreed that the goal is met.\n",
        (false, false) => "",
    };
    let last = progress.last_assessment.as_ref().map(|last| &last.checks);
    for check in progress
        .ratchet
        .as_ref()
        .map_or(last, |ratchet| ratchet.best_checks.as_ref())
        .into_iter()
        .flatten()
        .filter(|check| !check.hidden)
    {
        let _ = write!(
            page,
            "\nThe last run of {}:\n\n{}",
            code(&check.check),
            fenced(&clip(&check.output, MAX_QUOTE_BYTES / 4))
        );
    }
}

fn write_plan(page: &mut String, plan: &[Todo]) {
    page.extend((!plan.is_empty()).then_some("\n## Plan\n\n"));
    for Todo { content, status, .. } in plan {
        let _ = match status {
            TodoStatus::Completed => writeln!(page, "- [x] {}", escaped(content)),
            TodoStatus::Cancelled => writeln!(page, "- [ ] ~~{}~~", escaped(content)),
            _ => writeln!(page, "- [ ] {}", escaped(content)),
        };
    }
}

fn write_scores(page: &mut String, progress: &GoalProgress, records: &[Record]) {
    let Some((metric, ratchet)) = progress.goal.metric().zip(progress.ratchet.as_ref()) else { return };
    let (direction, MetricOutcome { start, best }) =
        (if metric.is_higher_better { "higher" } else { "lower" }, ratchet.scores);
    let target = metric.target.map(|target| format!(", and the target is {target}")).unwrap_or_default();
    let _ = writeln!(
        page,
        "\n## Scores\n\n{} went from {start} to **{best}**; {direction} is better{target}.\n",
        code(metric.command)
    );
    let _ = writeln!(
        page,
        "| Turn | Score | Outcome | What the agent tried |\n|---|---|---|---|\n| Start | {start} | | |"
    );
    for record in of_latest_goal(records) {
        if let GoalRecord::Baseline(baseline) = record
            && baseline.checks_of_user_changes.is_some()
            && let Some(Measurement { score: Ok(score), .. }) = baseline.measurement
        {
            let _ = writeln!(page, "| | {score} | kept: the user's edits between two runs | |");
        }
        let GoalRecord::Judged(assessment) = record else { continue };
        let Some((Score { turn, score, kept, note, .. }, _)) = assessment.score.as_deref() else { continue };
        let cell = |text: &str| escaped(&text.replace('`', "'"));
        let outcome = if *kept { "kept".to_owned() } else { cell(&assessment.reason) };
        let _ = writeln!(
            page,
            "| {turn} | {} | {outcome} | {} |",
            score.map(|it| it.to_string()).unwrap_or_default(),
            cell(note)
        );
    }
}

fn of_latest_goal(records: &[Record]) -> impl Iterator<Item = &GoalRecord> {
    let start = records.iter().rposition(|record| matches!(record, Record::Goal(GoalRecord::Started { .. })));
    records[start.unwrap_or(0)..].iter().filter_map(|record| match record {
        Record::Goal(record) => Some(record),
        _ => None,
    })
}

/// Gives the verdicts of the latest goal, oldest first.
fn assessments(records: &[Record]) -> impl Iterator<Item = &Assessment> {
    of_latest_goal(records).filter_map(|record| match record {
        GoalRecord::Judged(assessment) => Some(assessment),
        _ => None,
    })
}

fn write_spending(page: &mut String, state: &SessionState, records: &[Record]) {
    let seconds = records.iter().filter_map(|record| match record {
        Record::Goal(GoalRecord::Ending { took, .. } | GoalRecord::Finished { took, .. }) => *took,
        _ => None,
    });
    let time = seconds.reduce(|sum, took| sum.saturating_add(took));
    let Usage { input_tokens, output_tokens, cached_tokens, .. } = state.usage;
    let _ = writeln!(page, "\n## Spent\n\n- Turns: {}", state.turns);
    page.extend(time.map(|time| {
        format!("- Time on goals: {:#}\n", jiff::SignedDuration::from_secs(time.as_secs_f64().ceil() as i64))
    }));
    let _ = writeln!(page, "- Tokens: {input_tokens} in ({cached_tokens} cached), {output_tokens} out");
    page.extend(state.usage.cost_usd().map(|cost| format!("- Cost: ${cost:.4}\n")));
}

fn more(count: usize, listed: usize) -> Option<String> {
    (count > listed).then(|| format!("- and {} more\n", count - listed))
}

/// The name that a value has in JSON.
fn word(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default().replace('"', "").replace('_', " ")
}

/// Makes one line of Markdown that shows the text as it is, and mentions nobody.
fn escaped(text: &str) -> String {
    let escape = |character: char| match character {
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '#' | '|' | '&' | '~' | '$' => {
            format!("\\{character}")
        }
        '@' => "@\u{200b}".to_owned(),
        _ => character.to_string(),
    };
    // Short spans of code are kept, since findings and reasons name files that way.
    let text = one_line(text, MAX_QUOTE_BYTES);
    let is_balanced = text.matches('`').count().is_multiple_of(2) && !text.contains("``");
    let parts = if is_balanced { Vec::from_iter(text.split('`')) } else { vec![&text[..]] };
    let parts = parts.into_iter().enumerate();
    parts
        .map(|(at, part)| if at % 2 == 1 { format!("`{part}`") } else { part.chars().map(escape).collect() })
        .collect()
}

/// A run of backticks that is longer than any in the text, so that the text cannot close its own span or block.
fn fence(text: &str, shortest: usize) -> String {
    "`".repeat(text.split(|character| character != '`').map(|run| run.len() + 1).fold(shortest, usize::max))
}

fn code(text: &str) -> String {
    let (text, space) = (one_line(text, 300), if text.contains('`') { " " } else { "" });
    format!("{0}{space}{text}{space}{0}", fence(&text, 1))
}

fn fenced(text: &str) -> String {
    format!("{0}text\n{1}\n{0}\n", fence(text, 3), clip(text.trim(), MAX_QUOTE_BYTES))
}
