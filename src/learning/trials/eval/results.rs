//! Gathers an eval's runs, and adds them up.

use std::collections::BTreeMap;

use super::report::{EvalArm, EvalDifference, EvalReport, EvalRun, EvalVerdict};
use super::statistics::{CaseTally, Paired, rate_interval};
use crate::transcript::Usage;

/// An interval that is wider than this leaves too much open to call it a result.
const MAX_TELLING_WIDTH: f64 = 0.3;

#[derive(Clone, Debug)]
pub(crate) struct ArmLabel {
    pub(crate) name: String,
    pub(crate) model: String,
    pub(crate) learns: bool,
}

/// The runs that have been made.
#[derive(Default)]
pub(crate) struct Results {
    arms: Vec<ArmLabel>,
    cases: Vec<String>,
    repeats: u32,
    /// For each case and repeat, the run of each arm.
    sets: BTreeMap<(usize, u32), Vec<Option<EvalRun>>>,
}

impl Results {
    pub(crate) fn new(arms: Vec<ArmLabel>, cases: Vec<String>, repeats: u32) -> Self {
        Self { arms, cases, repeats, sets: BTreeMap::new() }
    }

    /// Adds a run, and returns it under the names that it has in this eval. Another eval may have made it.
    pub(crate) fn add(&mut self, arm: usize, case: usize, repeat: u32, run: EvalRun) -> EvalRun {
        let run = EvalRun { arm: self.arms[arm].name.clone(), case: case as u32 + 1, repeat, ..run };
        self.sets.entry((case, repeat)).or_insert_with(|| vec![None; self.arms.len()])[arm] =
            Some(run.clone());
        run
    }

    pub(crate) fn report(&self) -> EvalReport {
        let whole = self.sets.values().filter(|set| set.iter().all(Option::is_some));
        let results = Vec::from_iter(whole.flatten().flatten().cloned());
        let runs_of = |label: &ArmLabel| Vec::from_iter(results.iter().filter(|run| run.arm == label.name));
        let runs = Vec::from_iter(self.arms.iter().map(runs_of));
        let arms = Vec::from_iter(self.arms.iter().zip(&runs).map(|(label, runs)| sum_up(label, runs)));
        let differences = Vec::from_iter((0..arms.len()).filter_map(|arm| {
            let baseline = self.baseline_of(arm)?;
            let paired = Paired::of(&tallies(&runs[arm]), &tallies(&runs[baseline]));
            Some(difference(&arms[arm], &arms[baseline], paired))
        }));
        let too_few_cases = match differences.is_empty() {
            true => arms.iter().any(|arm| is_too_wide(arm.interval)),
            false => differences.iter().any(|it| it.verdict == EvalVerdict::TooFewCases),
        };
        EvalReport {
            arms,
            differences,
            too_few_cases,
            cases: self.cases.clone(),
            planned: (self.arms.len() * self.cases.len()) as u32 * self.repeats,
            finished: self.sets.values().flatten().flatten().count() as u32,
            results,
            ..EvalReport::default()
        }
    }

    /// An arm that learns is compared with its model's other arm, and any other arm with the first.
    fn baseline_of(&self, arm: usize) -> Option<usize> {
        let own = &self.arms[arm];
        self.arms[..arm].iter().position(|other| !own.learns || other.model == own.model)
    }
}

/// Counts the runs of each case. They come sorted by case.
fn tallies(runs: &[&EvalRun]) -> Vec<CaseTally> {
    let tally = |runs: &[&EvalRun]| CaseTally {
        runs: runs.len() as u32,
        passed: runs.iter().filter(|run| run.passed).count() as u32,
    };
    runs.chunk_by(|one, next| one.case == next.case).map(tally).collect()
}

fn sum_up(label: &ArmLabel, runs: &[&EvalRun]) -> EvalArm {
    let (cases, mut all, mut usage) = (tallies(runs), CaseTally::default(), Usage::default());
    let curve = Vec::from_iter(cases.iter().map(|case| {
        all = CaseTally { runs: all.runs + case.runs, passed: all.passed + case.passed };
        all.rate()
    }));
    runs.iter().for_each(|run| usage += run.usage);
    let per_pass = |total: f64| (all.passed > 0).then(|| total / f64::from(all.passed));
    EvalArm {
        name: label.name.clone(),
        model: label.model.clone(),
        learning: label.learns,
        runs: all.runs,
        passed: all.passed,
        pass_rate: curve.last().copied(),
        interval: rate_interval(&cases),
        turns_per_pass: per_pass(runs.iter().map(|run| f64::from(run.turns)).sum()),
        seconds_per_pass: per_pass(runs.iter().map(|run| run.seconds).sum()),
        tokens_per_pass: per_pass(usage.total() as f64),
        cost_per_pass_usd: usage.cost_usd().and_then(per_pass),
        usage,
        curve,
        learned: BTreeMap::new(),
    }
}

fn difference(arm: &EvalArm, baseline: &EvalArm, paired: Paired) -> EvalDifference {
    let Paired { cases, wins, losses, mean, interval } = paired;
    let verdict = match interval {
        [low, _] if low > 0.0 => EvalVerdict::Better,
        [_, high] if high < 0.0 => EvalVerdict::Worse,
        _ if is_too_wide(interval) => EvalVerdict::TooFewCases,
        _ => EvalVerdict::NoClearDifference,
    };
    let (arm, baseline) = (arm.name.clone(), baseline.name.clone());
    EvalDifference { arm, baseline, cases, wins, losses, difference: mean, interval, verdict }
}

fn is_too_wide([low, high]: [f64; 2]) -> bool {
    high - low > MAX_TELLING_WIDTH
}
