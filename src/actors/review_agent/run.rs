//! One review from claim to settlement, with its attempts.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use actix::Context;

use super::{Assignment, ReviewAgent, Snapshot};
use crate::actors::shared::background::{self, Mishap};
use crate::actors::shared::services::Services;
use crate::actors::shared::session_entry::Slot;
use crate::base::clock::later;
use crate::base::error::{Error, Result};
use crate::base::model_error::ModelErrorKind;
use crate::events::EventKind;
use crate::journal::Focus;
use crate::learning::Work;
use crate::learning::reviews::{Review, ReviewOutcome};
use crate::prompts;
use crate::storage::Settlement;

const MAX_ATTEMPTS: u32 = 3;
/// A review that failed waits this long before it runs unasked, and twice as long after each further failure.
const FIRST_REST: Duration = Duration::from_secs(60);
const LONGEST_REST: Duration = Duration::from_secs(24 * 3600);

/// `None` if nothing was due.
pub(crate) async fn run(
    services: Arc<Services>,
    slot: Arc<Slot>,
    snapshot: Option<Snapshot>,
    in_brief: bool,
    asked: Option<Focus>,
) -> Result<Option<Review>> {
    let (storage, session, learner) = (services.storage.clone(), slot.id.clone(), slot.learner.clone());
    if let Some(focus) = asked {
        storage.request_review(&learner.name, &session, focus).await?;
    }
    let claimed = storage.claim_review(&session).await?;
    let Some((job, focus)) = claimed.and_then(|job| job.focus().map(|focus| (job, focus))) else {
        return Ok(None);
    };
    let mut assignment =
        Assignment { services, learner, session, job, focus, snapshot, in_brief, notes: Arc::default() };
    let ending = persist(&mut assignment).await;

    let Assignment { services, learner, session, notes, .. } = assignment;
    let notes = std::mem::take(&mut *notes.lock());
    let saved = storage.batch(&job.batch(&session)).await;
    let rest = FIRST_REST.saturating_mul(1 << job.failures.min(16)).min(LONGEST_REST);
    let settlement = match (&ending, &saved) {
        (Err(Mishap::Cancelled), _) => Settlement::Released,
        (Ok(()), Ok(saved)) => Settlement::Reviewed {
            through: job.due,
            saved: saved.is_some() || !notes.proposed.is_empty(),
            overlaps: prompts::overlaps(&notes.answer),
        },
        _ => Settlement::Failed { retry_at: later(services.clock.now(), rest) },
    };
    storage.settle_review(&session, settlement).await?;
    storage.spend(&learner.name, Work::Review, notes.usage.total(), services.clock.now()).await?;
    let (change, summaries) = saved?.unzip();
    let (outcome, reason) = match ending {
        Ok(()) => (ReviewOutcome::Finished, None),
        Err(Mishap::Cancelled) => return Err(Error::ShutDown),
        Err(Mishap::Failed(error)) => (ReviewOutcome::Failed, Some(error.to_string())),
        Err(Mishap::Panicked(cause)) => (ReviewOutcome::Panicked, Some(format!("it panicked: {cause}"))),
        Err(Mishap::TimedOut) => {
            let limit = learner.settings.review.timeout.0;
            (
                ReviewOutcome::TimedOut,
                Some(format!("it did not end within {limit:?}; raise `review.timeout`")),
            )
        }
    };
    match (outcome, change.is_some() || !notes.proposed.is_empty()) {
        (ReviewOutcome::Finished, false) => drop(slot.empty_reviews.fetch_add(1, Relaxed)),
        (ReviewOutcome::Finished, true) => slot.empty_reviews.store(0, Relaxed),
        _ => {}
    }
    let meter = &services.meter;
    if outcome == ReviewOutcome::Finished { &meter.reviews_finished } else { &meter.reviews_failed }
        .add_one();
    let review = Review {
        session,
        outcome,
        summary: match notes.proposed.len() {
            0 => sum_up(&summaries.unwrap_or_default()),
            count => format!("Waiting for approval: {count}"),
        },
        proposals: notes.proposed,
        change,
        reason: reason.map(|reason| services.secrets.redact(reason)),
        warning: notes.warning,
        turns: job.turns(),
        usage: notes.usage,
    };
    tracing::info!(session = %review.session, ?outcome, review.summary, review.reason, review.warning, "reviewed");
    slot.publish(|| EventKind::ReviewFinished(review.clone()));
    Ok(Some(review))
}

async fn persist(assignment: &mut Assignment) -> Result<(), Mishap> {
    let services = assignment.services.clone();
    let mut delay = assignment.learner.settings.review.retry_delay.0;
    for _ in 1..MAX_ATTEMPTS {
        match attempt(assignment).await {
            Err(Mishap::Failed(Error::Model(error)))
                if (error.kind == ModelErrorKind::ContextOverflow || error.repair.is_some())
                    && !assignment.in_brief =>
            {
                assignment.in_brief = true;
                continue;
            }
            Err(Mishap::Failed(Error::Model(error)))
                if error.kind.is_transient() && error.retry_after.is_none_or(|wait| wait <= FIRST_REST) => {}
            Err(
                Mishap::Panicked(_) | Mishap::TimedOut | Mishap::Failed(Error::Storage(_) | Error::Busy(_)),
            ) => {}
            ending => return ending,
        }
        let rest = services.clock.sleep_until_elapsed(services.clock.elapsed().plus(delay));
        services.closing.run_until_cancelled(rest).await.ok_or(Mishap::Cancelled)?;
        delay *= 2;
    }
    attempt(assignment).await
}

async fn attempt(assignment: &Assignment) -> Result<(), Mishap> {
    let (Assignment { services, learner, .. }, assignment) = (assignment, assignment.clone());
    let start = |leash, done| Context::new().into_future(ReviewAgent { assignment, leash, done: Some(done) });
    background::watch(services, learner, learner.settings.review.timeout.0, start).await
}

/// Each step's headline, once.
fn sum_up(summaries: &[String]) -> String {
    let mut headlines: Vec<&str> = Vec::new();
    for headline in summaries.iter().filter_map(|summary| summary.split(": ").next()) {
        if !headlines.contains(&headline) {
            headlines.push(headline);
        }
    }
    if headlines.is_empty() { "Nothing saved".to_owned() } else { headlines.join(" · ") }
}
