//! Gathers what the judge's model is shown.

use crate::actors::shared::messages::GoalAtWork;
use crate::base::error::Result;
use crate::base::id::SessionId;
use crate::goal::{CheckResult, Ratchet};
use crate::journal::{Evidence, Record, StandingTexts, WorkDigest};
use crate::prompts::JudgeBrief;
use crate::storage::StoredSession;
use crate::tools::sub_agents_in;
use crate::transcript::Message;
use crate::workspace::blocking;
use crate::workspace::checkpoint::{WorkSpan, name_some};

/// How many of the latest sub-agents the judge hears of in detail.
const MAX_SUB_AGENTS: usize = 4;
/// Once the judge has about this many bytes to read, the session stores their digest. Each digest takes up to 24 KiB, so
/// this weighs the journal's size against the cost of a verdict.
const BYTES_PER_DIGEST: usize = 128 << 10;
/// What a record costs to read apart from its text, in bytes of text.
const RECORD_BYTES: usize = 512;

/// The diff takes at most a third of `max_bytes`.
pub(super) async fn gather<'a>(
    work: &'a GoalAtWork,
    answer: &'a str,
    (checks, score): (&'a [CheckResult], Option<f64>),
    span: Option<WorkSpan>,
    max_bytes: usize,
) -> Result<JudgeBrief<'a>> {
    let context = &work.context;
    let (WorkDigest { evidence, sub_agents: ids }, standing) = read_work(work).await?;
    let mut sub_agents = Vec::new();
    for id in ids.iter().rev() {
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

/// Sums up the goal's work from its latest digest on, and finds the texts that held for it.
async fn read_work(work: &GoalAtWork) -> Result<(WorkDigest, StandingTexts)> {
    let (context, trail, text_changes) = (&work.context, work.trail.clone(), work.text_changes.clone());
    let StoredSession { header, records, .. } = work
        .services
        .reread(|storage| storage.read_from(&context.profile, &context.session, trail.start))
        .await?;
    let new_digest = work.new_digest.clone();
    let reading = blocking(move || {
        let (mut digest, mut bytes) = (trail.digest(&records), records.len() * RECORD_BYTES);
        for message in records.iter().filter_map(Record::as_message) {
            bytes += message.weight();
            if let Message::Tool(result) = message {
                digest.sub_agents.extend(sub_agents_in(result));
            }
        }
        digest.sub_agents.drain(..digest.sub_agents.len().saturating_sub(MAX_SUB_AGENTS));
        *new_digest.lock() = (bytes >= BYTES_PER_DIGEST).then(|| digest.clone());
        (digest, text_changes.applied_to(&header))
    });
    Ok(reading.await)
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
