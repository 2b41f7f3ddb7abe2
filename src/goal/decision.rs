//! Decides a turn's verdict from what GoalJudge observed. This is the only place that weighs checks against the model.

use super::audit::AuditFinding;
use super::contract::Goal;
use super::metric::{Measurement, Ratchet, Score};
use super::progress::GoalProgress;
use super::verdict::{Assessment, CheckResult, JudgeFailure, MAX_REASON_BYTES, Verdict};
use crate::base::text::{clip, one_line};

/// An obstacle that is still there after this many turns in a row ends the goal.
const MAX_HINDERED_TURNS: u32 = 3;

/// What GoalJudge found after a turn, in the order in which it looks.
#[derive(Clone, Debug, Default)]
pub(crate) struct Observations {
    pub(crate) obstacle: Option<Obstacle>,
    /// The result of each of the goal's checks, then of the protected files, and then of the hidden checks that ran.
    pub(crate) checks: Vec<CheckResult>,
    pub(crate) findings: Vec<AuditFinding>,
    /// The metric's run, if the goal has one and nothing had failed before it.
    pub(crate) measurement: Option<Measurement>,
    /// What has changed, for an agent that will not see it otherwise.
    pub(crate) changes: String,
    /// Whether any background process of the session was still running.
    pub(crate) has_running_processes: bool,
    /// What the judge's model said, if it was asked.
    pub(crate) opinion: Option<Opinion>,
    /// What could not be observed.
    pub(crate) warnings: Vec<String>,
}

/// Something that keeps any work from counting.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Obstacle {
    /// The workspace, which had this path, no longer exists.
    WorkspaceGone(String),
    /// The disk that holds this workspace is full.
    DiskFull(String),
    /// A check cannot find its program. For a hidden check, neither is named.
    MissingProgram(Option<(String, String)>),
    /// The program that runs the goal has registered no check of this name.
    UnknownCheck(String),
}

/// The answer of the judge's model, or the reason why it gave none.
#[derive(Clone, Debug)]
pub(crate) struct Opinion {
    pub(crate) assessment: Assessment,
    /// Whether it asked to wait for a process that the session does not have.
    pub(crate) names_unknown_process: bool,
}

impl Observations {
    /// Whether nothing that has been observed so far rules out `done`, apart from the model's opinion.
    pub(crate) fn are_clean(&self) -> bool {
        self.findings.is_empty() && self.checks.iter().all(|check| check.passed)
    }

    /// Whether the model's opinion could change the verdict, so that it is worth a call.
    pub(crate) fn needs_opinion(&self, goal: &Goal) -> bool {
        match goal.metric() {
            _ if !goal.has_judge() => false,
            Some(metric) => self.are_clean() && self.score().is_some_and(|score| metric.is_reached(score)),
            // A check may fail only because a process has not ended yet, and then the model may say to wait.
            None => self.has_running_processes || self.are_clean(),
        }
    }

    pub(crate) fn score(&self) -> Option<f64> {
        self.measurement.as_ref()?.score.clone().ok()
    }

    /// Whether the ratchet would keep the turn if nothing more were observed. It keeps none that it could not restore.
    pub(crate) fn improve(&self, goal: &Goal, ratchet: Option<&Ratchet>) -> bool {
        let is_saved = self.measurement.as_ref().is_some_and(|measurement| measurement.files.is_some());
        let all = goal.metric().zip(ratchet).zip(self.score());
        self.are_clean()
            && is_saved
            && all
                .is_some_and(|((metric, ratchet), score)| ratchet.accepts(metric, score, self.is_unchanged()))
    }

    fn is_unchanged(&self) -> bool {
        self.measurement.as_ref().is_some_and(|measurement| measurement.is_unchanged)
    }

