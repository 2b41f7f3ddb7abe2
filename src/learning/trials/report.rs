//! What a trial has found so far, and how that is reported.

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
    /// No skill.
    Nothing,
    /// The installed skill that it is a fork of.
    Original,
    /// What its latest edits, update or consolidation replaced.
    Earlier,
}

/// A trial's verdict and its grounds. It displays as one sentence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TrialReport {
    /// The skill.
    pub skill: String,
    /// What is shown.
    pub verdict: TrialVerdict,
    /// Whether the skill, its original or the model has changed since, so that the verdict no longer holds.
    pub stale: bool,
    /// The model that did the work.
    pub model: String,
    /// What the other side had.
    pub baseline: TrialBaseline,
    /// The pairs that count.
    pub pairs: u32,
    /// The pairs that do not, because the model's endpoint failed.
    pub discarded: u32,
    /// How many distinct cases the pairs were of.
    pub cases: u32,
    /// The side with the skill.
    pub with: TrialArm,
    /// The other side.
    pub without: TrialArm,
    /// The evidence that it helps. 20 decides.
    pub e_helps: f64,
    /// The evidence that it harms. 20 decides.
    pub e_harms: f64,
    /// What this run left out, or why it stopped early.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// One side of a trial.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TrialArm {
    /// The sessions whose checks passed.
    pub passed: u32,
    /// Their share, from 0 to 1.
    pub pass_rate: f64,
    /// The sessions in which the model loaded a skill.
    pub loaded: u32,
    /// The turns of a session, on average.
    pub mean_turns: f64,
    /// Its tokens, on average.
    pub mean_tokens: f64,
}

/// How the real goals that loaded a skill have ended. This is observation and no proof: nothing is compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct TrackRecord {
    /// The goals that were met.
    pub done: u32,
    /// Those that ran out of budget, stalled or were blocked.
    pub not_done: u32,
    /// The turns of all of them.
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

/// What the evidence is about. Pairs add up only while all of it stays the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Subject {
    pub(crate) baseline: TrialBaseline,
    /// The hashes of the two sides.
    pub(crate) sides: [String; 2],
    pub(crate) model: String,
    /// The ids of the cases that people wrote.
    pub(crate) written: BTreeSet<String>,
    pub(crate) max_turns: u32,
}

impl Subject {
    /// What is not as it was in `earlier`.
    pub(crate) fn difference(&self, earlier: &Self) -> Option<&'static str> {
        let parts = [
            (
                (self.baseline, &self.sides) == (earlier.baseline, &earlier.sides),
                "the skill or what it is tried against",
            ),
            (self.model == earlier.model, "the model"),
            (self.written == earlier.written, "the set of written cases"),
            (self.max_turns == earlier.max_turns, "the turn limit"),
        ];
        parts.into_iter().find(|(is_same, _)| !is_same).map(|(_, part)| part)
    }
}

/// A step of the ledger: its change, and its number there.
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
    /// For a trial of edits: the steps after the first of these, up to the second.
    pub(crate) steps: Option<(StepKey, StepKey)>,
    /// The skill's latest step when the curator acted on the verdict. It does so again only if a model has brought
    /// the same content back since, so that the owner's undo stands.
    pub(crate) acted_at: Option<StepKey>,
    /// The curator's runs in a row that have paid for it and added no pair.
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

    /// The side with the skill comes first.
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

    /// How many pairs may be under way, so that none is run in vain.
    pub(crate) fn pairs_wanted(&self, max_pairs: u32) -> u32 {
        self.score.pairs_needed().min(max_pairs.saturating_sub(self.pairs))
    }

    pub(crate) fn tokens_per_pair(&self) -> Option<u64> {
        self.totals[0].tokens.saturating_add(self.totals[1].tokens).checked_div(self.pairs.into())
    }

    pub(crate) fn calls_for_action(&self) -> bool {
        self.score.verdict() == TrialVerdict::Harms && self.acted_at.is_none()
    }

    /// The latest step that needs no further trial.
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
