//! The methods of `Profile` that start reviews and wait for them.

use super::Profile;
use crate::actors::shared::messages::WaitUntilIdle;
use crate::base::error::{Error, Result};
use crate::base::id::SessionId;
use crate::journal::Focus;
use crate::learning::reviews::Review;
use crate::transcript::Purpose;

impl Profile {
    /// Returns the sessions that have turns which no review has covered, oldest first.
    pub async fn unreviewed_sessions(&self) -> Result<Vec<SessionId>> {
        let sessions = self.core.services.storage.unreviewed(self.name(), self.focus()?).await?;
        Ok(sessions.into_iter().map(|session| session.id).collect())
    }

    /// Reviews a session's unreviewed turns now, even if no review is due yet. Returns `None` if it has no such turns.
    pub async fn review(&self, session: impl Into<SessionId>) -> Result<Option<Review>> {
        let (services, id) = (&self.core.services, session.into());
        let focus = self.focus()?;
        services.models.endpoint(&self.entry(id.clone()).settings(), Purpose::Review, None)?;
        // The supervisor knows a review only by its session's id, so this checks that the session is this profile's.
        self.session_info(&id).await?;
        self.state.review_now(services, id, focus, false).await
    }

    /// Waits for the reviews and the scheduled work that are due, and returns the reviews that ended meanwhile. Call it
    /// before a short-lived program exits.
    ///
    /// It fails with [`Error::Busy`] after `review.exit_wait`, and the work that is left stays due. It needs tokio's
    /// timer.
    pub async fn finish_reviews(&self) -> Result<Vec<Review>> {
        let limit = self.state.settings.review.exit_wait.0;
        if limit.is_zero() {
            return Ok(Vec::new());
        }
        let finishing = async {
            let mut ended = self.state.catch_up(&self.core.services).await?;
            let swept =
                self.state.ask(WaitUntilIdle).await?.into_iter().filter(|review| !ended.contains(review));
            ended.extend(swept.collect::<Vec<_>>());
            Ok(ended)
        };
        tokio::time::timeout(limit, finishing).await.map_err(|_| {
            Error::Busy(format!(
                "background learning did not end within {limit:?} (`review.exit_wait`); it runs at the next start, or with \
                 `sedulo review`"
            ))
        })?
    }

    pub(crate) fn start_due_reviews(&self) {
        self.state.start_due_reviews(&self.core.services);
    }

    fn focus(&self) -> Result<Focus> {
        self.state.settings.review_focus().ok_or_else(|| {
            Error::Settings(
                "learning is switched off for this profile; set `learning.enabled` to true".to_owned(),
            )
        })
    }
}