    /// Decides the turn of a goal with a metric.
    fn weigh_score(&self, progress: &GoalProgress, ratchet: &Ratchet) -> Assessment {
        let (goal, best) = (&*progress.goal, ratchet.scores.best);
        let has_all = |hidden: bool, declared: usize| {
            self.checks.iter().filter(|it| it.hidden == hidden).count() >= declared
        };
        let kept = self.improve(goal, Some(ratchet))
            && has_all(false, goal.open_checks().count())
            && has_all(true, goal.hidden_checks.len());
        let is_reached =
            goal.metric().zip(self.score()).is_some_and(|(metric, score)| metric.is_reached(score));
        let mut assessment = match (self.measurement.as_ref().map(|it| &it.score), self.shortfall()) {
            (Some(Ok(_)), _) if kept && is_reached && goal.has_judge() => self.weigh(goal),
            (Some(Ok(score)), _) if kept && is_reached => {
                Assessment::new(Verdict::Done, format!("the score is {score}, which meets the target"))
            }
            (Some(Ok(score)), _) if kept => {
                Assessment::new(Verdict::Continue, format!("kept: the score went from {best} to {score}"))
            }
            (measured, shortfall) => {
                let cause = shortfall.unwrap_or_else(|| match measured {
                    Some(Ok(_)) if self.is_unchanged() => "the turn changed no file".to_owned(),
                    Some(Ok(score)) if ratchet.min_gain > 0.0 => {
                        format!("the score {score} does not beat {best} by {}", ratchet.min_gain)
                    }
                    Some(Ok(score)) => format!("the score {score} does not beat {best}"),
                    Some(Err(cause)) => format!("the metric gave no score, because {cause}"),
                    None => "the turn could not be measured".to_owned(),
                });
                let usage = self.opinion.as_ref().map(|opinion| opinion.assessment.usage).unwrap_or_default();
                Assessment { usage, ..Assessment::new(Verdict::Continue, format!("put back: {cause}")) }
            }
        };
        let attempt = Score {
            turn: progress.total_turns,
            score: self.score(),
            best: self.score().filter(|_| kept).unwrap_or(best),
            kept,
            note: one_line(&progress.note, 160),
        };
        assessment.score =
            Some(Box::new((attempt, self.measurement.as_ref().and_then(|it| it.files).filter(|_| kept))));
        assessment
    }

    /// Whether the verdict would be `done` if nothing more were observed.
    pub(crate) fn prove(&self, goal: &Goal) -> bool {
        goal.metric().is_none() && self.weigh(goal).verdict == Verdict::Done
    }

    fn weigh(&self, goal: &Goal) -> Assessment {
        let count = |hidden: bool| self.checks.iter().filter(|check| check.hidden == hidden).count();
        let crashed =
            || Assessment::failed_open(JudgeFailure::Crashed, "the judge panicked; the log says where");
        let unmet = self.shortfall().map(|reason| Assessment::new(Verdict::Continue, reason));
        if count(false) < goal.open_checks().count()
            || (unmet.is_none() && count(true) < goal.hidden_checks.len())
        {
            return crashed();
        }
        match (self.opinion.clone(), unmet) {
            (None, Some(unmet)) => unmet,
            (None, None) if goal.checks_only && !self.checks.is_empty() => {
                Assessment::new(Verdict::Done, "every check passed")
            }
            (None, None) => crashed(),
            (Some(Opinion { assessment, names_unknown_process }), unmet) => match (assessment.verdict, unmet)
            {
                (Verdict::Wait, _) if names_unknown_process => {
                    Assessment { verdict: Verdict::Continue, wait: None, ..assessment }
                }
                (Verdict::Wait, _) | (_, None) => assessment,
                (_, Some(unmet)) => Assessment { usage: assessment.usage, ..unmet },
            },
        }
    }

    /// Says what rules out `done`, whatever the model thinks. The agent may read this, so it names no hidden check.
    fn shortfall(&self) -> Option<String> {
        let failed = self.checks.iter().filter(|check| !check.passed && !check.hidden);
        let failed = Vec::from_iter(failed.map(|check| format!("`{}`", one_line(&check.check, 80))));
        if !failed.is_empty() {
            Some(format!("check failed: {}", failed.join(", ")))
        } else if !self.findings.is_empty() {
            Some("the checks pass, but the audit found that this proves nothing".to_owned())
        } else {
            (!self.are_clean()).then(|| "a hidden check failed".to_owned())
        }
    }
}

impl Obstacle {
    fn describe(&self) -> String {
        match self {
            Self::WorkspaceGone(path) => {
                format!("the workspace {path} no longer exists; restore it at that path, then resume")
            }
            Self::DiskFull(path) => format!("the disk that holds {path} is full; free some space, then resume"),
            Self::MissingProgram(Some((check, program))) => format!(
                "`{}` is not found, so the check `{}` cannot run; provide it and resume, or start again with a \
                 corrected check",
                one_line(program, 80),
                one_line(check, 80)
            ),
            Self::UnknownCheck(name) => {
                format!("this program has no check `{name}`; resume the goal in the program that registers it")
            }
            Self::MissingProgram(None) => {
                "a hidden check's program is not found; install it and resume, or start again with a corrected check"
                    .to_owned()
            }
        }
    }
}

