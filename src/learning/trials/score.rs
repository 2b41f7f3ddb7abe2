//! The sequential test that decides a trial.
//!
//! If a skill makes no difference, a pair that only one side passed is a fair coin. A bet on such coins is expected to
//! keep its stake, so by Ville's inequality it ever reaches 20 times that with a chance of at most 5%, however often
//! one looks. The bet's value is the e-value.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const DECISIVE: f64 = 20.0;
/// The share of wins that each bet expects, and its part of the stake. The bold one decides a large effect in few
/// pairs, and the other still grows on a moderate one.
const BETS: [(f64, f64); 2] = [(0.9, 0.85), (0.7, 0.15)];

/// What a trial has shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TrialVerdict {
    /// More goals are met with the skill, at the 5% level.
    Helps,
    /// Fewer goals are met with it, at the 5% level.
    Harms,
    /// Neither is shown. That is the normal answer for a small effect.
    Unproven,
}

/// The pairs that only the skill's side passed, and those that only the other did.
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

    /// The evidence that it helps, and that it harms.
    pub(crate) fn e_values(self) -> [f64; 2] {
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

    /// The fewest further pairs that could decide it, so that no more than these are ever under way.
    pub(crate) fn pairs_needed(self) -> u32 {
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

    /// The shares of trials that end in `helps` and in `harms`, and their mean number of pairs.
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
