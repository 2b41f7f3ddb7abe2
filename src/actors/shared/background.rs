//! What reviews and the curator share: a conversation that goes into no journal, and being watched from another
//! thread, so that even work that blocks its thread meets its deadline.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::deadline::Deadline;
use super::profile_state::Learner;
use super::services::Services;
use super::tool_loop::Thread;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::learning::changes::ProposalId;
use crate::model::Conversation;
use crate::storage::cluster::{Cluster, under};
use crate::transcript::{Message, Usage};

/// Why background work did not finish.
pub(crate) enum Mishap {
    Failed(Error),
    Panicked(String),
    TimedOut,
    Cancelled,
}

/// What holds a piece of background work in check.
#[derive(Clone)]
pub(crate) struct Leash {
    pub(crate) deadline: Arc<Deadline>,
    pub(crate) cancel: CancellationToken,
}

/// What the watcher learns even from work that never ends.
#[derive(Default)]
pub(crate) struct Notes {
    pub(crate) usage: Usage,
    pub(crate) answer: String,
    pub(crate) warning: Option<String>,
    pub(crate) proposed: Vec<ProposalId>,
}

/// Runs `work` on the background thread. Once this has returned, nothing of it lands any more.
pub(crate) async fn watch<T: Send + 'static, F: Future<Output = ()> + 'static>(
    services: &Services,
    learner: &Learner,
    limit: Duration,
    work: impl FnOnce(Leash, oneshot::Sender<Result<T>>) -> F + Send + 'static,
) -> Result<T, Mishap> {
    let leash = Leash { deadline: Arc::new(Deadline::after(limit)), cancel: services.closing.child_token() };
    let (Leash { deadline, cancel }, (done, outcome), (started, task)) =
        (leash.clone(), oneshot::channel(), oneshot::channel());
    let lease = services.storage.cluster().map(Cluster::lease);
    learner.lane.background.spawn_fn(|| {
        let _ = started.send(actix::spawn(
            leash.cancel.clone().run_until_cancelled_owned(under(lease, work(leash, done))),
        ));
    });
    let watching = async {
        match task.await.map_err(|_| Mishap::Cancelled)?.await.map_err(|error| error.try_into_panic()) {
            Err(Ok(panic)) => {
                Err(Mishap::Panicked(services.secrets.redact(text::of_panic(&*panic).to_owned())))
            }
            _ => outcome.await.map_err(|_| Mishap::Cancelled)?.map_err(Mishap::Failed),
        }
    };
    let ending = tokio::select! {
        biased;
        () = cancel.cancelled() => Err(Mishap::Cancelled),
        ending = watching => ending,
        () = deadline.passed() => Err(Mishap::TimedOut),
    };
    cancel.cancel();
    if ending.is_err() {
        // A change that was already being written ends first; after that the token stops every other.
        let _ = learner.with_library(|library| library.settle()).await;
    }
    ending
}

pub(crate) struct Aside<'a> {
    pub(crate) conversation: RefCell<Conversation>,
    pub(crate) notes: &'a Mutex<Notes>,
    /// It ends once it has cost this many tokens.
    pub(crate) allowance: u64,
}

impl Thread for Aside<'_> {
    fn conversation<T>(&self, with: impl FnOnce(&mut Conversation) -> T) -> T {
        with(&mut self.conversation.borrow_mut())
    }

    fn add(&self, message: Message) {
        self.conversation.borrow_mut().push(&message);
        if let Message::Assistant(reply) = message {
            let mut notes = self.notes.lock();
            notes.usage += reply.usage;
            notes.answer = reply.text;
        }
    }

    fn spend(&self, usage: Usage) {
        self.notes.lock().usage += usage;
    }

    async fn commit(&self) -> Result<()> {
        Ok(())
    }

    fn tokens_spent(&self) -> bool {
        self.notes.lock().usage.total() >= self.allowance
    }
}

/// What is left of the profile's tokens for learning today.
pub(crate) async fn allowance(services: &Services, learner: &Learner) -> Result<u64> {
    let Some(budget) = learner.settings.learning.daily_token_budget else { return Ok(u64::MAX) };
    let spending = services.storage.spending(&learner.name, services.clock.now()).await?;
    Ok(budget.saturating_sub(spending.iter().map(|spent| spent.tokens_today).sum()))
}
