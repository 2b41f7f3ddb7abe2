//! The scheduled sweep, which reviews the turns that were too few to trigger a review in their own session.

use std::sync::Arc;
use std::time::Duration;

use crate::actors::shared::background;
use crate::actors::shared::profile_state::ProfileState;
use crate::actors::shared::services::Services;
use crate::base::error::{Error, Result};
use crate::learning::reviews::{Review, ReviewOutcome};
use crate::learning::{Work, due_after};
use crate::storage::Mark;
use crate::transcript::Purpose;

/// A sweep needs this many new turns in all. Fewer are not worth a model call, and are skipped.
const MIN_TURNS: u32 = 4;
/// How many sessions one sweep reviews. The others wait for the next sweep.
const MAX_SESSIONS: usize = 25;
/// How long a session must have been idle to be swept. One that was active more recently may go on, and trigger its own
/// review.
const MIN_IDLE_TIME: Duration = Duration::from_secs(5 * 60);

/// Runs a sweep and returns its reviews. Returns `None` if reviews are off or today's limit is reached, and then the
/// turns stay unreviewed.
pub(crate) async fn run(
    services: &Arc<Services>,
    profile: &Arc<ProfileState>,
) -> Result<Option<Vec<Review>>> {
    let (storage, name) = (&services.storage, &profile.name);
    let now = services.clock.now();
    let Some(focus) = profile.settings.review_focus() else { return Ok(None) };
    let spending = storage.spending(name, now).await?;
    let sweeps_today =
        spending.iter().find(|spent| spent.work == Work::Sweep).map_or(0, |spent| spent.runs_today);
    if sweeps_today >= profile.settings.learning.cadence.sweeps_a_day()
        || background::allowance(services, profile).await? == 0
    {
        return Ok(None);
    }
    services.models.endpoint(&profile.settings, Purpose::Review, None)?;
    let mut sessions = storage.unreviewed(name, focus).await?;
    let mut reviews = Vec::new();
    sessions.retain(|session| session.new_turns > 0 && due_after(session.updated, MIN_IDLE_TIME, now) <= now);
    if sessions.iter().map(|session| session.new_turns).sum::<u32>() < MIN_TURNS {
        for session in sessions {
            storage.pass_over(&session.id, session.finished).await?;
        }
    } else {
        storage.spend(name, Work::Sweep, 0, now).await?;
        // A failed review ends the sweep, so the sessions whose reviews have failed before come last.
        sessions.sort_by_key(|session| session.failures);
        for session in sessions.into_iter().take(MAX_SESSIONS) {
            if background::allowance(services, profile).await? == 0 {
                break;
            }

            match profile.review_now(services, session.id, focus, true).await {
                Err(Error::Busy(_)) => {}
                ended => reviews.extend(ended?),
            }
            if reviews.last().is_some_and(|review| review.outcome != ReviewOutcome::Finished) {
                break;
            }
        }
    }
    storage.mark(name, Mark::Swept(now)).await.map(|()| Some(reviews))
}
