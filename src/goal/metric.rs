//! A number that a goal is to improve, and the ratchet that keeps only the turns which improve it.

use std::sync::LazyLock;

use regex_lite::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::verdict::CheckResult;
use crate::base::id::CheckpointId;
use crate::base::text::one_line;

/// The command that gives a goal's score, and which way is better.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Metric<'a> {
    pub(crate) command: &'a str,
    pub(crate) is_higher_better: bool,
    pub(crate) target: Option<f64>,
}

/// The scores of a goal with a metric.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct MetricOutcome {
    /// The score before the work.
    pub start: f64,
    /// The score of the version that the workspace holds.
    pub best: f64,
}

/// What became of one turn of a goal with a metric.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Score {
    /// The turn's number among all of the goal's turns.
    pub turn: u32,
    /// The turn's score. It is null if the turn failed before it was measured, or the command gave no number.
    pub score: Option<f64>,
    /// The best score after this turn.
    pub best: f64,
    /// Whether the turn's changes were kept.
    pub kept: bool,
    /// The start of the agent's answer, which says what it tried.
    pub note: String,
}

/// One run of a metric's command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Measurement {
    /// The score, or the reason why there is none.
    pub(crate) score: Result<f64, String>,
    /// The files that were measured, if they could be saved.
    pub(crate) files: Option<CheckpointId>,
}

/// How the workspace stands to the best version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Best,
    /// It may hold a turn that has not been kept.
    Attempt,
    /// The best version could not be put back.
    Stuck,
}

/// The best version so far, and the attempts to beat it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Ratchet {
    pub(crate) scores: MetricOutcome,
    pub(crate) best_files: CheckpointId,
    /// The checks of the best version, if a turn made it.
    pub(crate) best_checks: Option<Vec<CheckResult>>,
    pub(crate) min_gain: f64,
    pub(crate) standing: Standing,
    pub(crate) turns_without_gain: u32,
    /// The latest few attempts, oldest first.
    pub(crate) attempts: Vec<Score>,
}

impl Metric<'_> {
    /// By how much `score` is better than `other`. It is negative if `score` is worse.
    pub(crate) fn gain(&self, score: f64, other: f64) -> f64 {
        if self.is_higher_better { score - other } else { other - score }
    }

    pub(crate) fn is_reached(&self, score: f64) -> bool {
        self.target.is_some_and(|target| self.gain(score, target) >= 0.0)
    }
}

impl Ratchet {
    const MAX_ATTEMPTS: usize = 10;

    /// Whether a turn with this score is worth keeping. Once the target is reached, what is left is the rest of the goal.
    pub(crate) fn accepts(&self, metric: Metric<'_>, score: f64) -> bool {
        let gain = metric.gain(score, self.scores.best);
        metric.is_reached(score) || (gain > 0.0 && gain >= self.min_gain)
    }

    pub(crate) fn add(&mut self, attempt: &Score, files: Option<CheckpointId>, checks: &[CheckResult]) {
        self.turns_without_gain += 1;
        if let Some(files) = files.filter(|_| attempt.kept) {
            (self.best_files, self.best_checks, self.standing) =
                (files, Some(checks.to_vec()), Standing::Best);
            (self.scores.best, self.turns_without_gain) = (attempt.best, 0);
        }
        self.attempts.push(attempt.clone());
        self.attempts.drain(..self.attempts.len().saturating_sub(Self::MAX_ATTEMPTS));
    }
}

/// Reads the score from a run of the metric's command. The output's first line says how the command ended.
pub(crate) fn score_in(run: &CheckResult) -> Result<f64, String> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        let number = r"-?(?:\d{1,3}(?:,\d{3})+(?:\.\d+)?\b|\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?";
        Regex::new(&format!(r"(?:^|[^\w.]|\.\.+)({number}|(?i:nan|-?inf(?:inity)?)\b)"))
            .expect("the pattern is valid")
    });
    let (ending, output) = run.output.split_once('\n').unwrap_or((&run.output, ""));
    let last = NUMBER.captures_iter(output).last().and_then(|found| found.get(1)).map(|found| found.as_str());
    let score =
        last.and_then(|text| text.replace(',', "").parse::<f64>().ok()).filter(|score| score.is_finite());
    let last_line = one_line(output.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default(), 200);
    match score {
        // `grep -c` fails when it counts nothing, but the numbers in an error's message are no score.
        Some(score) if run.passed || (ending == "exit code 1" && last == Some(output.trim())) => Ok(score),
        _ if run.passed => Err(format!(
            "it printed no number{}",
            if last_line.is_empty() { last_line } else { format!(": {last_line}") }
        )),
        _ => Err(format!("it failed ({ending}): {last_line}")),
    }
}

#[cfg(test)]
mod tests {
    use super::{CheckResult, score_in};

    #[test]
    fn the_score_is_the_last_number_of_a_command_that_works() {
        let cases = [
            ("exit code 0\nran 3 times\nbest: 12.5 ms", Some(12.5)),
            ("exit code 0\nloss=-1.5e-3", Some(-0.0015)),
            ("exit code 0\n1,234,567 ops/s (p99, v1.2.3)", Some(1_234_567.0)),
            ("exit code 0\n1,2,34", Some(34.0)),
            ("exit code 0\nrange 3-7.", Some(7.0)),
            ("exit code 0\ntook .25s", Some(0.25)),
            ("exit code 0\nscore...87%", Some(87.0)),
            ("exit code 0\nepoch 3 loss NaN", None),
            ("exit code 0\nall fine", None),
            ("exit code 0", None),
            ("exit code 1\n0", Some(0.0)),
            ("exit code 1\nFile a.py, line 3", None),
            ("timed out after 1s and was ended\n5", None),
        ];
        for (output, expected) in cases {
            let run = CheckResult::new("m", output.starts_with("exit code 0"), output.to_owned());
            assert_eq!(score_in(&run).ok(), expected, "{output}");
        }
    }
}
