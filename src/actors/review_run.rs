//! One review from claim to settlement: its attempts, each watched from another thread.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use actix::{ArbiterHandle, Context};
use tokio::sync::oneshot;

use super::Services;
use super::deadline::Deadline;
use super::review_agent::{Assignment, ReviewAgent, Snapshot};
use super::slot::Slot;
use crate::clock::later;
use crate::error::{Error, Result};
use crate::event::EventKind;
use crate::learning::{Review, ReviewOutcome};
use crate::storage::Settlement;
use crate::transcript::ModelErrorKind;
use crate::{prompts, text};

const MAX_ATTEMPTS: u32 = 3;
/// A review that failed waits this long before it runs unasked, and twice as long after each further failure.
const FIRST_REST: Duration = Duration::from_secs(60);
const LONGEST_REST: Duration = Duration::from_secs(24 * 3600);

/// Why an attempt did not finish.
enum Mishap {
    Failed(Error),
    Panicked(String),
    TimedOut,
    Cancelled,
}

/// `None` if nothing was due.
pub(super) async fn run(
    services: Arc<Services>,
    slot: Arc<Slot>,
    snapshot: Option<Snapshot>,
    thread: ArbiterHandle,
) -> Result<Option<Review>> {
    let (storage, session, learner) = (services.storage.clone(), slot.id.clone(), slot.learner.clone());
    let claimed = storage.claim_review(&session).await?;
    let Some((job, focus)) = claimed.and_then(|job| job.focus().map(|focus| (job, focus))) else {
        return Ok(None);
    };
    let mut assignment = Assignment {
        services,
        learner,
        session,
        job,
        focus,
        snapshot,
        in_brief: false,
        notes: Arc::default(),
    };
    let ending = persist(&mut assignment, &thread).await;

    let Assignment { services, learner, session, notes, .. } = assignment;
    let notes = std::mem::take(&mut *notes.lock());
    let saved = storage.batch(&job.batch(&session)).await;
    let rest = FIRST_REST.saturating_mul(1 << job.failures.min(16)).min(LONGEST_REST);
    let settlement = match (&ending, &saved) {
        (Err(Mishap::Cancelled), _) => Settlement::Released,
        (Ok(()), Ok(saved)) => Settlement::Reviewed {
            through: job.due,
            saved: saved.is_some(),
            overlaps: prompts::overlaps(&notes.answer),
        },
        _ => Settlement::Failed { retry_at: later(services.clock.now(), rest) },
    };
    storage.settle_review(&session, settlement).await?;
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
    match (outcome, change) {
        (ReviewOutcome::Finished, None) => drop(slot.empty_reviews.fetch_add(1, Relaxed)),
        (ReviewOutcome::Finished, Some(_)) => slot.empty_reviews.store(0, Relaxed),
        _ => {}
    }
    let meter = &services.meter;
    if outcome == ReviewOutcome::Finished { &meter.reviews_finished } else { &meter.reviews_failed }
        .add_one();
    let review = Review {
        session,
        outcome,
        summary: sum_up(&summaries.unwrap_or_default()),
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

async fn persist(assignment: &mut Assignment, thread: &ArbiterHandle) -> Result<(), Mishap> {
    let services = assignment.services.clone();
    let mut delay = assignment.learner.settings.review.retry_delay.0;
    for _ in 1..MAX_ATTEMPTS {
        match attempt(assignment, thread).await {
            Err(Mishap::Failed(Error::Model(error)))
                if error.kind == ModelErrorKind::ContextOverflow && !assignment.in_brief =>
            {
                assignment.in_brief = true;
                continue;
            }
            Err(Mishap::Failed(Error::Model(error)))
                if error.kind.is_transient() && error.retry_after.is_none() => {}
            Err(
                Mishap::Panicked(_) | Mishap::TimedOut | Mishap::Failed(Error::Storage(_) | Error::Busy(_)),
            ) => {}
            ending => return ending,
        }
        let rest = services.clock.sleep_until(later(services.clock.now(), delay));
        services.closing.run_until_cancelled(rest).await.ok_or(Mishap::Cancelled)?;
        delay *= 2;
    }
    attempt(assignment, thread).await
}

/// The agent runs on another thread, so that even one that blocks its thread meets the deadline here.
async fn attempt(assignment: &Assignment, thread: &ArbiterHandle) -> Result<(), Mishap> {
    let cancel = assignment.services.closing.child_token();
    let deadline = Arc::new(Deadline::after(assignment.learner.settings.review.timeout.0));
    let ((done, outcome), (started, task)) = (oneshot::channel(), oneshot::channel());
    let agent = ReviewAgent {
        assignment: assignment.clone(),
        deadline: deadline.clone(),
        cancel: cancel.clone(),
        done: Some(done),
    };
    thread.spawn_fn(|| drop(started.send(actix::spawn(Context::new().into_future(agent)))));
    let watch = async {
        match task.await.map_err(|_| Mishap::Cancelled)?.await.map_err(|error| error.try_into_panic()) {
            Err(Ok(panic)) => Err(Mishap::Panicked(text::of_panic(&*panic).to_owned())),
            _ => outcome.await.map_err(|_| Mishap::Cancelled)?.map_err(Mishap::Failed),
        }
    };
    let ending = tokio::select! {
        biased;
        () = cancel.cancelled() => Err(Mishap::Cancelled),
        ending = watch => ending,
        () = deadline.passed() => Err(Mishap::TimedOut),
    };
    cancel.cancel();
    if ending.is_err() {
        // A change that was already being written ends first; after that the token stops every other.
        let _ = assignment.learner.with_library(|library| library.settle()).await;
    }
    ending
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
