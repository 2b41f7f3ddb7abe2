//! What a storage backend must also provide when several machines share it: leases, an inbox, hints and shared files.
#![cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "no other backend is a cluster"))]

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::watch;

use super::Pending;
use super::sql::{Db, Outcome};
use crate::base::error::Result;
use crate::base::id::SessionId;
use crate::learning::changes::{Change, ChangeId, Content};

/// A scope with no files, whose version counts the profiles that have been erased. An erased profile's version starts
/// again from 0, so a node must not trust what it knows of any scope once this has risen.
pub(crate) const ERASURES: &str = "erasures";

/// A backend that several nodes share. A node is one runtime.
///
/// Files are grouped into scopes: one for each profile, and one for the shared skills. Each scope has a version, which
/// rises with every change to its files.
pub(crate) trait Cluster: Send + Sync {
    /// This node's own lease. Its reviews and its curator may work only while the lease holds.
    fn lease(&self) -> Arc<dyn Lease>;

    /// How long a lease lasts after each renewal.
    fn lease_time(&self) -> Duration;

    /// Subscribes to the hints about one topic.
    fn hint(&self, topic: Topic<'_>) -> Hint;

    /// Puts a request in the inbox of the node that owns a session, and returns the key of its row. The request expires
    /// after `lifetime`.
    fn post(&self, profile: &str, id: &SessionId, request: String, lifetime: Duration) -> Pending<i64>;

    /// Reports what has become of a posted request, and removes its row if the reply has come.
    fn collect(&self, inbox_key: i64) -> Pending<Delivery>;

    /// The unanswered requests to this node's sessions, oldest first.
    fn inbox(&self) -> Pending<Vec<InboxRow>>;

    /// Stores the reply to a request that added no record to the journal. Other replies are stored as part of a
    /// [`Batch`](super::Batch).
    fn reply(&self, inbox_key: i64, reply: String) -> Pending<()>;

    /// The current version of each scope.
    fn versions(&self, scopes: Vec<String>) -> Pending<Vec<i64>>;

    /// Lists the paths in a scope that have changed after `version`, in order, and returns the scope's current version.
    fn files_since(&self, scope: &str, version: i64) -> Pending<(Vec<Listed>, i64)>;

    /// Fetches the content that has each of these hashes.
    fn contents(&self, hashes: Vec<Vec<u8>>) -> Pending<Vec<Vec<u8>>>;

    /// Stores a change and its files in one transaction. Returns `None`, and stores nothing, if a scope is no longer at
    /// the version in `seen` or a file is no longer as the change found it.
    fn commit(&self, change: Arc<Change>, seen: Vec<(String, i64)>) -> Pending<Option<ChangeId>>;

    /// Writes or removes a file without recording a change in the ledger.
    fn put_file(&self, path: &str, content: Option<Content>) -> Pending<()>;

    /// Reads every file, for a copy of the storage.
    fn all_files(&self, db: &mut dyn Db) -> Outcome<AllFiles>;

    /// Writes the files of a copy of the storage.
    fn put_all_files(&self, db: &mut dyn Db, files: &AllFiles) -> Outcome<()>;
}

/// Every path of memory, skills and snapshots, with its content in portable form.
pub(crate) type AllFiles = Vec<(String, Content)>;

/// A path, with its mode and the hash of its portable content. A path that has been removed has neither.
pub(crate) type Listed = (String, Option<(u32, Vec<u8>)>);

/// A request that another node has left for one of this node's sessions.
pub(crate) struct InboxRow {
    pub(crate) key: i64,
    pub(crate) profile: String,
    pub(crate) session: SessionId,
    pub(crate) request: String,
}

/// What has become of a request that was put in the inbox.
pub(crate) enum Delivery {
    Answered(String),
    Waiting,
    /// No running node owns the session, so nobody will answer.
    Unattended,
    /// The request has expired, or its session has been deleted.
    Expired,
}

/// What a [`Hint`] is about.
#[derive(Clone, Copy)]
pub(crate) enum Topic<'a> {
    /// A session that has unfinished work may have lost its owner.
    Orphans,
    /// This node's inbox has a new request.
    Inbox,
    /// A session has new records, or a request to it has been answered.
    Session(&'a SessionId),
}

/// A signal that something may have changed in the database. Hints can be lost, so whoever waits for one also polls.
#[derive(Default)]
pub(crate) struct Hint(pub(super) Option<watch::Receiver<()>>);

impl Hint {
    /// Waits for the next hint, but for no longer than `poll`.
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

/// A time-limited right to work, which a node keeps by renewing it.
pub(crate) trait Lease: Send + Sync {
    /// Whether the lease is valid, so that no other node can have taken the work over.
    fn holds(&self) -> bool;

    /// Waits until the lease is valid again. Fails if another node has taken the work over, or if the database stays
    /// unreachable.
    fn regained(&self) -> Pending<()>;

    /// Waits until the lease has lapsed and then been renewed. Another node may have taken the work over in between.
    fn lapsed_and_renewed(&self) -> Pending<()>;
}

/// Polls `work` only while the lease holds, so that a node that was paused or cut off starts no model call and no tool.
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
