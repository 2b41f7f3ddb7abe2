//! The sequential test that decides a trial.
//!
//! A trial runs pairs of sessions, one with the skill and one without. If the skill makes no difference, then a pair
//! in which only one side passed is like a toss of a fair coin. The test bets on those tosses, and the value of its
//! stake, which starts at 1, is the e-value. By Ville's inequality, the chance that bets on a fair coin ever multiply
//! the stake by 20 is at most 5%, however often the value is checked.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The e-value at which a trial is decided.
const DECISIVE: f64 = 20.0;
/// The two bets. Each is the win rate that it assumes, and its weight. The first decides a large
/// effect in few pairs, and the second still grows when the effect is moderate.
const BETS: [(f64, f64); 2] = [(0.9, 0.85), (0.7, 0.15)];

/// What a trial has shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TrialVerdict {
    /// More goals are met with the skill, at the 5% level of significance.
    Helps,
    /// Fewer goals are met with the skill, at the 5% level of significance.
    Harms,
    /// The trial has shown neither help nor harm. This is the normal result for a small effect.
    Unproven,
}

/// Counts the pairs in which only the skill's side passed (wins), and those in which only the other side did
/// (losses).
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Score {
    pub(crate) wins: u32,
    pub(crate) losses: u32,
}

impl Score {
    pub(crate) fn add(&mut self, with: bool, without: bool) {
        self.wins += u32::from(with && !without);
        self.losses += u32::from(without && !with);
    }

    /// Returns the e-value for the skill helping, and then the one for it harming.
    pub(super) fn e_values(self) -> [f64; 2] {
        [(self.wins, self.losses), (self.losses, self.wins)].map(|(won, lost)| {
            let growth =
                |share: f64| f64::from(won) * (2.0 * share).ln() + f64::from(lost) * (2.0 - 2.0 * share).ln();
            BETS.iter().map(|(share, stake)| stake * growth(*share).exp()).sum()
        })
    }

    pub(crate) fn verdict(self) -> TrialVerdict {
        match self.e_values().map(|value| value >= DECISIVE) {
            [true, _] => TrialVerdict::Helps,
            [_, true] => TrialVerdict::Harms,
            _ => TrialVerdict::Unproven,
        }
    }

    /// Returns the smallest number of further pairs that could decide the trial. No more than this many are run at
    /// once.
    pub(super) fn pairs_needed(self) -> u32 {
        let decides = |more: &u32| {
            let best = [Self { wins: self.wins + more, ..self }, Self { losses: self.losses + more, ..self }];
            best.iter().any(|score| score.verdict() != TrialVerdict::Unproven)
        };
        (0..).find(decides).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRIALS: u32 = 20_000;

    /// Simulates many trials with the given pass rates. It returns the shares that end in `helps` and in `harms`, and
    /// the mean number of pairs.
    fn simulate(without: f64, with: f64, max_pairs: u32) -> [f64; 3] {
        let (mut random, mut counts) = (fastrand::Rng::with_seed(9), [0; 3]);
        for _ in 0..TRIALS {
            let (mut score, mut pairs) = (Score::default(), 0);
            while pairs < max_pairs && score.verdict() == TrialVerdict::Unproven {
                score.add(random.f64() < with, random.f64() < without);
                pairs += 1;
            }
            counts[0] += u32::from(score.verdict() == TrialVerdict::Helps);
            counts[1] += u32::from(score.verdict() == TrialVerdict::Harms);
            counts[2] += pairs;
        }
        let rates @ [helps, harms, pairs] = counts.map(|count| f64::from(count) / f64::from(TRIALS));
        println!(
            "{without} → {with}, up to {max_pairs} pairs: helps {helps:.3}, harms {harms:.3}, {pairs:.1} pairs"
        );
        rates
    }

    #[test]
    fn a_useless_skill_is_seldom_called_helpful_or_harmful_however_long_it_is_tried() {
        for (rate, max_pairs) in [(0.5, 20), (0.5, 200), (0.1, 20), (0.8, 20)] {
            let [helps, harms, _] = simulate(rate, rate, max_pairs);
            assert!(helps <= 0.05 && harms <= 0.05);
        }
    }

    #[test]
    fn a_large_effect_is_mostly_proven_within_twenty_pairs_and_a_small_one_takes_more() {
        assert!(simulate(0.3, 0.8, 20)[0] >= 0.7);
        assert!(simulate(0.8, 0.3, 20)[1] >= 0.7);
        assert!(simulate(0.5, 0.7, 20)[0] < 0.5 && simulate(0.5, 0.7, 100)[0] > 0.5);
    }

    #[test]
    fn six_pairs_are_the_fewest_that_decide() {
        assert_eq!([0, 5, 6].map(|wins| Score { wins, losses: 0 }.pairs_needed()), [6, 1, 0]);
    }
}
