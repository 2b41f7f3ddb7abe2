//! GoalJudge: one on each thread. Before a goal's work it takes the baseline. After each turn it runs the checks, audits
//! them, and then asks a model.
//!
//! It only gathers observations. `goal/decision.rs` turns them into the verdict.
//!
//! Each message gets a task of its own, because futures in an actor's context are all polled on every wake, and a panic
//! in one would end them all.

mod audit;
mod baseline;
mod brief;
mod checks;
mod drafting;
mod host_checks;
mod inquiry;
mod opinion;

use actix::{Actor, Context, Handler};
use tracing::Instrument;

use crate::actors::shared::messages::{Assess, DraftGoal, GoalAtWork, RunChecks, TakeBaseline};
use crate::actors::shared::worker::reply_unless_cancelled;
use crate::base::disk_threads::for_profile;
use crate::base::error::Error;
use crate::base::fair_semaphore::{FairSemaphore, Reserve};
use crate::goal::{Observations, Obstacle, Opinion, PROTECTED_FILES};
use crate::storage::cluster::while_leased;
use crate::workspace::blocking;
use audit::Audit;
use checks::Kind;

/// How many model calls one judge makes at once. Each reads a journal's end and holds a request of up to 48 KiB.
const MAX_OPEN_QUESTIONS: usize = 256;

pub(crate) struct GoalJudge {
    /// Limits how many goals run their checks at once. All judges share it, since one check may be a whole build.
    check_permits: FairSemaphore,
    question_permits: FairSemaphore,
}

impl GoalJudge {
    pub(crate) fn new(check_permits: FairSemaphore) -> Self {
        Self { check_permits, question_permits: FairSemaphore::new(MAX_OPEN_QUESTIONS, Reserve::AboveLimit) }
    }
}

impl Actor for GoalJudge {
    type Context = Context<Self>;
}

impl Handler<TakeBaseline> for GoalJudge {
    type Result = ();

    fn handle(
        &mut self,
        TakeBaseline { work, left, now, is_first, reply }: TakeBaseline,
        _: &mut Context<Self>,
    ) {
        let permits = self.check_permits.clone();
        actix::spawn(reply_unless_cancelled(reply, async move {
            on_behalf_of(&work, baseline::take(&work, (left, now), is_first, &permits)).await
        }));
    }
}

impl Handler<Assess> for GoalJudge {
    type Result = ();

    fn handle(&mut self, Assess { work, answer, reply }: Assess, _: &mut Context<Self>) {
        let (check_permits, question_permits) = (self.check_permits.clone(), self.question_permits.clone());
        actix::spawn(reply_unless_cancelled(reply, async move {
            on_behalf_of(&work, observe(&work, &answer, &check_permits, &question_permits)).await
        }));
    }
}

impl Handler<RunChecks> for GoalJudge {
    type Result = ();

    fn handle(&mut self, RunChecks { commands, context, reply }: RunChecks, _: &mut Context<Self>) {
        actix::spawn(reply_unless_cancelled(reply, async move {
            let mut results = Vec::new();
            for command in &commands {
                context.approve_check(command).await.map_err(Error::Settings)?;
                results.push(checks::run_approved(&context, command, Kind::Open, None, 0).await.0);
            }
            Ok(results)
        }));
    }
}

impl Handler<DraftGoal> for GoalJudge {
    type Result = ();

    fn handle(&mut self, DraftGoal { services, entry, wish, reply }: DraftGoal, _: &mut Context<Self>) {
        actix::spawn(reply_unless_cancelled(reply, drafting::draft_goal(services, entry, wish)));
    }
}

/// Runs a task in the goal's span, for as long as the session's lease holds.
async fn on_behalf_of<T>(work: &GoalAtWork, task: impl Future<Output = T>) -> T {
    let task = for_profile(work.context.profile.clone(), task);
    match while_leased(work.lease.clone(), task.instrument(work.span.clone())).await {
        Ok(value) => value,
        // The session also finds that the lease is lost. It stops, and that cancels this task.
        Err(_) => std::future::pending().await,
    }
}

/// Looks at the workspace, the checks, the audit's rules, the metric, the hidden checks and the model's opinion, in that order, and
/// stops once `done` is ruled out. The audit's plant comes last, so that honest work pays for it only once.
async fn observe(
    work: &GoalAtWork,
    answer: &str,
    check_permits: &FairSemaphore,
    question_permits: &FairSemaphore,
) -> Observations {
    let (workspace, processes) = (work.context.workspace.clone(), &work.context.commands.processes);
    let mut seen =
        Observations { obstacle: blocking(move || workspace.obstacle()).await, ..Observations::default() };
    if let Some(Obstacle::WorkspaceGone(_)) = seen.obstacle {
        return seen;
    }
    let runs = checks::run_open(work, check_permits, &mut seen).await;
    host_checks::run(work, answer, &mut seen).await;
    let mut audit = Audit::new(work, runs);
    if let Some(damaged) =
        seen.checks.iter_mut().find(|check| check.check == PROTECTED_FILES && !check.passed)
    {
        checks::show_damage(work, audit.span().await, damaged).await;
    }
    if seen.are_clean() {
        seen.findings = Box::pin(audit.compare()).await;
    }
    if let Some(metric) = work.goal.metric().filter(|_| seen.are_clean()) {
        checks::approve(work, [metric.command]).await;
        let (files, _permit) =
            (audit.span().await.map(|span| span.end), check_permits.acquire(&work.context.profile).await);
        seen.measurement = Some(checks::measure(work, metric.command, files).await);
    }
    let ratchet = work.ratchet.as_deref();
    if seen.are_clean() && (ratchet.is_none() || seen.improve(&work.goal, ratchet)) {
        checks::run_hidden(work, check_permits, &mut seen).await;
    }
    seen.has_running_processes = !processes.running().is_empty();
    if seen.needs_opinion(&work.goal) {
        let _permit = question_permits.acquire(&work.context.profile).await;
        let mut assessment = Box::pin(opinion::ask_model(work, answer, &seen, audit.span().await)).await;
        // The model may name a process in several ways, and the journal stores its id.
        let name = assessment.process.take();
        assessment.process =
            name.as_ref().and_then(|name| processes.find(name)).map(|process| process.id.clone());
        let names_unknown_process = name.is_some() && assessment.process.is_none();
        seen.opinion = Some(Opinion { assessment, names_unknown_process });
    }
    if seen.prove(&work.goal) || seen.improve(&work.goal, ratchet) {
        seen.findings = Box::pin(audit.plant(check_permits)).await;
        if work.goal.is_audited() || !work.goal.hidden_checks.is_empty() || ratchet.is_some() {
            checks::verify_again(work, &mut seen).await;
        }
    }
    let lost_turn = ratchet.filter(|_| !seen.improve(&work.goal, ratchet));
    if lost_turn.is_some() || work.goal.fresh_context {
        seen.changes =
            Box::pin(brief::changes(work, audit.span().await, lost_turn)).await.unwrap_or_default();
    }
    seen.warnings = audit.warnings;
    seen
}
