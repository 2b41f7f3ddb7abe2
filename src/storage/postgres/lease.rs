//! The node's lease. It is one row that expires by the database's clock, and it covers everything that the node owns.
//!
//! The node counts the lease's time from before it asked for the renewal. So it stops trusting the lease before any
//! other node can see the lease expire.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::hints::ORPHANS;
use super::link::{Borrowed, within};
use super::schema::MIGRATIONS;
use super::{ANSWER_TIMEOUT, LONGEST_OUTAGE, Node, RETRY_DELAY};
use crate::base::error::{Error, Result};
use crate::storage::Pending;
use crate::storage::cluster::Lease;
use crate::storage::sql::{Failure, Outcome};

const RESIGN_TIMEOUT: Duration = Duration::from_secs(2);

/// A stretch of time in which the lease never lapsed. Periods are numbered from 1.
#[derive(Clone, Copy)]
struct LeasePeriod {
    number: u64,
    began: Instant,
    ends: Instant,
}

/// What this node knows of its own lease.
pub(super) struct LeaseState {
    period: parking_lot::RwLock<LeasePeriod>,
    /// The number of the current period. It is kept apart so that an ordinary renewal wakes nobody.
    changes: watch::Sender<u64>,
}

impl Default for LeaseState {
    fn default() -> Self {
        Self {
            period: LeasePeriod { number: 0, began: Instant::now(), ends: Instant::now() }.into(),
            changes: watch::Sender::default(),
        }
    }
}

impl LeaseState {
    /// The number of the current period, or `None` if the lease has lapsed.
    pub(super) fn current(&self) -> Option<u64> {
        let period = self.period.read();
        (Instant::now() < period.ends).then_some(period.number)
    }

    /// Whether this node may take over other nodes' sessions. After an outage every lease has expired, so the first
    /// node to come back waits half a lease for the others to renew theirs.
    pub(super) fn is_past_grace_period(&self, lease: Duration) -> bool {
        let LeasePeriod { number, began, .. } = *self.period.read();
        self.current().is_some() && (number == 1 || began.elapsed() > lease / 2)
    }

    /// Waits until the lease is valid, and returns the number of its period.
    pub(super) fn regained(&self) -> impl Future<Output = Result<u64>> + use<'_> {
        let mut changes = self.changes.subscribe();
        let renewed = async move {
            loop {
                if let Some(number) = self.current() {
                    return number;
                }
                let _ = changes.changed().await;
            }
        };
        let unreachable = |_| {
            Error::Storage(format!(
                "the lease could not be renewed for {LONGEST_OUTAGE:?}; check the database, then resume"
            ))
        };
        async move { tokio::time::timeout(LONGEST_OUTAGE, renewed).await.map_err(unreachable) }
    }

    /// Waits until a period later than `number` has begun.
    pub(super) fn after(&self, number: u64) -> Pending<()> {
        let mut changes = self.changes.subscribe();
        Box::pin(async move {
            changes.wait_for(|present| *present > number).await.map(drop).map_err(|_| Error::ShutDown)
        })
    }

    /// Records a renewal. If the lease had lapsed, a new period begins.
    fn extend(&self, ends: Instant) {
        let mut period = self.period.write();
        if Instant::now() >= period.ends {
            (period.number, period.began) = (period.number + 1, Instant::now());
            self.changes.send_replace(period.number);
        }
        period.ends = period.ends.max(ends);
    }
}

/// The lease of the node itself, as opposed to its claim on one session.
pub(super) struct NodeLease(pub(super) Arc<Node>);

impl Lease for NodeLease {
    fn holds(&self) -> bool {
        self.0.lease_state.current().is_some()
    }

    fn regained(&self) -> Pending<()> {
        let node = self.0.clone();
        Box::pin(async move { node.lease_state.regained().await.map(drop) })
    }

    fn lapsed_and_renewed(&self) -> Pending<()> {
        self.0.lease_state.after(self.0.lease_state.period.read().number)
    }
}

/// Renews the lease. If the schema is newer than this node knows, the lease is not renewed, so newer nodes take over
/// the work.
pub(super) async fn renew(node: &Node) -> Outcome<()> {
    const RENEW: &str = "WITH renewed AS (
            INSERT INTO nodes SELECT $1, now() + $2 * interval '1 second' FROM format WHERE version <= $3
            ON CONFLICT (name) DO UPDATE SET expires = excluded.expires
        ) SELECT version FROM format";
    let (asked, lease, known) = (Instant::now(), node.options.lease, MIGRATIONS.len());
    let renewing = async {
        let mut borrowed = Borrowed::from(&node.urgent).await?;
        let client = borrowed.client()?;
        let row = client
            .query_one(
                &client.prepare_cached(RENEW).await?,
                &[&node.name, &lease.as_secs_f64(), &(known as i64)],
            )
            .await?;
        borrowed.mark_idle();
        Outcome::Ok(row.try_get::<_, i64>(0)? as usize)
    };
    match within(ANSWER_TIMEOUT.min(lease.max(Duration::from_secs(2))), renewing).await? {
        found if found > known => return Err(Failure::Newer { found, known }),
        _ => node.lease_state.extend(asked + lease),
    }
    Ok(())
}

pub(super) async fn keep_renewing(node: &Node) {
    let mut is_failing = false;
    loop {
        tokio::time::sleep(if is_failing { RETRY_DELAY } else { node.options.lease / 3 }).await;
        let outcome = renew(node).await;
        match (std::mem::replace(&mut is_failing, outcome.is_err()), outcome) {
            (false, Err(failure)) => {
                tracing::warn!(error = %node.explain(failure), "the lease cannot be renewed")
            }
            (true, Ok(())) => tracing::info!("the lease is renewed again"),
            _ => node.hints.forget_unused(),
        }
    }
}

/// Gives up the lease, so that other nodes can take over this node's work at once. If this fails, the lease expires by
/// itself.
pub(super) async fn resign(node: &Node) {
    let resigning = async {
        let borrowed = Borrowed::from(&node.urgent).await?;
        let leave = "DELETE FROM nodes WHERE name = $1 OR expires < now() - interval '1 day' RETURNING pg_notify('sedulo', $2)";
        Outcome::Ok(borrowed.client()?.execute(leave, &[&node.name, &ORPHANS]).await?)
    };
    let _ = within(RESIGN_TIMEOUT, resigning).await;
}
