//! The stored results of a trial, and the report that is made from them.

use std::collections::BTreeSet;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::score::{Score, TrialVerdict};

/// What a skill is tried against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TrialBaseline {
    /// The other side has no skill.
    Nothing,
    /// The other side has the installed skill that this one is a fork of.
    Original,
    /// The other side has what the skill's latest edits, update or consolidation replaced.
    Earlier,
}

/// A trial's verdict and the evidence for it. It displays as one sentence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TrialReport {
    /// The skill's name.
    pub skill: String,
    /// What the trial has shown.
    pub verdict: TrialVerdict,
    /// Whether the verdict does not hold now, because the skill or its original has changed, or it is for another model.
    pub stale: bool,
    /// The model that did the work.
    pub model: String,
    /// What the skill was compared with.
    pub baseline: TrialBaseline,
    /// How many pairs of sessions were counted.
    pub pairs: u32,
    /// How many pairs were not counted because the model's endpoint failed.
    pub discarded: u32,
    /// How many different cases the pairs ran.
    pub cases: u32,
    /// The results of the side that had the skill.
    pub with: TrialArm,
    /// The results of the side that had the baseline.
    pub without: TrialArm,
    /// The e-value for the skill helping. The verdict is that it helps when this reaches 20.
    pub e_helps: f64,
    /// The e-value for the skill harming. The verdict is that it harms when this reaches 20.
    pub e_harms: f64,
    /// What this run left out, or why it stopped early.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// One side of a trial.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TrialArm {
    /// How many sessions passed their checks.
    pub passed: u32,
    /// The share of sessions that passed, from 0 to 1.
    pub pass_rate: f64,
    /// In how many sessions the model loaded a skill.
    pub loaded: u32,
    /// The average number of turns in a session.
    pub mean_turns: f64,
    /// The average number of tokens that a session used.
    pub mean_tokens: f64,
}

/// How the real goals that loaded a skill have ended. This does not prove that the skill helps, because nothing is
/// compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct TrackRecord {
    /// How many goals were met.
    pub done: u32,
    /// How many goals ran out of budget, stalled or were blocked.
    pub not_done: u32,
    /// The total number of turns of all those goals.
    pub turns: u64,
}

impl fmt::Display for TrialReport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { with, without, pairs, cases, model, .. } = self;
        let verdict = match self.verdict {
            TrialVerdict::Helps => "helps",
            TrialVerdict::Harms => "harms",
            TrialVerdict::Unproven => "unproven",
        };
        let other = match self.baseline {
            TrialBaseline::Nothing => "without it",
            TrialBaseline::Original => "with its original",
            TrialBaseline::Earlier => "with what it replaced",
        };
        let (noun, stale) =
            (if *cases == 1 { "case" } else { "cases" }, if self.stale { "stale; it was " } else { "" });
        write!(
            formatter,
            "{stale}{verdict}: {} of {pairs} passed with it and {} {other}, over {cases} {noun}, on {model}",
            with.passed, without.passed
        )
    }
}

/// How one session of a trial ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Attempt {
    pub(crate) passed: bool,
    pub(crate) loaded: bool,
    pub(crate) turns: u32,
    pub(crate) tokens: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Totals {
    passed: u32,
    loaded: u32,
    turns: u64,
    tokens: u64,
}

/// The conditions of a trial. The results of its pairs are added together only while all the conditions stay the
/// same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Subject {
    pub(crate) baseline: TrialBaseline,
    /// The hashes of the two sides' files, with the skill's side first.
    pub(crate) sides: [String; 2],
    pub(crate) model: String,
    /// The ids of the cases that people wrote.
    pub(crate) written: BTreeSet<String>,
    pub(crate) max_turns: u32,
}

impl Subject {
    /// Names the first condition that differs from that of an `earlier` trial on the same model, if any does.
    pub(crate) fn difference(&self, earlier: &Self) -> Option<&'static str> {
        let parts = [
            (
                (self.baseline, &self.sides) == (earlier.baseline, &earlier.sides),
                "the skill or what it is tried against",
            ),
            (self.written == earlier.written, "the set of written cases"),
            (self.max_turns == earlier.max_turns, "the turn limit"),
        ];
        parts.into_iter().find(|(is_same, _)| !is_same).map(|(_, part)| part)
    }
}

