//! Lists and answers the calls that wait for approval, whichever process they wait in.

use super::Profile;
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::journal::Answer;
use crate::storage::WaitingCall;

impl Profile {
    /// Returns the profile's calls that wait for approval in any process, oldest first. It loads no session.
    pub async fn waiting_calls(&self) -> Result<Vec<WaitingCall>> {
        self.core.services.runtime_approvals.waiting.calls(Some(self.name())).await
    }

    /// Lets a waiting call run. It fails with [`Error::NotFound`] if the call no longer waits.
    ///
    /// The answer is stored when this returns, and the runtime that has the session goes on with it. If that runtime has
    /// stopped, the next [serving](crate::RuntimeBuilder::serving) one does, or the one that resumes the session.
    pub async fn allow_call(&self, id: &str) -> Result<()> {
        self.answer_call(id, Answer::Allowed).await
    }

    /// Refuses a waiting call. Otherwise it works like [`Profile::allow_call`].
    pub async fn deny_call(&self, id: &str) -> Result<()> {
        self.answer_call(id, Answer::Denied).await
    }

    async fn answer_call(&self, id: &str, answer: Answer) -> Result<()> {
        let was_waiting =
            self.core.services.runtime_approvals.waiting.answer(self.name(), id, answer).await?;
        was_waiting.then_some(()).ok_or_else(|| {
            Error::NotFound(format!(
                "no call `{}` waits for approval; it may have been answered or cancelled, or have timed out",
                one_line(id, 64)
            ))
        })
    }
}
