//! The calls that wait for approval in a runtime's storage, and the answers that reach them through it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot, watch};

use super::ApprovalRequest;
use crate::base::clock::Clock;
use crate::base::error::Result;
use crate::journal::{Answer, Question};
use crate::storage::{WaitingCall, WaitingCalls};

/// How often to look for answers from other processes, while any call waits.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) struct WaitingList {
    pub(super) storage: Arc<dyn WaitingCalls>,
    pub(super) clock: Clock,
    /// Where to send the answer to each call that this runtime attends to, by the call's id.
    expected: Mutex<HashMap<String, oneshot::Sender<Answer>>>,
    has_expected: Notify,
    /// Signalled when this runtime has changed the list.
    changed: watch::Sender<()>,
}

/// The stored answer to one call, once there is one.
pub(super) struct ExpectedAnswer<'a> {
    list: &'a WaitingList,
    id: &'a str,
    /// It closes if the call is no longer listed as this runtime's.
    pub(super) answer: oneshot::Receiver<Answer>,
}

impl Drop for ExpectedAnswer<'_> {
    fn drop(&mut self) {
        self.answer.close();
        let mut expected = self.list.expected.lock();
        if expected.get(self.id).is_some_and(oneshot::Sender::is_closed) {
            expected.remove(self.id);
        }
    }
}

impl WaitingList {
    pub(super) fn new(storage: Arc<dyn WaitingCalls>, clock: Clock) -> Self {
        let (expected, has_expected, changed) = Default::default();
        Self { storage, clock, expected, has_expected, changed }
    }

    pub(crate) async fn add(
        &self,
        question: &Question,
        request: &ApprovalRequest,
        is_durable: bool,
    ) -> Result<()> {
        let ApprovalRequest { session, profile, tool, arguments, unsandboxed, .. } = request.clone();
        let call = WaitingCall {
            id: question.id.clone(),
            profile,
            session,
            title: String::new(),
            workspace: String::new(),
            tool,
            arguments,
            unsandboxed,
            asked_at: question.at,
            expires_at: question.expires_at(),
        };
        self.storage.list_call(call, is_durable).await?;
        self.changed.send_replace(());
        Ok(())
    }

    /// A failure is only logged, since an answer to a call that no longer waits changes nothing.
    pub(crate) async fn remove(&self, id: &str) {
        if let Err(error) = self.storage.unlist_call(id).await {
            tracing::warn!(%error, "a call that no longer waits for approval stays listed until it expires");
        }
        self.changed.send_replace(());
    }

    pub(crate) async fn calls(&self, profile: Option<&str>) -> Result<Vec<WaitingCall>> {
        self.storage.waiting_calls(profile, self.clock.now()).await
    }

    /// Stores an answer, and returns whether the call was still waiting.
    pub(crate) async fn answer(&self, profile: &str, id: &str, answer: Answer) -> Result<bool> {
        let was_waiting = self.storage.answer_call(profile, id, answer, self.clock.now()).await?;
        if was_waiting {
            self.deliver(id, Some(answer));
            self.changed.send_replace(());
        }
        Ok(was_waiting)
    }

    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    pub(super) fn expect<'a>(&'a self, id: &'a str) -> ExpectedAnswer<'a> {
        let (sender, answer) = oneshot::channel();
        self.expected.lock().insert(id.to_owned(), sender);
        self.has_expected.notify_one();
        ExpectedAnswer { list: self, id, answer }
    }

    fn deliver(&self, id: &str, answer: Option<Answer>) {
        let sender = self.expected.lock().remove(id);
        if let Some((sender, answer)) = sender.zip(answer) {
            let _ = sender.send(answer);
        }
    }

    /// Delivers the answers that other processes have stored. One query serves all the calls that wait.
    pub(crate) async fn keep_polling(&self) {
        loop {
            while self.expected.lock().is_empty() {
                self.has_expected.notified().await;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
            // The ids are taken first, so that a call that is listed during the query is not taken to be gone.
            let ids = Vec::from_iter(self.expected.lock().keys().cloned());
            let Ok(attended) = self.storage.attended_calls().await else { continue };
            let attended = HashMap::<_, _>::from_iter(attended);
            for id in ids.iter().filter(|id| attended.get(*id) != Some(&None)) {
                self.deliver(id, attended.get(id).copied().flatten());
            }
        }
    }
}
