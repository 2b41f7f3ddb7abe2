//! The jobs around a goal's turns: its baseline, the assessment of each turn, and its conclusion.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tracing::Span;

use super::live_session::LiveSession;
use crate::actors::shared::history::History;
use crate::actors::shared::messages::{Assess, GoalAtWork, TakeBaseline};
use crate::base::error::{Error, Result};
use crate::base::timeout::within;
use crate::goal::{Baseline, ChangedFiles, GoalStatus, Observations};
use crate::journal::{Bookmark, Record};
use crate::tools::ToolContext;
use crate::workspace::blocking;
use crate::workspace::checkpoint::Interval;

/// How long the list of changed files may delay a goal's ending. Ctrl-C must not feel slow, so a pause waits less.
const CONCLUSION_WAIT: Duration = Duration::from_secs(30);
const CONCLUSION_WAIT_WHEN_PAUSED: Duration = Duration::from_secs(2);

impl LiveSession {
    fn goal_at_work(&self, context: ToolContext, span: Span) -> Result<GoalAtWork> {
        let machine = self.machine();
        let progress = machine.state().active_goal().ok_or(Error::NoGoal)?;
        Ok(GoalAtWork {
            goal: progress.goal.clone(),
            protected: progress.protected.clone(),
            origin: Arc::clone(&progress.origin),
            plan: progress.plan.clone(),
            ratchet: progress.ratchet.clone(),
            funds: progress.funds().within(machine.state().session_funds()),
            budget: self.entry.tree.budget.clone(),
            approved: Default::default(),
            first_checkpoint: machine.state().timeline.goal_start,
            trail: self.recall(|recall| recall.work.clone()),
            text_changes: self.recall(|recall| recall.texts.for_judge()),
            new_digest: Arc::default(),
            context,
            services: self.services.clone(),
            span,
            lease: self.lease(),
        })
    }

    /// Saves the files, and then has GoalJudge run the checks that have not run yet.
    pub(super) async fn take_baseline(self: &Rc<Self>, context: ToolContext, span: Span) -> Result<Baseline> {
        let (is_audited, left, is_first) = {
            let machine = self.machine();
            let progress = machine.state().active_goal().ok_or(Error::NoGoal)?;
            (progress.goal.is_audited(), progress.files_left, progress.total_turns == 0)
        };
        self.commit().await?;
        let now = self.look_at_files(&context, is_audited).await;
        // A check may change files, so the way back is stored first.
        self.commit().await?;
        let (reply, baseline) = oneshot::channel();
        self.entry.worker.tell(TakeBaseline {
            work: self.goal_at_work(context, span)?,
            left,
            now,
            is_first,
            reply,
        });
        Ok(baseline.await.unwrap_or_else(|_| Baseline {
            warnings: vec![
                "the checks' first run panicked, so they are not audited; the log says where".to_owned(),
            ],
            ..Baseline::default()
        }))
    }

    /// Asks GoalJudge about the turn that has just ended.
    pub(super) async fn assess(self: &Rc<Self>, context: ToolContext, span: Span) -> Result<Observations> {
        self.commit().await?;
        let (reply, observations) = oneshot::channel();
        let answer = self.machine().state().answer.clone();
        let work = self.goal_at_work(context, span)?;
        let new_digest = work.new_digest.clone();
        self.entry.worker.tell(Assess { work, answer, reply });
        // A judge that panicked has observed nothing, and then the goal goes on.
        let observations = observations.await.unwrap_or_default();
        // No turn has begun since, because that would have cancelled this job.
        if let Some(digest) = new_digest.lock().take() {
            self.note(Record::Bookmark(Box::new(Bookmark::Work(digest))));
        }
        Ok(observations)
    }

    /// Saves the files as a run leaves them, and lists those that the goal has changed.
    pub(super) async fn conclude(&self, context: &ToolContext) -> Option<ChangedFiles> {
        let (status, is_audited) = {
            let machine = self.machine();
            let progress = machine.state().goal.as_ref()?;
            (progress.outcome()?.status, progress.goal.is_audited())
        };
        let listing = async {
            self.take_last_checkpoint(context).await;
            let is_unended = self.machine().state().timeline.has_open_step();
            if status != GoalStatus::Done || is_unended {
                self.look_at_files(context, is_audited).await;
            }
            let intervals: Vec<_> = {
                let machine = self.machine();
                let timeline = &machine.state().timeline;
                timeline
                    .ended_steps(None)
                    .skip(timeline.steps_before_goal)
                    .map(|step| Interval::of(&step))
                    .collect::<Option<_>>()?
            };
            let Some((first, last)) = intervals.first().zip(intervals.last()) else {
                return Some(ChangedFiles::default());
            };
            let checkpoints = self.services.checkpoints_of(context);
            let ignored = checkpoints.lost_ignored_files(first.from, last.to).await.ok()?;
            let mut files = ChangedFiles::from(checkpoints.changes(intervals).await.ok()?);
            files.ignored = ignored;
            Some(files)
        };
        let wait = if status == GoalStatus::Paused { CONCLUSION_WAIT_WHEN_PAUSED } else { CONCLUSION_WAIT };
        within(wait, listing).await?
    }

    /// Removes the audit's failing test, if this session's process may have died while that was in the workspace.
    pub(super) async fn remove_left_plants(&self, context: &ToolContext) {
        let may_have_planted = self.machine().state().goal.as_ref().is_some_and(|progress| {
            progress.goal.is_audited()
                && progress.outcome().is_none_or(|outcome| outcome.status == GoalStatus::Paused)
        });
        if may_have_planted {
            let workspace = context.workspace.clone();
            blocking(move || workspace.sweep_plants()).await;
        }
    }
}
