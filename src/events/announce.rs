//! Turns a journal's records into the events that announce them.

use super::event::EventKind;
use crate::base::id::Cursor;
use crate::base::model_error::Omission;
use crate::goal::{Baseline, GoalProgress, GoalRecord, Measurement};
use crate::journal::{CheckpointRecord, Record, SessionState, TODO};
use crate::transcript::{Image, Message, ToolCall};

/// Calls `emit` with each event that announces the journal record at `position`. `state` must already include that
/// record.
pub(crate) fn announce(
    position: u64,
    record: Record,
    state: &SessionState,
    mut emit: impl FnMut(Cursor, EventKind),
) {
    let mut parts = 0..;
    let mut emit = |event| emit(Cursor { record: position, part: parts.next().unwrap_or_default() }, event);
    match record {
        Record::Bookmark(_) | Record::ReviewDue(_) | Record::Saw(_) | Record::Spent(_) | Record::Told(_) => {}
        Record::LeftOut(Omission::Reasoning) | Record::ModelChosen(_) | Record::Steered => {}
        Record::Checkpoint(CheckpointRecord::RewindFinished(end)) => {
            let saves = state.timeline.saves().count() as u32;
            emit(EventKind::RewindFinished { error: end.error, warnings: end.warnings, saves })
        }
        Record::Checkpoint(_) | Record::Approval(_) | Record::Withdrawn | Record::AnswerSchema(_) => {}
        Record::LeftOut(Omission::Images) => emit(EventKind::Warning {
            message:
                "the model's server refused a picture, so the pictures sent so far are now replaced by notes"
                    .to_owned(),
        }),
        Record::Queued(message) => emit(EventKind::MessageQueued { text: message.text, steers: false }),
        Record::Steering(message) => emit(EventKind::MessageQueued { text: message.text, steers: true }),
        Record::Message(Message::User { text, author, mut images }) => {
            images.iter_mut().for_each(Image::unload);
            emit(EventKind::UserMessage { text, author, images })
        }
        Record::TurnStarted { author, .. } => {
            let goal = state.goal_at_work();
            let (goal_turn, max_turns) = (goal.map(|goal| goal.turns), goal.map(|goal| goal.limits.turns));
            emit(EventKind::TurnStarted { turn: state.turns, author, goal_turn, max_turns });
        }
        Record::Message(Message::Assistant(reply)) => {
            let calls = reply.calls.into_iter().map(|call| ToolCall { extra: None, ..call }).collect();
            emit(EventKind::Replied { text: reply.text, calls, usage: reply.usage })
        }
        Record::Message(Message::Tool(mut result)) => {
            result.images.iter_mut().for_each(Image::unload);
            let has_planned = result.name == TODO && !result.failed;
            emit(EventKind::ToolFinished(result));
            if has_planned {
                emit(EventKind::Plan { todos: state.plan.to_vec() });
            }
        }
        Record::TurnFinished { ending, error } => emit(EventKind::TurnFinished(state.turn_as(ending, error))),
        Record::Compacted(done) if done.is_fresh => {}
        Record::Compacted(done) => emit(EventKind::Compacted {
            tokens_before: done.tokens_before,
            tokens_after: done.tokens_after,
            summarised: done.summarised,
        }),
        Record::Goal(record) => announce_goal(record, state, emit),
    }
}

fn announce_goal(record: GoalRecord, state: &SessionState, mut emit: impl FnMut(EventKind)) {
    let goal = state.goal.as_ref();
    match record {
        GoalRecord::Started { limits, .. } | GoalRecord::Resumed { limits, .. } => {
            let resumed = matches!(record, GoalRecord::Resumed { .. });
            if let Some(goal) = goal {
                let text = goal.goal.text.clone();
                emit(EventKind::GoalStarted { goal: goal.id, text, max_turns: limits.turns, resumed });
            }
        }
        GoalRecord::CriterionAdded { text } => emit(EventKind::CriterionAdded { text }),
        GoalRecord::Judged(found) => {
            found.checks.into_iter().map(EventKind::Check).for_each(&mut emit);
            found.findings.into_iter().map(EventKind::Finding).for_each(&mut emit);
            found.warnings.into_iter().for_each(|message| emit(EventKind::Warning { message }));
            found.score.into_iter().for_each(|score| emit(EventKind::Score(score.0)));
            let reason = match found.failure {
                Some(cause) => {
                    emit(EventKind::JudgeFailed { cause, reason: found.reason });
                    "the judge gave no verdict".to_owned()
                }
                None => found.reason,
            };
            emit(EventKind::Verdict { verdict: found.verdict, reason, usage: found.usage });
        }
        GoalRecord::Waiting { until, reason, .. } => {
            if let Some(wait) = goal.and_then(|goal| goal.wait.as_ref()) {
                emit(EventKind::GoalWaiting { until, cause: wait.cause(), reason });
            }
        }
        GoalRecord::Finished { .. } => {
            goal.and_then(|goal| goal.outcome().cloned())
                .map(EventKind::GoalFinished)
                .into_iter()
                .for_each(emit);
        }
        GoalRecord::Baseline(baseline) => announce_baseline(*baseline, state, emit),
        GoalRecord::Added(_) | GoalRecord::Ending { .. } | GoalRecord::HandedOver => {}
        GoalRecord::Woken | GoalRecord::ProcessEnded { .. } => {}
        GoalRecord::Cleared { id } => emit(EventKind::GoalCleared { goal: id }),
    }
}

fn announce_baseline(baseline: Baseline, state: &SessionState, mut emit: impl FnMut(EventKind)) {
    let Baseline { checks, checks_of_user_changes, measurement, mut warnings, .. } = baseline;
    warnings.extend(checks.iter().filter_map(|first| first.warning()));
    let are_all = state
        .goal
        .as_ref()
        .is_some_and(|goal| goal.goal.checks.len() == checks.len() && goal.goal.metric().is_none());
    let has_unsaved_work = |goal: &GoalProgress| goal.total_turns > 0 && goal.origin.files.is_none();
    if !checks.is_empty() && state.goal.as_ref().is_some_and(has_unsaved_work) {
        warnings.push(
            "this goal's earlier turns have no checkpoint, so the audit cannot tell whether they changed the checks; read \
             those changes yourself"
                .to_owned(),
        );
    } else if are_all && !checks.is_empty() && checks.iter().all(|first| first.result.passed) {
        warnings.push(
            "the checks already pass before any work, so they can show only that nothing broke; add one that fails \
             until the goal is met"
                .to_owned(),
        );
    }
    let mut results = checks.iter().map(|first| &first.result).chain(checks_of_user_changes.iter().flatten());
    if measurement.is_some() && results.any(|result| !result.passed) {
        warnings.push("a check fails before the work, so no turn is kept until one both mends it and improves the score".to_owned());
    }
    let is_unjudged = |goal: &GoalProgress| !goal.goal.has_judge() && !goal.goal.constraints.is_empty();
    if measurement.is_some() && state.goal.as_ref().is_some_and(is_unjudged) {
        warnings.push(
            "no judge reads this goal's work, so nothing enforces its constraints; make them checks"
                .to_owned(),
        );
    }
    checks.into_iter().for_each(|first| emit(EventKind::BaselineCheck(first.result)));
    if let Some(Measurement { score: Ok(score), .. }) = measurement {
        emit(EventKind::BaselineScore { score });
    }
    warnings.into_iter().for_each(|message| emit(EventKind::Warning { message }));
}
