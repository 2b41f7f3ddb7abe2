//! Runs one review: it claims the turns that are due, makes up to three attempts, and stores how the review ended.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use actix::Context;
use backon::{BackoffBuilder, ExponentialBuilder};

use super::ReviewAgent;
use crate::actors::shared::background::{self, TaskError, TaskReport};
use crate::actors::shared::messages::{Assignment, RunReview, Snapshot};
use crate::actors::shared::services::Services;
use crate::actors::shared::session_entry::SessionEntry;
use crate::base::clock::later;
use crate::base::error::{Error, Result};
use crate::base::model_error::ModelErrorKind;
use crate::events::EventKind;
use crate::journal::Focus;
use crate::learning::Work;
use crate::learning::reviews::{Review, ReviewOutcome};
use crate::prompts;
use crate::storage::ReviewEnding;

const MAX_ATTEMPTS: u32 = 3;
/// The least time before a review whose attempts have all failed may start again. It doubles with each further failure.
const FIRST_BACKOFF: Duration = Duration::from_secs(60);
const LONGEST_BACKOFF: Duration = Duration::from_secs(24 * 3600);

/// Reviews the session's turns that are due. Returns `None` if none is.
pub(crate) async fn run(
    services: Arc<Services>,
    entry: Arc<SessionEntry>,
    snapshot: Option<Snapshot>,
    digest_only: bool,
    asked: Option<Focus>,
) -> Result<Option<Review>> {
    let storage = services.storage.clone();
    let (session, profile) = (entry.id.clone(), entry.profile.clone());
    if let Some(focus) = asked {
        storage.request_review(&profile.name, &session, focus).await?;
    }
    let claimed = storage.claim_review(&session).await?;
    let Some((due_review, focus)) =
        claimed.and_then(|due_review| due_review.focus().map(|focus| (due_review, focus)))
    else {
        return Ok(None);
    };
    let mut assignment = Assignment {
        services,
        profile,
        session,
        due_review,
        focus,
        snapshot,
        digest_only,
        report: Arc::default(),
    };
    let ending = attempt_with_retries(&mut assignment).await;

    let Assignment { services, profile, session, report, .. } = assignment;
    let mut report = std::mem::take(&mut *report.lock());
    let saved = storage.batch(&due_review.batch(&session)).await;
    let backoff = FIRST_BACKOFF.saturating_mul(1 << due_review.failures.min(16)).min(LONGEST_BACKOFF);
    let review_ending = match (&ending, &saved) {
        (Err(TaskError::Cancelled), _) => ReviewEnding::Released,
        (Ok(()), Ok(saved)) => ReviewEnding::Reviewed {
            through: due_review.due,
            saved: saved.is_some() || !report.proposed.is_empty(),
            overlaps: prompts::overlaps(&report.answer),
            bookmark: report.bookmark.take(),
        },
        _ => ReviewEnding::Failed { retry_at: later(services.clock.now(), backoff) },
    };
    storage.finish_review(&session, review_ending).await?;
    storage.spend(&profile.name, Work::Review, report.usage.total(), services.clock.now()).await?;
    let (change, summaries) = saved?.unzip();
    let (outcome, reason) = match ending {
        Ok(()) => (ReviewOutcome::Finished, None),
        Err(TaskError::Cancelled) => return Err(Error::ShutDown),
        Err(TaskError::Failed(error)) => (ReviewOutcome::Failed, Some(error.to_string())),
        Err(TaskError::Panicked(cause)) => (ReviewOutcome::Panicked, Some(format!("it panicked: {cause}"))),
        Err(TaskError::TimedOut) => {
            let limit = profile.settings.review.timeout.0;
            (
                ReviewOutcome::TimedOut,
                Some(format!("it did not end within {limit:?}; raise `review.timeout`")),
            )
        }
    };
    match (outcome, change.is_some() || !report.proposed.is_empty()) {
        (ReviewOutcome::Finished, false) => drop(entry.empty_reviews.fetch_add(1, Relaxed)),
        (ReviewOutcome::Finished, true) => entry.empty_reviews.store(0, Relaxed),
        _ => {}
    }
    let meter = &services.meter;
    let counter =
        if outcome == ReviewOutcome::Finished { &meter.reviews_finished } else { &meter.reviews_failed };
    counter.add_one();
    let review = Review {
        session,
        outcome,
        summary: summary(&summaries.unwrap_or_default(), &report),
        proposals: report.proposed,
        change,
        reason: reason.map(|reason| services.secrets.redact(reason)),
        warning: report.warning,
        turns: due_review.turns(),
        usage: report.usage,
    };
    tracing::info!(session = %review.session, ?outcome, review.summary, review.reason, review.warning, "reviewed");
    entry.publish(|| EventKind::ReviewFinished(review.clone()));
    Ok(Some(review))
}

