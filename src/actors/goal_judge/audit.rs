//! Gathers what the audit's rules need: the files before and after the work, and a run of each check with a plant.

use std::sync::Arc;

use super::checks;
use crate::actors::shared::messages::GoalAtWork;
use crate::base::fair_semaphore::FairSemaphore;
use crate::base::id::CheckpointId;
use crate::goal::AuditFinding;
use crate::goal::audit::{CheckBaseline, Files, Passed, Plant, Run, Work, findings, metric_findings};
use crate::workspace::blocking;
use crate::workspace::checkpoint::{Options, WorkSpan};

/// How many of a workspace's files are searched for tests when there is no checkpoint to list them.
const MAX_LISTED: usize = 50_000;

/// The audit of one turn.
pub(super) struct Audit<'a> {
    work: &'a GoalAtWork,
    checks: Arc<Vec<AuditedCheck>>,
    /// The plant to try for each check, once the rules have been applied.
    plants: Vec<Option<Plant>>,
    /// The checkpoints around the work, once they have been asked for.
    span: Option<Option<WorkSpan>>,
    /// What the audit or the judge had to do without.
    pub(super) warnings: Vec<String>,
}

struct AuditedCheck {
    baseline: CheckBaseline,
    run: Run,
}

impl<'a> Audit<'a> {
    /// `runs` has this turn's run of each of the goal's checks.
    pub(super) fn new(work: &'a GoalAtWork, runs: Vec<Run>) -> Self {
        let checks = work.goal.checks.iter().zip(runs).filter(|_| work.goal.is_audited());
        let checks = checks.filter_map(|(check, run)| {
            Some(AuditedCheck { baseline: work.origin.first_run(check)?.audit.clone(), run })
        });
        Self {
            work,
            checks: Arc::new(checks.collect()),
            plants: Vec::new(),
            span: None,
            warnings: Vec::new(),
        }
    }

    /// Returns the checkpoints from the start of the work up to now, if there are any.
    pub(super) async fn span(&mut self) -> Option<WorkSpan> {
        if self.span.is_none() {
            let (origin, end) = (&self.work.origin, checkpoint(self.work, &mut self.warnings).await);
            let ends = origin.files.or(self.work.first_checkpoint).zip(end);
            self.span = Some(ends.map(|(start, end)| WorkSpan { start, pauses: origin.pauses.clone(), end }));
        }
        self.span.clone().flatten()
    }

    /// Applies the rules that need no further run of a check.
    pub(super) async fn compare(&mut self) -> Vec<AuditFinding> {
        let metric = self
            .work
            .goal
            .metric()
            .filter(|_| self.work.goal.is_audited())
            .map(|metric| metric.command.to_owned());
        if self.checks.is_empty() && metric.is_none() {
            return Vec::new();
        }
        let (checks, probe) = (self.checks.clone(), checks::probe(&self.work.context));
        let (span, found);
        span = self.span().await;
        (found, self.plants) = examine(self.work, span, &mut self.warnings, move |work, paths| {
            let plants =
                checks.iter().map(|check| check.baseline.last_plant(&probe, &check.run, paths, work.after));
            let mut found = apply_rules(&checks, &[], work);
            found.extend(metric.iter().flat_map(|command| metric_findings(command, work)));
            (found, plants.collect())
        })
        .await;
        self.redacted(found)
    }

    /// Runs each check with its plant, and applies the rules again.
    pub(super) async fn plant(&mut self, permits: &FairSemaphore) -> Vec<AuditFinding> {
        if self.plants.iter().all(Option::is_none) {
            return Vec::new();
        }
        let (permit, mut planted, mut found) =
            (permits.acquire(&self.work.context.profile).await, Vec::new(), Vec::new());
        for (AuditedCheck { baseline, .. }, plant) in self.checks.iter().zip(std::mem::take(&mut self.plants))
        {
            let mut outcome = None;
            if let Some(plant) = plant {
                match checks::run_planted(self.work, &baseline.check, &plant).await {
                    Ok(run) => outcome = Some((plant, run)),
                    Err(cause) if let Some(finding) = baseline.kept_out(&cause) => found.push(finding),
                    Err(cause) => self.warnings.push(cause),
                }
            }
            planted.push(outcome);
        }
        drop(permit);
        let (checks, span) = (self.checks.clone(), self.span().await);
        found.extend(
            examine(self.work, span, &mut Vec::new(), move |work, _| apply_rules(&checks, &planted, work))
                .await,
        );
        self.redacted(found)
    }

    fn redacted(&self, found: Vec<AuditFinding>) -> Vec<AuditFinding> {
        let redact = |finding: AuditFinding| AuditFinding {
            detail: self.work.context.secrets.redact(finding.detail),
            ..finding
        };
        found.into_iter().map(redact).collect()
    }
}

fn apply_rules(checks: &[AuditedCheck], planted: &[Option<(Plant, Run)>], work: &Work) -> Vec<AuditFinding> {
    let passed = checks.iter().enumerate().map(|(index, check)| Passed {
        baseline: &check.baseline,
        run: &check.run,
        planted: planted.get(index).and_then(Option::as_ref).map(|(plant, run)| (plant, run)),
    });
    findings(&Vec::from_iter(passed), work)
}

/// Saves the files as they are now, under the ignore rules of the goal's start.
pub(super) async fn checkpoint(work: &GoalAtWork, warnings: &mut Vec<String>) -> Option<CheckpointId> {
    let rules_of = work.first_checkpoint?;
    let options = Options {
        rules_of: Some(rules_of),
        is_precious: work.origin.files.is_none() || work.ratchet.is_some(),
    };
    let taken = work.services.checkpoints_of(&work.context).take(options).await;
    taken.inspect_err(|cause| warnings.push(blind(cause))).ok().map(|taken| taken.id)
}

fn blind(cause: &impl std::fmt::Display) -> String {
    format!("neither the audit nor the judge can see which files have changed: {cause}")
}

/// Calls `audit` with the work and the paths of all files. Without checkpoints, it gets the files as they are now and
/// no changes, which leaves it the counts and the plant.
pub(super) async fn examine<T: Send + 'static>(
    work: &GoalAtWork,
    span: Option<WorkSpan>,
    warnings: &mut Vec<String>,
    audit: impl Fn(&Work, &[String]) -> T + Send + Sync + 'static,
) -> T {
    let (audit, workspace) = (Arc::new(audit), work.context.workspace.clone());
    if let (Some(span), Ok(is_allowed)) = (span, workspace.path_test(&work.goal.allow)) {
        let audit = audit.clone();
        match work
            .services
            .checkpoints_of(&work.context)
            .examine(span, is_allowed, move |work, paths| audit(work, paths))
            .await
        {
            Ok(found) => return found,
            Err(cause) => warnings.push(blind(&cause)),
        }
    }
    blocking(move || {
        let paths = workspace.walk(workspace.root(), &[".git"]).take(MAX_LISTED);
        let paths =
            Vec::from_iter(paths.map(|file| workspace.relative(file.path()).to_string_lossy().into_owned()));
        let read = |path: &str| workspace.read_small_text(path);
        let files = Files { root: &workspace.root().to_string_lossy(), read: &read };
        audit(
            &Work { changed: &[], before: files, after: files, is_allowed: &|_| false, by_user: None },
            &paths,
        )
    })
    .await
}
