//! Runs a goal's check commands, and verifies its protected files.

use crate::actors::shared::messages::GoalAtWork;
use crate::base::fair_semaphore::FairSemaphore;
use crate::base::id::CheckpointId;
use crate::goal::audit::{Plant, Probe, Reader, Run};
use crate::goal::{CheckResult, Measurement, Observations, Obstacle, Reading};
use crate::tools::ToolContext;
use crate::workspace::checkpoint::WorkSpan;
use crate::workspace::{Purpose, Shell, blocking, blocking_until_dropped};

const MAX_CHECK_OUTPUT_BYTES: usize = 8 << 10;
/// Python would trust what it compiled now over an edit of the same size within the same second. Its files would also
/// show the agent the hidden tests.
const NO_BYTECODE: &str = "export PYTHONDONTWRITEBYTECODE=1; ";
/// Pytest's cache would keep the names of hidden and planted tests.
const OWN_PYTEST_CACHE: &str = r#"sedulo_cache=$(mktemp -d) && trap 'rm -rf "$sedulo_cache"' EXIT && export PYTEST_ADDOPTS="${PYTEST_ADDOPTS-} -o 'cache_dir=$sedulo_cache'"; "#;
/// Prints the two streams one after the other. The score is on standard output if that has a number, so a warning cannot
/// pass for it. After a failure the errors come last, since they say what went wrong.
const STREAMS_APART: &str = r#"sedulo_code=$?; cd "$sedulo_streams" && if [ $sedulo_code = 0 ]; then cat err; echo; cat out; else cat out; echo; cat err; fi; exit $sedulo_code"#;

/// Why a check runs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// It follows a turn, and the agent reads the result.
    Open,
    /// Like `Open`, where an edit or a restore may follow within the second.
    BeforeEdits,
    /// The audit's failing test is in the workspace.
    Planted,
    Hidden,
    /// It gives a score.
    Metric,
}

/// Adds the result of each check, and then that of the protected files if there are any. Returns what the audit read
/// of each check.
pub(super) async fn run_open(
    work: &GoalAtWork,
    permits: &FairSemaphore,
    seen: &mut Observations,
) -> Vec<Run> {
    if work.goal.checks.is_empty() {
        seen.checks.extend(verify_protected(work).await);
        return Vec::new();
    }
    approve(work, &work.goal.checks).await;
    let _permit = permits.acquire(&work.context.profile).await;
    // The files are verified before and after the checks, because a check runs the agent's code, which could change a
    // file or change it back.
    let (before, mut runs) = (verify_protected(work).await, Vec::new());
    let kind = if work.ratchet.is_some() { Kind::BeforeEdits } else { Kind::Open };
    for command in &work.goal.checks {
        let (result, run) = run_one(work, command, kind).await;
        let missing = run.missing_program.as_ref().filter(|_| work.goal.is_audited());
        let missing =
            missing.map(|program| Obstacle::MissingProgram(Some((command.clone(), program.name.clone()))));
        seen.obstacle = seen.obstacle.take().or(missing);
        seen.checks.push(result);
        runs.push(run);
    }
    seen.checks.extend(match before {
        Some(damaged) if !damaged.passed => Some(damaged),
        _ => verify_protected(work).await,
    });
    runs
}

/// Adds the results of the hidden checks.
pub(super) async fn run_hidden(work: &GoalAtWork, permits: &FairSemaphore, seen: &mut Observations) {
    approve(work, &work.goal.hidden_checks).await;
    for command in &work.goal.hidden_checks {
        let _permit = permits.acquire(&work.context.profile).await;
        let (result, run) = run_one(work, command, Kind::Hidden).await;
        seen.obstacle = seen.obstacle.take().or(run.missing_program.map(|_| Obstacle::MissingProgram(None)));
        seen.checks.push(CheckResult { hidden: true, ..result });
    }
}

/// Runs the metric's command on the workspace, whose checkpoint is `files`.
pub(super) async fn measure(work: &GoalAtWork, command: &str, files: Option<CheckpointId>) -> Measurement {
    let reading = Reading::of(&run_one(work, command, Kind::Metric).await.0);
    let Some(ratchet) = &work.ratchet else {
        let unit = reading.as_ref().ok().and_then(|reading| reading.unit);
        return Measurement {
            score: reading.map(|reading| reading.number),
            files,
            unit,
            is_unchanged: false,
        };
    };
    let mut is_unchanged = false;
    if let Some(files) = files {
        let changed =
            work.services.checkpoints_of(&work.context).restored_files(ratchet.best_files, files).await;
        is_unchanged = changed.is_ok_and(|changed| changed.is_empty());
    }
    let score = reading.and_then(|reading| reading.in_unit(ratchet.unit));
    Measurement { score, files, unit: ratchet.unit, is_unchanged }
}

