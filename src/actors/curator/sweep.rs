//! The scheduled sweep: reviews of the turns that no counter reached.

use std::sync::Arc;
use std::time::Duration;

use crate::actors::shared::background;
use crate::actors::shared::profile_state::ProfileState;
use crate::actors::shared::services::Services;
use crate::base::clock::later;
use crate::base::error::{Error, Result};
use crate::learning::Work;
use crate::learning::reviews::{Review, ReviewOutcome};
use crate::storage::Mark;
use crate::transcript::Purpose;

/// Fewer new turns than this are not worth a call.
const FEWEST_TURNS: u32 = 4;
/// The others wait for the next sweep.
const MOST_SESSIONS: usize = 25;
/// A session that was at work more recently may go on, and is left to its counters.
const QUIET: Duration = Duration::from_secs(5 * 60);

/// `None` if it had to be skipped, which leaves every cursor where it is.
pub(crate) async fn run(
    services: &Arc<Services>,
    profile: &Arc<ProfileState>,
) -> Result<Option<Vec<Review>>> {
    let (storage, name, now) = (&services.storage, &profile.name, services.clock.now());
    let Some(focus) = profile.settings.review_focus() else { return Ok(None) };
    let spending = storage.spending(name, now).await?;
    let today = spending.iter().find(|spent| spent.work == Work::Sweep).map_or(0, |spent| spent.runs_today);
    if today >= profile.settings.learning.cadence.sweeps_a_day()
        || background::allowance(services, profile).await? == 0
    {
        return Ok(None);
    }
    services.models.endpoint(&profile.settings, Purpose::Review, None)?;
    let (mut sessions, mut reviews) = (storage.unreviewed(name, focus).await?, Vec::new());
    sessions.retain(|session| later(session.updated, QUIET) <= now);
    if sessions.iter().map(|session| session.new_turns).sum::<u32>() < FEWEST_TURNS {
        for session in sessions {
            storage.pass_over(&session.id, focus, session.finished).await?;
        }
    } else {
        storage.spend(name, Work::Sweep, 0, now).await?;
        // One that has failed before comes last, so that it cannot keep the others from their turn.
        sessions.sort_by_key(|session| session.failures);
        for session in sessions.into_iter().take(MOST_SESSIONS) {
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
