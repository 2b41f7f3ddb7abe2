//! A number that a goal is to improve, and the ratchet that keeps only the turns which improve it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reading::Unit;
use super::verdict::CheckResult;
use crate::base::id::CheckpointId;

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
    /// The unit that the score is in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unit: Option<Unit>,
    /// Whether the files are those of the best version, so that a better score can only be noise.
    #[serde(skip)]
    pub(crate) is_unchanged: bool,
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
    /// The unit of the first score, into which later ones are converted.
    pub(crate) unit: Option<Unit>,
    /// The checks of the best version, if a turn or the user made it.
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
    pub(crate) fn accepts(&self, metric: Metric<'_>, score: f64, is_unchanged: bool) -> bool {
        let gain = metric.gain(score, self.scores.best);
        metric.is_reached(score) || (gain > 0.0 && gain >= self.min_gain && !is_unchanged)
    }

    /// Whether the best version fails a check, as it may after the user has edited it.
    pub(crate) fn fails_a_check(&self) -> bool {
        self.best_checks.iter().flatten().any(|check| !check.passed)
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
