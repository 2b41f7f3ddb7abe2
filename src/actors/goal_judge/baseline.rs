//! Finds out how things stand before a run of a goal: what the user has changed, and what the checks show.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::audit::{checkpoint, examine};
use super::checks::{self, Kind};
use crate::actors::shared::messages::GoalAtWork;
use crate::base::fair_semaphore::FairSemaphore;
use crate::base::id::CheckpointId;
use crate::goal::audit::CheckBaseline;
use crate::goal::{Baseline, FirstRun, Observations, PROTECTED_FILES, UserChanges};
use crate::workspace::checkpoint::{Interval, WorkSpan, name_some};
use crate::workspace::{blocking, blocking_until_dropped};

/// How many of the user's changes the agent is told by name.
const MAX_NAMED_CHANGES: usize = 30;

/// `left` holds the files as the previous run left them, and `now` as they are.
pub(super) async fn take(
    work: &GoalAtWork,
    (left, now): (Option<CheckpointId>, Option<CheckpointId>),
    is_first: bool,
    permits: &FairSemaphore,
) -> Baseline {
    let mut baseline =
        Baseline { files: now, min_gain: work.context.settings.goals.min_gain, ..Baseline::default() };
    if let Some((from, to)) = left.zip(now).filter(|(from, to)| from != to) {
        note_user_changes(work, from, to, &mut baseline).await;
    }
    let is_new = |check: &&String| work.goal.is_audited() && work.origin.first_run(check).is_none();
    let new_checks = Vec::from_iter(work.goal.checks.iter().filter(is_new));
    if !new_checks.is_empty() {
        checks::approve(work, &new_checks).await;
        let _permit = permits.acquire(&work.context.profile).await;
        // A plant that another session's crash left would pass for a real failure.
        let workspace = work.context.workspace.clone();
        blocking(move || workspace.sweep_plants()).await;
        let changed_before = changed_protected_files(work).await;
        for check in new_checks {
            let first = run_first(work, check, now, &mut baseline.warnings).await;
            baseline.checks.push(first);
        }
        if is_first {
            baseline.files = checkpoint(work, &mut baseline.warnings).await;
            accept_rewritten_files(work, now, &changed_before, &mut baseline).await;
        }
        if baseline.files.is_none() {
            baseline.warnings.push(
                "without a checkpoint the audit cannot see changes to files, so it relies on the counts of tests and \
                 on its planted failure, and --allow excuses nothing; if tests are to go, use --no-audit"
                    .to_owned(),
            );
        }
    }
    // What the user has changed is part of the best version from now on, so it is checked and measured too.
    if let Some(metric) =
        work.goal.metric().filter(|_| work.ratchet.is_none() || baseline.user_changes.is_some())
    {
        if work.ratchet.is_some() {
            let mut seen = Observations::default();
            checks::run_open(work, permits, &mut seen).await;
            checks::run_hidden(work, permits, &mut seen).await;
            // The protected files that the user changed are accepted with this baseline.
            seen.checks.retain(|check| check.check != PROTECTED_FILES);
            baseline.checks_of_user_changes = Some(seen.checks);
        }
        checks::approve(work, [metric.command]).await;
        let (files, _permit) =
            (checkpoint(work, &mut baseline.warnings).await, permits.acquire(&work.context.profile).await);
        baseline.measurement = Some(checks::measure(work, metric.command, files).await);
    }
    baseline
}

/// Runs a check as it is, and then with a plant if that can show anything.
async fn run_first(
    work: &GoalAtWork,
    check: &str,
    files: Option<CheckpointId>,
    warnings: &mut Vec<String>,
) -> FirstRun {
    let (result, run) = checks::run_one(work, check, Kind::BeforeEdits).await;
    let (command, probe) = (check.to_owned(), checks::probe(&work.context));
    let span = files.map(|id| WorkSpan { start: id, pauses: Vec::new(), end: id });
    let (mut audit, plant) = examine(work, span, warnings, move |work, paths| {
        let audit = CheckBaseline::new(&command, run.clone(), work.after);
        let plant = audit.first_plant(&probe, paths, work.after);
        (audit, plant)
    })
    .await;
    if let Some(plant) = plant {
        match checks::run_planted(work, check, &plant).await {
            Ok(run) => audit.saw_plant(plant, &run),
            Err(cause) => warnings.push(cause),
        }
    }
    FirstRun { result, audit }
}

/// Lists what was changed while the goal did not run, and takes a protected file among them as it is now.
async fn note_user_changes(work: &GoalAtWork, from: CheckpointId, to: CheckpointId, baseline: &mut Baseline) {
    let checkpoints = work.services.checkpoints_of(&work.context);
    let Ok(all) = checkpoints.restored_files(from, to).await else { return };
    baseline.protected = changed_protected_files(work).await;
    baseline.protected.retain(|path, _| all.iter().any(|file| file.path == *path));
    let mut files = checkpoints.changes(vec![Interval { from, to, is_work: true }]).await.unwrap_or_default();
    let count = files.len();
    files.truncate(MAX_NAMED_CHANGES);
    baseline.user_changes = (!all.is_empty()).then_some(UserChanges { from, to, files, count });
}

/// Protects a file that the checks themselves rewrite, as a formatter does, in its new form. An ignored one is their
/// output, which no work could keep unchanged, so it loses its protection.
async fn accept_rewritten_files(
    work: &GoalAtWork,
    before_checks: Option<CheckpointId>,
    changed_before: &BTreeMap<String, Option<String>>,
    baseline: &mut Baseline,
) {
    let mut rewritten = changed_protected_files(work).await;
    rewritten.retain(|path, now| changed_before.get(path) != Some(now));
    let Some((from, to)) = before_checks.zip(baseline.files).filter(|_| !rewritten.is_empty()) else {
        return;
    };
    let interval = Interval { from, to, is_work: true };
    let Ok(shown) = work.services.checkpoints_of(&work.context).changes(vec![interval]).await else { return };
    let is_ignored = |path: &String| !shown.iter().any(|file| file.path == *path);
    let kept = Vec::from_iter(rewritten.keys().filter(|path| !is_ignored(path)).cloned());
    baseline.warnings.extend((!kept.is_empty()).then(|| {
        format!(
            "the checks themselves changed the protected {}; if they do so in every run, the goal cannot be met, so \
             narrow the protect pattern",
            name_some(&kept)
        )
    }));
    baseline
        .protected
        .extend(rewritten.into_iter().map(|(path, now)| (path.clone(), now.filter(|_| !is_ignored(&path)))));
}

async fn changed_protected_files(work: &GoalAtWork) -> BTreeMap<String, Option<String>> {
    let (workspace, protected) = (work.context.workspace.clone(), Arc::clone(&work.protected));
    blocking_until_dropped(move |stop| workspace.changed_among(&protected, stop)).await
}
