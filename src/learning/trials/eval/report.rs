//! What an eval reports.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::goal::{AuditFinding, GoalStatus};
use crate::transcript::Usage;

/// What an eval has measured so far.
///
/// A run counts only once every arm has finished the same case, so the arms are always compared on the same work.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct EvalReport {
    /// The models, each with and without learning if that is measured.
    pub arms: Vec<EvalArm>,
    /// Each later model against the first, and each arm that learns against the same model without learning.
    pub differences: Vec<EvalDifference>,
    /// Whether more cases are needed to tell a difference, or a single arm's pass rate, to within 15 points.
    pub too_few_cases: bool,
    /// The names of the cases, in the order in which they run.
    pub cases: Vec<String>,
    /// The runs that count.
    pub results: Vec<EvalRun>,
    /// How many runs the whole eval has.
    pub planned: u32,
    /// How many of those have been made, now or earlier.
    pub finished: u32,
    /// How many runs this call has yet to make.
    pub remaining: u32,
    /// How many tries of this call were not counted, because the model's server failed.
    pub discarded: u32,
    /// What this call has spent, including the tries that were not counted.
    pub spent: Usage,
    /// Why the eval stopped before its end, if it did.
    pub stopped: Option<EvalStop>,
    /// What was left out, and what went wrong.
    pub warnings: Vec<String>,
}

/// The results of one model, with or without learning.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct EvalArm {
    /// The arm's name, which is unique in its eval.
    pub name: String,
    /// The model that did the work.
    pub model: String,
    /// Whether the arm learns from one case to the next.
    pub learning: bool,
    /// How many runs count.
    pub runs: u32,
    /// How many of them passed.
    pub passed: u32,
    /// The share of runs that passed, from 0 to 1. It is null if there are none.
    pub pass_rate: Option<f64>,
    /// The 95% bounds of the pass rate.
    pub interval: [f64; 2],
    /// The turns of all runs, divided by the passes. It is null if none passed, and so are the next three.
    pub turns_per_pass: Option<f64>,
    /// The seconds of all runs, without their reviews, divided by the passes.
    pub seconds_per_pass: Option<f64>,
    /// The tokens of all runs and their reviews, divided by the passes.
    pub tokens_per_pass: Option<f64>,
    /// The US dollars of all runs and their reviews, divided by the passes. It is null if a price is unknown.
    pub cost_per_pass_usd: Option<f64>,
    /// What all runs and their reviews used.
    pub usage: Usage,
    /// For each case that counts, the pass rate of that case and all before it.
    pub curve: Vec<f64>,
    /// The memory and skills that the arm had after its latest run, as texts by path.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub learned: BTreeMap<String, String>,
}

/// Two arms, compared case by case.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct EvalDifference {
    /// The name of the arm that is measured.
    pub arm: String,
    /// The name of the arm that it is compared with.
    pub baseline: String,
    /// How many cases both have run.
    pub cases: u32,
    /// On how many cases the arm passed more often than the baseline.
    pub wins: u32,
    /// On how many cases it passed less often.
    pub losses: u32,
    /// The mean difference in a case's pass rate, from -1 to 1.
    pub difference: f64,
    /// The 95% bounds of that difference.
    pub interval: [f64; 2],
    /// What the interval shows.
    pub verdict: EvalVerdict,
}

/// What the comparison of two arms shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EvalVerdict {
    /// The whole interval is above zero.
    Better,
    /// The whole interval is below zero.
    Worse,
    /// The interval holds zero, and is at most 30 points wide.
    NoClearDifference,
    /// The interval holds zero, and is wider than that.
    TooFewCases,
}

/// Why an eval stopped early. Running it again goes on from there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EvalStop {
    /// The limit on cost was reached.
    MaxCost,
    /// A model's server kept failing.
    Outage,
}

/// One arm's run of one case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EvalRun {
    /// The arm's name.
    pub arm: String,
    /// The case's number, from 1.
    pub case: u32,
    /// The number of the pass through the cases, from 1.
    pub repeat: u32,
    /// Whether the goal was done within the case's turn limit.
    pub passed: bool,
    /// How the goal ended.
    pub status: GoalStatus,
    /// Why it ended that way.
    pub reason: String,
    /// The audit's findings that stood at the end.
    pub findings: Vec<AuditFinding>,
    /// How many turns it took.
    pub turns: u32,
    /// How long it took, without its review.
    pub seconds: f64,
    /// What the goal and its review used.
    pub usage: Usage,
    /// What the review saved, if there was one.
    pub review: Option<String>,
    /// Why the review did not finish, if it did not.
    pub review_error: Option<String>,
}