/// Decides the verdict. It is `done` only if every check ran and passed, the audit found nothing, and the model agreed
/// or the goal has no judge.
///
/// If observations are missing, as after a panic in the judge, the verdict is `continue`.
pub(crate) fn decide(progress: &GoalProgress, observations: Observations) -> Assessment {
    let mut assessment = match &progress.ratchet {
        Some(ratchet) => observations.weigh_score(progress, ratchet),
        None => observations.weigh(&progress.goal),
    };
    let Observations { obstacle, checks, findings, warnings, changes, .. } = observations;
    let blocked = match (&obstacle, &progress.gave_up) {
        (Some(gone @ (Obstacle::WorkspaceGone(_) | Obstacle::UnknownCheck(_))), _) => Some(gone.describe()),
        _ if assessment.verdict == Verdict::Done => None,
        (_, Some(reason)) => Some(format!("the agent gave up: {}", clip(reason, MAX_REASON_BYTES))),
        // A process that the goal waits for may be installing the program.
        (Some(obstacle), None) if assessment.verdict != Verdict::Wait => {
            (progress.hindered_turns + 1 >= MAX_HINDERED_TURNS).then(|| obstacle.describe())
        }
        _ => None,
    };
    if let Some(reason) = blocked {
        assessment = Assessment {
            usage: assessment.usage,
            score: assessment.score,
            ..Assessment::new(Verdict::Blocked, reason)
        };
    }
    Assessment { checks, findings, warnings, changes, is_hindered: obstacle.is_some(), ..assessment }
}

#[cfg(test)]
mod properties {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::{Assessment, CheckResult, Goal, GoalProgress, Observations, Opinion, Verdict, decide};
    use crate::base::id::GoalId;
    use crate::goal::{AuditFinding, FindingKind, Limits};

    proptest! {
        #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(20), failure_persistence: None, ..Config::default() })]

        #[test]
        fn done_is_decided_only_with_proof(
            (declared, results) in (0..3usize, vec(any::<bool>(), 0..4)),
            (declared_hidden, hidden) in (0..2usize, vec(any::<bool>(), 0..2)),
            (checks_only, has_running_processes, names_unknown_process) in any::<(bool, bool, bool)>(),
            (has_finding, gave_up) in any::<(bool, bool)>(),
            said in proptest::option::of(proptest::sample::select(&[Verdict::Done, Verdict::Continue, Verdict::Blocked, Verdict::Wait][..])),
        ) {
            let goal = (0..declared).fold(Goal::new("g"), |goal, number| goal.check(format!("c{number}")));
            let goal = (0..declared_hidden).fold(goal, |goal, _| goal.hidden_check("secret"));
            let goal = if checks_only { goal.without_judge() } else { goal };
            let checks = results.iter().map(|&passed| CheckResult::new("c", passed, String::new()));
            let hidden_checks = hidden.iter().map(|&passed| CheckResult { hidden: true, ..CheckResult::new("secret", passed, String::new()) });
            let findings = Vec::from_iter(has_finding.then(|| AuditFinding { kind: FindingKind::FewerTests, detail: "d".into() }));
            let mut observations = Observations { checks: checks.chain(hidden_checks).collect(), findings, has_running_processes, ..Observations::default() };
            let said = said.filter(|_| observations.needs_opinion(&goal));
            observations.opinion = said.map(|verdict| Opinion { assessment: Assessment::new(verdict, "r"), names_unknown_process });
            let limits = Limits::of_turns(1);
            let mut progress = GoalProgress::new(GoalId(1), goal.into(), Default::default(), limits, Default::default(), 0);
            progress.gave_up = gave_up.then(|| "why".to_owned());

            let Assessment { verdict, reason, .. } = decide(&progress, observations);
            let is_clean = !results.contains(&false) && !hidden.contains(&false) && !has_finding;
            let is_complete = results.len() >= declared && (!is_clean || hidden.len() >= declared_hidden);
            let is_agreed = if checks_only { results.len() + hidden.len() > 0 } else { said == Some(Verdict::Done) };
            let is_done = is_complete && is_clean && is_agreed;
            prop_assert_eq!(verdict == Verdict::Done, is_done);
            prop_assert_eq!(verdict == Verdict::Blocked, (gave_up && !is_done) || (is_complete && is_clean && said == Some(Verdict::Blocked)));
            prop_assert_eq!(verdict == Verdict::Wait, !gave_up && is_complete && said == Some(Verdict::Wait) && !names_unknown_process);
            prop_assert!(!reason.contains("secret"));
        }
    }
}
