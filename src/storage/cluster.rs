//! What a backend adds when several machines share it.
#![cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "no other backend is a cluster"))]

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::watch;

use super::Pending;
use super::copy::AllFiles;
use super::sql::{Db, Outcome};
use crate::base::error::Result;
use crate::base::id::SessionId;
use crate::learning::changes::{Change, ChangeId, Content};

pub(crate) trait Cluster: Send + Sync {
    /// This node's own lease, which its reviews and its curator work under.
    fn lease(&self) -> Arc<dyn Lease>;

    fn lease_time(&self) -> Duration;

    fn hint(&self, topic: Topic<'_>) -> Hint;

    /// Leaves a request for a session's owner, and gives its key. It is void after `lifetime`.
    fn post(&self, profile: &str, id: &SessionId, request: String, lifetime: Duration) -> Pending<i64>;

    /// Takes the letter out of the inbox if it has its reply.
    fn collect(&self, letter: i64) -> Pending<Delivery>;

    /// The unanswered letters to this node's sessions, oldest first.
    fn inbox(&self) -> Pending<Vec<InboxRow>>;

    /// For a reply that goes with no record. Any other is part of a [`Batch`](super::Batch).
    fn reply(&self, letter: i64, reply: String) -> Pending<()>;

    /// The present version of each scope.
    fn versions(&self, scopes: Vec<String>) -> Pending<Vec<i64>>;

    /// The paths of a scope that have changed after `version`, in order, and its version now.
    fn files_since(&self, scope: &str, version: i64) -> Pending<(Vec<Listed>, i64)>;

    fn contents(&self, hashes: Vec<Vec<u8>>) -> Pending<Vec<Vec<u8>>>;

    /// Stores the change and its files together. `None` if a scope is no longer at the version that was `seen`,
    /// or a file is not as the change found it.
    fn commit(&self, change: Arc<Change>, seen: Vec<(String, i64)>) -> Pending<Option<ChangeId>>;

    /// Sets or removes a file that is no part of the ledger.
    fn put_file(&self, path: &str, content: Option<Content>) -> Pending<()>;

    fn all_files(&self, db: &mut dyn Db) -> Outcome<AllFiles>;

    fn put_all_files(&self, db: &mut dyn Db, files: &AllFiles) -> Outcome<()>;
}

/// A path, with its mode and the hash of its portable content unless it has been removed.
pub(crate) type Listed = (String, Option<(u32, Vec<u8>)>);

pub(crate) struct InboxRow {
    pub(crate) key: i64,
    pub(crate) profile: String,
    pub(crate) session: SessionId,
    pub(crate) request: String,
}

pub(crate) enum Delivery {
    Answered(String),
    Waiting,
    /// No node that is alive has the session.
    Unattended,
    /// It has expired, or its session has been deleted.
    Void,
}

#[derive(Clone, Copy)]
pub(crate) enum Topic<'a> {
    Orphans,
    Letters,
    /// A session has new records, or a reply.
    Session(&'a SessionId),
}

/// Tells that it may be worth looking now. Hints get lost, so whoever waits for one also polls.
#[derive(Default)]
pub(crate) struct Hint(pub(super) Option<watch::Receiver<()>>);

impl Hint {
    pub(crate) async fn or_after(&mut self, poll: Duration) {
        let hinted = async {
            if futures_util::future::OptionFuture::from(self.0.as_mut().map(watch::Receiver::changed))
                .await
                .is_none_or(|got| got.is_err())
            {
                std::future::pending().await
            }
        };
        let _ = tokio::time::timeout(poll, hinted).await;
    }
}

pub(crate) trait Lease: Send + Sync {
    /// Whether no other node can have taken over.
    fn holds(&self) -> bool;

    /// Waits until it holds again. It is an error if another node has taken over, or the database stays away.
    fn regained(&self) -> Pending<()>;

    /// Waits until it is renewed after a lapse.
    fn shaken(&self) -> Pending<()>;
}

/// Lets `work` go on only while the lease holds, so a node that was paused or cut off starts no request and no tool.
pub(crate) fn while_leased<T>(
    lease: Option<Arc<dyn Lease>>,
    work: impl Future<Output = T>,
) -> impl Future<Output = Result<T>> {
    let (mut work, mut regaining) = (Box::pin(work), None::<Pending<()>>);
    std::future::poll_fn(move |context| {
        while let Some(lease) = lease.as_ref().filter(|lease| !lease.holds()) {
            let regained =
                std::task::ready!(regaining.get_or_insert_with(|| lease.regained()).poll_unpin(context));
            regaining = None;
            if let Err(error) = regained {
                return Poll::Ready(Err(error));
            }
        }
        regaining = None;
        work.as_mut().poll(context).map(Ok)
    })
}