/// Identifies a step in the ledger by the number of its change and its number within that change.
pub(crate) type StepKey = (i64, u32);

/// The stored form of a trial.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TrialLog {
    pub(crate) subject: Subject,
    pub(crate) score: Score,
    pub(crate) pairs: u32,
    pub(crate) discarded: u32,
    cases: BTreeSet<String>,
    totals: [Totals; 2],
    /// For a trial of edits, the steps that are being tested: those after the first key, up to and including the
    /// second.
    pub(crate) steps: Option<(StepKey, StepKey)>,
    /// The skill's latest step at the time when the curator acted on the verdict. The curator acts again only if a
    /// model has since brought the same content back, so it does not overrule the owner's undo.
    pub(crate) acted_at: Option<StepKey>,
    /// How many curator runs in a row have spent tokens on this trial without adding a pair.
    pub(crate) fruitless_runs: u32,
}

impl TrialLog {
    pub(crate) fn new(subject: Subject, steps: Option<(StepKey, StepKey)>) -> Self {
        let (score, cases, totals) = Default::default();
        Self {
            subject,
            score,
            pairs: 0,
            discarded: 0,
            cases,
            totals,
            steps,
            acted_at: None,
            fruitless_runs: 0,
        }
    }

    /// Adds the results of one pair of sessions. The side with the skill comes first in `pair`.
    pub(crate) fn add(&mut self, case: &str, pair: [Attempt; 2]) {
        self.score.add(pair[0].passed, pair[1].passed);
        (self.pairs, self.fruitless_runs) = (self.pairs + 1, 0);
        self.cases.insert(case.to_owned());
        for (totals, attempt) in self.totals.iter_mut().zip(pair) {
            totals.passed += u32::from(attempt.passed);
            totals.loaded += u32::from(attempt.loaded);
            totals.turns += u64::from(attempt.turns);
            totals.tokens = totals.tokens.saturating_add(attempt.tokens);
        }
    }

    /// Returns how many more pairs may run at once. Running more could waste some, because these may decide the
    /// trial.
    pub(crate) fn pairs_wanted(&self, max_pairs: u32) -> u32 {
        self.score.pairs_needed().min(max_pairs.saturating_sub(self.pairs))
    }

    pub(crate) fn tokens_per_pair(&self) -> Option<u64> {
        self.totals[0].tokens.saturating_add(self.totals[1].tokens).checked_div(self.pairs.into())
    }

    /// Whether the trial has shown harm that the curator has not acted on yet.
    pub(crate) fn calls_for_action(&self) -> bool {
        self.score.verdict() == TrialVerdict::Harms && self.acted_at.is_none()
    }

    /// For a trial of edits, returns the latest step that needs no further trial.
    pub(crate) fn last_tested_step(&self, max_pairs: u32) -> Option<StepKey> {
        let is_over = self.pairs_wanted(max_pairs) == 0 && !self.calls_for_action();
        self.steps.map(|(before, last)| if is_over { last } else { before })
    }

    pub(crate) fn report(&self, skill: &str) -> TrialReport {
        let mean = |total: u64| total as f64 / f64::from(self.pairs.max(1));
        let [with, without] = self.totals.map(|Totals { passed, loaded, turns, tokens }| TrialArm {
            passed,
            pass_rate: mean(passed.into()),
            loaded,
            mean_turns: mean(turns),
            mean_tokens: mean(tokens),
        });
        let [e_helps, e_harms] = self.score.e_values();
        TrialReport {
            skill: skill.to_owned(),
            verdict: self.score.verdict(),
            stale: false,
            model: self.subject.model.clone(),
            baseline: self.subject.baseline,
            pairs: self.pairs,
            discarded: self.discarded,
            cases: self.cases.len() as u32,
            with,
            without,
            e_helps,
            e_harms,
            warnings: Vec::new(),
        }
    }
}
