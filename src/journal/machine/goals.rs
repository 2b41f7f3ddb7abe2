//! The machine's steps that amend, resume, judge and end a goal.

use std::time::Duration;

use super::{Effect, Effects, Machine, Refusal};
use crate::base::clock::{Now, later};
use crate::base::id::GoalId;
use crate::goal::{
    Addition, Budget, Cause, ChangedFiles, Goal, GoalRecord, GoalStatus, Observations, Phase, Timers,
    Verdict, decide,
};
use crate::transcript::TurnEnding;

impl Machine {
    /// Clears the old goal if `replaces` names it, and otherwise refuses while that goal is active or paused.
    pub(super) fn replace_or_refuse_goal(
        &mut self,
        replaces: Option<GoalId>,
        effects: &mut impl Effects,
    ) -> Result<(), Refusal> {
        match &self.state.goal {
            Some(old) if replaces == Some(old.id) => self.clear_goal(effects),
            Some(old) if old.outcome().is_none_or(|outcome| outcome.status == GoalStatus::Paused) => {
                Err(Refusal::GoalExists(old.id))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn add_criterion(&mut self, text: String, effects: &mut impl Effects) -> Result<(), Refusal> {
        let goal = self.state.goal.as_ref().ok_or(Refusal::NoGoal)?;
        if goal.outcome().is_some_and(|outcome| outcome.status == GoalStatus::Done) {
            return Err(Refusal::Invalid("the goal is already done; start a new one".into()));
        }
        Goal::clone(&goal.goal).done_when(&text).validate().map_err(Refusal::Invalid)?;
        // A running judge does not know the new criterion, so it is cancelled and starts again.
        if goal.phase == Phase::Unjudged {
            self.cancel_job(TurnEnding::Cancelled, effects);
        }
        self.record_goal(GoalRecord::CriterionAdded { text }, effects);
        Ok(())
    }

    pub(super) fn add_to_goal(
        &mut self,
        addition: Box<Addition>,
        effects: &mut impl Effects,
    ) -> Result<(), Refusal> {
        let goal = self.state.goal.as_ref().ok_or(Refusal::NoGoal)?;
        match goal.outcome().map(|outcome| outcome.status) {
            None => return Err(Refusal::Invalid("the goal is active; pause it before you add to it".into())),
            Some(GoalStatus::Done) => {
                return Err(Refusal::Invalid("the goal is already done; start a new one".into()));
            }
            Some(_) => {}
        }
        let mut whole = Goal::clone(&goal.goal);
        whole.extend(&addition.more);
        whole.validate().map_err(Refusal::Invalid)?;
        self.finish_goal(None, effects);
        self.record_goal(GoalRecord::Added(addition), effects);
        Ok(())
    }

    pub(super) fn resume(
        &mut self,
        budget: Budget,
        now: Now,
        effects: &mut impl Effects,
    ) -> Result<(), Refusal> {
        let goal = self.state.goal.as_ref().ok_or(Refusal::NoGoal)?;
        if goal.outcome().is_some_and(|outcome| outcome.status != GoalStatus::Done) {
            let limits = budget.or(goal.limits);
            self.finish_goal(None, effects);
            self.record_goal(GoalRecord::Resumed { limits, at: now.time }, effects);
            self.timers = Timers::for_new_run(limits, now);
            self.held = false;
        }
        Ok(())
    }

    pub(super) fn clear_goal(&mut self, effects: &mut impl Effects) -> Result<(), Refusal> {
        let id = self.state.goal.as_ref().ok_or(Refusal::NoGoal)?.id;
        self.finish_goal(None, effects);
        self.cancel_goal_job(effects);
        self.record_goal(GoalRecord::Cleared { id }, effects);
        Ok(())
    }

    /// Makes the goal wait for `length`.
    pub(super) fn start_wait(
        &mut self,
        cause: Cause,
        length: Duration,
        reason: String,
        now: Now,
        effects: &mut impl Effects,
    ) {
        self.timers.wait_ends = now.elapsed.plus(length);
        let until = later(now.time, length);
        self.record_goal(
            GoalRecord::Waiting { until, reason, cause: Some(cause), length: Some(length) },
            effects,
        );
    }

    /// Records the verdict on a turn, and ends the goal or makes it wait if the verdict calls for that.
    pub(super) fn assessed(&mut self, observations: Observations, now: Now, effects: &mut impl Effects) {
        let Some(goal) = self.state.active_goal() else { return };
        let assessment = decide(goal, observations);
        let (verdict, reason, wait) = (assessment.verdict, assessment.reason.clone(), assessment.wait);
        let cause = Cause::of_verdict(assessment.process.clone());
        self.record_goal(GoalRecord::Judged(assessment), effects);
        let repeats = self.state.active_goal().and_then(|goal| goal.repeats).map_or(0, |(_, count)| count);
        match verdict {
            Verdict::Done => self.end_goal(GoalStatus::Done, &reason, now, effects),
            Verdict::Blocked => self.end_goal(GoalStatus::Blocked, &reason, now, effects),
            _ if self.rules.stall_turns > 0 && repeats >= self.rules.stall_turns => {
                let reason = format!("{repeats} turns in a row were identical; last verdict: {reason}");
                self.end_goal(GoalStatus::Stalled, &reason, now, effects);
            }
            _ if self.end_if_budget_spent(now, effects) => {}
            Verdict::Wait => self.start_wait(cause, wait.unwrap_or_default(), reason, now, effects),
            Verdict::Continue => {}
        }
    }

    /// Ends the goal if its turns or tokens are used up. Returns whether it did.
    pub(super) fn end_if_budget_spent(&mut self, now: Now, effects: &mut impl Effects) -> bool {
        let Some(goal) = self.state.active_goal() else { return false };
        let mut reason = if goal.turns >= goal.limits.turns {
            format!("the turn budget of {} is spent", goal.limits.turns)
        } else if goal.tokens_spent() {
            format!("the token budget is spent, after {} tokens", goal.usage.total())
        } else {
            return false;
        };
        if let Some(last) = &goal.last_assessment {
            reason = format!("{reason}; last verdict: {}", last.reason);
        }
        self.end_goal(GoalStatus::OutOfBudget, &reason, now, effects);
        true
    }

    /// Ends the goal if it is active. If its files must be looked at first, the job `Conclude` follows.
    pub(super) fn end_goal(
        &mut self,
        status: GoalStatus,
        reason: &str,
        now: Now,
        effects: &mut impl Effects,
    ) {
        let Some(goal) = self.state.active_goal() else { return };
        let timeline = &self.state.timeline;
        let has_written = timeline.steps.len() > timeline.steps_before_goal;
        // A resume compares the files with those that this run left.
        let must_look = has_written || (goal.goal.watches_files() && status != GoalStatus::Done);
        self.cancel_goal_job(effects);
        let (reason, took) = (reason.to_owned(), self.timers.run_began.map(|began| began.until(now.elapsed)));
        let record = if must_look && !self.busy && !self.draining {
            GoalRecord::Ending { status, reason, took }
        } else {
            GoalRecord::Finished { status, reason, took, files: (!has_written).then(ChangedFiles::default) }
        };
        self.record_goal(record, effects);
    }

    /// Records the second step of a goal's ending, if that is still to come.
    pub(super) fn finish_goal(&mut self, files: Option<ChangedFiles>, effects: &mut impl Effects) {
        let Some(Phase::Ending(outcome)) = self.state.goal.as_ref().map(|goal| &goal.phase) else { return };
        let (status, reason) = (outcome.status, outcome.reason.clone());
        if std::mem::take(&mut self.busy) {
            effects(Effect::CancelJob, &self.state);
        }
        self.record_goal(GoalRecord::Finished { status, reason, took: None, files }, effects);
    }
}
