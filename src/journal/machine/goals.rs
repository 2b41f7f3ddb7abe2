//! The machine's steps that amend, resume, judge and end a goal.

use std::time::Duration;

use super::{Effect, Effects, Machine, Refusal};
use crate::base::clock::{Now, later};
use crate::base::id::GoalId;
use crate::base::text::one_line;
use crate::goal::{
    Addition, Baseline, Budget, Cause, ChangedFiles, Goal, GoalProgress, GoalRecord, GoalStatus, Measurement,
    MetricOutcome, Observations, Phase, Standing, Timers, Verdict, decide,
};
use crate::journal::{CheckpointRecord, Record};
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
        if addition.more.metric().is_some() {
            return Err(Refusal::Invalid("a resume cannot change what is measured; start a new goal".into()));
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
        if self.state.active_goal().is_some() {
            self.start_owed_restore(effects);
        }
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

    /// Records the baseline, and ends a goal whose metric cannot be measured or needs no work.
    pub(super) fn took_baseline(&mut self, baseline: Box<Baseline>, now: Now, effects: &mut impl Effects) {
        let measurement = baseline.measurement.clone();
        self.record_goal(GoalRecord::Baseline(baseline), effects);
        let Some(progress) = self.state.active_goal() else { return };
        let (goal, Some(metric)) = (&progress.goal, progress.goal.metric()) else { return };
        let passed_first =
            |check: &String| progress.origin.first_run(check).is_some_and(|first| first.result.passed);
        let asks_no_more = goal.checks.iter().all(passed_first)
            && goal.hidden_checks.is_empty()
            && goal.host_checks.is_empty()
            && goal.criteria.is_empty();
        let (status, reason) = match measurement {
            Some(Measurement { score: Err(cause), .. }) => (
                GoalStatus::Failed,
                format!(
                    "the metric `{}` gives no score, because {cause}; make it print a plain number last",
                    one_line(metric.command, 80)
                ),
            ),
            Some(Measurement { score: Ok(score), files: Some(_), .. })
                if progress.total_turns == 0 && metric.is_reached(score) && asks_no_more =>
            {
                (GoalStatus::Done, format!("the score is {score} already, which meets the target"))
            }
            Some(Measurement { files: Some(_), .. }) => return,
            None if progress.ratchet.is_some() => return,
            _ => (
                GoalStatus::Failed,
                "no checkpoint could be taken, so no turn could be taken back; see the warning".to_owned(),
            ),
        };
        self.end_goal(status, &reason, now, effects);
    }

    /// Records the intent to put the ratchet's best version back, if that is owed and nothing else runs.
    pub(super) fn start_owed_restore(&mut self, effects: &mut impl Effects) {
        let best = self.state.goal.as_ref().and_then(GoalProgress::owed_restore);
        if let Some(best) = best.filter(|_| !self.state.in_turn() && !self.state.is_rewinding()) {
            self.record(Record::Checkpoint(CheckpointRecord::RestoreStarted(best)), effects);
        }
    }

    /// Fails a goal whose best version could not be put back.
    pub(super) fn stop_if_stuck(&mut self, error: Option<String>, now: Now, effects: &mut impl Effects) {
        let ratchet = self.state.active_goal().and_then(|goal| goal.ratchet.as_ref());
        if let Some(error) =
            error.filter(|_| ratchet.is_some_and(|ratchet| ratchet.standing == Standing::Stuck))
        {
            self.end_goal(GoalStatus::Failed, &error, now, effects);
        }
    }

    /// Records the verdict on a turn, and ends the goal or makes it wait if the verdict calls for that.
    pub(super) fn assessed(&mut self, observations: Observations, now: Now, effects: &mut impl Effects) {
        let Some(goal) = self.state.active_goal() else { return };
        let assessment = decide(goal, observations);
        let (verdict, reason, wait) = (assessment.verdict, assessment.reason.clone(), assessment.wait);
        let cause = Cause::of_verdict(assessment.process.clone());
        self.record_goal(GoalRecord::Judged(assessment), effects);
        let repeats = self.state.active_goal().and_then(|goal| goal.repeats).map_or(0, |(_, count)| count);
        let without_gain = self
            .state
            .active_goal()
            .and_then(|goal| goal.ratchet.as_ref())
            .map_or(0, |it| it.turns_without_gain);
        match verdict {
            Verdict::Done => self.end_goal(GoalStatus::Done, &reason, now, effects),
            Verdict::Blocked => self.end_goal(GoalStatus::Blocked, &reason, now, effects),
            _ if self.rules.stall_turns > 0 && repeats >= self.rules.stall_turns => {
                let reason = format!("{repeats} turns in a row were identical; last verdict: {reason}");
                self.end_goal(GoalStatus::Stalled, &reason, now, effects);
            }
            _ if self.rules.plateau_turns > 0 && without_gain >= self.rules.plateau_turns => {
                self.end_goal(
                    GoalStatus::Stalled,
                    &format!("{without_gain} turns in a row brought no better score"),
                    now,
                    effects,
                );
            }
            _ if self.end_if_budget_spent(now, effects) => {}
            Verdict::Wait => self.start_wait(cause, wait.unwrap_or_default(), reason, now, effects),
            Verdict::Continue => {}
        }
    }

    /// Ends the goal if its turns, tokens or money are used up. Returns whether it did.
    pub(super) fn end_if_budget_spent(&mut self, now: Now, effects: &mut impl Effects) -> bool {
        let Some(goal) = self.state.active_goal() else { return false };
        let mut reason = if goal.turns >= goal.limits.turns {
            format!("the turn budget of {} is spent", goal.limits.turns)
        } else if goal.funds().tokens == Some(0) {
            format!("the token budget is spent, after {} tokens", goal.usage.total())
        } else if goal.funds().cost == Some(0) {
            goal.usage.cost_usd().map_or_else(
                || {
                    "a model call had no known price, so the cost budget cannot be kept; set `model.price`"
                        .to_owned()
                },
                |cost| format!("the cost budget is spent, after ${cost:.4}"),
            )
        } else if let Some(spent) = self.state.spent_budget() {
            spent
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
        let (status, reason) = with_scores(goal, status, reason);
        self.cancel_goal_job(effects);
        let took = self.timers.run_began.map(|began| began.until(now.elapsed));
        let owes_restore = self.state.goal.as_ref().is_some_and(|goal| goal.owed_restore().is_some());
        let is_free = !(self.busy || self.state.in_turn()) || (owes_restore && self.state.is_rewinding());
        let record = if owes_restore || (must_look && is_free && !self.draining) {
            GoalRecord::Ending { status, reason, took }
        } else {
            GoalRecord::Finished { status, reason, took, files: (!has_written).then(ChangedFiles::default) }
        };
        self.record_goal(record, effects);
    }

    /// Records the second step of a goal's ending, if that is still to come.
    pub(super) fn finish_goal(&mut self, files: Option<ChangedFiles>, effects: &mut impl Effects) {
        let Some(GoalProgress { phase: Phase::Ending(outcome), ratchet, .. }) = &self.state.goal else {
            return;
        };
        let (mut status, mut reason) = (outcome.status, outcome.reason.clone());
        if ratchet.as_ref().is_some_and(|ratchet| ratchet.standing != Standing::Best) {
            // A goal that is done cannot be resumed, and only a resume would finish this.
            status = if status == GoalStatus::Done { GoalStatus::Paused } else { status };
            reason += "; the best version is not back in the workspace yet, and a resume puts it there";
        }
        if !self.state.is_rewinding() && std::mem::take(&mut self.busy) {
            effects(Effect::CancelJob, &self.state);
        }
        self.record_goal(GoalRecord::Finished { status, reason, took: None, files }, effects);
    }
}

/// Gives the ending of a goal in view of its scores. One without a target has no end of its own, so it is done if it
/// has improved its score by the time that it runs out of budget or of ideas.
fn with_scores(goal: &GoalProgress, status: GoalStatus, reason: &str) -> (GoalStatus, String) {
    let Some((metric, ratchet)) = goal.goal.metric().zip(goal.ratchet.as_ref()) else {
        return (status, reason.to_owned());
    };
    let has_run_out = matches!(status, GoalStatus::OutOfBudget | GoalStatus::Stalled);
    let has_given_up = status == GoalStatus::Blocked && goal.gave_up.is_some();
    let MetricOutcome { start, best } = ratchet.scores;
    if (has_run_out || has_given_up) && goal.has_improved() {
        (
            GoalStatus::Done,
            format!(
                "the score went from {start} to {best}, and {}",
                reason.split("; last verdict").next().unwrap_or(reason)
            ),
        )
    } else if has_run_out && metric.target.is_none() {
        let cause = if ratchet.fails_a_check() {
            "the workspace fails a check since it was edited between two runs".to_owned()
        } else if best == start {
            format!("no turn beat the score {start}")
        } else {
            format!("after the edits between two runs, the score {best} does not beat the first, {start}")
        };
        (GoalStatus::Stalled, format!("{cause}; {reason}"))
    } else {
        (status, reason.to_owned())
    }
}
