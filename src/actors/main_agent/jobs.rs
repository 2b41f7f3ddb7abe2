//! Makes the future of each job that the goal machine can ask for, and runs it.

use std::sync::Arc;

use actix::Context;
use futures_util::FutureExt;

use super::hints::Hinter;
use super::{MainAgent, Task, event_of, spans, structured_answer};
use crate::actors::shared::history::History;
use crate::actors::shared::session_tree::SharedBudget;
use crate::actors::shared::tool_loop::ToolLoop;
use crate::base::error::Result;
use crate::base::id::CheckpointId;
use crate::events::EventKind;
use crate::journal::{Generation, Input, JobResult, TurnEnd};
use crate::library::Writer;
use crate::storage::cluster::while_leased;
use crate::tools::ToolContext;
use crate::transcript::ToolCall;

impl MainAgent {
    /// Runs a job while the session's lease holds, and gives its result to the machine.
    pub(super) fn start_job(
        &self,
        generation: Generation,
        work: impl Future<Output = Result<JobResult>> + 'static,
        ctx: &mut Context<Self>,
    ) -> Task {
        let then = move |outcome, agent: &mut Self, ctx: &mut Context<Self>| match outcome {
            Ok(result) => agent.advance(Input::Done(generation, result), ctx),
            Err(error) => agent.fail(error, ctx),
        };
        self.launch(while_leased(self.session.lease(), work).map(Result::flatten), then, ctx)
    }

    /// Returns the tool context for the latest turn. Its output limit is read again, since the model's window may have
    /// become known.
    pub(super) fn current_context(&self) -> ToolContext {
        let max_output_bytes =
            self.session.conversation(|conversation| conversation.endpoint().max_output_bytes());
        let turn = self.session.machine().state().turns;
        let mut writer = Writer::clone(&self.context.writer);
        writer.source.turns = Some((turn, turn));
        let settings = self.session.entry.settings();
        let works_on_goal = self.session.works_on_goal();
        ToolContext {
            max_output_bytes,
            settings,
            works_on_goal,
            writer: Arc::new(writer),
            ..self.context.clone()
        }
    }

    /// Makes the job that runs the open turn.
    pub(super) fn turn(&self) -> impl Future<Output = Result<JobResult>> + use<> {
        let (session, tools, context) = (self.session.clone(), self.tools.clone(), self.current_context());
        let number = session.machine().state().turns;
        let span =
            self.spans.child(Some(number), |parent| tracing::info_span!(parent: parent, "turn", number));
        let replies = session.machine().state().replies_so_far();
        if session.entry.tree.depth == 0 && replies == 0 {
            session.entry.tree.budget.lock().children = 0;
        }
        let effort = session.machine().state().goal_at_work().and_then(|progress| progress.goal.effort);
        // A turn that goes on after an outage or an approval keeps its count of replies. Otherwise it could be endless.
        let max_iterations = context.settings.agent.max_iterations.get().saturating_sub(replies);
        let under_way = context.writes.begin();
        let turn = async move {
            let _under_way = under_way;
            session.refresh_context().await?;
            let entry = &session.entry;
            let tool_loop = ToolLoop {
                tools: &tools,
                context: &context,
                purpose: session.services.purpose,
                effort,
                max_iterations,
                observer: &|progress| {
                    SharedBudget::observe(&entry.tree.budget, &progress);
                    entry.publish_some(|| event_of(&progress))
                },
                on_call: &|call| {
                    entry.publish(|| EventKind::ToolStarted(ToolCall { extra: None, ..call.clone() }))
                },
            };
            let end = structured_answer::run_turn(&tool_loop, &session).await?;
            if session.owes_last_checkpoint() && !matches!(end, TurnEnd::Asking(_)) {
                Box::pin(session.take_last_checkpoint(&context)).await;
            }
            Box::pin(session.sync_command_writes(&context)).await;
            Ok(JobResult::Turn(end))
        };
        spans::in_span(turn, span)
    }

    /// Makes the job that puts the workspace's files back.
    pub(super) fn restore(&self, target: CheckpointId) -> impl Future<Output = Result<JobResult>> + use<> {
        let (session, context) = (self.session.clone(), self.context.clone());
        async move { session.restore(&context, target).await.map(JobResult::Restore) }
    }

    pub(super) fn baseline(&self) -> impl Future<Output = Result<JobResult>> + use<> {
        let (session, context) = (self.session.clone(), self.current_context());
        let span = self.spans.child(None, |parent| tracing::info_span!(parent: parent, "baseline"));
        let hinter = self.hinter();
        async move {
            let baseline = session.take_baseline(context, span).await?;
            hinter.after_checks(baseline.checks.iter().map(|first| &first.result).collect(), true).await;
            Ok(JobResult::Baseline(baseline.into()))
        }
    }

    pub(super) fn assess(&self) -> impl Future<Output = Result<JobResult>> + use<> {
        let (session, context) = (self.session.clone(), self.current_context());
        let turn = session.machine().state().turns;
        let span = self.spans.child(None, |parent| tracing::info_span!(parent: parent, "judge", turn));
        let hinter = self.hinter();
        async move {
            let observations = session.assess(context, span).await?;
            hinter.after_checks(observations.checks.iter().collect(), false).await;
            Ok(JobResult::Assess(observations))
        }
    }

    pub(super) fn hinter(&self) -> Box<Hinter> {
        Hinter::new(&self.session, &self.tools, &self.context)
    }

    pub(super) fn conclude(&self) -> impl Future<Output = Result<JobResult>> + use<> {
        let (session, context) = (self.session.clone(), self.context.clone());
        async move { Ok(JobResult::Conclude(session.conclude(&context).await)) }
    }
}
