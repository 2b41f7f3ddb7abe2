//! GoalJudge: one on each thread. After a goal's turn it runs the checks, and then asks a model.
//!
//! It only gathers observations. `goal/decision.rs` turns them into the verdict.
//!
//! Each message gets a task of its own, because futures in an actor's context are all polled on every wake, and a panic
//! in one would end them all.

mod checks;
mod drafting;
mod opinion;

use std::sync::Arc;

use actix::{Actor, Context, Handler};
use tokio::sync::Semaphore;
use tracing::Instrument;

use crate::actors::shared::messages::{Assess, DraftGoal, RunChecks};
use crate::actors::shared::services::Services;
use crate::actors::shared::worker::reply_unless_cancelled;
use crate::base::error::Error;
use crate::goal::{Goal, Observations, Opinion, ProtectedFiles};
use crate::storage::cluster::while_leased;
use crate::tools::ToolContext;

/// How many model calls one judge makes at once. Each reads a journal and holds a request of up to 32 KiB.
const MAX_OPEN_QUESTIONS: usize = 256;

pub(crate) struct GoalJudge {
    /// Limits how many goals run their checks at once. All judges share it, since one check may be a whole build.
    check_permits: Arc<Semaphore>,
    question_permits: Arc<Semaphore>,
}

/// The turn that is being judged.
struct JudgedTurn {
    goal: Arc<Goal>,
    protected: Arc<ProtectedFiles>,
    answer: String,
    context: ToolContext,
    services: Arc<Services>,
}

impl GoalJudge {
    pub(crate) fn new(check_permits: Arc<Semaphore>) -> Self {
        Self { check_permits, question_permits: Arc::new(Semaphore::new(MAX_OPEN_QUESTIONS)) }
    }
}

impl Actor for GoalJudge {
    type Context = Context<Self>;
}

impl Handler<Assess> for GoalJudge {
    type Result = ();

    fn handle(&mut self, message: Assess, _: &mut Context<Self>) {
        let Assess { goal, protected, answer, context, services, span, lease, reply } = message;
        let turn = JudgedTurn { goal, protected, answer, context, services };
        let (check_permits, question_permits) = (self.check_permits.clone(), self.question_permits.clone());
        actix::spawn(reply_unless_cancelled(reply, async move {
            match while_leased(lease, observe(&turn, &check_permits, &question_permits).instrument(span))
                .await
            {
                Ok(observations) => observations,
                // The session also finds that the lease is lost. It stops, and that cancels this task.
                Err(_) => std::future::pending().await,
            }
        }));
    }
}

impl Handler<RunChecks> for GoalJudge {
    type Result = ();

    fn handle(&mut self, RunChecks { commands, context, reply }: RunChecks, _: &mut Context<Self>) {
        actix::spawn(reply_unless_cancelled(reply, async move {
            let mut results = Vec::new();
            for command in &commands {
                results.push(checks::run_one(&context, command, 0).await.map_err(Error::Settings)?);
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

/// Runs the checks, and then asks the model if its opinion could change the verdict.
async fn observe(turn: &JudgedTurn, check_permits: &Semaphore, question_permits: &Semaphore) -> Observations {
    let processes = &turn.context.commands.processes;
    let checks = checks::run_all(turn, check_permits).await;
    let mut observations =
        Observations { checks, has_running_processes: !processes.running().is_empty(), opinion: None };
    if observations.needs_opinion(&turn.goal) {
        let _permit = question_permits.acquire().await;
        let mut assessment = opinion::ask_model(turn, &observations.checks).await;
        // The model may name a process in several ways, and the journal stores its id.
        let name = assessment.process.take();
        assessment.process =
            name.as_ref().and_then(|name| processes.find(name)).map(|process| process.id.clone());
        let names_unknown_process = name.is_some() && assessment.process.is_none();
        observations.opinion = Some(Opinion { assessment, names_unknown_process });
    }
    observations
}