/// Tries again after a failure that may pass. If the server refused the conversation, the next attempt reads a digest.
async fn attempt_with_retries(assignment: &mut Assignment) -> Result<(), TaskError> {
    let services = assignment.services.clone();
    let first_delay = assignment.profile.settings.review.retry_delay.0;
    let mut delays = ExponentialBuilder::new().with_min_delay(first_delay).without_max_delay().build();
    for _ in 1..MAX_ATTEMPTS {
        match attempt(assignment).await {
            Err(TaskError::Failed(Error::Model(error)))
                if (error.kind == ModelErrorKind::ContextOverflow || error.repair.is_some())
                    && !assignment.digest_only =>
            {
                assignment.digest_only = true;
                continue;
            }
            Err(TaskError::Failed(Error::Model(error)))
                if error.kind.is_transient()
                    && error.retry_after.is_none_or(|wait| wait <= FIRST_BACKOFF) => {}
            Err(
                TaskError::Panicked(_)
                | TaskError::TimedOut
                | TaskError::Failed(Error::Storage(_) | Error::Busy(_)),
            ) => {}
            ending => return ending,
        }
        let retry_at = services.clock.elapsed().plus(delays.next().unwrap_or_default());
        let waiting = services.clock.sleep_until_elapsed(retry_at);
        services.closing.run_until_cancelled(waiting).await.ok_or(TaskError::Cancelled)?;
    }
    attempt(assignment).await
}

/// Makes one attempt with a new ReviewAgent, within `review.timeout`.
async fn attempt(assignment: &Assignment) -> Result<(), TaskError> {
    let Assignment { services, profile, .. } = assignment;
    let assignment = assignment.clone();
    // The actor is polled inside the watched task, so that a panic or a cancellation ends it with that task.
    let start = |limits| async {
        let agent = Context::new().into_future(ReviewAgent);
        // An actor whose addresses are all dropped stops, so this one is kept until the answer has come.
        let address = agent.address();
        let reviewed = address.send(RunReview { assignment, limits });
        tokio::select! {
            biased;
            outcome = reviewed => outcome.unwrap_or(Err(Error::ShutDown)),
            () = agent => Err(Error::ShutDown),
        }
    };
    background::watch(services, profile, profile.settings.review.timeout.0, start).await
}

/// Says in one line what the review did: the headlines of its change's steps without duplicates, what waits for
/// approval, and what it did that no change holds.
fn summary(steps: &[String], report: &TaskReport) -> String {
    let mut parts = Vec::new();
    for headline in steps.iter().filter_map(|summary| summary.split(": ").next()).map(str::to_owned) {
        if !parts.contains(&headline) {
            parts.push(headline);
        }
    }
    if !report.proposed.is_empty() {
        parts.push(format!("Waiting for approval: {}", report.proposed.len()));
    }
    parts.extend(report.unrecorded.iter().map(|tool| format!("called {tool}, which cannot be undone")));
    if parts.is_empty() { "Nothing saved".to_owned() } else { parts.join(" · ") }
}
