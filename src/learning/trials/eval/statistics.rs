//! The 95% intervals of an eval. Repeats of one case tend to end alike, so the case is the unit of evidence.

/// The normal quantile for a two-sided 95% interval.
const Z: f64 = 1.959_964;
const SIGNIFICANCE: f64 = 0.05;

/// One arm's runs of one case.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct CaseTally {
    pub(super) runs: u32,
    pub(super) passed: u32,
}

impl CaseTally {
    pub(super) fn rate(self) -> f64 {
        f64::from(self.passed) / f64::from(self.runs.max(1))
    }
}

/// Returns Wilson's interval for the pass rate.
///
/// Its sample size is the number of independent runs that would vary as much as these cases do. That lies between the
/// number of cases and the number of runs.
pub(super) fn rate_interval(cases: &[CaseTally]) -> [f64; 2] {
    if cases.is_empty() {
        return [0.0, 1.0];
    }
    let runs: f64 = cases.iter().map(|case| f64::from(case.runs)).sum();
    let rate = cases.iter().map(|case| f64::from(case.passed)).sum::<f64>() / runs;
    let count = cases.len() as f64;
    let deviation = |case: &CaseTally| (f64::from(case.passed) - rate * f64::from(case.runs)) / runs;
    let variance = cases.iter().map(|case| deviation(case).powi(2)).sum::<f64>() * count / (count - 1.0);
    // With one case, or with runs that all ended alike, the quotient is not a number, and `max` takes the cases.
    let size = (rate * (1.0 - rate) / variance).max(count).min(runs);
    let weight = Z * Z / size;
    let centre = (rate + weight / 2.0) / (1.0 + weight);
    let margin = Z * ((rate * (1.0 - rate) + weight / 4.0) / size).sqrt() / (1.0 + weight);
    [(centre - margin).clamp(0.0, rate), (centre + margin).clamp(rate, 1.0)]
}

/// The difference between two arms that ran the same cases.
pub(super) struct Paired {
    pub(super) cases: u32,
    pub(super) wins: u32,
    pub(super) losses: u32,
    pub(super) mean: f64,
    pub(super) interval: [f64; 2],
}

impl Paired {
    /// The interval is the normal one after adding one win and one loss, which keeps it from collapsing when all cases
    /// agree. A handful of cases can still mislead it, so it leaves out zero only if the exact sign test agrees.
    pub(super) fn of(arm: &[CaseTally], baseline: &[CaseTally]) -> Self {
        let gains = Vec::from_iter(arm.iter().zip(baseline).map(|(one, other)| one.rate() - other.rate()));
        let wins = gains.iter().filter(|gain| **gain > 0.0).count() as u32;
        let losses = gains.iter().filter(|gain| **gain < 0.0).count() as u32;
        let (sum, size) = (gains.iter().fold(0.0, |sum, gain| sum + gain), gains.len() as f64 + 2.0);
        let (mean, centre) = (sum / gains.len().max(1) as f64, sum / size);
        let variance = (gains.iter().map(|gain| gain * gain).sum::<f64>() + 2.0) / size - centre * centre;
        let margin = Z * (variance / size).sqrt();
        let (mut low, mut high) = ((centre - margin).clamp(-1.0, mean), (centre + margin).clamp(mean, 1.0));
        if sign_test(wins, losses) > SIGNIFICANCE {
            (low, high) = (low.min(0.0), high.max(0.0));
        }
        Self { cases: gains.len() as u32, wins, losses, mean, interval: [low, high] }
    }
}

/// Returns the chance that tosses of a fair coin split at least this unevenly, either way.
fn sign_test(wins: u32, losses: u32) -> f64 {
    let tosses = f64::from(wins + losses);
    let (mut chance, mut tail) = (0.5_f64.powf(tosses), 0.0);
    for heads in (0..=wins.min(losses)).map(f64::from) {
        tail += chance;
        chance *= (tosses - heads) / (heads + 1.0);
    }
    (2.0 * tail).min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn once(passed: usize, failed: usize) -> Vec<CaseTally> {
        (0..passed + failed).map(|case| CaseTally { runs: 1, passed: u32::from(case < passed) }).collect()
    }

    fn rounded(interval: [f64; 2]) -> [f64; 2] {
        interval.map(|bound| (bound * 1000.0).round() / 1000.0)
    }

    #[test]
    fn single_runs_get_wilsons_interval() {
        assert_eq!(rounded(rate_interval(&once(5, 5))), [0.237, 0.763]);
        assert_eq!(rounded(rate_interval(&once(10, 0))), [0.722, 1.0]);
        assert_eq!(rounded(rate_interval(&once(0, 1))), [0.0, 0.793]);
        assert_eq!(rate_interval(&[]), [0.0, 1.0]);
    }

    #[test]
    fn repeats_narrow_the_interval_only_if_they_differ() {
        let alike = Vec::from_iter(once(5, 5).iter().map(|it| CaseTally { runs: 4, passed: it.passed * 4 }));
        assert_eq!(rounded(rate_interval(&alike)), [0.237, 0.763]);
        assert_eq!(rounded(rate_interval(&[CaseTally { runs: 4, passed: 2 }; 10])), [0.352, 0.648]);
    }

    #[test]
    fn six_cases_are_the_fewest_that_show_a_difference() {
        let lows = [0, 5, 6].map(|cases| Paired::of(&once(cases, 0), &once(0, cases)).interval[0] > 0.0);
        assert_eq!(lows, [false, false, true]);
    }

    #[test]
    fn the_interval_of_a_difference_holds_the_true_one() {
        let mut random = fastrand::Rng::with_seed(4);
        for (cases, without, with) in [(10, 0.5, 0.5), (30, 0.5, 0.5), (30, 0.1, 0.7), (100, 0.6, 0.75)] {
            let mut draw = |rate: f64| {
                Vec::from_iter(
                    (0..cases).map(|_| CaseTally { runs: 1, passed: u32::from(random.f64() < rate) }),
                )
            };
            let intervals = (0..4000).map(|_| Paired::of(&draw(with), &draw(without)).interval);
            let held = intervals.filter(|[low, high]| (*low..=*high).contains(&(with - without))).count();
            assert!(held >= 3720, "{held} of 4000 for {cases} cases");
        }
    }
}
