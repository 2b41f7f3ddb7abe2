//! The request to the judge.

use super::fill;
use super::goal::{contract, describe};
use crate::base::text::{clip, quote};
use crate::goal::{CheckResult, FirstRun, Goal, Todo};
use crate::journal::{Evidence, StandingText, StandingTexts};

pub(crate) const JUDGE_SYSTEM: &str = include_str!("judge_system.md");

pub(crate) const JUDGE_LOOKING: &str = include_str!("judge_looking.md");

/// All that the judge is shown.
pub(crate) struct JudgeBrief<'a> {
    pub(crate) goal: &'a Goal,
    pub(crate) checks: &'a [CheckResult],
    pub(crate) first_runs: &'a [FirstRun],
    /// A line for each background process that is running.
    pub(crate) processes: Vec<String>,
    pub(crate) plan: &'a [Todo],
    /// The score before the work and now.
    pub(crate) scores: Option<(f64, f64)>,
    pub(crate) standing: StandingTexts,
    /// What the work changed in the workspace, if that is known.
    pub(crate) diff: Option<String>,
    pub(crate) evidence: Evidence,
    pub(crate) sub_agents: Vec<Evidence>,
    pub(crate) answer: &'a str,
}

/// Builds the request. Apart from the goal's contract, it stays within about `limit` bytes. The evidence gets what the
/// other parts leave.
pub(crate) fn judge_request(brief: JudgeBrief<'_>, limit: usize) -> String {
    // The judge's reason goes to the agent, so the judge must not see a hidden check either.
    let checks = results(brief.checks.iter().filter(|check| !check.hidden), limit / 9);
    let before = results(brief.first_runs.iter().map(|first| &first.result), limit / 16);
    let standing = [StandingText::User, StandingText::Instructions, StandingText::Project];
    let standing =
        standing.iter().filter_map(|text| brief.standing.get(text)).filter(|text| !text.is_empty());
    let standing =
        Vec::from_iter(standing.clone().map(|text| clip(text, limit / 8 / standing.clone().count())));
    let diff = brief
        .diff
        .map(|diff| if diff.is_empty() { "No file was changed.".to_owned() } else { quote(diff.trim_end()) });
    let each = limit / 10 / brief.sub_agents.len().max(1);
    let sub_agents = brief
        .sub_agents
        .into_iter()
        .map(|calls| section("What a sub-agent did, most recent first:", calls.render(each).trim_end()));
    let quoted = |text: String| if text.is_empty() { text } else { quote(&text) };
    let context = String::from_iter([
        section("The user's standing preferences and instructions:", &quoted(standing.join("\n\n"))),
        section("The same checks before the work:", &before),
        section("Background processes that are running:", &quoted(brief.processes.join("\n"))),
        section("What the work changed, with tests and their settings first:", &diff.unwrap_or_default()),
        section(
            "The score, measured by the runtime:",
            &brief
                .scores
                .map(|(start, now)| format!("{start} before the work, and {now} now."))
                .unwrap_or_default(),
        ),
        section(
            "What the agent planned, which is a claim:",
            &quoted(clip(super::plan(brief.plan).trim(), limit / 12).into_owned()),
        ),
        sub_agents.collect(),
    ]);
    let answer = quote(&clip(brief.answer, limit / 9));
    let left = limit.saturating_sub(checks.len() + context.len() + answer.len());
    fill(
        include_str!("judge_request.md"),
        &[
            ("contract", &contract(brief.goal)),
            ("checks", if checks.is_empty() { "None." } else { &checks }),
            ("context", &context),
            ("evidence", brief.evidence.render(left.clamp(limit / 8, limit * 2 / 3)).trim_end()),
            ("answer", &answer),
        ],
    )
}

fn results<'a>(checks: impl Iterator<Item = &'a CheckResult> + Clone, max_bytes: usize) -> String {
    let each = max_bytes / checks.clone().count().max(1);
    Vec::from_iter(checks.map(|check| describe(check, each))).join("\n")
}

fn section(heading: &str, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("\n{heading}\n{text}\n") }
}
