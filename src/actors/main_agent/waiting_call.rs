//! Keeps the storage's list of waiting calls in step with a session's journal, and brings the answer to the session.
//!
//! The task that waits for the answer is not part of the actor, so the session can unload meanwhile.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::Shared;
use tokio_util::sync::CancellationToken;

use crate::actors::shared::delivery::deliver;
use crate::actors::shared::messages::Request;
use crate::actors::shared::services::Services;
use crate::actors::shared::session_entry::SessionEntry;
use crate::base::error::{Error, Result};
use crate::events::EventKind;
use crate::journal::{Input, Question, SessionState};
use crate::storage::Pending;
use crate::tools::ApprovalRequest;

/// How soon to bring an answer again to a session that could not be loaded.
const RETRY_DELAY: Duration = Duration::from_secs(1);

type Commit = Shared<Pending<()>>;

/// The session's call that may be in the list.
pub(super) struct ListedCall(RefCell<Option<Box<Listed>>>);

struct Listed {
    id: String,
    /// Whether it has been listed as this runtime's since the session was loaded.
    is_attended: bool,
}

impl ListedCall {
    pub(super) fn replayed(state: &SessionState, entry: &SessionEntry) -> Self {
        if entry.awaits_other_answer(state.waiting_call().map(|(question, _)| question.id.as_str())) {
            // Another runtime went on with the turn while the session was unloaded here.
            entry.fail_waiters(&Error::SessionInUse(entry.id.clone()));
        }
        let listed = |question: &Question| Box::new(Listed { id: question.id.clone(), is_attended: false });
        Self(state.waiting_call().map(|(question, _)| listed(question)).into())
    }

    /// If the list must change, returns a commit that changes it once the `earlier` and the `latest` one have ended.
    pub(super) fn update(
        &self,
        state: &SessionState,
        (services, entry): (&Arc<Services>, &Arc<SessionEntry>),
        earlier: Commit,
        latest: &Commit,
    ) -> Option<Commit> {
        let (waiting, mut listed) = (state.waiting_call(), self.0.borrow_mut());
        let id = waiting.map(|(question, _)| &question.id);
        let ended = listed.take_if(|listed| Some(&listed.id) != id);
        let begun = waiting.filter(|_| listed.as_ref().is_none_or(|listed| !listed.is_attended));
        if ended.is_none() && begun.is_none() {
            return None;
        }
        *listed = id.map(|id| Box::new(Listed { id: id.clone(), is_attended: true }));
        let asked = begun.map(|(question, call)| Asked {
            services: services.clone(),
            entry: entry.clone(),
            request: entry.tree.approvals.request(&entry.profile.name, call, question.unsandboxed.clone()),
            question: question.clone(),
        });
        let (approvals, latest, to_list) =
            (services.runtime_approvals.clone(), latest.clone(), asked.clone());
        let commit = async move {
            earlier.await?;
            latest.await?;
            if let Some(ended) = ended {
                approvals.waiting.remove(&ended.id).await;
            }
            match to_list {
                Some(asked) => asked.list().await,
                None => Ok(()),
            }
        };
        let commit = commit.boxed().shared();
        if let Some((stop, asked)) = entry.await_answer_to(id.map(String::as_str)).zip(asked) {
            let listing = commit.clone();
            entry.worker.spawn(move || asked.attend(listing, stop));
        }
        Some(commit)
    }
}

/// A question that is in a session's journal.
#[derive(Clone)]
struct Asked {
    services: Arc<Services>,
    entry: Arc<SessionEntry>,
    question: Question,
    request: ApprovalRequest,
}

impl Asked {
    async fn list(&self) -> Result<()> {
        // No runtime takes over a sub-agent.
        let is_durable = self.entry.tree.depth == 0;
        self.services.runtime_approvals.waiting.add(&self.question, &self.request, is_durable).await
    }

    async fn attend(self, listing: Commit, stop: CancellationToken) {
        let bringing = async {
            listing.await?;
            if !self.services.serving && self.entry.tree.approvals.listener().is_none() {
                let (tool, id) = (&self.request.tool, &self.question.id);
                self.entry.publish(|| EventKind::Warning {
                    message: format!(
                        "a call of `{tool}` waits for approval; answer with `sedulo approvals allow {id}`, or `deny`"
                    ),
                });
            }
            self.bring_answer().await
        };
        tokio::select! {
            biased;
            () = self.services.closing.cancelled() => {}
            () = stop.cancelled() => {}
            outcome = bringing => if let Err(error) = outcome {
                self.entry.fail_waiters(&error);
            },
        }
    }

    async fn bring_answer(&self) -> Result<()> {
        let Self { services, entry, question, request } = self;
        let answer = loop {
            match entry.tree.approvals.answer_to(question, request).await {
                Some(answer) => break answer,
                None if entry.actor.lock().await.is_none() => {
                    return Err(Error::SessionInUse(entry.id.clone()));
                }
                // Another runtime had the session for a moment, and this one has it again.
                None => self.list().await?,
            }
        };
        loop {
            let input = Input::Answer { id: question.id.clone(), answer };
            match deliver(services, entry, Request::ControlGoal(Box::new(input)), None).await {
                Err(Error::Busy(_) | Error::Storage(_) | Error::Crashed) => {
                    tokio::time::sleep(RETRY_DELAY).await
                }
                outcome => return outcome.map(drop),
            }
        }
    }
}
