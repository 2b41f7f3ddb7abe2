//! Decides a turn's verdict from what GoalJudge observed. This is the only place that weighs checks against the model.

use super::contract::Goal;
use super::verdict::{Assessment, CheckResult, JudgeFailure, Verdict};
use crate::base::text::one_line;

/// What GoalJudge found after a turn, in the order in which it looks.
#[derive(Clone, Debug, Default)]
pub(crate) struct Observations {
    /// The result of each of the goal's checks, and then of the protected files if it has any.
    pub(crate) checks: Vec<CheckResult>,
    /// Whether any background process of the session was still running.
    pub(crate) has_running_processes: bool,
    /// What the judge's model said, if it was asked.
    pub(crate) opinion: Option<Opinion>,
}

/// The answer of the judge's model, or the reason why it gave none.
#[derive(Clone, Debug)]
pub(crate) struct Opinion {
    pub(crate) assessment: Assessment,
    /// Whether it asked to wait for a process that the session does not have.
    pub(crate) names_unknown_process: bool,
}

impl Observations {
    /// Whether the model's opinion could change the verdict, so that it is worth a call.
    pub(crate) fn needs_opinion(&self, goal: &Goal) -> bool {
        // A check may fail only because a process has not ended yet, and then the model may say to wait.
        !goal.checks_only && (self.has_running_processes || self.checks.iter().all(|check| check.passed))
    }
}

/// Decides the verdict. It is `done` only if every check ran and passed, and the model agreed or the goal has no judge.
///
/// If observations are missing, as after a panic in the judge, the verdict is `continue`.
pub(crate) fn decide(goal: &Goal, observations: Observations) -> Assessment {
    let Observations { checks, opinion, .. } = observations;
    let failed = checks.iter().filter(|check| !check.passed);
    let failed = Vec::from_iter(failed.map(|check| format!("`{}`", one_line(&check.check, 80))));
    let unmet = || Assessment::new(Verdict::Continue, format!("check failed: {}", failed.join(", ")));
    let crashed = || Assessment::failed_open(JudgeFailure::Crashed, "the judge panicked; the log says where");
    let assessment = match opinion {
        _ if checks.len() < goal.checks.len() => crashed(),
        None if !failed.is_empty() => unmet(),
        None if goal.checks_only && !checks.is_empty() => {
            Assessment::new(Verdict::Done, "every check passed")
        }
        None => crashed(),
        Some(Opinion { assessment, names_unknown_process }) => match assessment.verdict {
            Verdict::Wait if names_unknown_process => {
                Assessment { verdict: Verdict::Continue, wait: None, ..assessment }
            }
            Verdict::Wait => assessment,
            _ if failed.is_empty() => assessment,
            _ => Assessment { usage: assessment.usage, ..unmet() },
        },
    };
    Assessment { checks, ..assessment }
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::{Assessment, CheckResult, Goal, Observations, Opinion, Verdict, decide};

    proptest! {
        #![proptest_config(Config { cases: 600, rng_seed: RngSeed::Fixed(20), failure_persistence: None, ..Config::default() })]

        #[test]
        fn done_is_decided_only_with_proof(
            (declared, results) in (0..3usize, proptest::collection::vec(any::<bool>(), 0..4)),
            (checks_only, has_running_processes, names_unknown_process) in any::<(bool, bool, bool)>(),
            said in proptest::option::of(proptest::sample::select(&[Verdict::Done, Verdict::Continue, Verdict::Blocked, Verdict::Wait][..])),
        ) {
            let goal = (0..declared).fold(Goal::new("g"), |goal, number| goal.check(format!("c{number}")));
            let goal = if checks_only { goal.without_judge() } else { goal };
            let checks = results.iter().map(|&passed| CheckResult { check: "c".into(), passed, output: String::new() });
            let mut observations = Observations { checks: checks.collect(), has_running_processes, opinion: None };
            let said = said.filter(|_| observations.needs_opinion(&goal));
            observations.opinion = said.map(|verdict| Opinion { assessment: Assessment::new(verdict, "r"), names_unknown_process });

            let verdict = decide(&goal, observations).verdict;
            let is_complete = results.len() >= declared;
            let is_proven = is_complete && !results.contains(&false);
            let is_agreed = if checks_only { !results.is_empty() } else { said == Some(Verdict::Done) };
            prop_assert_eq!(verdict == Verdict::Done, is_proven && is_agreed);
            prop_assert_eq!(verdict == Verdict::Blocked, is_proven && said == Some(Verdict::Blocked));
            prop_assert_eq!(verdict == Verdict::Wait, is_complete && said == Some(Verdict::Wait) && !names_unknown_process);
        }
    }
}