/// Checks that the protected files are unchanged. Returns `None` if the goal protects none.
async fn verify_protected(work: &GoalAtWork) -> Option<CheckResult> {
    let protected = Some(work.protected.clone()).filter(|protected| !protected.is_empty())?;
    let workspace = work.context.workspace.clone();
    Some(blocking_until_dropped(move |stop| workspace.verify(&protected, stop)).await)
}

/// Adds the diff of the protected files to their result. Git would restore the last commit, and not the user's version.
pub(super) async fn show_damage(work: &GoalAtWork, span: Option<WorkSpan>, damaged: &mut CheckResult) {
    let (Some(span), protected) = (span, work.protected.clone()) else { return };
    let (checkpoints, is_protected) =
        (work.services.checkpoints_of(&work.context), move |path: &str| protected.contains_key(path));
    let max_bytes = MAX_CHECK_OUTPUT_BYTES.min(work.context.max_output_bytes / 2);
    if let Ok(patch) = checkpoints.diff_of_work(span, is_protected, max_bytes).await
        && !patch.text.is_empty()
    {
        damaged.output = format!("{}{}", work.context.secrets.redact(patch.text), damaged.output);
    }
}

/// Verifies the protected files once more, since hidden checks and planted runs also run the agent's code.
pub(super) async fn verify_again(work: &GoalAtWork, seen: &mut Observations) {
    if let Some(damaged) = verify_protected(work).await.filter(|result| !result.passed) {
        seen.checks.retain(|result| result.check != damaged.check);
        seen.checks.push(damaged);
    }
}

/// Runs a check with a failing test added for that one run. The error says why the test cannot be added.
pub(super) async fn run_planted(work: &GoalAtWork, command: &str, plant: &Plant) -> Result<Run, String> {
    let (workspace, plant, probe) = (work.context.workspace.clone(), plant.clone(), probe(&work.context));
    let planted = blocking(move || workspace.plant(&plant, &probe)).await?;
    let (_, run) = run_one(work, command, Kind::Planted).await;
    blocking(move || drop(planted)).await;
    Ok(run)
}

pub(super) fn probe(context: &ToolContext) -> Probe {
    Probe::of(context.session.as_str())
}

/// Gets these commands approved for the rest of the job. Call it before taking a permit, because a person may take long.
pub(super) async fn approve(work: &GoalAtWork, commands: impl IntoIterator<Item = impl AsRef<str>>) {
    for command in commands {
        let _ = approval(work, command.as_ref()).await;
    }
}

async fn approval(work: &GoalAtWork, command: &str) -> Result<(), String> {
    let known =
        work.approved.lock().iter().find(|(asked, _)| asked == command).map(|(_, answer)| answer.clone());
    if let Some(answer) = known {
        return answer;
    }
    let answer = work.context.approve_check(command).await;
    work.approved.lock().push((command.to_owned(), answer.clone()));
    answer
}

/// Runs one of the goal's checks. A check that may not run has failed.
pub(super) async fn run_one(work: &GoalAtWork, command: &str, kind: Kind) -> (CheckResult, Run) {
    let first = work.origin.first_run(command).map(|first| &first.audit.run);
    let max_bytes = work.context.max_output_bytes / work.goal.checks.len().max(1);
    match approval(work, command).await {
        Ok(()) => run_approved(&work.context, command, kind, first, max_bytes).await,
        Err(refusal) => (CheckResult::new(command, false, refusal), Run::default()),
    }
}

/// Runs one check, and keeps about `max_bytes` of its output.
pub(super) async fn run_approved(
    context: &ToolContext,
    command: &str,
    kind: Kind,
    first: Option<&Run>,
    max_bytes: usize,
) -> (CheckResult, Run) {
    let shell = Shell {
        folder: context.workspace(),
        purpose: Purpose::Check,
        timeout: context.settings.goals.check_timeout.0,
        max_output_bytes: max_bytes.clamp(1 << 10, MAX_CHECK_OUTPUT_BYTES),
        secrets: &context.secrets,
        commands: &context.commands,
    };
    let script = match kind {
        Kind::Open => command.to_owned(),
        Kind::BeforeEdits => format!("{NO_BYTECODE}{command}"),
        Kind::Planted | Kind::Hidden => format!("{NO_BYTECODE}{OWN_PYTEST_CACHE}{command}"),
        Kind::Metric => format!(
            "{NO_BYTECODE}sedulo_streams=$(mktemp -d) || exit; trap 'rm -rf \"$sedulo_streams\"' EXIT; ( {command}\n) \
             >\"$sedulo_streams/out\" 2>\"$sedulo_streams/err\"; {STREAMS_APART}"
        ),
    };
    context.find_secrets_once().await;
    let (finished, run) = shell
        .run_check(
            &script,
            Reader::new(&probe(context), first),
            matches!(kind, Kind::Open | Kind::BeforeEdits),
        )
        .await;
    context.find_secrets().await;
    (CheckResult::new(command, finished.succeeded, context.secrets.redact(finished.report())), run)
}
