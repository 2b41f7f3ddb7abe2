//! Gathers what the judge's model is shown.

use crate::actors::shared::known_texts::known_texts;
use crate::actors::shared::messages::GoalAtWork;
use crate::base::error::Result;
use crate::base::id::SessionId;
use crate::goal::{CheckResult, GoalRecord, Ratchet};
use crate::journal::{Evidence, Record, SessionState};
use crate::prompts::JudgeBrief;
use crate::storage::StoredSession;
use crate::tools::sub_agents_in;
use crate::transcript::Message;
use crate::workspace::blocking;
use crate::workspace::checkpoint::{WorkSpan, name_some};

/// How many of the latest sub-agents the judge hears of in detail.
const MAX_SUB_AGENTS: usize = 4;

/// The diff takes at most a third of `max_bytes`.
pub(super) async fn gather<'a>(
    work: &'a GoalAtWork,
    answer: &'a str,
    (checks, score): (&'a [CheckResult], Option<f64>),
    span: Option<WorkSpan>,
    max_bytes: usize,
) -> Result<JudgeBrief<'a>> {
    let context = &work.context;
    let StoredSession { header, records, .. } =
        work.services.reread(&context.profile, &context.session).await?;
    let reading = blocking(move || {
        let start =
            records.iter().rposition(|record| matches!(record, Record::Goal(GoalRecord::Started { .. })));
        let (earlier, own) = records.split_at(start.unwrap_or(0));
        // What the agent writes to memory during the goal must not sway its own judge.
        let (mut standing, mut sub_agents) = (known_texts(&header, earlier), Vec::new());
        for record in own {
            match record {
                Record::Told(told) => standing.extend(told.clone()),
                Record::Message(Message::Tool(result)) => sub_agents.extend(sub_agents_in(result)),
                _ => {}
            }
        }
        (SessionState::evidence_in(&records), standing, sub_agents)
    });
    let (evidence, standing, ids) = reading.await;
    let mut sub_agents = Vec::new();
    for id in ids.iter().rev().take(MAX_SUB_AGENTS) {
        sub_agents.extend(calls_of(work, id).await);
    }
    let diff = match span {
        Some(span) => {
            work.services.checkpoints_of(context).diff_of_work(span, |_| true, max_bytes / 3).await.ok()
        }
        None => None,
    };
    let diff = diff.map(|patch| {
        let cut = (!patch.left_out.is_empty())
            .then(|| format!("(Not shown in full: {}.)", name_some(&patch.left_out)));
        context.secrets.redact(patch.text + &cut.unwrap_or_default())
    });
    Ok(JudgeBrief {
        goal: &work.goal,
        checks,
        first_runs: &work.origin.checks,
        processes: context.commands.processes.running().iter().map(|process| process.line()).collect(),
        plan: &work.plan,
        scores: work.ratchet.as_ref().map(|ratchet| ratchet.scores.start).zip(score),
        standing,
        diff,
        evidence,
        sub_agents,
        answer,
    })
}

/// Returns a sub-agent's calls, if it really is this session's.
async fn calls_of(work: &GoalAtWork, id: &SessionId) -> Option<Evidence> {
    let stored = work.services.storage.read(&work.context.profile, id).await.ok()?;
    let is_own = stored.header.scope.parent.as_ref() == Some(&work.context.session);
    is_own.then(|| Evidence::of_calls(&Record::history(&stored.records).0))
}

/// Describes the changes that the agent's next turn could not see: the diff of a turn that `lost_turn` takes back, or
/// else the names of the files that the work has changed.
pub(super) async fn changes(
    work: &GoalAtWork,
    span: Option<WorkSpan>,
    lost_turn: Option<&Ratchet>,
) -> Option<String> {
    const MAX_BYTES: usize = 1500;
    let (span, checkpoints) = (span?, work.services.checkpoints_of(&work.context));
    let text = match lost_turn {
        Some(ratchet) => {
            let turn = WorkSpan { start: ratchet.best_files, pauses: Vec::new(), end: span.end };
            checkpoints.diff_of_work(turn, |_| true, MAX_BYTES).await.ok()?.text
        }
        None => {
            let mut paths = Vec::from_iter(
                checkpoints.diff_of_work(span, |_| true, 0).await.ok()?.files.into_iter().map(|it| it.path),
            );
            paths.sort();
            name_some(&paths)
        }
    };
    Some(work.context.secrets.redact(text))
}
