//! Makes an eval's cases from a profile's finished goals and their checkpoints.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::api::checkpoints::SessionFiles;
use crate::api::profile::Profile;
use crate::base::error::{Error, Result};
use crate::base::id::CheckpointId;
use crate::base::text::one_line;
use crate::goal::{Goal, GoalRecord, GoalStatus};
use crate::journal::{Record, SessionState};
use crate::learning::trials::{Case, Suite, SuiteCase};
use crate::storage::{Header, StoredSession};
use crate::workspace::checkpoint::Contents;

/// How many of the latest sessions are searched for goals.
const MAX_SESSIONS: usize = 2000;

/// A goal that ran until it was met or could get no further.
struct PastGoal {
    goal: Arc<Goal>,
    began: Timestamp,
    max_turns: u32,
    first: Option<CheckpointId>,
    /// The files with which the goal was met, if it was.
    solution: Option<CheckpointId>,
}

/// Returns up to `wanted` of the latest goals as cases, oldest first.
pub(super) async fn read_history(profile: &Profile, wanted: usize) -> Result<Suite> {
    let (mut cases, mut left_out) = (Vec::new(), BTreeMap::<String, u32>::new());
    let contents = Arc::default();
    let mut sessions = profile.sessions(None, MAX_SESSIONS).await?;
    sessions.retain(|session| session.goal.is_some());
    sessions.sort_by_key(|session| std::cmp::Reverse(session.updated));
    for session in sessions {
        if cases.len() == wanted {
            break;
        }
        let StoredSession { header, records, .. } =
            match profile.core.services.storage.read(profile.name(), &session.id).await {
                Err(Error::SessionNotFound(_)) => continue,
                stored => stored?,
            };
        for past in finished_goals(&records).into_iter().rev() {
            if cases.len() < wanted {
                match case_of(profile, &header, &past, &contents).await {
                    Ok(case) => cases.push((past.began, case)),
                    Err(why) => *left_out.entry(why).or_default() += 1,
                }
            }
        }
    }
    let warnings = Vec::from_iter(left_out.iter().map(|(why, count)| match count {
        1 => format!("a goal is left out: {why}"),
        _ => format!("{count} goals are left out, each since {why}"),
    }));
    cases.reverse();
    cases.sort_by_key(|(began, _)| *began);
    Ok(Suite { cases: cases.into_iter().map(|(_, case)| case).collect(), warnings, ..Suite::default() })
}

/// Lists a session's goals whose last run has ended by itself, oldest first.
fn finished_goals(records: &[Record]) -> Vec<PastGoal> {
    let (mut state, mut began, mut goals) = (SessionState::default(), Timestamp::default(), BTreeMap::new());
    for record in records {
        state.apply(record);
        match (record, &state.goal) {
            (Record::Goal(GoalRecord::Started { at, .. }), _) => began = *at,
            (Record::Goal(GoalRecord::Finished { status, .. }), Some(progress))
                if !matches!(status, GoalStatus::Paused | GoalStatus::Failed) =>
            {
                let last_step =
                    state.timeline.steps.iter().skip(state.timeline.steps_before_goal).next_back();
                let past = PastGoal {
                    goal: progress.goal.clone(),
                    began,
                    max_turns: progress.limits.turns.max(progress.total_turns),
                    first: state.timeline.goal_start,
                    solution: last_step.and_then(|step| step.after).filter(|_| *status == GoalStatus::Done),
                };
                goals.insert(progress.id.0, past);
            }
            _ => {}
        }
    }
    goals.into_values().collect()
}

/// The error says why the goal cannot be a case.
async fn case_of(
    profile: &Profile,
    header: &Header,
    past: &PastGoal,
    contents: &Arc<Mutex<Contents>>,
) -> Result<SuiteCase, String> {
    let goal = &past.goal;
    let obstacles = [
        (goal.checks.is_empty() && goal.hidden_checks.is_empty(), "it has no check command"),
        (!goal.host_checks.is_empty(), "it has a check of a host program"),
        (goal.metric().is_some(), "it has a number to improve"),
        (!goal.images.is_empty(), "it has pictures"),
        (!header.folders.is_empty(), "it worked in further folders"),
    ];
    if let Some((_, why)) = obstacles.into_iter().find(|(applies, _)| *applies) {
        return Err(why.to_owned());
    }
    let session = SessionFiles { core: profile.core.clone(), entry: profile.entry(header.id.clone()) };
    let checkpoints = session.checkpoints(&header.workspace);
    let export = |id| checkpoints.export(id, contents.clone(), profile.core.services.secrets.clone());
    let files = export(past.first.ok_or("it has no checkpoint")?).await.map_err(|cause| cause.to_string())?;
    let solution = match past.solution {
        Some(id) => export(id).await.ok(),
        None => None,
    };
    let (root, session) = (header.workspace.clone(), Some(header.id.clone()));
    Ok(SuiteCase {
        name: one_line(goal.text(), 60),
        case: Case { goal: Goal::clone(goal), root, files, session },
        max_turns: Some(past.max_turns),
        solution,
    })
}
